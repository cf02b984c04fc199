//! What sources were not recording, and the warnings that say so.

use foldhash::HashSet;
use heapgauge_model::human::Nanoseconds;
use heapgauge_model::{Kind, LogOrigin, Obstacle, ProfileKind, Span, TimedKind};

use crate::query::observed::ByKind;
use crate::query::scan::Instance;
use crate::query::summary::{Warning, WarningCode};

/// Two recorders of one process never start and stop at quite the same moment, which would cause a
/// warning on every such recording. So an omission is not mentioned if it is both shorter than
/// `SLIVER_NS` and less than one part in `SLIVER_PARTS` of the time watched.
const SLIVER_NS: i64 = 500_000_000;
const SLIVER_PARTS: i64 = 20;

const LOG_FLAGS: &str = "For a GC log that holds all that it can, start the JVM with \
    `-Xlog:gc*,safepoint:file=gc.log:time,uptime,level,tags`, or on JDK 8 with `-Xloggc:gc.log \
    -XX:+PrintGCDetails -XX:+PrintGCDateStamps -XX:+PrintGCApplicationStoppedTime`.";

/// For how long, and why, each kind was not recorded in some spans.
#[derive(Debug, Default)]
pub(in crate::query) struct Omissions {
    /// The length of all the spans.
    pub watched_ns: i64,
    by_kind: ByKind<Omission>,
    virtual_threads: bool,
}

#[derive(Debug, Default)]
struct Omission {
    ns: i64,
    causes: Vec<Cause>,
}

/// Why a kind was not recorded. Each cause has its own remedy.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    Obstacle(Obstacle),
    /// The recording's settings had the kind switched off.
    Settings,
    HotSpotLog,
    OpenJ9Log,
}

impl Omissions {
    pub(in crate::query) fn add(&mut self, instance: &Instance, span: &Span) {
        let length_ns = span.end_ns - span.start_ns;
        if length_ns <= 0 {
            return;
        }
        self.watched_ns = self.watched_ns.saturating_add(length_ns);
        self.virtual_threads |= span.virtual_threads;
        let cause = Cause::of(instance, span);
        for kind in Kind::all().filter(|kind| !kind.is_recorded_in(span)) {
            self.by_kind[kind.index()].add(length_ns, &[cause]);
        }
    }

    pub(in crate::query) fn merge(&mut self, other: &Self) {
        self.watched_ns = self.watched_ns.saturating_add(other.watched_ns);
        self.virtual_threads |= other.virtual_threads;
        for (own, more) in self.by_kind.iter_mut().zip(&other.by_kind) {
            own.add(more.ns, &more.causes);
        }
    }

    /// Says which of these kinds are missing, why, and how to record them.
    pub(in crate::query) fn not_recorded(&self, kinds: &[Kind]) -> Option<Warning> {
        let of = |kind: Kind| &self.by_kind[kind.index()];
        let sliver_ns = SLIVER_NS.min(self.watched_ns / SLIVER_PARTS);
        // Kinds that share a name in words, such as pauses and their cycles, are always recorded
        // together. Only the first is listed, or the sentence would name it twice.
        let mut named = HashSet::default();
        let missing: Vec<_> = kinds
            .iter()
            .copied()
            .filter(|kind| of(*kind).ns > sliver_ns && named.insert(kind.row().plural))
            .collect();
        let (whole, part): (Vec<_>, Vec<_>) =
            missing.iter().partition(|kind| of(**kind).ns >= self.watched_ns);
        let mut sentences = Vec::new();
        if !whole.is_empty() {
            sentences.push(format!("{} were not recorded in this range.", subject(&whole)));
        }
        if let Some(most_ns) = part.iter().map(|kind| of(*kind).ns).max() {
            let [most, watched] = [most_ns, self.watched_ns].map(|ns| Nanoseconds(ns as f64));
            let up_to = if part.iter().all(|kind| of(*kind).ns == most_ns) { "" } else { "up to " };
            sentences.push(format!(
                "{} were not recorded for {up_to}{most} of the {watched} observed, so totals and \
                 rates cover only the rest.",
                subject(&part)
            ));
        }

        let mut all = Omission::default();
        missing.iter().for_each(|kind| all.add(0, &of(*kind).causes));
        sentences.extend(all.obstacles().map(|obstacle| explain(obstacle).to_owned()));
        if of(TimedKind::Pause.into()).obstacles().next().is_some()
            && missing.contains(&TimedKind::Pause.into())
        {
            sentences.push(
                "The counters `gc_collections` and `gc_collection_time_ns` still count collections."
                    .into(),
            );
        }
        let missing_for = |cause| {
            Vec::from_iter(missing.iter().copied().filter(|kind| of(*kind).causes.contains(&cause)))
        };
        let settings: Vec<_> = (missing_for(Cause::Settings).iter())
            .flat_map(|kind| kind.row().jfr_events)
            .map(|event| format!("+jdk.{event}#enabled=true"))
            .collect();
        if !settings.is_empty() {
            sentences.push(format!(
                "To record them, use `heapgauge-agent watch`, or add `{}` to `JFR.start`.",
                settings.join(" ")
            ));
        }
        sentences.extend(advice_for_hotspot_log(missing_for(Cause::HotSpotLog), &whole));
        let lacking = missing_for(Cause::OpenJ9Log);
        if !lacking.is_empty() {
            sentences
                .push(format!("{} cannot be read from this log of OpenJ9.", subject(&lacking)));
        }
        sentences.extend(missing.iter().filter_map(|kind| other_source(*kind)).map(str::to_owned));
        (!missing.is_empty()).then(|| WarningCode::NotRecorded.saying(sentences.join(" ")))
    }

