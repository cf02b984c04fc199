//! Roll-ups change which blocks a query reads, but must not change its answer.

use heapgauge_model::*;
use heapgauge_proto::v1::Outcome;
use serde_json::{Value, json};

use crate::batches::*;
use crate::harness::{DAY, Harness, MINUTE, pick};

/// The second at which a whole hour begins: 23:00, or 1700002800 in a query.
const HOUR: i64 = 2800;

fn busy(second: i64) -> Batch {
    batch("eu-1", second..second + 5, |records| {
        let turn = second / 5;
        let thread = Name::new(["a", "b", "c"][turn as usize % 3]);
        for (calls, size) in [("main;add", 24), ("main;grow", 64 << (turn % 4))] {
            let record = allocation(second, calls, "Item", size, 1 + turn as u64 % 7);
            records.allocations.push(Allocation { thread: thread.clone(), ..record });
        }
        let (site, class, size) = ("add".into(), "Item".into(), SizeBucket::of(24));
        let (time_ns, objects, bytes) = (at(second), 1000, 24_000);
        records.exact.push(ExactCount { time_ns, site, class, size, objects, bytes });
        records.spans[0].exact_counts = true;
        for (offset, ns) in [(1, MS + turn as u64), (3, MS << (turn % 5))] {
            records.timed.push(wait(LockKind::Monitor, "Cart", "main;add", second + offset, ns));
        }
        records.timed.push(pause(second, MS));
    })
}

/// Slices from before one whole hour until after it, some of them neighbours.
fn seconds() -> impl Iterator<Item = i64> {
    (HOUR - 200..HOUR + 3900).step_by(190).flat_map(|second| [second, second + 5])
}

fn answers(harness: &Harness, ranges: &[&str]) -> Value {
    let routes = [
        "allocations?group_by=site",
        "allocations?group_by=class",
        "allocations?group_by=size",
        "allocations?group_by=instance",
        "flamegraph?metric=bytes",
        "flamegraph?metric=lock_wait",
        "locks?group_by=site",
        "series?metric=objects&step=1h",
        "series?metric=lock_wait&step=1h",
    ];
    let answer = |route: String| {
        let mut answer = harness.get(&route);
        answer
            .as_object_mut()
            .unwrap()
            .retain(|name, _| !["from", "to", "resolution_ms"].contains(&&**name));
        (route, answer)
    };
    let asked =
        routes.iter().flat_map(|route| ranges.iter().map(move |range| format!("{route}&{range}")));
    Value::Object(asked.map(answer).collect())
}

/// Counts must be equal, estimates within 0.1%, and percentiles and interval bounds within 1%.
#[track_caller]
fn assert_alike(path: &str, actual: &Value, expected: &Value) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            assert!(actual.keys().eq(expected.keys()), "{path}");
            for (name, value) in actual {
                assert_alike(&format!("{path} {name}"), value, &expected[name]);
            }
        }
        (Value::Array(actual), Value::Array(expected)) => {
            assert_eq!(actual.len(), expected.len(), "{path}");
            actual.iter().zip(expected).for_each(|(a, b)| assert_alike(path, a, b));
        }
        (Value::Number(actual), Value::Number(expected)) => {
            let tolerance = match path.rsplit(' ').next().unwrap() {
                "samples" | "count" | "sum_ns" | "max_ns" | "exact_objects" | "observed_ns" => 0.0,
                "p50_ns" | "p90_ns" | "p99_ns" | "low" | "high" => 0.0101,
                _ => 0.001,
            };
            let [actual, expected] = [actual, expected].map(|number| number.as_f64().unwrap());
            assert!(
                (actual - expected).abs() <= expected * tolerance,
                "{path}: {actual} {expected}"
            );
        }
        _ => assert_eq!(actual, expected, "{path}"),
    }
}

fn levels(harness: &Harness) -> Vec<String> {
    harness.sql("SELECT CAST(resolution_ms AS TEXT) AS ms FROM blocks WHERE kind <> 'events' GROUP BY resolution_ms ORDER BY resolution_ms")
}

#[test]
fn answers_stay_the_same_at_every_level_with_late_and_repeated_batches() {
    let (plain, rolled) = (Harness::start(), Harness::start());
    let ragged = ["", "from=1700002795&to=1700006600", "from=1700002982&to=1700003357"];
    let minutes = ["", "from=1700002740&to=1700006580"];
    let hours = ["", "from=1700002800&to=1700006400"];
    for (round, (time, ranges, kept)) in [
        (2 * MINUTE, &ragged[..], &["5000", "60000", "3600000"][..]),
        (2 * DAY, &minutes, &["60000", "3600000"]),
        (2 * MINUTE, &minutes, &["60000", "3600000"]),
        (8 * DAY, &hours, &["3600000"]),
        (2 * MINUTE, &hours, &["3600000"]),
    ]
    .into_iter()
    .enumerate()
    {
        // Each round sends late data to every hour, and repeats a batch of the first round.
        for second in seconds().skip(round).step_by(5) {
            assert_eq!([&plain, &rolled].map(|to| to.send(&busy(second))), [Outcome::Stored; 2]);
        }
        assert_eq!(rolled.send(&busy(HOUR - 200)), Outcome::Duplicate);
        let expected = answers(&plain, ranges);
        assert_alike(&format!("{round} before"), &answers(&rolled, ranges), &expected);
        rolled.pass(time);
        assert_eq!(levels(&rolled), kept, "{round}");
        assert_alike(&format!("{round} after"), &answers(&rolled, ranges), &expected);
    }
    assert_eq!(levels(&plain), ["5000"]);
}

