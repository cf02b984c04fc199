//! Tests each instance rule just below and at its thresholds. The store's suite covers the service
//! rules.

use heapgauge_model::TimedKind::{
    Cancellation, Cycle, Monitor, Pause, Pinned, Pool, Safepoint, Stall,
};
use heapgauge_model::{OWN_CAUSE, Span, Summed, TimedEvent};

use super::Severity::{Critical, Info, Warning};
use super::groups::Group;
use super::trend::{Trend, after_warm_up};
use super::*;
use crate::query::durations::PlacedEvent;
use crate::query::observed::Observed;
use crate::store::{Point, StoredEvent, StoredReading};

const SECOND: i64 = 1_000_000_000;
const MIB: f64 = 1_048_576.0;

/// The observations that the rules make of an instance that was watched for 100 seconds, and whose
/// facts `change` fills in.
fn observed(change: impl FnOnce(&mut Facts)) -> Vec<Observation> {
    let (judged, mut time) = (after_warm_up(0, 0..100 * SECOND), Observed::default());
    time.add(&Span { end_ns: 100 * SECOND, ..Span::default() });
    let mut facts = Facts { seconds: time.seconds(), judged, ..Facts::default() };
    change(&mut facts);
    INSTANCE_RULES.iter().filter_map(|rule| rule(&facts)).collect()
}

fn found(change: impl FnOnce(&mut Facts)) -> Vec<(Code, Severity)> {
    observed(change).iter().map(|observation| (observation.code, observation.severity)).collect()
}

#[track_caller]
fn check<T: Copy + std::fmt::Debug>(
    code: Code,
    cases: &[(T, Option<Severity>)],
    change: fn(&mut Facts, T),
) {
    for &(case, severity) in cases {
        let expected = Vec::from_iter(severity.map(|severity| (code, severity)));
        assert_eq!(found(|facts| change(facts, case)), expected, "{case:?}");
    }
}

/// Adds events that all began at second 90, with a name and a cause as in `name/cause`.
fn events(facts: &mut Facts, kind: TimedKind, words: &str, count: u64, each_ms: u64) {
    let each_ns = each_ms * 1_000_000;
    let summed = Some(Summed { count, total_ns: count * each_ns });
    let event = TimedEvent { summed, ..TimedEvent::new(kind, "".into(), 90 * SECOND, each_ns) };
    let event =
        StoredEvent { memory_bytes: Some([count as i64 * 1_000_000, 0]), ..(&event).into() };
    let whole = PlacedEvent {
        event: &event,
        bins: &[],
        time: event.start_ns..event.end_ns(),
        is_spread: false,
    };
    let (name, cause) = words.split_once('/').unwrap_or((words, ""));
    let mut group = Group { name: name.into(), cause: cause.into(), ..Group::new(kind) };
    if count > 0 {
        group.add(whole.part_in(&(0..i64::MAX)).unwrap());
        facts.groups.push(group);
    }
}

/// Adds a series with one reading each second.
fn read(facts: &mut Facts, name: &str, value_at: impl Fn(f64) -> f64) {
    let mut trend = Trend { last: 0.0, ..Trend::at(value_at(0.0)) };
    for second in 0..100 {
        let value = value_at(second as f64);
        let reading = StoredReading::single(0, Point { time_ns: second * SECOND, value });
        trend.add(
            &StoredReading { increase: (value - trend.last).max(0.0), ..reading },
            &facts.judged,
        );
    }
    facts.readings.insert(name.into(), trend);
}

#[test]
fn an_instance_with_no_data_has_no_findings() {
    assert_eq!(found(|_| {}), []);
}

#[test]
fn long_pauses_come_from_the_collector_or_any_other_safepoint() {
    let cases = [(49, None), (50, Some(Info)), (200, Some(Warning)), (1000, Some(Critical))];
    check(Code::LongPauses, &cases, |facts, ms| events(facts, Pause, "", 1, ms));
    check(Code::LongPauses, &cases, |facts, ms| events(facts, Safepoint, "", 1, ms));
    for own in [&format!("RedefineClasses (heapgauge)/{OWN_CAUSE}"), "JFRCheckpoint"] {
        assert_eq!(found(|facts| events(facts, Safepoint, own, 1, 500)), []);
    }
}

#[test]
fn gc_overhead_is_the_share_of_time_paused() {
    let cases = [(199, None), (201, Some(Info)), (501, Some(Warning)), (2001, Some(Critical))];
    check(Code::GcOverhead, &cases, |facts, count| events(facts, Pause, "", count, 10));
}

#[test]
fn stalls_count_by_their_length_or_their_share() {
    let cases = [
        ((0, 0), None),
        ((3, 1), Some(Info)),
        ((1, 50), Some(Warning)),
        ((1001, 1), Some(Warning)),
        ((2600, 10), Some(Critical)),
    ];
    check(Code::AllocationStalls, &cases, |facts, (count, ms)| events(facts, Stall, "", count, ms));
}

