//! `class`, `thread`, `frame` and `invert`.

use heapgauge_model::*;
use serde_json::{Value, json};

use crate::batches::*;
use crate::harness::{DAY, Harness, MINUTE, pick};

/// Each record's number of samples is a different power of two, so a total shows which records it
/// includes.
fn shop() -> Harness {
    let slice = |second| {
        batch("a", second..second + 5, |records| {
            for (calls, class, thread, samples) in [
                ("main;parse;grow", "byte[]", "io", 1),
                ("main;parse;grow", "byte[]", "web", 2),
                ("main;parse;intern", "String", "io", 4),
                ("main;render;grow", "byte[]", "web", 8),
                ("", "", "web", 16),
            ] {
                let thread = Name::new(thread);
                let waited = wait(LockKind::Monitor, class, calls, second, samples * MS);
                records.timed.push(TimedEvent { thread: Some(thread.clone()), ..waited });
                records
                    .allocations
                    .push(Allocation { thread, ..allocation(second, calls, class, 32, samples) });
            }
            let stall = timed(TimedKind::Stall, "Stall", second, MS);
            records
                .timed
                .extend([TimedEvent { thread: Some("io".into()), ..stall.clone() }, stall]);
        })
    };
    Harness::with([slice(0), slice(5)])
}

fn codes(answer: &Value) -> Value {
    pick(&answer["warnings"], "code")
}

#[test]
fn every_kind_of_answer_holds_just_the_records_that_match() {
    let server = shop();
    for _ in 0..2 {
        for (filter, samples) in [
            ("class=byte[]", 11),
            ("thread=io", 5),
            ("frame=parse", 7),
            ("frame=parse:7", 7),
            ("frame=parse:8", 0),
            ("frame=pars", 0),
            ("class=unknown", 16),
            ("class=byte[]&thread=web", 10),
            ("class=byte[]&thread=web&frame=parse", 2),
        ] {
            let get = |route: &str| server.get(&format!("{route}&{filter}"));
            let (samples, objects, waited_ns) =
                (2 * samples, 2048.0 * samples as f64, 2 * samples * MS);
            for by in ["site", "class", "thread", "size", "service"] {
                assert_eq!(
                    get(&format!("allocations?group_by={by}"))["total"]["samples"],
                    samples,
                    "{filter} by {by}"
                );
            }
            assert_eq!(get("flamegraph?metric=objects")["total"], objects, "{filter}");
            assert_eq!(
                get("allocations/diff?base_service=shop")["total"]["base_samples"],
                samples,
                "{filter}"
            );
            let step = |metric| {
                get(&format!("series?step=1h&metric={metric}"))["series"][0]["points"][0]["detail"]
                    .take()
            };
            assert_eq!(
                (&step("objects")["samples"], &step("lock_wait")["sum_ns"]),
                (&json!(samples), &json!(waited_ns))
            );
            assert_eq!(get("locks?group_by=service")["total"]["sum_ns"], waited_ns, "{filter}");
            assert_eq!(get("flamegraph?metric=lock_wait")["total"], waited_ns as f64, "{filter}");
            let listed = pick(&get("events?kind=monitor")["events"], "duration_ns");
            assert_eq!(
                listed.as_array().unwrap().iter().filter_map(Value::as_u64).sum::<u64>(),
                waited_ns
            );
        }
        server.pass(2 * MINUTE);
    }
    assert_eq!(
        server.text("flamegraph?format=folded&metric=objects&frame=intern"),
        "main;parse;intern 8192\n"
    );
}

#[test]
fn a_filter_says_so_where_retention_has_dropped_what_it_needs() {
    let server = shop();
    let outcome = |route: &str| {
        let answer = server.get(route);
        let expired = codes(&answer).as_array().unwrap().contains(&json!("detail_expired"));
        assert_eq!(answer["observed_ns"] == 0, expired, "{route}");
        !expired
    };
    let routes = [
        "allocations?thread=io",
        "allocations?class=byte[]&group_by=thread",
        "flamegraph?thread=io",
        "allocations?thread=io&group_by=size",
        "locks?thread=io",
        "allocations?class=byte[]&frame=parse",
        "gc/stalls?thread=io",
    ];
    assert_eq!(routes.map(outcome), [true; 7]);
    server.pass(2 * DAY);
    assert_eq!(routes.map(outcome), [false, false, false, true, true, true, true]);
    assert_eq!(server.get(routes[3])["total"]["samples"], 10);
    server.pass(7 * DAY);
    assert_eq!(routes.map(outcome), [false, false, false, false, false, true, true]);
    assert_eq!(server.get(routes[5])["total"]["samples"], 6);
    assert_eq!(server.get(routes[6])["total"]["count"], 2);
}

#[test]
fn a_filter_that_cannot_apply_is_refused_rather_than_ignored() {
    let server = shop();
    for route in [
        "gc/pauses?class=A",
        "safepoints?frame=a",
        "counters?thread=a",
        "findings?class=A",
        "series?metric=rss_bytes&thread=a",
    ] {
        assert_eq!(server.fetch(&format!("/api/v1/{route}")).status, 400, "{route}");
    }
}

#[test]
fn an_inverted_graph_has_the_sites_at_its_root() {
    let graph = shop().get("flamegraph?invert=true&class=byte[]");
    assert_eq!(
        pick(&graph["nodes"], "name depth total self"),
        json!([
            ["total", 0, 22528.0, 0.0],
            ["grow", 1, 22528.0, 0.0],
            ["parse", 2, 6144.0, 0.0],
            ["main", 3, 6144.0, 6144.0],
            ["render", 2, 16384.0, 0.0],
            ["main", 3, 16384.0, 16384.0],
        ])
    );
}
