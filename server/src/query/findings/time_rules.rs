//! Rules about time that the application lost.

use heapgauge_model::human::{Nanoseconds, Percent, Quantity};

use super::facts::Facts;
use super::{Code, Observation, Severity};

const NEVER: f64 = f64::INFINITY;

/// A share of less time than this is mostly chance.
const SHORTEST_SECONDS: f64 = 1.0;

/// What a reserved acquisition saves: about one atomic instruction.
const SAVED_NS: f64 = 10.0;

pub(super) fn long_pauses(facts: &Facts) -> Option<Observation> {
    let by_gc = facts.pauses.all.max_ns >= facts.safepoints.all.max_ns;
    let (stops, what) =
        if by_gc { (&facts.pauses, "GC pause") } else { (&facts.safepoints, "safepoint") };
    let longest_ns = stops.all.max_ns as f64;
    Some(Observation {
        code: Code::LongPauses,
        severity: Severity::of(longest_ns, [50e6, 200e6, 1e9])?,
        title: format!(
            "A {what} ({}) stopped every thread for {}",
            stops.longest,
            Nanoseconds(longest_ns)
        ),
        evidence: [
            ("max_ns", longest_ns),
            ("p99_ns", stops.all.p99_ns as f64),
            ("count", stops.all.count as f64),
        ]
        .into(),
        advice: if by_gc {
            facts.advice(
                "Lower -XX:MaxGCPauseMillis on G1, or move to -XX:+UseZGC. If the pause is a full \
                 collection, raise -Xmx, or look for System.gc() in its cause.",
                "This collector's pauses do little work, so the process was short of CPU. Give it \
                 more, or lower the scenario's thread count.",
            )
        } else {
            "The collector did not cause this. Find what asks for the operation, such as a heap or \
             thread dump, and stop it; -Xlog:safepoint logs each one."
                .into()
        },
        size: longest_ns,
    })
}

pub(super) fn gc_overhead(facts: &Facts) -> Option<Observation> {
    let pauses = &facts.pauses.all;
    let share = pauses.time_share.filter(|_| facts.pause_seconds >= SHORTEST_SECONDS)?;
    Some(Observation {
        code: Code::GcOverhead,
        severity: Severity::of(share, [0.02, 0.05, 0.2])?,
        title: format!("GC pauses take {} of the time", Percent(share)),
        evidence: [
            ("time_share", share),
            ("sum_ns", pauses.sum_ns as f64),
            ("count", pauses.count as f64),
        ]
        .into(),
        advice: facts.advice(
            "Raise -Xmx so that collections come less often, or allocate less at the top sites.",
            "Raise --heap so that collections come less often, or allocate less at the top sites.",
        ),
        size: share,
    })
}

pub(super) fn allocation_stalls(facts: &Facts) -> Option<Observation> {
    let stalls = &facts.stalls.all;
    let share = stalls.time_share.filter(|_| stalls.count > 0)?;
    let (sum_ns, max_ns) = (stalls.sum_ns as f64, stalls.max_ns as f64);
    Some(Observation {
        code: Code::AllocationStalls,
        severity: Severity::of(share, [0.0, 0.01, 0.25])
            .max(Severity::of(max_ns, [0.0, 50e6, 1e9]))?,
        title: format!(
            "Threads waited {} times for the collector to free memory, for up to {}",
            stalls.count,
            Nanoseconds(max_ns)
        ),
        evidence: [
            ("count", stalls.count as f64),
            ("sum_ns", sum_ns),
            ("max_ns", max_ns),
            ("time_share", share),
        ]
        .into(),
        advice: facts.advice(
            "Allocation outruns the collector. Raise -Xmx or -XX:ConcGCThreads, or allocate less.",
            "Allocation outruns the collector. Raise --heap, or lower the scenario's rates.",
        ),
        size: share,
    })
}

pub(super) fn lock_contention(facts: &Facts) -> Option<Observation> {
    let waits = &facts.waits_by_class.all;
    let share = waits.time_share.filter(|_| facts.wait_seconds >= SHORTEST_SECONDS)?;
    let (class, site) = (&facts.waits_by_class.costliest, &facts.waits_by_site.costliest);
    Some(Observation {
        code: Code::LockContention,
        severity: Severity::of(share, [0.01, 0.05, 2.0])?,
        title: format!(
            "Threads wait {} a second for locks, most for {class}",
            Nanoseconds(share * 1e9)
        ),
        evidence: [
            ("time_share", share),
            ("count", waits.count as f64),
            ("sum_ns", waits.sum_ns as f64),
            ("max_ns", waits.max_ns as f64),
        ]
        .into(),
        advice: format!(
            "The most waiting is in {site}. Hold that lock for less time, or split what it guards."
        ),
        size: share,
    })
}

pub(super) fn reservation_churn(facts: &Facts) -> Option<Observation> {
    let cancellations = &facts.cancellations.all;
    // A runtime that learns cancels a few of each class before it stops reserving them.
    let per_second = cancellations.per_second.filter(|_| cancellations.count >= 100)?;
    let count = cancellations.count as f64;
    let reserved = facts.increase("lock_acquisitions:reserved");
    let pays_off =
        reserved.is_some_and(|reserved| reserved * SAVED_NS > cancellations.sum_ns as f64);
    let figures =
        [("count", count), ("per_second", per_second), ("sum_ns", cancellations.sum_ns as f64)];
    let saved =
        reserved.map(|reserved| ("reserved_acquisitions_per_cancellation", reserved / count));
    Some(Observation {
        code: Code::ReservationChurn,
        severity: Severity::of(per_second, [1.0, if pays_off { NEVER } else { 10.0 }, NEVER])?,
        title: format!(
            "{} lock reservations are cancelled a second, most on {}",
            Quantity(per_second),
            facts.cancellations.costliest
        ),
        evidence: figures.into_iter().chain(saved).collect(),
        advice: facts.advice(
            "These objects move between threads, so biasing them costs more than it saves. \
             Run with -XX:-UseBiasedLocking.",
            "These objects move between threads, so reserving them costs more than it saves. \
             Run with --reservation adaptive, or off.",
        ),
        size: per_second,
    })
}

pub(super) fn cpu_throttled(facts: &Facts) -> Option<Observation> {
    let periods = facts.increase("container_cpu_periods").filter(|periods| *periods >= 10.0)?;
    let share = facts.increase("container_cpu_throttled_periods")? / periods;
    let throttled_ns = facts.increase("container_cpu_throttled_ns").map(|ns| ("throttled_ns", ns));
    Some(Observation {
        code: Code::CpuThrottled,
        severity: Severity::of(share, [0.01, 0.05, 0.5])?,
        title: format!("The container ran out of CPU quota in {} of its periods", Percent(share)),
        evidence: [("throttled_share", share), ("periods", periods)].into_iter().chain(throttled_ns).collect(),
        advice: "Throttling stops every thread, and stretches pauses. Raise or remove the CPU limit, or \
                 size the JVM's pools to it with -XX:ActiveProcessorCount."
            .into(),
        size: share,
    })
}
