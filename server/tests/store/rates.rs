//! A row's rate divides by the observed time of the instances that could have added to that row.

use heapgauge_model::*;
use serde_json::json;

use crate::batches::*;
use crate::harness::{Harness, pick};

/// Ten seconds of an instance, in which everything that happens is named for its service.
fn busy(service: &str, instance: &str, from: i64, samples: u64) -> Batch {
    let mut batch = batch(instance, from..from + 10, |records| {
        records.allocations.push(allocation(from, service, service, 16, samples));
        records.timed.push(timed(TimedKind::Pause, service, from, 1000 * MS));
        records.timed.push(wait(LockKind::Monitor, service, service, from, 1000 * MS));
        let counted = [(from, 0.0), (from + 9, 50.0)];
        records.readings.extend(counted.map(|(when, n)| Reading::counter(service, at(when), n)));
    });
    batch.instance.service = service.into();
    batch
}

#[test]
fn other_services_do_not_dilute_a_row() {
    let idle = batch("idle", 0..10, |_| {});
    let others = [busy("bank", "b", 0, 10), busy("chat", "c", 100, 10)];
    let server = Harness::with([busy("shop", "a", 0, 100), idle].into_iter().chain(others));
    for (route, fields, expected) in [
        ("allocations", "objects.per_second objects.fleet_per_second", json!([5120.0, 10240.0])),
        ("allocations?group_by=class", "objects.per_second", json!(5120.0)),
        ("gc/pauses", "per_second time_share", json!([0.05, 0.05])),
        ("locks", "per_second time_share", json!([0.05, 0.05])),
        ("locks?group_by=site", "time_share", json!(0.05)),
    ] {
        let mut rows = server.get(route)["rows"].as_array().unwrap().clone();
        rows.retain(|row| row["key"] == "shop");
        assert_eq!(pick(&json!(rows), fields), json!([expected]), "{route}");
    }
    // Every service has this thread, so its row is the mean of all four instances.
    let threads = server.get("allocations?group_by=thread");
    assert_eq!(pick(&threads["rows"], "objects.per_second"), json!([3072.0]));
    assert_eq!(threads["total"]["objects"]["per_second"], 3072.0);
}

#[test]
fn instances_without_a_counter_do_not_dilute_it() {
    let server = Harness::with([busy("shop", "a", 0, 1), busy("bank", "b", 0, 1)]);
    assert_eq!(pick(&server.get("counters?name=shop")["counters"], "per_second"), json!([5.0]));
    let series = server.get("series?metric=shop&step=10s");
    assert_eq!(series["series"][0]["points"][0]["value"], 5.0);
}

#[test]
fn a_service_that_starts_does_not_lower_the_rates_of_the_others_in_a_diff() {
    let server = Harness::with([
        busy("shop", "a", 0, 1000),
        busy("shop", "a", 10, 1000),
        busy("bank", "b", 10, 10),
    ]);
    let answer =
        server.get("allocations/diff?compare=rate&base_from=0&base_to=1700000010&from=1700000010");
    let mut rows = answer["rows"].as_array().unwrap().clone();
    rows.retain(|row| row["key"] == "shop");
    assert_eq!(pick(&json!(rows), "base current"), json!([[102_400.0, 102_400.0]]));
}
