//! What to do about pauses and stalls, reasoned from their cause, the heap, the collector and the JDK.

use heapgauge_model::Extent;
use heapgauge_model::TimedKind::{Cycle, Exhaustion};
use heapgauge_model::human::{Bytes, Nanoseconds, Percent};

use super::facts::Facts;
use super::gc_causes::{self, EXPLICIT, HUMONGOUS, METADATA};
use super::groups::Group;
use super::wording::{flag_size, place};
use super::{Observation, process_rules};

/// If collections leave more than this share of the heap in use, the heap is too small for what it
/// holds.
const CRAMPED: f64 = 0.6;

/// The size of a comfortable heap, as a multiple of what it holds.
const ROOMY: f64 = 3.0;

pub(super) struct Advice {
    pub text: String,
    pub origin: Option<String>,
}

/// What is wrong with some pauses: that one was too long, or that together they took too large a
/// share of the time.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Complaint {
    Length,
    Share,
}

impl<Text: Into<String>> From<Text> for Advice {
    fn from(text: Text) -> Self {
        Self { text: text.into(), origin: None }
    }
}

/// Advice on GC pauses. `pauses` is the group that has the longest pause, or that took the most
/// time.
pub(super) fn for_pauses(facts: &Facts, pauses: &Group, complaint: Complaint) -> Advice {
    if facts.built_in {
        return match complaint {
            Complaint::Length => {
                "This collector's pauses do little work, so the process was short \
                                  of CPU. Give it more, or lower the scenario's thread count."
                    .into()
            }
            Complaint::Share => {
                allocate_less(facts, "Raise --heap so that collections come less often.")
            }
        };
    }
    known_cause(facts, pauses).or_else(|| cramped_heap(facts)).unwrap_or_else(|| match complaint {
        Complaint::Length => shorten(facts, pauses).into(),
        Complaint::Share => space_out(facts),
    })
}

fn known_cause(facts: &Facts, pauses: &Group) -> Option<Advice> {
    let by_rule = |observation: Option<Observation>| {
        let Observation { code, title, origin, .. } = observation?;
        Some(Advice {
            text: format!("{title}. The finding {} has the remedy.", code.name()),
            origin,
        })
    };
    match &*pauses.cause {
        EXPLICIT => by_rule(gc_causes::explicit_gc(facts)),
        HUMONGOUS => by_rule(gc_causes::humongous_allocations(facts)),
        METADATA => {
            let used = facts.readings.get("metaspace_committed_bytes").map(|trend| trend.max);
            let size = flag_size(2.0 * used.unwrap_or(f64::from(128 << 20)));
            Some(format!("Loading classes set this off, and the heap is not to blame. \
                          -XX:MetaspaceSize={size} lets metaspace grow without a collection.").into())
        }
        "Diagnostic Command" | "Heap Inspection Initiated GC" | "Heap Dump Initiated GC"
        | "JvmtiEnv ForceGarbageCollection" => Some(
            "A tool asked for this collection, such as `jcmd GC.run`, `jmap -histo:live`, a heap dump \
             or a profiler. Run it elsewhere, or less often; no heap flag will help.".into(),
        ),
        _ => by_rule(gc_causes::premature_promotion(facts)),
    }
}

fn cramped_heap(facts: &Facts) -> Option<Advice> {
    let (live, max) = (facts.readings.get("heap_live_bytes")?, facts.last("heap_max_bytes")?);
    let is_exhausted = facts.events([Exhaustion]).only(|event| event.name == "heap").count() > 0;
    let held = if is_exhausted { live.max } else { live.floor() };
    // The live size is known only once a collection has covered the old generation. What young
    // collections leave behind can be mostly garbage.
    let is_known =
        facts.events([Cycle]).only(|cycle| cycle.extent() != Some(Extent::Young)).count() > 0;
    (is_exhausted || is_known && held > CRAMPED * max).then(|| {
        format!(
            "Collections leave {} of the {} heap in use, so each frees little. Run with -Xmx{}, \
             unless that level keeps rising: then it is a leak.",
            Bytes(held),
            Bytes(max),
            flag_size(ROOMY * held.max(max / 2.0))
        )
        .into()
    })
}

fn shorten(facts: &Facts, pauses: &Group) -> String {
    if let Some(throttled) = process_rules::cpu_throttled(facts) {
        return format!(
            "{}, which stretches any pause. Raise the CPU limit first.",
            throttled.title
        );
    }
    if facts.is_openj9() {
        return shorten_on_openj9(facts, pauses);
    }
    let (is_full, concurrent) =
        (pauses.extent() == Some(Extent::Full), concurrent_collector(facts));
    match &*facts.collector {
        "Serial" | "Parallel" if is_full => format!(
            "{} stops everything to collect the old generation, for longer the more is live. \
             -XX:+UseG1GC does that in parts; for pauses of a few milliseconds, {concurrent}.",
            facts.collector
        ),
        "Serial" => "Serial copies what survives on one thread, and is the default below 2 CPUs or \
                     2 GiB. With 2 CPUs or more, -XX:+UseG1GC shares that work and keeps to a pause goal.".into(),
        "Parallel" => "A young pause grows with what survives it, and Parallel has no pause goal by \
                       default. -XX:+UseG1GC keeps to one, which -XX:MaxGCPauseMillis sets.".into(),
        "G1" | "CMS" | "Shenandoah" if is_full || pauses.name.contains("Degenerated") => format!(
            "{} fell behind, and had to finish with every thread stopped. Give it room to work in: {}.",
            facts.collector,
            larger_heap(facts)
        ),
        "G1" if pauses.name.contains("Remark") => format!(
            "Remark handles weak references and unloads classes, and no pause goal bounds it. Make fewer \
             weak, soft and final references, or {concurrent}."
        ),
        "G1" => format!(
            "G1 copies what survives within the pause, and aims at 200 ms unless told otherwise. \
             -XX:MaxGCPauseMillis={:.0} makes it collect less at a time; for a few milliseconds, {concurrent}.",
            (pauses.sums.max_ns as f64 / 4e7).round().clamp(1.0, 10.0) * 10.0
        ),
        "ZGC" | "Shenandoah" => format!(
            "{}'s pauses do little work, so the process was short of CPU, or its memory was swapped \
             out. No heap flag will help.",
            facts.collector
        ),
        _ => format!("A pause grows with the objects that survive it. Keep fewer alive, or {concurrent}."),
    }
}

