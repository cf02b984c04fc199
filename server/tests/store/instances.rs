//! Services, instances and selectors.

use heapgauge_model::*;
use serde_json::json;

use crate::batches::*;
use crate::harness::{Harness, pick};

fn ending(mut batch: Batch, second: i64, reason: EndReason) -> Batch {
    batch.instance.end = Some(End { time_ns: at(second), reason });
    batch
}

#[test]
fn an_instance_is_the_same_whatever_order_its_batches_come_in() {
    let mut first =
        batch("eu", 0..5, |records| records.losses.push(loss(LossReason::BufferFull, 1..2, 3)));
    first.instance.labels.insert("pod".into(), "p".into());
    let last = ending(batch("eu", 5..9, |_| {}), 9, EndReason::OomKilled);
    for batches in [[first.clone(), last.clone()], [last, first]] {
        assert_eq!(
            Harness::with(batches).get("instances")["instances"],
            json!([{
                "id": "eu",
                "service": "shop",
                "source": "live",
                "labels": {"pod": "p", "region": "eu"},
                "started": "2023-11-14T22:13:20Z",
                "first_seen": "2023-11-14T22:13:20Z",
                "last_seen": "2023-11-14T22:13:29Z",
                "ended": "2023-11-14T22:13:29Z",
                "end_reason": "oom_killed",
                "lost_batches": 0,
                "dropped_events": 3,
                "dropped_bytes": 0,
            }])
        );
    }
}

#[test]
fn later_data_undoes_a_detachment() {
    let detached = ending(batch("a", 0..5, |_| {}), 5, EndReason::Detached);
    assert_eq!(
        Harness::with([detached.clone()]).get("instances")["instances"][0]["end_reason"],
        "detached"
    );
    let resumed = batch("a", 8..9, |_| {});
    for batches in [[detached.clone(), resumed.clone()], [resumed, detached]] {
        assert_eq!(
            pick(&Harness::with(batches).get("instances")["instances"], "ended"),
            json!([null])
        );
    }
}

#[test]
fn filters_choose_instances() {
    let mut elsewhere = batch("eu-3", 0..5, |_| {});
    elsewhere.instance.service = "mail".into();
    let server =
        Harness::with([batch("eu-1", 0..5, |_| {}), batch("us-2", 10..15, |_| {}), elsewhere]);
    for (filter, expected) in [
        ("service=shop", json!(["eu-1", "us-2"])),
        ("instance=us-2", json!(["us-2"])),
        (r#"selector={region="eu"}"#, json!(["eu-1", "eu-3"])),
        (r#"selector={region=~"e.",service_name!="mail"}"#, json!(["eu-1"])),
        ("from=1700000006", json!(["us-2"])),
        ("service=shop&to=1700000010", json!(["eu-1"])),
        ("service=&selector=", json!(["eu-1", "eu-3", "us-2"])),
    ] {
        let mut ids = pick(&server.get(&format!("instances?{filter}"))["instances"], "id");
        ids.as_array_mut().unwrap().sort_by_key(|id| id.to_string());
        assert_eq!(ids, expected, "{filter}");
    }
    let services = &server.get("services")["services"];
    assert_eq!(pick(services, "name instances"), json!([["mail", 1], ["shop", 2]]));
}

#[test]
fn a_fleet_larger_than_a_page_is_listed_and_summed_whole() {
    let server = Harness::start();
    let instance = |n: i64| {
        let mut batch = batch(&format!("i-{n}"), 0..5, |records| records.timed.push(pause(1, MS)));
        batch.instance.started_ns = at(-n / 2);
        heapgauge_proto::encode(&batch)
    };
    server.stream((0..300).map(instance).collect()).unwrap();
    assert_eq!(server.get("gc/pauses")["total"]["count"], 300);

    let paged = server.all_pages("instances?limit=77", "instances");
    assert_eq!(paged, server.get("instances?limit=300")["instances"]);
    let started = pick(&paged, "started");
    assert!(started.as_array().unwrap().is_sorted_by(|a, b| a.as_str() >= b.as_str()));
    assert_eq!(started.as_array().unwrap().len(), 300);
}

#[test]
fn a_batch_with_no_records_does_not_stretch_the_time_seen() {
    let empty = |second| batch("a", second..second, |records| records.spans.clear());
    let [first, data, last] =
        [empty(0), batch("a", 900..905, |_| {}), ending(empty(2000), 2000, EndReason::Exited)];
    for batches in [[&first, &data, &last], [&last, &data, &first], [&last, &first, &data]] {
        let instances = &Harness::with(batches.map(Batch::clone)).get("instances")["instances"];
        assert_eq!(
            pick(instances, "first_seen last_seen"),
            json!([["2023-11-14T22:28:20Z", "2023-11-14T22:28:25Z"]])
        );
    }
}