    pub(in crate::query) fn virtual_threads(&self) -> Option<Warning> {
        self.virtual_threads.then(|| {
            WarningCode::VirtualThreads.saying(
                "Virtual threads ran, and the JVM records few of their lock waits, so there may be \
                 far more waiting than is shown. `heapgauge locks --kind pinned` lists the waits \
                 that held a carrier thread.",
            )
        })
    }
}

impl Omission {
    fn obstacles(&self) -> impl Iterator<Item = Obstacle> {
        self.causes.iter().filter_map(|cause| match cause {
            Cause::Obstacle(obstacle) => Some(*obstacle),
            _ => None,
        })
    }

    fn add(&mut self, ns: i64, causes: &[Cause]) {
        self.ns = self.ns.saturating_add(ns);
        for cause in causes {
            if !self.causes.contains(cause) {
                self.causes.push(*cause);
            }
        }
    }
}

impl Cause {
    fn of(instance: &Instance, span: &Span) -> Self {
        match span.obstacle {
            Some(obstacle) => Self::Obstacle(obstacle),
            None if !LogOrigin::is_log(&instance.row.name) => Self::Settings,
            None if instance.label("collector").starts_with("OpenJ9") => Self::OpenJ9Log,
            None => Self::HotSpotLog,
        }
    }
}

/// How to get the kinds that a log lacks. `whole` are the kinds that are missing from all of the
/// range.
fn advice_for_hotspot_log(lacking: Vec<Kind>, whole: &[Kind]) -> Vec<String> {
    use TimedKind::{Cycle, Pause, Phase, Safepoint, Stall};
    let (mut sentences, mut needs_flags, mut never_logged) = (Vec::new(), false, Vec::new());
    for kind in lacking {
        match kind {
            Kind::Timed(Pause | Cycle | Phase | Safepoint | Stall) => needs_flags = true,
            // Even the fullest log has times that show no allocation, and no flag helps with those.
            Kind::Profile(ProfileKind::Allocation) => {
                sentences.push("A GC log shows allocation only between two collections.".into());
                needs_flags |= whole.contains(&kind);
            }
            _ if kind.row().jfr_events.is_empty() => {}
            _ => never_logged.push(kind),
        }
    }
    sentences.extend(needs_flags.then(|| LOG_FLAGS.into()));
    if !never_logged.is_empty() {
        sentences.push(format!(
            "{} are in no GC log: use `heapgauge-agent watch`, or import a JFR recording.",
            subject(&never_logged)
        ));
    }
    sentences
}

/// Lists kinds in words, capitalised, as the subject of a sentence.
fn subject(kinds: &[Kind]) -> String {
    let mut text = String::new();
    for (index, kind) in kinds.iter().enumerate() {
        text += match index {
            0 => "",
            _ if index == kinds.len() - 1 => " and ",
            _ => ", ",
        };
        text += kind.row().plural;
    }
    text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    text
}

/// How to record a kind that the JDK's recorder does not have.
fn other_source(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Profile(ProfileKind::Live) => Some(
            "The probe measures them: use `heapgauge run --probe`, or write it with \
             `heapgauge-agent probe FILE` and start the JVM with -agentpath:FILE.",
        ),
        Kind::Profile(ProfileKind::Native) => {
            Some("async-profiler's `nativemem` mode records them.")
        }
        Kind::Profile(ProfileKind::Cpu) => {
            Some("`heapgauge run` records them, as does `heapgauge-agent watch --cpu`.")
        }
        _ => None,
    }
}

fn explain(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::LowMemory => {
            "A JVM had too little memory free to be recorded safely. Recording starts once it has \
             room: raise -Xmx, -XX:MaxMetaspaceSize or the container's limit."
        }
        Obstacle::LowDisk => {
            "A JVM's temporary folder had too little room to record safely. Recording starts once \
             space is freed there."
        }
        Obstacle::AttachDisabled => {
            "A JVM does not accept attaching. Start it without -XX:+DisableAttachMechanism and -Xrs."
        }
        Obstacle::NoRecorder => {
            "A JVM has no Flight Recorder that can be used. Run it on a JDK with the `jdk.jfr` module."
        }
        Obstacle::NoAnswer => {
            "A JVM did not answer the agent, and may be stopped or starved. Recording starts once it \
             answers."
        }
        Obstacle::FewDescriptors => {
            "A JVM was too near its limit of open files to record safely. Recording starts once it \
             has some to spare."
        }
        Obstacle::ClockBehind => {
            "A JVM's clock stepped back, and recording would hang that JDK until the clock has \
             caught up. Restart the JVM to record it sooner."
        }
    }
}
