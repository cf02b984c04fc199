//! Events that cross the edge of a range or of a step.

use heapgauge_model::*;
use serde_json::{Value, json};

use crate::batches::*;
use crate::harness::{DAY, Harness, MINUTE, pick};

const SECOND: u64 = 1000 * MS;

const ROUTES: [&str; 9] = [
    "gc/pauses?",
    "gc/cycles?",
    "gc/phases?",
    "gc/stalls?",
    "safepoints?",
    "trims?",
    "locks?",
    "locks?kind=idle",
    "locks?kind=cancellation",
];

/// One event of each kind from second 10 to 30, and a short one that begins and ends inside it.
fn long_events() -> Harness {
    Harness::with([batch("a", 0..60, |records| {
        for (second, ns) in [(10, 20 * SECOND), (11, MS)] {
            use TimedKind::*;
            let kinds = [Pause, Cycle, Phase, Stall, Safepoint, Trim];
            records.timed.extend(kinds.map(|kind| timed(kind, "long", second, ns)));
            let kinds = [LockKind::Monitor, LockKind::Idle, LockKind::Cancellation];
            records.timed.extend(kinds.map(|kind| wait(kind, "long", "main", second, ns)));
        }
    })])
}

fn range(from: i64, to: i64) -> String {
    format!("from={}&to={}", 1_700_000_000 + from, 1_700_000_000 + to)
}

fn total(server: &Harness, route: &str, fields: &str) -> Value {
    pick(&json!([server.get(route)["total"]]), fields)[0].clone()
}

#[test]
fn a_range_holds_the_part_of_an_event_that_lies_in_it() {
    let server = long_events();
    for route in ROUTES {
        for ((from, to), expected) in [
            ((21, 23), json!([1, 2 * SECOND, 20 * SECOND, 1.0, 0.0])),
            ((7, 11), json!([1, SECOND, 20 * SECOND, 0.25, 0.25])),
            ((28, 32), json!([1, 2 * SECOND, 20 * SECOND, 0.5, 0.0])),
            ((30, 32), json!([0, 0, 0, 0.0, 0.0])),
            ((8, 10), json!([0, 0, 0, 0.0, 0.0])),
        ] {
            let route = format!("{route}&{}", range(from, to));
            let fields = "count sum_ns max_ns time_share per_second";
            assert_eq!(total(&server, &route, fields), expected, "{route}");
        }
    }
    let inside = range(21, 23);
    assert_eq!(server.get(&format!("flamegraph?metric=lock_wait&{inside}"))["total"], 2e9);
    let utilisation = pick(&server.get(&format!("gc/mmu?{inside}"))["rows"], "utilisation");
    assert_eq!(utilisation, json!(vec![0.0; 11]));
    let findings = pick(&server.get(&format!("findings?{inside}"))["findings"], "code");
    assert!(findings.as_array().unwrap().contains(&json!("long_pauses")), "{findings}");
}

#[test]
fn utilisation_leaves_out_what_follows_the_range() {
    let rows = &long_events().get(&format!("gc/mmu?{}", range(1, 11)))["rows"];
    assert_eq!(pick(rows, "window_ns utilisation")[12], json!([10 * SECOND, 0.9]));
}

#[test]
fn an_event_is_listed_in_every_range_that_it_overlaps() {
    let server = long_events();
    for sort in ["time", "duration"] {
        let events =
            server.all_pages(&format!("events?sort={sort}&limit=3&{}", range(21, 23)), "events");
        assert_eq!(pick(&events, "duration_ns"), json!(vec![20 * SECOND; 8]));
    }
    assert_eq!(server.get(&format!("events?{}", range(30, 40)))["events"], json!([]));
}

#[test]
fn a_series_shares_an_event_out_among_its_steps_and_its_histogram_counts_it_once() {
    let server = long_events();
    for metric in ["gc_pauses", "gc_cycles", "gc_stalls", "safepoints", "lock_wait"] {
        let answer = server.get(&format!("series?metric={metric}&step=8s&{}", range(16, 40)));
        let points = &answer["series"][0]["points"];
        assert_eq!(pick(points, "value detail.count"), json!([[1.0, 1], [0.75, 1], [0.0, 0]]));
        assert_eq!(
            pick(points, "histogram"),
            json!([[{"max_ns": 1u64 << 35, "count": 1}], [], []])
        );
    }
}

#[test]
fn a_wait_keeps_its_place_in_roll_ups() {
    // An hour begins at second 2800, so this wait takes the last 10 s of one hour and 80 s of the
    // next.
    let server = Harness::with([batch("a", 2740..2920, |records| {
        records.timed.push(wait(LockKind::Monitor, "Cart", "main", 2790, 90 * SECOND));
    })]);
    for time in [std::time::Duration::ZERO, 2 * MINUTE, 2 * DAY, 8 * DAY] {
        server.pass(time);
        let waited = [(-800, 2800), (2800, 6400)].map(|(from, to)| {
            total(&server, &format!("locks?{}", range(from, to)), "count sum_ns")
        });
        assert_eq!(waited, [json!([1, 10 * SECOND]), json!([1, 80 * SECOND])], "{time:?}");
        let series = server.get("series?metric=lock_wait&step=1h");
        let sums = pick(&series["series"][0]["points"], "detail.sum_ns");
        assert_eq!(sums, json!([10 * SECOND, 80 * SECOND]), "{time:?}");
    }
}
