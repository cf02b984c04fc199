//! Allocation summaries and flame graphs.

use heapgauge_model::*;
use serde_json::json;

use crate::batches::*;
use crate::harness::{Harness, pick};

fn shop(instance: &str, seconds: std::ops::Range<i64>) -> Batch {
    let second = seconds.start;
    batch(instance, seconds, |records| {
        records.allocations = vec![
            allocation(second, "main;checkout;add", "Item", 16, 100),
            allocation(second, "main;browse;add", "Item", 16, 50),
            allocation(second, "main;browse", "byte[]", 1024, 10),
        ];
    })
}

#[test]
fn rows_come_most_objects_first_under_every_grouping() {
    let server = Harness::with([shop("eu-1", 0..10)]);
    for (group_by, expected) in [
        ("site", json!([["add", 150], ["browse", 10]])),
        ("line", json!([["add:7", 150], ["browse:7", 10]])),
        ("class", json!([["Item", 150], ["byte[]", 10]])),
        ("size", json!([["1-16 B", 150], ["769-1024 B", 10]])),
        ("thread", json!([["worker", 160]])),
        ("service", json!([["shop", 160]])),
        ("instance", json!([["eu-1", 160]])),
        ("label:region", json!([["eu", 160]])),
        ("label:absent", json!([["", 160]])),
    ] {
        let rows = &server.get(&format!("allocations?group_by={group_by}"))["rows"];
        assert_eq!(pick(rows, "key samples"), expected, "{group_by}");
    }
    assert_eq!(
        pick(&server.get("allocations?sort=bytes")["rows"], "key"),
        json!(["browse", "add"])
    );
}

#[test]
fn a_row_has_the_poisson_interval_of_its_samples() {
    let answer = Harness::with([shop("a", 0..10)]).get("allocations?limit=2");
    let row = &answer["rows"][1];
    assert_eq!(
        (&row["objects"]["estimate"], &row["objects"]["per_second"]),
        (&json!(10240.0), &json!(1024.0))
    );
    assert_eq!(
        (&row["bytes"]["estimate"], &row["exact_objects"]),
        (&json!(10_485_760.0), &json!(null))
    );
    for (bound, samples) in [("low", 4.795), ("high", 18.39)] {
        assert!(
            (row["objects"][bound].as_f64().unwrap() / 1024.0 / samples - 1.0).abs() < 0.005,
            "{row}"
        );
    }
    assert_eq!(pick(&answer["rows"], "warnings"), json!([[], ["few_samples"]]));
    assert_eq!((&answer["warnings"], &answer["estimators"]), (&json!([]), &json!(["poisson"])));
}

#[test]
fn rates_divide_by_the_time_observed() {
    let rates = |batches: Vec<Batch>| {
        let total = Harness::with(batches).get("allocations")["total"].clone();
        pick(&json!([total]), "objects.per_second objects.fleet_per_second")[0].clone()
    };
    let not_sampled = batch("a", 10..90, |records| records.spans[0].duty_cycle = 0.0);
    assert_eq!(rates(vec![shop("a", 0..10), not_sampled]), json!([16384.0, 16384.0]));
    assert_eq!(
        rates(vec![shop("a", 0..10), batch("a", 50..60, |_| {})]),
        json!([8192.0, 8192.0]),
        "idle"
    );
    assert_eq!(
        rates(vec![shop("a", 0..10), shop("b", 0..10)]),
        json!([16384.0, 32768.0]),
        "side by side"
    );
    assert_eq!(
        rates(vec![shop("a", 0..10), shop("b", 50..60)]),
        json!([16384.0, 16384.0]),
        "replaced"
    );

    let rows = &Harness::with([shop("a", 0..10), shop("b", 0..20)])
        .get("allocations?group_by=instance")["rows"];
    assert_eq!(pick(rows, "key objects.per_second"), json!([["a", 16384.0], ["b", 8192.0]]));
}

