//! A kind that was not recorded must show as unknown, and not as zero.

use std::ops::Range;

use heapgauge_model::*;
use serde_json::{Value, json};

use crate::batches::*;
use crate::harness::{Harness, pick};

fn without(unrecorded: Unrecorded, seconds: Range<i64>) -> Batch {
    batch("a", seconds, |records| records.spans[0].unrecorded = unrecorded)
}

fn counters_only(seconds: Range<i64>, obstacle: Option<Obstacle>) -> Batch {
    let mut batch = without(Unrecorded::all(), seconds);
    batch.records.spans[0] = Span { duty_cycle: 0.0, obstacle, ..batch.records.spans[0] };
    batch
}

#[track_caller]
fn message(answer: &Value, code: &str) -> String {
    let warning = answer["warnings"].as_array().unwrap().iter().find(|each| each["code"] == code);
    warning.unwrap_or_else(|| panic!("no {code}: {answer}"))["message"].as_str().unwrap().into()
}

#[test]
fn a_kind_that_was_not_recorded_has_no_rate_and_the_others_keep_theirs() {
    let routes = [
        ("gc/pauses", Unrecorded::PAUSES),
        ("gc/cycles", Unrecorded::PAUSES),
        ("gc/phases", Unrecorded::PHASES),
        ("gc/stalls", Unrecorded::STALLS),
        ("safepoints", Unrecorded::SAFEPOINTS),
        ("locks?kind=monitor", Unrecorded::MONITORS),
        ("locks?kind=park", Unrecorded::PARKS),
        ("locks?kind=idle", Unrecorded::PARKS),
    ];
    for unrecorded in Unrecorded::all() {
        let server = Harness::with([without(unrecorded, 0..10)]);
        for (route, kind) in routes {
            let fields = "observed_ns total.per_second total.time_share";
            let answer = server.get(route);
            let figures = [pick(&json!([answer]), fields), pick(&answer["warnings"], "code")];
            let expected = match kind == unrecorded {
                true => [json!([[0, null, null]]), json!(["not_recorded"])],
                false => [json!([[10_000 * MS, 0.0, 0.0]]), json!([])],
            };
            assert_eq!(figures, expected, "{route} without {unrecorded:?}");
        }
    }
}

#[test]
fn the_advice_suits_the_source() {
    let ways = ["-Xlog:gc*,safepoint", "JFR.start", "in no GC log", "log of OpenJ9"];
    for (id, collector, route, expected) in [
        ("jvm-log-1", "ZGC", "gc/pauses", &[ways[0]][..]),
        ("jvm-log-1", "ZGC", "gc/phases", &[ways[0]]),
        ("jvm-log-1", "ZGC", "gc/stalls", &[ways[0]]),
        ("jvm-log-1", "ZGC", "safepoints", &[ways[0]]),
        ("jvm-log-1", "ZGC", "allocations", &[ways[0]]),
        ("jvm-log-1", "ZGC", "locks", &[ways[2]]),
        ("jvm-log-1", "ZGC", "events", &[ways[0], ways[2]]),
        ("jvm-log-1", "ZGC", "findings", &[ways[0], ways[2]]),
        ("jvm-log-1", "OpenJ9 gencon", "safepoints", &[ways[3]]),
        ("jvm-1", "ZGC", "gc/pauses", &[ways[1]]),
        ("jvm-1", "ZGC", "findings", &[ways[1]]),
    ] {
        let mut batch = counters_only(0..10, None);
        batch.instance.id = id.into();
        batch.instance.labels.insert("collector".into(), collector.into());
        let said = message(&Harness::with([batch]).get(route), "not_recorded");
        let advised = Vec::from_iter(ways.into_iter().filter(|way| said.contains(way)));
        assert_eq!(advised, expected, "{id} {route}: {said}");
    }
}

#[test]
fn an_imported_log_without_pauses_is_told_the_logging_flags() {
    let log = "[0.100s][info][gc] Using The Z Garbage Collector\n\
               [1.000s][info][gc] GC(0) Garbage Collection (Warmup) 100M(10%)->20M(2%)\n\
               [9.000s][info][gc] GC(1) Garbage Collection (Warmup) 200M(20%)->20M(2%)\n";
    let (server, route) =
        (Harness::start(), "/api/v1/recordings?service=shop&start_time=1700000000");
    assert_eq!(server.post(route, "application/octet-stream", log.as_bytes()).0, 200);
    let said = message(&server.get("gc/pauses"), "not_recorded");
    assert!(said.contains("-Xlog:gc*,safepoint") && !said.contains("JFR"), "{said}");
}

