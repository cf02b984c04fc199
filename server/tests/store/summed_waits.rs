//! Lock waits that were summed at the source answer as the single waits would.

use heapgauge_model::*;
use serde_json::json;

use crate::batches::*;
use crate::harness::{DAY, Harness, MINUTE, pick};

/// One wait of 50 ms, and a sum of 1,000 waits that took 2 ms on average, in the second of three
/// slices.
fn flood() -> Harness {
    Harness::with([batch("a", 0..15, |records| {
        records.timed.push(wait(LockKind::Monitor, "Cart", "main;add", 6, 50 * MS));
        let longest = wait(LockKind::Monitor, "Stock", "main;take", 7, 2_020_000);
        records.timed.push(TimedEvent {
            summed: Some(Summed { count: 1000, total_ns: 2000 * MS }),
            ..longest
        });
    })])
}

#[test]
fn a_sum_counts_in_full_at_every_level() {
    let server = flood();
    for time in [std::time::Duration::ZERO, 2 * MINUTE, 2 * DAY, 8 * DAY] {
        server.pass(time);
        let locks = server.get("locks?group_by=site");
        assert_eq!(
            pick(&locks["rows"], "key count sum_ns max_ns"),
            json!([["take", 1000, 2000 * MS, 2_020_000], ["add", 1, 50 * MS, 50 * MS]])
        );
        let p99 = locks["total"]["p99_ns"].as_f64().unwrap();
        assert!((p99 / 2e6 - 1.0).abs() < 0.006 && locks["warnings"] == json!([]), "{locks}");
        assert_eq!(server.get("flamegraph?metric=lock_wait")["total"], 2.05e9);
        let series = server.get("series?metric=lock_wait&step=1h");
        assert_eq!(pick(&series["series"][0]["points"], "detail.count"), json!([1001]));
    }
    let metrics = server.fetch("/metrics").body;
    assert!(metrics.contains("lock_wait_seconds_count{service=\"shop\",kind=\"monitor\"} 1001"));
}

#[test]
fn a_sum_is_listed_as_its_longest_wait() {
    assert_eq!(
        pick(&flood().get("events")["events"], "name duration_ns count sum_ns"),
        json!([["Cart", 50 * MS, null, null], ["Stock", 2_020_000, 1000, 2000 * MS]])
    );
}

#[test]
fn a_sum_that_is_cut_is_shared_out_and_the_answer_says_so() {
    let server = flood();
    for (step, counts, codes) in [
        ("5s", json!([1001]), json!([])),
        ("1s", json!([200, 201, 200, 200, 200]), json!(["summed_waits"])),
    ] {
        let answer = server
            .get(&format!("series?metric=lock_wait&step={step}&from=1700000005&to=1700000010"));
        assert_eq!(pick(&answer["series"][0]["points"], "detail.count"), counts);
        assert_eq!(pick(&answer["warnings"], "code"), codes);
    }
    let cut = server.get("locks?from=1700000009");
    assert_eq!(pick(&cut["rows"], "count sum_ns"), json!([[200, 400 * MS]]));
    assert_eq!(pick(&cut["warnings"], "code"), json!(["summed_waits"]));
}

#[test]
fn long_summed_waits_reach_into_later_ranges() {
    let server = Harness::with([batch("a", 0..60, |records| {
        let longest = wait(LockKind::Idle, "Queue", "main", 1, 50_000 * MS);
        records.timed.push(TimedEvent {
            summed: Some(Summed { count: 8, total_ns: 400_000 * MS }),
            ..longest
        });
    })]);
    let answer = server.get("locks?kind=idle&from=1700000030&to=1700000040");
    assert_eq!(pick(&answer["rows"], "count time_share"), json!([[8, 8.0]]));
}

#[test]
fn the_largest_counts_do_not_overflow() {
    let longest = wait(LockKind::Monitor, "Cart", "main", 1, 0);
    let sum = TimedEvent { summed: Some(Summed { count: limits::COUNT, total_ns: 0 }), ..longest };
    let server = Harness::with([batch("a", 0..5, |records| records.timed = vec![sum; 5000])]);
    for route in ["locks", "series?metric=lock_wait", "flamegraph?metric=lock_wait", "findings"] {
        server.get(route);
    }
    assert_eq!(server.fetch("/metrics").status, 200);
}