/// OpenJ9 silently ignores HotSpot's flags for choosing a collector, so advice that named one would
/// seem to have been followed and change nothing.
fn shorten_on_openj9(facts: &Facts, pauses: &Group) -> String {
    match (&*facts.collector, pauses.extent()) {
        ("OpenJ9 balanced", Some(Extent::Full)) => format!(
            "The balanced policy fell behind, and had to collect the whole heap with every thread \
             stopped. Give it room to work in: {}.",
            larger_heap(facts)
        ),
        ("OpenJ9 balanced", _) => {
            "A partial collection copies what survives in eden. Keep fewer objects alive, or set a \
             smaller eden with -Xmn so that it collects less at a time."
                .into()
        }
        ("OpenJ9 gencon", Some(Extent::Young)) => {
            "A scavenge copies what survives with every thread stopped. Keep fewer objects alive, or \
             run with -Xgc:concurrentScavenge, which copies beside the application."
                .into()
        }
        _ => "A pause grows with the objects that survive it. Keep fewer alive, or run with \
              -Xgcpolicy:balanced, which collects the heap in parts."
            .into(),
    }
}

fn concurrent_collector(facts: &Facts) -> &'static str {
    match facts.release {
        Some(..15) => "move to JDK 17 or later and -XX:+UseZGC",
        Some(21 | 22) => "use -XX:+UseZGC -XX:+ZGenerational",
        _ => "use -XX:+UseZGC",
    }
}

fn space_out(facts: &Facts) -> Advice {
    let cycles = facts.events([Cycle]).durations();
    let every = cycles.per_second.filter(|rate| *rate > 0.0).map_or(String::new(), |rate| {
        format!("A collection starts every {}. ", Nanoseconds(1e9 / rate))
    });
    let young_max = facts.last("heap_young_max_bytes").filter(|bytes| *bytes > 0.0);
    let remedy = match (young_max, facts.last("heap_max_bytes"), facts.last("heap_committed_bytes"))
    {
        (Some(young), Some(max), _) if young < 0.2 * max => format!(
            "The young generation is held to {} of a {} heap: -Xmn{}",
            Bytes(young),
            Bytes(max),
            flag_size(0.4 * max)
        ),
        (_, Some(max), Some(committed)) if committed < max / 4.0 => format!(
            "The JVM has grown the heap to only {} of {}: -Xms{}",
            Bytes(committed),
            Bytes(max),
            flag_size(3.0 * committed)
        ),
        _ => format!("Little survives, so {}", larger_heap(facts)),
    };
    allocate_less(facts, &format!("{every}{remedy} makes them rarer."))
}

fn larger_heap(facts: &Facts) -> String {
    let flags = |max: f64| format!("-Xms{0} -Xmx{0}", flag_size(2.0 * max));
    facts.last("heap_max_bytes").map_or("a larger -Xmx".into(), flags)
}

/// Adds a second choice to a remedy: to allocate less at the origin that allocates the most.
fn allocate_less(facts: &Facts, remedy: &str) -> Advice {
    let Some((bytes, top)) = facts.details.top(|_| true) else { return remedy.into() };
    let share = Percent(bytes / facts.details.bytes());
    Advice {
        text: format!(
            "{remedy} Or allocate less: about {share} of the bytes are from {}.",
            place(&top.blame)
        ),
        origin: Some(top.blame.line.to_string()),
    }
}

pub(super) fn for_stalls(facts: &Facts) -> Advice {
    if facts.built_in {
        return allocate_less(facts, "Allocation outruns the collector. Raise --heap.");
    }
    let has_generations = facts.events([Cycle]).only(|cycle| cycle.name == "Z").count() == 0;
    let generations = match facts.release {
        _ if has_generations => "",
        Some(21..) => " -XX:+ZGenerational keeps up with far more.",
        _ => " From JDK 21, generational ZGC keeps up with far more.",
    };
    let room = larger_heap(facts);
    allocate_less(
        facts,
        &format!(
            "The free part of the heap is used up before a cycle ends. Give it more with {room}.{generations}"
        ),
    )
}

pub(super) fn for_safepoint(stops: &Group) -> Advice {
    let who = match &*stops.name {
        "HeapDumper" => {
            "Something takes heap dumps, such as `jcmd GC.heap_dump` or -XX:+HeapDumpOnOutOfMemoryError"
        }
        "GC_HeapInspection" => "Something takes class histograms, such as `jmap -histo`",
        "PrintThreads" | "ThreadDump" | "FindDeadlocks" | "GetAllStackTraces" => {
            "Something takes thread dumps, such as a profiler, a health check or Thread.getAllStackTraces, \
             and each is longer the more threads there are"
        }
        "RedefineClasses" => "A Java agent or a profiler rewrites classes that are already loaded",
        name if name.contains("RevokeBias") => {
            return "Biased locks are being revoked. Run with -XX:-UseBiasedLocking.".into();
        }
        _ => {
            "-Xlog:safepoint logs each such stop, and `heapgauge pauses --by thread` shows who asked"
        }
    };
    format!("The collector did not cause this, so no heap flag will help. {who}.").into()
}