#[test]
fn minutes_answer_by_thread_as_slices_do() {
    let harness = Harness::with(seconds().map(busy));
    let threads = || {
        let mut answer = harness.get("allocations?group_by=thread");
        json!([answer["total"].take(), answer["rows"].take()])
    };
    let expected = threads();
    harness.pass(2 * DAY);
    assert_eq!(levels(&harness), ["60000", "3600000"]);
    assert_alike("", &threads(), &expected);
}

#[test]
fn a_query_reads_the_coarsest_level_that_answers_it() {
    let harness = Harness::with(seconds().map(busy));
    let samples =
        |query: &str| harness.get(&format!("allocations?{query}"))["total"]["samples"].clone();
    let (by_site, by_thread) = (samples(""), samples("group_by=thread"));
    harness.pass(2 * MINUTE);
    harness.sql("DELETE FROM blocks WHERE resolution_ms = 5000");
    assert_eq!(samples("group_by=thread"), by_thread);
    harness.sql("DELETE FROM blocks WHERE resolution_ms = 60000");
    assert_eq!((samples(""), samples("group_by=thread")), (by_site, json!(0)));
}

#[test]
fn an_answer_states_the_resolution_that_is_left() {
    let harness = Harness::with(seconds().map(busy));
    let window = |route: &str| {
        let answer = harness.get(&format!("{route}&from=1700002985&to=1700002990"));
        pick(&json!([answer]), "from to resolution_ms")[0].clone()
    };
    let threads = || {
        pick(&harness.get("allocations?group_by=thread")["rows"], "key").as_array().unwrap().len()
    };
    let single_waits = || harness.get("events?kind=monitor")["events"].as_array().unwrap().len();
    let routes = ["allocations?", "locks?", "series?metric=bytes&step=5s", "findings?"];

    harness.pass(2 * MINUTE);
    assert_eq!(
        window("allocations?"),
        json!(["2023-11-14T23:03:05Z", "2023-11-14T23:03:10Z", 5000])
    );
    assert_eq!((threads(), single_waits()), (3, 2 * seconds().count()));

    harness.pass(DAY);
    for route in routes {
        assert_eq!(window(route), json!(["2023-11-14T23:03:00Z", "2023-11-14T23:04:00Z", 60_000]));
    }
    assert_eq!((threads(), single_waits()), (3, 0));

    harness.pass(6 * DAY);
    for route in routes {
        assert_eq!(
            window(route),
            json!(["2023-11-14T23:00:00Z", "2023-11-15T00:00:00Z", 3_600_000])
        );
    }
    assert_eq!(
        pick(&harness.get("allocations?group_by=thread")["rows"], "key"),
        json!(["unknown"])
    );
    assert_eq!(harness.get("gc/pauses?from=1700002985&to=1700002990")["total"]["count"], 1);
    let diff = harness.get("allocations/diff?base_service=shop&service=shop");
    assert_eq!(pick(&diff["rows"], "verdict"), json!(["inconclusive", "inconclusive"]));
}

#[test]
fn the_minute_that_is_still_filling_is_left_for_later() {
    let harness = Harness::with((HOUR..HOUR + 130).step_by(5).map(busy));
    harness.sql("UPDATE hours SET waiting_since_ns = 0");
    harness.pass(Default::default());
    assert_eq!(harness.count("blocks WHERE kind = 'allocations' AND resolution_ms > 5000"), 2);
    assert_eq!(harness.get("locks")["total"]["count"], 52);
    assert_eq!(harness.count("spans"), 1);
}

#[test]
fn a_damaged_block_holds_up_no_other_hour_and_still_expires() {
    let harness = Harness::with([HOUR - 5, HOUR].map(busy));
    harness.sql("UPDATE blocks SET data = substr(data, 1, 9) WHERE block_id = 1");
    harness.pass(2 * MINUTE);
    assert_eq!(harness.count("blocks WHERE kind = 'allocations' AND resolution_ms = 3600000"), 1);
    harness.pass(15 * DAY);
    assert_eq!(harness.count("blocks"), 0);
}