#[test]
fn the_range_widens_to_whole_slices_and_says_so() {
    let server = Harness::with([shop("a", 0..5), shop("a", 5..10), shop("a", 10..15)]);
    let answer = json!([server.get("allocations?from=1700000006&to=1700000007")]);
    assert_eq!(
        pick(&answer, "from to resolution_ms observed_ns total.samples")[0],
        json!(["2023-11-14T22:13:25Z", "2023-11-14T22:13:30Z", 5000, 5_000_000_000u64, 160])
    );
}

#[test]
fn the_warning_about_unknown_sizes_names_a_gc_log_as_the_cause() {
    let log = batch("log", 0..10, |records| {
        let bytes = without_size(allocation(0, "unknown", "unknown", 1024, 100));
        records.allocations.push(Allocation { estimator: Estimator::GcLog, ..bytes });
    });
    let server = Harness::with([log, shop("watched", 0..10)]);
    for (route, expected) in [
        ("allocations?instance=log", "A GC log holds no object sizes"),
        ("allocations", "the GC logs in this range hold no object sizes"),
    ] {
        let said = server.get(route)["warnings"].to_string();
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn unknown_sizes_are_null_and_not_zero() {
    let sizeless = |instance| {
        batch(instance, 0..10, |records| {
            records.allocations.push(without_size(allocation(0, "big", "long[]", 12_640, 3)));
        })
    };
    let server = Harness::with([sizeless("old"), shop("new", 0..10)]);

    let alone = server.get("allocations?instance=old");
    assert_eq!(
        pick(&json!([alone["total"]]), "objects sized_share samples"),
        json!([[null, 0.0, 3]])
    );
    assert_eq!(pick(&alone["warnings"], "code"), json!(["few_samples", "sizes_unknown"]));
    assert_eq!(server.get("flamegraph?instance=old&metric=objects")["metric"], "bytes");
    assert_eq!(
        server.fetch("/api/v1/flamegraph?instance=old&metric=objects&format=folded").status,
        400
    );
    assert_eq!(server.get("allocations/diff?instance=old&base_instance=new")["metric"], "bytes");
    assert_eq!(
        pick(&server.get("series?instance=old")["series"][0]["points"], "value"),
        json!([null, null, null])
    );

    let mixed = server.get("allocations");
    assert_eq!(
        pick(&mixed["rows"], "key objects.estimate"),
        json!([["big", null], ["browse", 10240.0], ["add", 153_600.0]])
    );
    assert!(mixed["warnings"][0]["message"].as_str().unwrap().contains("cover 25.0% of the bytes"));
}

#[test]
fn true_counts_show_only_where_every_instance_has_them() {
    let mut counted = shop("counted", 0..10);
    counted.records.spans[0].exact_counts = true;
    for (site, objects) in [("add", 150_001), ("browse", 9_999), ("rare", 3)] {
        let (site, class, size) = (site.into(), "Item".into(), SizeBucket::of(16));
        counted.records.exact.push(ExactCount {
            time_ns: at(0),
            site,
            class,
            size,
            objects,
            bytes: objects * 16,
        });
    }
    let server = Harness::with([counted, shop("sampled", 0..10)]);

    let answer = server.get("allocations?instance=counted");
    assert_eq!(answer["total"]["exact_objects"], 160_003);
    let rows = &answer["rows"];
    assert_eq!(
        pick(rows, "key samples exact_objects"),
        json!([["add", 150, 150_001], ["browse", 10, 9_999], ["rare", 0, 3]])
    );
    assert!(rows[2]["objects"]["high"].as_f64().unwrap() > 3.0, "{}", rows[2]);

    let by_thread = server.get("allocations?instance=counted&group_by=thread");
    assert_eq!(pick(&by_thread["rows"], "exact_objects"), json!([null]));
    assert_eq!(server.get("allocations")["total"]["exact_objects"], json!(null));
}

#[test]
fn an_estimators_doubt_is_raised_once_it_touches_a_tenth_of_the_answer() {
    for (samples, expected) in [(10, json!([])), (30, json!(["aliasing"]))] {
        let doubted =
            Allocation { trust: Trust::ALIASING, ..allocation(0, "loop", "C", 16, samples) };
        let records = vec![doubted, allocation(0, "other", "C", 16, 200)];
        let answer =
            Harness::with([batch("a", 0..5, |r| r.allocations = records)]).get("allocations");
        assert_eq!(pick(&answer["warnings"], "code"), expected);
        assert_eq!(answer["rows"][1]["warnings"], json!(["few_samples", "aliasing"]));
    }
}

#[test]
fn a_flame_graph_adds_up_to_the_summary() {
    let server = Harness::with([shop("a", 0..10)]);
    let graph = server.get("flamegraph");
    assert_eq!(graph["total"], server.get("allocations")["total"]["objects"]["estimate"]);
    assert_eq!(
        pick(&graph["nodes"], "name depth total self"),
        json!([
            ["total", 0, 163_840.0, 0.0],
            ["main", 1, 163_840.0, 0.0],
            ["browse", 2, 61_440.0, 10_240.0],
            ["add", 3, 51_200.0, 51_200.0],
            ["checkout", 2, 102_400.0, 0.0],
            ["add", 3, 102_400.0, 102_400.0],
        ])
    );
    assert_eq!(
        server.text("flamegraph?metric=bytes&format=folded"),
        "main;browse 10485760\nmain;browse;add 819200\nmain;checkout;add 1638400\n"
    );
    assert_eq!(
        server.text("flamegraph?format=folded&limit=4"),
        "main;checkout;add 102400\nmain;other 61440\n"
    );
}

#[test]
fn missing_cut_and_very_deep_stacks_keep_their_weight() {
    let deep = Stack::new(vec![Frame { function: "a;b\n".into(), line: 0 }; 3000], false);
    let records = vec![
        allocation(0, "", "C", 16, 100),
        Allocation { stack: deep, ..allocation(0, "", "C", 16, 100) },
    ];
    let server = Harness::with([batch("a", 0..5, |r| r.allocations = records)]);
    assert_eq!(pick(&server.get("flamegraph")["warnings"], "code"), json!(["truncated_stacks"]));
    let folded = format!("truncated{} 102400\nunknown 102400\n", ";a_b_".repeat(2048));
    assert_eq!(server.text("flamegraph?format=folded"), folded);
}

#[test]
fn an_interval_allows_for_small_objects_that_were_counted_but_never_sampled() {
    let server = Harness::with([batch("a", 0..5, |records| {
        records.spans[0].exact_counts = true;
        let (objects, bytes) = (Estimate::certain(100.0), Estimate::certain(1e8));
        let bytes = Estimate { next_weight: 1e6, ..bytes };
        records.allocations.push(Allocation {
            objects,
            bytes,
            ..allocation(0, "report", "byte[]", 1 << 20, 100)
        });
        records.allocations.push(allocation(0, "other", "Item", 16, 10));
        for (class, size) in [("byte[]", 1 << 20), ("Item", 16)] {
            let (site, class, bytes, size) =
                ("report".into(), class.into(), size * 100, SizeBucket::of(size));
            records.exact.push(ExactCount {
                time_ns: at(0),
                site,
                class,
                size,
                objects: 100,
                bytes,
            });
        }
    })]);
    let site = &server.get("allocations")["rows"][1];
    assert_eq!(
        pick(&json!([site]), "objects.estimate exact_objects warnings"),
        json!([[100.0, 200, ["few_samples"]]])
    );
    assert!(site["objects"]["high"].as_f64().unwrap() > 200.0, "{site}");
    let class = &server.get("allocations?group_by=class")["rows"][1];
    assert!(class["objects"]["high"].as_f64().unwrap() < 101.0, "{class}");
}
