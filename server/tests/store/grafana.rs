//! What Grafana's Pyroscope data source asks, and what pyroscope-java is told when it goes wrong.

use heapgauge_model::ProfileKind::{Cpu, Live, Native};
use heapgauge_model::*;
use serde_json::{Value, json};

use crate::batches::*;
use crate::harness::{Harness, pick};

pub const BYTES: &str = "memory:alloc_space:bytes:space:bytes";
pub const OBJECTS: &str = "memory:alloc_objects:count:space:bytes";

pub fn call(server: &Harness, method: &str, request: Value) -> (u16, Value) {
    let path = format!("/querier.v1.QuerierService/{method}");
    let (status, content_type, body) =
        server.post(&path, "application/json", request.to_string().as_bytes());
    assert_eq!(content_type, "application/json");
    (status, serde_json::from_slice(&body).unwrap())
}

/// Calls in protobuf, with the request and the answer in hex.
fn call_hex(server: &Harness, method: &str, request: &str) -> String {
    let request: Vec<_> = (0..request.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&request[at..at + 2], 16).unwrap())
        .collect();
    let (status, content_type, body) =
        server.post(&format!("/querier.v1.QuerierService/{method}"), "application/proto", &request);
    assert_eq!((status, &*content_type), (200, "application/proto"));
    body.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn bytes(second: i64, calls: &str, bytes: f64) -> Allocation {
    Allocation { bytes: Estimate::certain(bytes), ..allocation(second, calls, "C", 16, 1) }
}

fn fleet() -> Harness {
    let of = |instance, samples| {
        batch(instance, 0..20, |records| {
            records.allocations.extend(
                [0, 5, 10, 15].map(|second| allocation(second, "main;f", "C", 16, samples)),
            );
            for (kind, size) in [(Live, 24), (Native, 32), (Cpu, 40)] {
                records.spans[0].list(kind);
                let sample =
                    |second| Allocation { kind, ..allocation(second, "main;g", "C", size, size) };
                records.allocations.extend([0, 10].map(sample));
            }
            records.timed.push(wait(LockKind::Monitor, "Cart", "main;add", 10, 70));
            records.timed.push(wait(LockKind::Park, "Sync", "main;get", 11, 500));
        })
    };
    Harness::with([of("eu-1", 1), of("eu-2", 2), of("us-1", 10)])
}

#[test]
fn answers_match_the_upstream_schemas_bytes() {
    let stacks =
        [("main", 10.0), ("main;a", 40.0), ("main;a;c", 20.0), ("main;b", 5.0), ("main;b;c", 25.0)];
    let server = Harness::with([batch("a", 0..5, |r| {
        r.allocations.extend(stacks.map(|(calls, value)| bytes(0, calls, value)))
    })]);
    let request = "0a246d656d6f72793a616c6c6f635f73706163653a62797465733a73706163653a627974657312027b7d1880d095ffbc3120e0a499ffbc31";
    assert_eq!(
        call_hex(&server, "SelectMergeStacktraces", request),
        "0a420a05746f74616c0a046d61696e0a01610a01630a016212060a040064000012060a0400640a01120a0a080a3c2802001e0504120a0a08321414030519190318642028"
    );
    assert_eq!(
        call_hex(&server, "ProfileTypes", "08e80710a01f"),
        call_hex(&server, "ProfileTypes", "")
    );

    let mut one_pod =
        batch("a", 5..10, |records| records.allocations.push(bytes(5, "main", 1500.0)));
    one_pod.instance.labels.insert("pod".into(), "a".into());
    // The same request, grouped by pod in steps of 15 s.
    assert_eq!(
        call_hex(
            &Harness::with([one_pod]),
            "SelectSeries",
            &format!("{request}2a03706f64310000000000002e40")
        ),
        "0a1c0a080a03706f6412016112100900000000007097401098c596ffbc31"
    );
}

