//! Time series, gauges and counters.

use heapgauge_model::*;
use serde_json::{Value, json};

use crate::batches::*;
use crate::harness::{Harness, pick};

/// Busy for five seconds, idle for five, absent for five, then busy again.
fn with_a_gap(instance: &str) -> [Batch; 3] {
    let busy = |second: i64, refills| {
        batch(instance, second..second + 5, |records| {
            records.allocations.push(allocation(second, "f", "C", 16, 5));
            records.timed.push(pause(second + 1, 50 * MS));
            records.readings = vec![
                Reading::gauge("rss_bytes", at(second), 100.0),
                Reading::gauge("rss_bytes", at(second + 1), 300.0),
                Reading::counter("refills", at(second), refills).with("kind", "small"),
                Reading::counter("refills", at(second + 1), refills + 10.0).with("kind", "small"),
            ];
        })
    };
    [busy(0, 0.0), batch(instance, 5..10, |_| {}), busy(15, 50.0)]
}

fn values(server: &Harness, query: &str) -> Value {
    let answer = server.get(&format!("series?to=1700000020&{query}"));
    answer["series"]
        .as_array()
        .unwrap()
        .iter()
        .map(|series| pick(&series["points"], "value"))
        .collect()
}

#[test]
fn idle_is_zero_and_absent_is_a_gap() {
    let server = Harness::with(with_a_gap("a"));
    assert_eq!(values(&server, "metric=objects&step=5s"), json!([[1024.0, 0.0, null, 1024.0]]));
    assert_eq!(values(&server, "metric=bytes&step=10s"), json!([[8192.0, 16384.0]]));
    assert_eq!(values(&server, "metric=gc_pauses&step=5s"), json!([[0.01, 0.0, null, 0.01]]));
    let pauses = server.get("series?metric=gc_pauses&step=20s");
    assert_eq!(
        pauses["series"][0]["points"][0]["histogram"],
        json!([{"max_ns": 1 << 26, "count": 2}])
    );
    assert_eq!(values(&server, "metric=rss_bytes&step=5s"), json!([[200.0, 300.0, null, 200.0]]));
    assert_eq!(values(&server, "metric=refills&step=5s"), json!([[2.0, 0.0, null, 10.0]]));
}

#[test]
fn the_step_suits_the_range_and_the_data() {
    let server = Harness::with(with_a_gap("a"));
    for (query, resolution_ms) in [
        ("metric=gc_pauses", 1000),
        ("metric=gc_pauses&step=250ms", 250),
        ("metric=objects&step=1s", 5000),
        ("metric=objects&from=1699990000", 60_000),
        ("metric=objects&from=0", 66 * 86_400_000i64),
    ] {
        assert_eq!(
            server.get(&format!("series?{query}"))["resolution_ms"],
            resolution_ms,
            "{query}"
        );
    }
    let refusal = server.fetch("/api/v1/series?metric=gc_pauses&step=1ms");
    assert!(
        refusal.status == 400 && refusal.body.contains("the limit is 11000"),
        "{}",
        refusal.body
    );
}

#[test]
fn groups_of_instances_get_a_series_each() {
    let server = Harness::with(with_a_gap("eu").into_iter().chain([batch("us", 10..15, |_| {})]));
    assert_eq!(
        values(&server, "metric=objects&group_by=instance"),
        json!([[1024.0, 0.0, null, 1024.0], [null, null, 0.0, null]])
    );
}

#[test]
fn a_counter_gives_its_increase_and_a_gauge_its_levels() {
    let server = Harness::with(with_a_gap("a").into_iter().chain(with_a_gap("b")));
    assert_eq!(
        pick(
            &server.get("counters")["counters"],
            "name kind attributes min max last increase per_second"
        ),
        json!([
            ["refills", "counter", {"kind": "small"}, 0.0, 60.0, 60.0, 120.0, 4.0],
            ["rss_bytes", "gauge", {}, 100.0, 300.0, 300.0, null, null],
        ])
    );
    for (range, increase) in [("from=1700000015", 50.0), ("from=1700000005&to=1700000010", 0.0)] {
        let rows =
            &server.get(&format!("counters?name=refills&group_by=instance&{range}"))["counters"];
        assert_eq!(
            pick(rows, "group increase"),
            json!([["a", increase], ["b", increase]]),
            "{range}"
        );
    }
}
