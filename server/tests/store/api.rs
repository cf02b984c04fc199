//! What every route has in common: errors, empty answers, CSV and the description.

use heapgauge_model::*;
use serde_json::{Value, json};

use crate::batches::*;
use crate::harness::{Harness, pick};

/// The queries under `/api/v1` that the server describes.
fn routes(server: &Harness) -> Vec<String> {
    let description: Value = serde_json::from_str(&server.fetch("/openapi.json").body).unwrap();
    let queries = description["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, item)| item["get"].is_object());
    queries.filter_map(|(path, _)| path.strip_prefix("/api/v1/")).map(str::to_owned).collect()
}

#[track_caller]
fn assert_refused(server: &Harness, route: &str, parameter: &str, cause: &str) {
    let reply = server.fetch(&format!("/api/v1/{route}"));
    assert_eq!(reply.status, 400, "{route}: {}", reply.body);
    assert_eq!(reply.headers["content-type"], "application/problem+json");
    let problem: Value = serde_json::from_str(&reply.body).unwrap();
    assert_eq!(
        (&problem["status"], &problem["parameter"]),
        (&json!(400), &json!(parameter)),
        "{route}"
    );
    let detail = problem["detail"].as_str().unwrap();
    assert!(detail.starts_with(parameter) && detail.contains(cause), "{route}: {detail}");
}

#[test]
fn every_route_names_a_bad_common_parameter() {
    let server = Harness::start();
    for route in routes(&server) {
        for (query, parameter, cause) in [
            ("servce=shop", "servce", "this route takes service, "),
            ("service=a&service=b", "service", "twice"),
            ("service=a%00", "service", "NUL"),
            ("from=yesterday", "from", "RFC 3339"),
            ("from=20261229", "from", "a date needs"),
            ("from=2026", "from", "1970"),
            ("to=15", "to", "now-15m"),
            ("to=2024-01-01T10:00", "to", "time zone"),
            ("from=now&to=now-1h", "from", "later than to"),
            ("selector={a=b}", "selector", "quotes"),
            ("limit=0", "limit", "from 1 to"),
            ("limit=-1", "limit", "digit"),
            ("limit=99999999", "limit", "from 1 to"),
            ("format=xml", "format", "json"),
            ("format=", "format", "json"),
        ] {
            assert_refused(&server, &format!("{route}?{query}"), parameter, cause);
        }
    }
}

#[test]
fn a_route_names_a_bad_parameter_of_its_own() {
    let server = Harness::start();
    for (route, parameter, cause) in [
        (
            "allocations?group_by=cause",
            "group_by",
            "site, line, origin, origin_line, class, size, thread, service, instance or",
        ),
        ("allocations?group_by=label:", "group_by", "label:NAME"),
        ("gc/pauses?group_by=site", "group_by", "name, cause"),
        ("locks?kind=spin", "kind", "monitor"),
        ("events?kind=pause,nap", "kind", "pause, safepoint"),
        ("events?min_duration=5", "min_duration", "unit"),
        ("events?sort=size", "sort", "duration"),
        ("events?cursor=abc", "cursor", "next_cursor"),
        ("series?metric=object", "metric", "objects, bytes"),
        ("series?step=0s", "step", "more than 0"),
        ("series?step=999y", "step", "limit"),
        ("allocations/diff?base_from=soon", "base_from", "RFC 3339"),
        ("allocations/diff?base_selector=a", "base_selector", "expected ="),
        ("allocations/diff?from=now-1m&base_to=now-1h", "base_from", "later than base_to"),
        ("allocations/diff?compare=total&operations=5", "base_operations", "both sides"),
        ("allocations/diff?operations=5&base_operations=5", "base_operations", "compare=total"),
        (
            "allocations/diff?compare=total&operations=NaN&base_operations=5",
            "operations",
            "above 0",
        ),
        ("flamegraph?format=pprof&limit=5", "limit", "whole stacks"),
        ("flamegraph?metric=gpu", "metric", "lock_wait"),
    ] {
        assert_refused(&server, route, parameter, cause);
    }
}

#[test]
fn a_query_that_matches_nothing_is_empty_and_not_an_error() {
    let server = Harness::with([batch("a", 0..5, |records| records.timed.push(pause(1, MS)))]);
    for route in routes(&server) {
        for filter in
            ["service=absent", "from=now-15m", "from=9999999999&to=99999999999", "from=0&to=0"]
        {
            let answer = server.get(&format!("{route}?{filter}"));
            let mut lists = answer.as_object().unwrap().values().filter_map(Value::as_array);
            assert!(lists.all(Vec::is_empty), "{route}: {answer}");
            let counts = ["count", "sum_ns", "samples"].map(|field| &answer["total"][field]);
            assert!(
                counts.iter().all(|count| count.is_null() || **count == 0),
                "{route}: {answer}"
            );
        }
    }
    assert_eq!(server.get("series?metric=rss_bytes")["series"], json!([]));
    assert_eq!(
        server.get("series?step=200y&from=0&to=99999999999")["resolution_ms"],
        6_311_520_000_000u64
    );
}

#[test]
fn users_text_stays_text_in_every_table() {
    let text = "=cmd(\"a\"),'; DROP TABLE names; --<b>é😀";
    let mut batch = batch(text, 0..5, |records| {
        records.allocations.push(allocation(0, text.split(';').next().unwrap(), text, 16, 1));
        for kind in [ProfileKind::Live, ProfileKind::Cpu] {
            records.spans[0].list(kind);
            records.allocations.push(Allocation { kind, ..records.allocations[0].clone() });
        }
        records.timed.push(wait(LockKind::Monitor, text, "main", 1, MS));
        records.readings.push(Reading::gauge(text, at(1), -1.0));
        use TimedKind::*;
        records.timed.extend(
            [Pause, Cycle, Phase, Stall, Safepoint, Trim]
                .map(|kind| timed(kind, text, 1, 300 * MS)),
        );
    });
    batch.instance.service = text.into();
    let server = Harness::with([batch]);
    assert_eq!(pick(&server.get("allocations?group_by=class")["rows"], "key"), json!([text]));

    for route in routes(&server).iter().filter(|route| *route != "flamegraph") {
        let grouped = if route == "series" { "&group_by=service" } else { "" };
        let reply = server.fetch(&format!("/api/v1/{route}?format=csv{grouped}"));
        assert_eq!(reply.headers["content-type"], "text/csv; charset=utf-8", "{route}");
        let rows: Vec<_> =
            csv::Reader::from_reader(reply.body.as_bytes()).records().map(Result::unwrap).collect();
        assert!(
            rows[0].iter().any(|cell| cell.starts_with("'=cmd(\"a\"),'")),
            "{route}: {}",
            reply.body
        );
        assert!(
            !rows.iter().flatten().any(|cell| cell.starts_with('=')),
            "{route}: {}",
            reply.body
        );
    }
}

#[test]
fn csv_has_a_column_for_every_figure_and_the_cursor_in_a_header() {
    let server = Harness::with([batch("a", 0..10, |records| {
        records.timed = vec![pause(1, MS), pause(2, MS)]
    })]);
    assert_eq!(
        server.text("gc/pauses?format=csv"),
        "key,count,sum_ns,max_ns,p50_ns,p90_ns,p99_ns,per_second,time_share,released_bytes,\
         max_time_to_safepoint_ns\nMark Start,2,2000000,1000000,1000000,1000000,1000000,0.2,0.0002,,\n"
    );
    assert!(
        server
            .text("allocations?format=csv")
            .starts_with("key,samples,exact_objects,objects_estimate,")
    );
    let cursor =
        &server.fetch("/api/v1/events?format=csv&limit=1").headers["heapgauge-next-cursor"];
    assert_eq!(server.get("events?limit=1")["next_cursor"], cursor.to_str().unwrap());
}

#[test]
fn the_root_has_health_checks_and_explains_a_wrong_path() {
    let server = Harness::start();
    assert_eq!(["/healthz", "/readyz", "/"].map(|path| server.fetch(path).status), [200; 3]);
    let missing = server.fetch("/api/v1/pauses");
    assert_eq!(
        (missing.status, &missing.headers["content-type"]),
        (404, &"application/problem+json".parse().unwrap())
    );
}

/// The OpenAPI description is the API's contract. The snapshot makes any change to it show in
/// review.
#[test]
fn the_description_is_whole_and_unchanged() {
    let text = Harness::start().fetch("/openapi.json").body;
    let description: Value = serde_json::from_str(&text).unwrap();
    for reference in text.split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(description.pointer(pointer).is_some(), "{pointer} is not defined");
    }
    let mut contract = String::new();
    for (path, item) in description["paths"].as_object().unwrap() {
        let parameters = item.as_object().unwrap().values().next().unwrap()["parameters"]
            .as_array()
            .into_iter()
            .flatten();
        let names: Vec<_> =
            parameters.map(|parameter| parameter["name"].as_str().unwrap()).collect();
        contract += &format!("{path}?{}\n", names.join("&"));
    }
    for (name, schema) in description["components"]["schemas"].as_object().unwrap() {
        let parts = schema["allOf"].as_array().into_iter().flatten().chain([schema]);
        let fields = parts
            .filter_map(|part| part["properties"].as_object())
            .flat_map(|fields| fields.keys());
        contract += &format!("{name} {{{}}}\n", fields.cloned().collect::<Vec<_>>().join(", "));
    }
    insta::assert_snapshot!(contract);
}

#[test]
fn a_capital_m_is_a_month() {
    let from = Harness::start().get("gc/pauses?from=now-1M")["from"].clone();
    let from: jiff::Timestamp = from.as_str().unwrap().parse().unwrap();
    assert!((28..=31).contains(&(jiff::Timestamp::now().duration_since(from).as_hours() / 24)));
}