#[test]
fn lock_contention_is_the_time_spent_waiting() {
    let cases = [(99, None), (101, Some(Info)), (501, Some(Warning)), (20_001, Some(Critical))];
    check(Code::LockContention, &cases, |facts, count| events(facts, Monitor, "", count, 10));
    check(Code::PoolExhausted, &cases, |facts, count| events(facts, Pool, "", count, 10));
    check(Code::PinnedThreads, &cases, |facts, count| events(facts, Pinned, "", count, 10));
    let recorders = "jdk.jfr.internal.PlatformRecorder";
    assert_eq!(found(|facts| events(facts, Monitor, recorders, 1000, 10)), []);
}

#[test]
fn reservation_churns_unless_it_still_pays_off() {
    let cases = [
        ((99, 0.0), None),
        ((100, 0.0), Some(Info)),
        ((1000, 1e3), Some(Warning)),
        ((1000, 1e9), Some(Info)),
    ];
    check(Code::ReservationChurn, &cases, |facts, (count, reserved)| {
        events(facts, Cancellation, "", count, 1);
        read(facts, "lock_acquisitions:reserved", |_| reserved);
    });
}

#[test]
fn cpu_throttling_is_the_share_of_periods() {
    let cases = [(0.0, None), (0.02, Some(Info)), (0.06, Some(Warning)), (0.6, Some(Critical))];
    check(Code::CpuThrottled, &cases, |facts, share| {
        read(facts, "container_cpu_periods", |second| second * 10.0);
        read(facts, "container_cpu_throttled_periods", |second| second * 10.0 * share);
    });
}

#[test]
fn heap_growth_is_a_floor_that_keeps_rising_after_warm_up() {
    type Shape = fn(f64) -> f64;
    let cases: [(Shape, _); 9] = [
        (|second| 100.0 + second.min(20.0) * 30.0, None),
        (|second| 600.0 + second % 10.0 * 30.0, None),
        (|second| second * 0.1 + if second < 60.0 { 100.0 } else { 700.0 }, None),
        (|second| 600.0 + second * 0.5, None),
        (|second| 900.0 - second * 3.0, None),
        (|second| 100.0 + second * 2.0, Some(Info)),
        (|second| 400.0 + second * 2.0 + second % 10.0 * 20.0, Some(Warning)),
        (|second| 700.0 + second * 2.0, Some(Critical)),
        (
            |second| [15., 25., 35., 47., 56., 60., 62.][(second as usize / 9).min(6)] / 0.064,
            Some(Critical),
        ),
    ];
    check(Code::HeapGrowth, &cases, |facts, shape| {
        read(facts, "heap_live_bytes", shape);
        read(facts, "heap_max_bytes", |_| 1000.0);
    });
}

#[test]
fn native_retention_believes_no_more_than_rss_has_room_for() {
    let cases = [
        ((60.0, 100.0), None),
        ((500.0, 55.0), None),
        ((100.0, 800.0), Some(Info)),
        ((500.0, 560.0), Some(Warning)),
    ];
    check(Code::NativeRetention, &cases, |facts, (retained, rss)| {
        read(facts, "native_retained_bytes", |_| retained * MIB);
        read(facts, "rss_bytes", |_| rss * MIB);
    });
}

#[test]
fn native_growth_is_judged_against_rss() {
    let cases = [((1.0, 100.0), None), ((2.0, 4000.0), Some(Info)), ((2.0, 400.0), Some(Warning))];
    check(Code::NativeGrowth, &cases, |facts, (mib_a_second, rss)| {
        read(facts, "unexplained_bytes", |second| second * mib_a_second * MIB);
        read(facts, "rss_bytes", |_| rss * MIB);
    });
}

#[test]
fn the_memory_limit_counts_the_working_set_and_any_kill() {
    let cases = [(79.0, None), (80.0, Some(Info)), (90.0, Some(Warning)), (97.0, Some(Critical))];
    check(Code::MemoryLimit, &cases, |facts, working_set| {
        read(facts, "container_memory_limit_bytes", |_| 100.0);
        read(facts, "container_memory_bytes", |_| 100.0);
        read(facts, "container_working_set_bytes", |second| working_set - (second - 50.0).abs());
    });
    assert_eq!(
        found(|facts| facts.end_reason = Some("oom_killed".into())),
        [(Code::MemoryLimit, Critical)]
    );
}

#[test]
fn garbage_that_no_old_collection_has_reached_is_no_growth() {
    let cases = [(0, None), (1, Some(Warning))];
    check(Code::HeapGrowth, &cases, |facts, old_collections| {
        read(facts, "heap_live_bytes", |second| 300.0 + second * 3.0);
        read(facts, "heap_max_bytes", |_| 1000.0);
        events(facts, Cycle, "DefNew", 50, 1);
        events(facts, Cycle, "SerialOld", old_collections, 1);
    });
}

