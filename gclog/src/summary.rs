//! What a log held, and what had to be assumed, for the person who imported it.

use std::collections::BTreeSet;

use heapgauge_model::{Kind, ProfileKind, Records, TimedKind};
use jiff::Timestamp;

/// The kinds that a log can have, and what to call them.
const KINDS: [(TimedKind, &str); 5] = [
    (TimedKind::Pause, "GC pauses"),
    (TimedKind::Cycle, "GC cycles"),
    (TimedKind::Phase, "concurrent GC phases"),
    (TimedKind::Stall, "allocation stalls"),
    (TimedKind::Safepoint, "safepoints"),
];

/// What has been read of a log.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// For each kind, its events, or `None` if it was never being logged.
    counts: [Option<u64>; KINDS.len()],
    shows_allocation: bool,
    pub(crate) unreadable: u64,
    /// The file and the line at which the first unreadable pause was noticed.
    pub(crate) first_unreadable: Option<(String, u64)>,
    pub(crate) unmeasured_cycles: u64,
    pub(crate) assumptions: BTreeSet<Assumption>,
    /// The start that was assumed for the first JVM that needed one.
    pub(crate) assumed_start_ns: Option<i64>,
}

/// Where a log's times come from, if not from the log alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Assumption {
    GivenStart,
    FileTime,
    ImportTime,
    ContainerTimes,
    LocalZone,
    NoTimes,
}

impl Summary {
    /// Each kind that was being logged, in words, with the number of its events.
    pub fn found(&self) -> impl Iterator<Item = (&'static str, u64)> {
        KINDS.into_iter().zip(self.counts).filter_map(|((_, name), count)| Some((name, count?)))
    }

    /// Each kind that was not being logged, in words.
    pub fn not_recorded(&self) -> impl Iterator<Item = &'static str> {
        let missing = KINDS.into_iter().zip(self.counts).filter(|(_, count)| count.is_none());
        (missing.map(|((_, name), _)| name))
            .chain((!self.shows_allocation).then_some("allocated bytes"))
            .chain(["allocation samples", "monitor waits", "parks"])
    }

    /// How many lines looked like a pause and could not be read.
    pub fn unreadable(&self) -> u64 {
        self.unreadable
    }

    /// Sentences on what was assumed and what was left out.
    pub fn notes(&self) -> Vec<String> {
        let start =
            self.assumed_start_ns.and_then(|ns| Timestamp::from_millisecond(ns / 1_000_000).ok());
        let start = start.map(|start| start.to_string()).unwrap_or_default();
        let from = |basis: &str| {
            format!(
                "The log has no dates, so its JVM is taken to have started at {start}, {basis}."
            )
        };
        let assumed = self.assumptions.iter().map(|assumption| match assumption {
            Assumption::GivenStart => from("the start time that was given"),
            Assumption::FileTime => {
                from("from the time that the file was last written; --start-time sets another")
            }
            Assumption::ImportTime => {
                from("as if the log ended just now; --start-time sets another")
            }
            Assumption::ContainerTimes => from("from the container runtime's times"),
            Assumption::LocalZone => {
                let zone = jiff::tz::TimeZone::system();
                let name = zone.iana_name().unwrap_or("this machine's zone");
                format!(
                    "The log's times name no zone, so they are read in {name}; TZ sets another."
                )
            }
            Assumption::NoTimes => {
                "The log has no times at all, so its events are laid end to end and have no rates. \
                 Add the decorators `time,uptime`, or on JDK 8 -XX:+PrintGCDateStamps."
                    .into()
            }
        });
        let unreadable = self.first_unreadable.iter().map(|(file, line)| {
            let count = self.unreadable;
            format!("{count} line(s) look like a pause and could not be read, the first at line {line} of {file}.")
        });
        let unmeasured = (self.unmeasured_cycles > 0).then(|| {
            let count = self.unmeasured_cycles;
            format!("The log does not say how long {count} ZGC cycle(s) took, so they show as 0; -Xlog:gc* does.")
        });
        assumed.chain(unreadable).chain(unmeasured).collect()
    }

    pub(crate) fn add(&mut self, records: &Records) {
        let is_recorded = |kind: Kind| records.spans.iter().any(|span| kind.is_recorded_in(span));
        for ((kind, _), total) in KINDS.into_iter().zip(&mut self.counts) {
            let count = records.timed.iter().filter(|event| event.kind == kind).count() as u64;
            if count > 0 || is_recorded(kind.into()) {
                *total.get_or_insert(0) += count;
            }
        }
        self.shows_allocation |= is_recorded(ProfileKind::Allocation.into());
    }
}
