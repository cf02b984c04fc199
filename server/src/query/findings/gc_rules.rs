//! Rules about the time that collections and other safepoints cost.

use heapgauge_model::OWN_CAUSE;
use heapgauge_model::TimedKind::{Pause, Safepoint, Stall};
use heapgauge_model::human::{Nanoseconds, Percent};

use super::facts::Facts;
use super::gc_advice::{self, Advice, Complaint};
use super::groups::Group;
use super::wording::times;
use super::{Code, Observation, Severity};

pub(super) fn long_pauses(facts: &Facts) -> Option<Observation> {
    let is_the_recorders = |stop: &Group| stop.cause == OWN_CAUSE || stop.name.starts_with("JFR");
    let stops = facts.events([Pause, Safepoint]).only(|stop| !is_the_recorders(stop));
    let longest = stops.longest()?;
    let longest_ns = longest.sums.max_ns as f64;
    let severity = Severity::of(longest_ns, [50e6, 200e6, 1e9])?;
    let (what, Advice { text, origin }) = match longest.kind {
        Pause => ("GC pause", gc_advice::for_pauses(facts, longest, Complaint::Length)),
        _ => ("safepoint", gc_advice::for_safepoint(longest)),
    };
    let alike = stops.only(|stop| stop.kind == longest.kind).durations();
    let (name, length) = (describe(longest), Nanoseconds(longest_ns));
    Some(Observation {
        title: format!("A {what} ({name}) stopped every thread for {length}"),
        evidence: [
            ("max_ns", longest_ns),
            ("p99_ns", alike.p99_ns as f64),
            ("count", alike.count as f64),
        ]
        .into(),
        advice: text,
        origin,
        ..Observation::new(Code::LongPauses, severity, longest_ns)
    })
}

pub(super) fn gc_overhead(facts: &Facts) -> Option<Observation> {
    let pauses = facts.events([Pause]);
    let share = facts.share(&pauses)?;
    let severity = Severity::of(share, [0.02, 0.05, 0.2])?;
    let (_, main) = pauses.heaviest_by(|pause| Some((&pause.name, &pause.cause)))?;
    let (example, main_share) = (main.longest()?, main.sum_ns() / pauses.sum_ns());
    let Advice { text, origin } = gc_advice::for_pauses(facts, example, Complaint::Share);
    Some(Observation {
        title: format!(
            "GC pauses take {} of the time, {} of that in {}",
            Percent(share),
            Percent(main_share),
            describe(example)
        ),
        evidence: [
            ("time_share", share),
            ("sum_ns", pauses.sum_ns()),
            ("count", pauses.count() as f64),
        ]
        .into(),
        advice: text,
        origin,
        ..Observation::new(Code::GcOverhead, severity, share)
    })
}

pub(super) fn allocation_stalls(facts: &Facts) -> Option<Observation> {
    let stalls = facts.events([Stall]).durations();
    let share = stalls.time_share.filter(|_| stalls.count > 0)?;
    let (sum_ns, max_ns) = (stalls.sum_ns as f64, stalls.max_ns as f64);
    let severity =
        Severity::of(share, [0.0, 0.01, 0.25]).max(Severity::of(max_ns, [0.0, 50e6, 1e9]))?;
    let Advice { text, origin } = gc_advice::for_stalls(facts);
    Some(Observation {
        title: format!(
            "Threads waited {} for the collector to free memory, for up to {}",
            times(stalls.count),
            Nanoseconds(max_ns)
        ),
        evidence: [
            ("count", stalls.count as f64),
            ("sum_ns", sum_ns),
            ("max_ns", max_ns),
            ("time_share", share),
        ]
        .into(),
        advice: text,
        origin,
        ..Observation::new(Code::AllocationStalls, severity, share)
    })
}

fn describe(stop: &Group) -> String {
    match &*stop.cause {
        "" => stop.name.clone(),
        cause => format!("{}, for {cause}", stop.name),
    }
}