#[test]
fn every_profile_type_gives_the_rest_apis_total() {
    let server = fleet();
    let types = call(&server, "ProfileTypes", json!({})).1["profileTypes"].clone();
    assert_eq!(
        pick(&types, "ID sampleType sampleUnit")[0],
        json!([OBJECTS, "alloc_objects", "count"])
    );
    let rest = [
        ("allocations", "/total/objects/estimate"),
        ("allocations", "/total/bytes/estimate"),
        ("flamegraph?metric=live_objects", "/total"),
        ("flamegraph?metric=live_bytes", "/total"),
        ("flamegraph?metric=native_blocks", "/total"),
        ("flamegraph?metric=native_bytes", "/total"),
        ("flamegraph?metric=cpu_samples", "/total"),
        ("flamegraph?metric=cpu", "/total"),
        ("locks?kind=monitor", "/total/count"),
        ("locks?kind=monitor", "/total/sum_ns"),
        ("locks?kind=park", "/total/count"),
        ("locks?kind=park", "/total/sum_ns"),
    ];
    // The kinds that exist only for another test have no data here.
    let is_real =
        |id: &&Value| !id.to_string().contains("hoard") && !id.to_string().contains("hiccup");
    let ids = pick(&types, "ID");
    let ids = Vec::from_iter(ids.as_array().unwrap().iter().filter(is_real));
    assert_eq!(ids.len(), rest.len());
    for (id, (route, field)) in ids.into_iter().zip(rest) {
        let graph =
            call(&server, "SelectMergeStacktraces", json!({"profile_typeID": id, "maxNodes": "2"}))
                .1;
        let expected = server.get(route).pointer(field).unwrap().as_f64().unwrap();
        assert_eq!(graph["flamegraph"]["total"], expected.to_string(), "{route}");
    }
}

