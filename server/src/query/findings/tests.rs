//! Each instance rule just below and at its thresholds. The store's suite covers the service rules.

use super::Severity::{Critical, Info, Warning};
use super::facts::Events;
use super::trend::{Trend, after_warm_up};
use super::*;
use crate::query::durations::Durations;
use crate::store::{Point, StoredReading};

const SECOND: i64 = 1_000_000_000;
const MIB: f64 = 1_048_576.0;

/// What is found in 100 seconds of an instance.
fn found(change: impl FnOnce(&mut Facts)) -> Vec<(Code, Severity)> {
    let judged = after_warm_up(0, 0..100 * SECOND);
    let mut facts = Facts { pause_seconds: 100.0, wait_seconds: 100.0, judged, ..Facts::default() };
    change(&mut facts);
    let observations = INSTANCE_RULES.iter().filter_map(|rule| rule(&facts));
    observations.map(|observation| (observation.code, observation.severity)).collect()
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

fn events(count: u64, each_ms: i64) -> Events {
    let (max_ns, per_second) = (each_ms * 1_000_000, count as f64 / 100.0);
    let (sum_ns, time_share) = (max_ns * count as i64, Some(per_second * each_ms as f64 / 1000.0));
    let all = Durations {
        count,
        sum_ns,
        max_ns,
        per_second: Some(per_second),
        time_share,
        ..Default::default()
    };
    Events { all, ..Events::default() }
}

/// A reading each second.
fn read(facts: &mut Facts, name: &str, value_at: impl Fn(f64) -> f64) {
    let mut trend = Trend::default();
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
    check(Code::LongPauses, &cases, |facts, ms| facts.pauses = events(1, ms));
    check(Code::LongPauses, &cases, |facts, ms| facts.safepoints = events(1, ms));
}

#[test]
fn gc_overhead_is_the_share_of_time_paused() {
    let cases = [(199, None), (201, Some(Info)), (501, Some(Warning)), (2001, Some(Critical))];
    check(Code::GcOverhead, &cases, |facts, count| facts.pauses = events(count, 10));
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
    check(Code::AllocationStalls, &cases, |facts, (count, ms)| facts.stalls = events(count, ms));
}

#[test]
fn lock_contention_is_the_time_spent_waiting() {
    let cases = [(99, None), (101, Some(Info)), (501, Some(Warning)), (20_001, Some(Critical))];
    check(Code::LockContention, &cases, |facts, count| facts.waits_by_class = events(count, 10));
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
        facts.cancellations = events(count, 1);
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
    let cases: [(Shape, _); 8] = [
        (|second| 100.0 + second.min(20.0) * 30.0, None),
        (|second| 600.0 + second % 10.0 * 30.0, None),
        (|second| second * 0.1 + if second < 60.0 { 100.0 } else { 700.0 }, None),
        (|second| 600.0 + second * 0.5, None),
        (|second| 900.0 - second * 3.0, None),
        (|second| 100.0 + second * 2.0, Some(Info)),
        (|second| 400.0 + second * 2.0 + second % 10.0 * 20.0, Some(Warning)),
        (|second| 700.0 + second * 2.0, Some(Critical)),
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
    assert_eq!(found(|facts| facts.oom_killed = true), [(Code::MemoryLimit, Critical)]);
}
