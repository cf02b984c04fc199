//! Summaries of pauses, cycles, stalls, safepoints, trims and locks.

use heapgauge_model::*;
use serde_json::json;

use crate::batches::*;
use crate::harness::{Harness, pick};

#[test]
fn each_kind_of_event_has_a_route_of_its_own() {
    let kinds = [
        ("gc/pauses", TimedKind::Pause),
        ("gc/cycles", TimedKind::Cycle),
        ("gc/phases", TimedKind::Phase),
        ("gc/stalls", TimedKind::Stall),
        ("safepoints", TimedKind::Safepoint),
        ("trims", TimedKind::Trim),
    ];
    let events = kinds.map(|(route, kind)| timed(kind, route, 1, route.len() as u64));
    let server = Harness::with([batch("a", 0..5, |records| records.timed = events.into())]);
    for (route, _) in kinds {
        assert_eq!(
            pick(&server.get(route)["rows"], "key count sum_ns"),
            json!([[route, 1, route.len()]])
        );
    }
}

#[test]
fn counts_sums_and_maxima_are_exact_and_percentiles_close() {
    let pauses = (1..=200).map(|n| pause(n as i64 % 10, n * MS + 1));
    let server = Harness::with([batch("a", 0..10, |records| records.timed.extend(pauses))]);
    let total = &server.get("gc/pauses")["total"];
    assert_eq!(
        pick(&json!([total]), "count sum_ns max_ns per_second")[0],
        json!([200, 20_100_000_200u64, 200_000_001, 20.0])
    );
    for (percentile, ms) in [("p50_ns", 100.0), ("p90_ns", 180.0), ("p99_ns", 198.0)] {
        assert!((total[percentile].as_f64().unwrap() / 1e6 / ms - 1.0).abs() < 0.01, "{total}");
    }
    assert_eq!(server.get("gc/pauses?from=1700000002&to=1700000004")["total"]["count"], 40);
}

#[test]
fn the_worst_instance_comes_first() {
    let of = |instance, ms| batch(instance, 0..10, |records| records.timed.push(pause(1, ms * MS)));
    let server = Harness::with([of("eu-1", 10), of("us-1", 500), of("eu-2", 30)]);
    let rows = &server.get("gc/pauses?group_by=label:region")["rows"];
    assert_eq!(pick(rows, "key count time_share"), json!([["us", 1, 0.05], ["eu", 2, 0.002]]));
    let top = server.get("gc/pauses?group_by=instance&limit=1");
    assert_eq!(pick(&json!([top]), "total.count omitted_rows"), json!([[3, 2]]));
    assert_eq!(pick(&top["rows"], "key"), json!(["us-1"]));
}

#[test]
fn a_trim_during_which_memory_rose_released_nothing() {
    let trim = |second, before_bytes, after_bytes| TimedEvent {
        memory: Some(MemoryChange { before_bytes, after_bytes }),
        ..timed(TimedKind::Trim, "malloc_trim", second, MS)
    };
    let server =
        Harness::with([batch("a", 0..5, |r| r.timed = vec![trim(1, 900, 200), trim(2, 200, 250)])]);
    assert_eq!(server.get("trims")["total"]["released_bytes"], 700);
    assert_eq!(server.get("trims?service=other")["total"]["released_bytes"], 0);
}

#[test]
fn pauses_that_stand_in_from_cycles_say_so() {
    let server =
        Harness::with([batch("a", 0..5, |records| records.spans[0].pauses_from_cycles = true)]);
    assert_eq!(pick(&server.get("gc/pauses")["warnings"], "code"), json!(["pauses_from_cycles"]));
    assert_eq!(server.get("gc/cycles")["warnings"], json!([]));
}

#[test]
fn lock_waits_are_kept_apart_from_idling_and_blamed_on_the_caller() {
    let parked = "main;Cache.get;java.util.concurrent.locks.ReentrantLock.lock;jdk.internal.misc.Unsafe.park";
    let server = Harness::with([batch("a", 0..10, |records| {
        records.spans[0].monitor_threshold_ns = Some(20 * MS);
        records.timed = vec![
            wait(LockKind::Monitor, "Cart", "main;Cart.add", 1, 30),
            wait(LockKind::Monitor, "Cart", "main;Cart.add", 7, 40),
            wait(LockKind::Park, "Sync", parked, 2, 50),
            wait(LockKind::Idle, "", "main;take", 3, 9000),
            wait(LockKind::Cancellation, "Cart", "main;Cart.add", 4, 5),
        ];
    })]);
    for (query, expected) in [
        ("", json!([["Cart", 2, 70], ["Sync", 1, 50]])),
        ("group_by=site", json!([["Cart.add", 2, 70], ["Cache.get", 1, 50]])),
        ("kind=monitor&group_by=thread&to=1700000007", json!([["worker", 1, 30]])),
        ("kind=idle", json!([["unknown", 1, 9000]])),
        ("kind=cancellation&group_by=line", json!([["Cart.add:7", 1, 5]])),
    ] {
        assert_eq!(
            pick(&server.get(&format!("locks?{query}"))["rows"], "key count sum_ns"),
            expected,
            "{query}"
        );
    }
    assert_eq!(server.get("flamegraph?metric=lock_wait")["total"], 120.0);
    let warning = &server.get("locks?kind=monitor")["warnings"][0];
    assert!(
        warning["code"] == "threshold" && warning["message"].as_str().unwrap().contains("20ms")
    );
    assert_eq!(server.get("locks?kind=park")["warnings"], json!([]));
}

#[test]
fn the_mmu_curve_names_the_worst_window_of_any_instance() {
    let of = |instance, events: Vec<TimedEvent>| {
        batch(instance, 0..10, |records| records.timed = events)
    };
    let stops = (2..6).map(|second| timed(TimedKind::Safepoint, "ThreadDump", second, 100 * MS));
    let cycle = timed(TimedKind::Cycle, "Old", 0, 9000 * MS);
    let server =
        Harness::with([of("once", vec![pause(1, 250 * MS), cycle]), of("often", stops.collect())]);
    let rows = pick(&server.get("gc/mmu")["rows"], "window_ns utilisation instance");
    assert_eq!(
        rows.as_array().unwrap()[7..],
        [
            (200, 0.0, "once"),
            (500, 0.5, "once"),
            (1000, 0.75, "once"),
            (2000, 0.875, "once"),
            (5000, 0.92, "often"),
            (10_000, 0.96, "often")
        ]
        .map(|(ms, utilisation, instance)| json!([ms * MS, utilisation, instance]))
    );
}

#[test]
fn a_pause_that_began_before_the_range_still_lowers_its_utilisation() {
    let server = Harness::with([batch("a", 0..60, |records| {
        records.timed = vec![pause(1, MS), pause(10, 20_000 * MS)]
    })]);
    let rows = &server.get("gc/mmu?from=1700000025&to=1700000035")["rows"];
    assert_eq!(pick(rows, "window_ns utilisation")[12], json!([10_000 * MS, 0.5]));
}

#[test]
fn an_instance_that_was_seen_for_less_than_a_window_still_lowers_its_utilisation() {
    let brief = batch("brief", 0..10, |records| records.timed.push(pause(1, 7000 * MS)));
    let rows = &Harness::with([batch("calm", 0..30, |_| {}), brief]).get("gc/mmu")["rows"];
    let rows = pick(rows, "window_ns utilisation instance");
    assert_eq!(rows.as_array().unwrap().last(), Some(&json!([20_000 * MS, 0.65, "brief"])));
}