#[test]
fn selectors_choose_labels_and_profile_types() {
    let server = fleet();
    let names = |method, request| call(&server, method, request).1["names"].clone();
    assert_eq!(
        names("LabelNames", json!({})),
        json!(["__profile_type__", "instance_id", "region", "service_name"])
    );
    for (matchers, expected) in [
        (json!([]), json!(["eu", "us"])),
        (json!([format!("{OBJECTS}{{}}")]), json!(["eu", "us"])),
        (
            json!([format!(r#"{{__profile_type__="{OBJECTS}", }}"#), r#"{instance_id=~"us.*"}"#]),
            json!(["us"]),
        ),
        (json!([r#"{__name__="wall"}"#]), json!(null)),
        (json!([r#"{service_name="other"}"#]), json!(null)),
    ] {
        assert_eq!(
            names("LabelValues", json!({"name": "region", "matchers": matchers})),
            expected,
            "{matchers}"
        );
    }
    assert_eq!(
        names("LabelValues", json!({"name": "__name__"})),
        json!(["block", "memory", "mutex", "native", "process_cpu"])
    );
    let other_type = json!({"profileTypeID": BYTES, "labelSelector": r#"{__type__="delay"}"#});
    assert_eq!(call(&server, "SelectMergeStacktraces", other_type), (200, json!({})));
}

#[test]
fn series_are_sums_over_the_step_before_each_point_at_any_step() {
    let server = fleet();
    let series = |profile_type: &str, step: f64, more: Value| {
        let mut request = json!({"profileTypeID": profile_type, "start": 1_700_000_000_000u64, "end": "1700000021000", "step": step});
        request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        call(&server, "SelectSeries", request).1["series"].clone()
    };
    let top = series(OBJECTS, 10.0, json!({"groupBy": ["region"], "limit": 1}));
    assert_eq!(pick(&top, "labels"), json!([[{"name": "region", "value": "us"}]]));
    assert_eq!(
        pick(&top[0]["points"], "timestamp value"),
        json!([["1700000010000", 20480.0], ["1700000020000", 20480.0]])
    );

    let uneven = pick(&series(OBJECTS, 7.0, json!({}))[0]["points"], "value");
    let seconds = uneven
        .as_array()
        .unwrap()
        .iter()
        .map(|sum| (sum.as_f64().unwrap() / (13.0 * 1024.0 / 5.0)).round());
    assert_eq!(seconds.collect::<Vec<_>>(), [7.0, 7.0, 6.0]);

    // The waits began at the last moment of one step. They are counted in that step, and their time
    // goes to the next.
    let waits =
        |profile_type| pick(&series(profile_type, 10.0, json!({}))[0]["points"], "timestamp");
    assert_eq!(waits("mutex:contentions:count:contentions:count"), json!(["1700000010000"]));
    let delay = series("mutex:delay:nanoseconds:contentions:count", 10.0, json!({}));
    assert_eq!(pick(&delay[0]["points"], "timestamp value"), json!([["1700000020000", 210.0]]));
}

#[test]
fn the_ids_of_pyroscopes_java_panels_are_answered_and_count_nothing_twice() {
    let server = fleet();
    let total = |id: &str| {
        let (status, graph) = call(&server, "SelectMergeStacktraces", json!({"profileTypeID": id}));
        assert_eq!(status, 200, "{graph}");
        graph["flamegraph"]["total"].as_str().map_or(0, |total| total.parse::<u64>().unwrap())
    };
    let objects = 4 * 13 * 1024;
    for (id, expected) in [
        ("memory:alloc_in_new_tlab_objects:count:space:bytes", objects),
        ("memory:alloc_in_new_tlab_bytes:bytes:space:bytes", objects * 16),
        ("memory:alloc_in_new_tlab_bytes:bytes::", objects * 16),
        ("memory:alloc_sample_bytes:bytes:space:bytes", objects * 16),
        ("memory:alloc_outside_tlab_bytes:bytes:space:bytes", 0),
        ("memory:live:count:objects:count", 3 * 24 * 1024),
        ("mutex:contentions:count:mutex:count", 3),
        ("mutex:delay:nanoseconds:mutex:count", 210),
        ("block:contentions:count:block:count", 3),
        ("block:delay:nanoseconds:block:count:delta", 1500),
        ("process_cpu:cpu:nanoseconds:cpu:nanoseconds", 3 * 2 * 40 * 40 * 1024),
    ] {
        assert_eq!(total(id), expected, "{id}");
    }
    // A dashboard's variables put the profile type before the selector's braces.
    let matchers = ["mutex:delay:nanoseconds:mutex:count{}"];
    let regions = call(&server, "LabelValues", json!({"name": "region", "matchers": matchers})).1;
    assert_eq!(regions["names"], json!(["eu", "us"]));
}

#[test]
fn a_level_stands_until_the_next_view_and_is_the_same_at_any_step() {
    for (kind, id) in [
        (Live, "memory:inuse_space:bytes:space:bytes"),
        (Native, "native:inuse_space:decbytes:space:bytes"),
    ] {
        let held = |instance, seconds, views: &[(i64, &str, f64)]| {
            batch(instance, seconds, |records| {
                records.spans[0].list(kind);
                let view =
                    |&(second, calls, value)| Allocation { kind, ..bytes(second, calls, value) };
                records.allocations.extend(views.iter().map(view));
            })
        };
        // "b" is replaced by "c" after 100 seconds.
        let server = Harness::with([
            held("a", 0..300, &[(5, "main;f", 100.0), (125, "main;g", 200.0)]),
            held("b", 0..100, &[(25, "main;f", 10.0)]),
            held("c", 105..300, &[(110, "main;f", 1.0)]),
        ]);
        assert!(call(&server, "ProfileTypes", json!({})).1.to_string().contains(id));
        let levels = |start: i64, step: i64, calls: Value| {
            let request = json!({
                "profileTypeID": id, "start": at(start) / 1_000_000, "end": at(400) / 1_000_000,
                "step": step, "stackTraceSelector": {"callSite": calls},
            });
            pick(&call(&server, "SelectSeries", request).1["series"][0]["points"], "value")
        };
        assert_eq!(levels(0, 60, json!([])), json!([110.0, 101.0, 201.0, 201.0, 201.0]));
        assert_eq!(levels(0, 400, json!([])), json!([201.0]));
        assert_eq!(levels(260, 20, json!([])), json!([201.0, 201.0, 201.0]));
        let only_f = json!([{"name": "main"}, {"name": "f"}]);
        assert_eq!(levels(0, 60, only_f), json!([110.0, 101.0, 1.0, 1.0, 1.0]));
    }
}

#[test]
fn what_cannot_be_answered_as_asked_gets_a_connect_error() {
    let server = Harness::start();
    let (graph, series) = ("SelectMergeStacktraces", "SelectSeries");
    for (method, mut request, status, code, cause) in [
        ("SelectHeatmap", json!({}), 501, "unimplemented", "SelectHeatmap"),
        ("Diff", json!({}), 400, "invalid_argument", "both are needed"),
        (graph, json!({"profileTypeID": "cpu"}), 400, "invalid_argument", OBJECTS),
        (graph, json!({"labelSelector": "{a=b}"}), 400, "invalid_argument", "quotes"),
        (graph, json!({"start": 9, "end": 1}), 400, "invalid_argument", "later than end"),
        (graph, json!({"start": "soon"}), 400, "invalid_argument", "cannot be read"),
        (graph, json!({"spanSelector": ["1"]}), 501, "unimplemented", "span_selector"),
        (graph, json!({"format": "PROFILE_FORMAT_TREE"}), 501, "unimplemented", "format"),
        (graph, json!({"stackTraceSelector": {"goPgo": {}}}), 501, "unimplemented", "go_pgo"),
        (series, json!({"step": 0.0001}), 400, "invalid_argument", "step"),
        (series, json!({"step": 1}), 400, "invalid_argument", "the limit is 100000"),
        (
            series,
            json!({"aggregation": "TIME_SERIES_AGGREGATION_TYPE_AVERAGE"}),
            501,
            "unimplemented",
            "aggregation",
        ),
        (
            series,
            json!({"labelSelector": " ".repeat(1 << 20)}),
            429,
            "resource_exhausted",
            "limited",
        ),
    ] {
        request.as_object_mut().unwrap().entry("profileTypeID").or_insert(BYTES.into());
        let (answered, error) = call(&server, method, request);
        assert_eq!((answered, &error["code"]), (status, &json!(code)), "{error}");
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
    }
    assert_eq!(server.post("/querier.v1.QuerierService/LabelNames", "text/plain", b"{}").0, 415);
}

#[test]
fn an_upload_that_can_never_work_gets_a_status_that_stops_the_retries() {
    let server = Harness::start();
    let form = "multipart/form-data; boundary=B";
    let part = |name| {
        format!("--B\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\nnotes\r\n--B--\r\n")
    };
    for (query, content_type, body, status, cause) in [
        ("name=a&format=pprof", form, part("jfr"), 400, "only jfr"),
        ("name=a%7Bb&format=jfr", form, part("jfr"), 400, "name: expected app"),
        ("name=a&format=jfr&tenant=1", form, part("jfr"), 400, "tenant"),
        ("name=a&format=jfr", form, part("jfr"), 422, "not a JFR recording"),
        ("name=a&format=jfr", form, part("labels"), 422, "no part named jfr"),
        ("name=a&format=jfr", form, "no form".into(), 422, "the form cannot be read"),
        (
            "name=a&format=jfr",
            "application/octet-stream",
            "notes".into(),
            422,
            "not a JFR recording",
        ),
    ] {
        let (answered, _, problem) =
            server.post(&format!("/ingest?{query}"), content_type, body.as_bytes());
        let problem = String::from_utf8(problem).unwrap();
        assert!(answered == status && problem.contains(cause), "{query}: {problem}");
    }
}