#[test]
fn each_kind_divides_by_its_own_time() {
    let mut recorded = without(Unrecorded::empty(), 0..10);
    recorded.records.timed.push(pause(1, 1000 * MS));
    let waits = [LockKind::Monitor, LockKind::Park].map(|kind| wait(kind, "C", "f", 1, 5000 * MS));
    recorded.records.timed.extend(waits);
    let server = Harness::with([recorded, without(Unrecorded::PAUSES | Unrecorded::PARKS, 10..40)]);

    let pauses = server.get("gc/pauses");
    assert_eq!(pauses["total"]["time_share"], 0.1);
    let said = message(&pauses, "not_recorded");
    assert!(said.starts_with("GC pauses were not recorded for 30.0 s of the 40.0 s"), "{said}");
    assert!(said.contains("+jdk.GCPhasePause#enabled=true"), "{said}");
    assert_eq!(pick(&server.get("locks")["rows"], "time_share"), json!([5.0 / 40.0 + 5.0 / 10.0]));

    let series = server.get("series?metric=gc_pauses&step=20s&to=1700000040");
    assert_eq!(pick(&series["series"][0]["points"], "value"), json!([0.1, null]));
    let windows = pick(&server.get("gc/mmu")["rows"], "window_ns");
    assert_eq!(windows.as_array().unwrap().last().unwrap(), 10_000 * MS);
    let findings = server.get("findings");
    assert_eq!(findings["findings"][1]["evidence"]["time_share"], 0.1, "{findings}");
}

#[test]
fn every_answer_about_a_jvm_on_counters_only_says_why() {
    let mut batch = counters_only(0..10, Some(Obstacle::LowMemory));
    let collections = |second, count| Reading::counter("gc_collections", at(second), count);
    batch.records.readings.extend([collections(0, 5.0), collections(9, 25.0)]);
    let server = Harness::with([batch]);
    for route in [
        "allocations",
        "allocations/diff",
        "gc/pauses",
        "gc/mmu",
        "locks",
        "locks?kind=pinned",
        "flamegraph",
        "flamegraph?metric=lock_wait",
        "series?metric=objects",
        "series?metric=lock_wait",
        "events",
        "findings",
    ] {
        let said = message(&server.get(route), "not_recorded");
        assert!(
            said.contains("too little memory") && !said.contains("JFR.start"),
            "{route}: {said}"
        );
    }
    assert!(message(&server.get("gc/pauses"), "not_recorded").contains("gc_collections"));
    assert_eq!(server.get("gc/mmu")["rows"], json!([]));
    assert_eq!(server.get("findings")["findings"], json!([]));
    let counters = server.get("counters");
    assert_eq!(
        (&counters["counters"][0]["per_second"], &counters["warnings"]),
        (&json!(2.0), &json!([]))
    );
}

#[test]
fn spans_that_differ_only_in_what_they_recorded_stay_apart() {
    let changes: [fn(&mut Span); 4] = [
        |span| span.unrecorded = Unrecorded::PHASES,
        |span| span.obstacle = Some(Obstacle::LowDisk),
        |span| span.virtual_threads = true,
        |span| span.waits_sampled = true,
    ];
    for change in changes {
        let changed = |seconds| batch("a", seconds, |records| change(&mut records.spans[0]));
        let server = Harness::with([batch("a", 0..5, |_| {}), changed(5..10), changed(10..15)]);
        assert_eq!(server.count("spans"), 2);
    }
}

#[test]
fn lock_answers_warn_of_virtual_threads_and_of_sampling() {
    let server = Harness::with([batch("a", 0..5, |records| {
        records.spans[0] = Span { virtual_threads: true, waits_sampled: true, ..records.spans[0] };
        records.timed.push(wait(LockKind::Pinned, "", "main;sleep", 1, MS));
    })]);
    let codes = |route| pick(&server.get(route)["warnings"], "code");
    for route in ["locks", "flamegraph?metric=lock_wait", "series?metric=lock_wait"] {
        assert_eq!(codes(route), json!(["sampled_waits", "virtual_threads"]), "{route}");
    }
    assert_eq!([codes("findings"), codes("gc/pauses")], [json!(["virtual_threads"]), json!([])]);
    let counts =
        ["locks", "locks?kind=pinned"].map(|route| server.get(route)["total"]["count"].take());
    assert_eq!(counts, [0, 1]);
    assert_eq!(pick(&server.get("events")["events"], "kind"), json!(["pinned"]));
}

#[test]
fn a_biased_sampler_is_named_and_decides_nothing() {
    let run = |instance, samples, trust| {
        let record = Allocation { trust, ..allocation(0, "f", "C", 16, samples) };
        batch(instance, 0..5, |records| records.allocations.push(record))
    };
    let server =
        Harness::with([run("a", 1000, Trust::empty()), run("b", 9000, Trust::BIASED_SAMPLER)]);
    assert_eq!(pick(&server.get("allocations")["warnings"], "code"), json!(["biased_sampler"]));
    assert_eq!(pick(&server.get("findings")["findings"], "code"), json!(["untrusted_data"]));
    let diff = server.get("allocations/diff?base_instance=a&instance=b&compare=total");
    assert_eq!(diff["total"]["verdict"], "inconclusive");
}

#[test]
fn metrics_leave_out_a_kind_until_it_is_recorded() {
    let server = Harness::with([counters_only(0..10, None)]);
    let has =
        |series: &str| server.fetch("/metrics").body.contains(&format!("\nheapgauge_{series}"));
    let series = ["allocated_bytes_total", "gc_pause_seconds_count", "lock_wait_seconds_count"];
    assert_eq!(series.map(has), [false; 3]);

    server.send(&without(Unrecorded::MONITORS | Unrecorded::PARKS, 10..15));
    assert_eq!(series.map(has), [true, true, false]);
    assert!(has("observed_seconds_total{service=\"shop\"} 15\n"));
    assert!(has("recorded_seconds_total{service=\"shop\",kind=\"pause\"} 5\n"));
}
