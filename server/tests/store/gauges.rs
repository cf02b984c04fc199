//! Gauges across instances and time.

use heapgauge_model::*;
use serde_json::{Value, json};

use crate::batches::*;
use crate::harness::{DAY, Harness, MINUTE, pick};

/// An instance that reads its heap's limit at each of `seconds`, and is observed from the first of
/// them until `end`.
fn jvm(instance: &str, seconds: &[i64], end: i64, level: impl Fn(i64) -> f64) -> Batch {
    batch(instance, seconds[0]..end, |records| {
        let reading = |second: &i64| Reading::gauge("heap_max_bytes", at(*second), level(*second));
        records.readings.extend(seconds.iter().map(reading));
    })
}

fn series(server: &Harness, more: &str) -> Value {
    server.get(&format!("series?metric=heap_max_bytes&{more}"))["series"][0].take()
}

#[test]
fn two_fixed_heaps_give_a_flat_mean_and_no_change() {
    let server = Harness::with([
        jvm("small", &[0, 5, 10, 15], 20, |_| 64.0),
        jvm("large", &[2, 7, 12], 15, |_| 400.0),
    ]);
    let by_second = series(&server, "step=1s&to=1700000020");
    assert_eq!(
        pick(&by_second["points"], "value"),
        json!([vec![64.0; 2], vec![232.0; 18]].concat())
    );
    for step in ["1s", "5s", "1m"] {
        let series = series(&server, &format!("step={step}"));
        assert_eq!([&series["first"], &series["last"]], [232.0; 2], "{step}");
    }
    let row = &server.get("counters?from=1700000003&to=1700000004")["counters"];
    assert_eq!(
        pick(row, "readings first last min max mean"),
        json!([[0, 232.0, 232.0, 64.0, 400.0, 232.0]])
    );
}

#[test]
fn an_instance_that_was_replaced_is_no_part_of_the_ends() {
    let mut old = jvm("old", &[0, 5], 10, |_| 64.0);
    old.instance.end = Some(End { time_ns: at(10), reason: EndReason::Exited });
    let server = Harness::with([old, jvm("new", &[15, 50], 55, |second| second as f64)]);
    let series = series(&server, "step=10s");
    assert_eq!([&series["first"], &series["last"]], [15.0, 50.0]);
    assert_eq!(pick(&series["points"], "value"), json!([64.0, 15.0, 15.0, 15.0, 15.0, 50.0]));
}

#[test]
fn a_level_is_carried_neither_through_a_gap_nor_while_it_cannot_be_read() {
    let (mut blind, unrecorded) = (batch("a", 60..120, |_| {}), Unrecorded::all());
    blind.records.spans =
        vec![Span { obstacle: Some(Obstacle::LowMemory), unrecorded, ..span(60..120) }];
    let server = Harness::with([jvm("a", &[0], 20, |_| 7.0), batch("a", 40..60, |_| {}), blind]);
    assert_eq!(
        pick(&series(&server, "step=20s&to=1700000120")["points"], "value"),
        json!([7.0, null, 7.0, null, null, null])
    );
}

#[test]
fn first_last_extremes_and_increase_stay_exact_through_every_level() {
    let hours = (0..24).rev().map(|step| step * 300).map(|start| {
        batch("a", start..start + 300, |records| {
            for second in (start..start + 300).step_by(50) {
                records.readings.push(Reading::gauge(
                    "heap_used_bytes",
                    at(second),
                    (second % 700) as f64 + 0.5,
                ));
                records.readings.push(Reading::counter("traps", at(second), (second * 3) as f64));
            }
        })
    });
    let server = Harness::with(hours);
    let values = |range: &str| {
        pick(
            &server.get(&format!("counters?{range}"))["counters"],
            "readings first last min max increase",
        )
    };
    // The second range is one whole hour.
    let ranges = ["", "from=1700002800&to=1700006400"];
    let before = ranges.map(values);
    assert_eq!(
        before[0],
        json!([[144, 0.5, 150.5, 0.5, 650.5, null], [144, 0.0, 21450.0, 0.0, 21450.0, 21450.0]])
    );
    assert_eq!(before[1][1], json!([72, 8400.0, 19050.0, 8400.0, 19050.0, 10800.0]));
    for time in [2 * MINUTE, 2 * DAY, 7 * DAY] {
        server.pass(time);
        assert_eq!(ranges.map(values), before);
    }
    assert_eq!(server.count("readings"), 0);
}