#[test]
fn explicit_collections_count_by_their_cost_or_their_rate() {
    let cases = [
        ((1, 10), None),
        ((2, 10), Some(Info)),
        ((101, 1), Some(Warning)),
        ((40, 30), Some(Warning)),
    ];
    check(Code::ExplicitGc, &cases, |facts, (count, ms)| {
        events(facts, Cycle, "G1Full/System.gc()", count, ms);
        events(facts, Pause, "Pause Full/System.gc()", count, ms);
    });
}

#[test]
fn promotion_is_premature_only_if_old_collections_free_it_again() {
    type Shape = fn(f64) -> f64;
    let cases: [((Shape, u64), _); 4] = [
        ((|second| 40e6 + second % 5.0 * 10e6, 20), Some(Warning)),
        ((|second| 40e6 + second % 5.0 * 10e6, 0), None),
        ((|second| 40e6 + second % 5.0 * 1e5, 20), None),
        ((|second| 40e6 + second * 10e6, 20), None),
    ];
    check(Code::PrematurePromotion, &cases, |facts, (old, old_collections)| {
        facts.collector = "G1".into();
        read(facts, "heap_old_bytes", old);
        read(facts, "heap_live_bytes", |_| 40e6);
        read(facts, "heap_max_bytes", |_| 2e9);
        events(facts, Cycle, "G1New", 500, 1);
        events(facts, Cycle, "G1Old", old_collections, 1);
    });
}

#[test]
fn advice_follows_the_cause_the_collector_and_the_release() {
    for (collector, release, pause, expected) in [
        ("G1", 17, "Pause Young/G1 Evacuation Pause", "MaxGCPauseMillis=80"),
        ("G1", 21, "Pause Young/G1 Evacuation Pause", "+ZGenerational"),
        ("G1", 11, "Pause Remark/", "move to JDK 17"),
        ("G1", 17, "Pause Full/G1 Compaction Pause", "fell behind"),
        ("G1", 17, "Pause Full/System.gc()", "called System.gc() once"),
        ("G1", 17, "Pause Full/Heap Dump Initiated GC", "A tool asked"),
        ("Parallel", 17, "Pause Full/Ergonomics", "+UseG1GC does that in parts"),
        ("Parallel", 17, "Pause Full/Metadata GC Threshold", "MetaspaceSize"),
        ("Serial", 17, "Pause Young/Allocation Failure", "on one thread"),
        ("ZGC", 25, "Pause Mark Start/Warmup", "short of CPU"),
    ] {
        let observations = observed(|facts| {
            (facts.collector, facts.release) = (collector.into(), Some(release));
            events(facts, Pause, pause, 1, 300);
            events(facts, Cycle, pause, 1, 300);
        });
        assert!(observations[0].advice.contains(expected), "{:?}", observations[0]);
    }
}

#[test]
fn advice_for_openj9_names_only_its_own_flags() {
    const OWN: [&str; 6] = [
        "-Xms",
        "-Xmx",
        "-Xmn",
        "-Xgcpolicy:",
        "-Xgc:concurrentScavenge",
        "-XX:+DisableExplicitGC",
    ];
    for (collector, pause, expected) in [
        ("OpenJ9 gencon", "Pause Young/Allocation Failure", "-Xgc:concurrentScavenge"),
        ("OpenJ9 gencon", "Pause Full/Allocation Failure", "-Xgcpolicy:balanced"),
        ("OpenJ9 gencon", "Pause Final Mark/", "-Xgcpolicy:balanced"),
        ("OpenJ9 gencon", "Pause Full/System.gc()", "-XX:+DisableExplicitGC"),
        ("OpenJ9 balanced", "Pause Young/Allocation Taxation", "-Xmn"),
        ("OpenJ9 balanced", "Pause Full/Allocation Failure", "fell behind"),
        ("OpenJ9", "Pause Full/Allocation Failure", "-Xgcpolicy:balanced"),
    ] {
        let observations = observed(|facts| {
            facts.collector = collector.into();
            read(facts, "heap_max_bytes", |_| 1024.0 * MIB);
            events(facts, Pause, pause, 30, 300);
            events(facts, Cycle, pause, 30, 300);
        });
        let advice = Vec::from_iter(observations.iter().map(|found| &*found.advice)).join(" ");
        assert!(advice.contains(expected) && !advice.contains("jdk."), "{advice}");
        for flag in advice.split(' ').filter(|word| word.starts_with("-X")) {
            assert!(OWN.iter().any(|own| flag.starts_with(own)), "{flag} in {advice}");
        }
    }
}

#[test]
fn direct_buffers_are_named_before_the_malloc_that_holds_them() {
    for (direct_share, expected) in [(0.9, "Direct buffer"), (0.1, "Memory from malloc")] {
        let observations = observed(|facts| {
            read(facts, "direct_buffer_bytes", |second| second * 20.0 * direct_share * MIB);
            read(facts, "native_outstanding_bytes", |second| second * 20.0 * MIB);
        });
        assert!(observations[0].title.starts_with(expected), "{observations:?}");
    }
}
