//! A row in the table of kinds is all that a kind needs. The feature `test-kinds` adds two rows, and
//! no other line of the protocol or the server knows of them.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]
#![allow(dead_code, reason = "the helpers are shared with a larger suite")]

#[path = "store/batches.rs"]
mod batches;
#[path = "store/harness.rs"]
mod harness;

use heapgauge_model::*;
use serde_json::{Value, json};

use self::batches::*;
use self::harness::{DAY, Harness, MINUTE, pick};

/// One slice of both test kinds. The hoard grows by one sample in each slice, and every slice has a
/// hiccup.
fn slice(number: i64) -> Batch {
    let second = number * 5;
    batch("a", second..second + 5, |records| {
        records.spans[0].also_recorded = Kind::listed_bits();
        let held = allocation(second, "main;keep", "Item", 32, number as u64 + 1);
        records.allocations.push(Allocation { kind: ProfileKind::Hoard, ..held });
        let hiccup = timed(TimedKind::Hiccup, "hic", second, MS);
        records.timed.push(TimedEvent { stack: Some(stack("main;stumble")), ..hiccup });
    })
}

fn grafana(server: &Harness, method: &str, request: Value) -> Value {
    let path = format!("/querier.v1.QuerierService/{method}");
    serde_json::from_slice(
        &server.post(&path, "application/json", request.to_string().as_bytes()).2,
    )
    .unwrap()
}

#[test]
fn a_new_kind_is_sent_stored_rolled_up_shown_and_deleted() {
    let server = Harness::with((0..30).rev().map(slice));
    for time in [2 * MINUTE, 2 * DAY, 7 * DAY] {
        // Held memory is never summed over time, so only the latest slice counts.
        assert_eq!(
            server.text("flamegraph?format=folded&metric=hoarded_objects"),
            "main;keep 30720\n"
        );
        assert_eq!(
            server.text("flamegraph?format=folded&metric=hiccups"),
            "main;stumble 30000000\n"
        );
        let step = |metric| {
            server.get(&format!("series?step=1h&metric={metric}"))["series"][0]["points"][0].take()
        };
        assert_eq!(step("hoarded_bytes")["value"], 30720.0 * 32.0);
        assert_eq!(step("hiccups")["detail"]["count"], 30);
        assert_eq!(server.get("flamegraph?metric=hoarded_objects&class=Other")["total"], 0.0);
        assert_eq!(
            pick(&server.get("events?kind=hiccup&frame=stumble&limit=1")["events"], "name site"),
            json!([["hic", "stumble"]])
        );
        assert_eq!(server.get("allocations")["total"]["samples"], 0);

        let request =
            json!({"profileTypeID": "hoard:held_objects:count:space:bytes", "labelSelector": "{}"});
        assert_eq!(
            grafana(&server, "SelectMergeStacktraces", request)["flamegraph"]["total"],
            "30720"
        );
        server.pass(time);
    }
    assert!(
        grafana(&server, "ProfileTypes", json!({}))
            .to_string()
            .contains("hiccup:delay:nanoseconds")
    );
    assert!(server.fetch("/metrics").body.contains(r#"{service="shop",kind="hoard"} 150"#));
    assert_eq!(server.count("blocks WHERE kind LIKE 'hoard%' AND resolution_ms < 3600000"), 0);

    server.send(&slice(1000));
    assert!(server.runtime.block_on(server.local().delete_service("shop")).unwrap());
    server.tables().iter().for_each(|table| assert_eq!(server.count(table), 0, "{table}"));
}

#[test]
fn a_span_that_does_not_list_a_new_kind_did_not_record_it() {
    let server = Harness::with([batch("a", 0..5, |_| {})]);
    for route in ["series?metric=hiccups", "flamegraph?metric=hoarded_bytes"] {
        assert_eq!(
            pick(&server.get(route)["warnings"], "code"),
            json!(["not_recorded"]),
            "{route}"
        );
    }
}
