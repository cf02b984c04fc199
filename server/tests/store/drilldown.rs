//! What Profiles Drilldown asks, beyond the calls of Grafana's data source.

use heapgauge_model::*;
use serde_json::{Value, json};

use crate::batches::*;
use crate::grafana::{BYTES, OBJECTS, bytes, call};
use crate::harness::{DAY, Harness, pick};

const DELAY: &str = "mutex:delay:nanoseconds:contentions:count";

/// Two regions that ran partly different code.
fn regions() -> Harness {
    let of = |instance, stacks: &[(&str, f64)]| {
        batch(instance, 0..5, |records| {
            records.allocations.extend(stacks.iter().map(|&(calls, value)| bytes(0, calls, value)));
            records.timed.push(wait(LockKind::Monitor, "Cart", "main;a", 1, 70));
            records.timed.push(wait(LockKind::Monitor, "Cart", "main;b", 2, 9));
        })
    };
    Harness::with([
        of("eu", &[("main", 10.0), ("main;a", 40.0), ("main;a;c", 20.0), ("main;b", 1.0)]),
        of("us", &[("main;a", 2.0), ("main;b", 50.0), ("main;b;a", 5.0)]),
    ])
}

fn side(region: &str, max_nodes: u32) -> Value {
    let selector = format!(r#"{{region="{region}"}}"#);
    json!({"profileTypeID": BYTES, "labelSelector": selector, "maxNodes": max_nodes})
}

/// Each level's values, with spaces between.
fn rows(graph: &Value) -> Vec<String> {
    let row = |level: &Value| {
        let values = level["values"].as_array().unwrap().iter();
        Vec::from_iter(values.map(|value| value.as_str().unwrap())).join(" ")
    };
    graph["levels"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn stats_tell_an_empty_server_from_one_with_data() {
    assert_eq!(call(&Harness::start(), "GetProfileStats", json!({})), (200, json!({})));
    let stats = call(&regions(), "GetProfileStats", json!({})).1;
    assert_eq!(
        pick(&json!([stats]), "dataIngested oldestProfileTime newestProfileTime"),
        json!([[true, "1700000000000", "1700000005000"]])
    );
}

#[test]
fn a_service_is_listed_with_the_types_that_it_recorded() {
    let mut cpu_only = batch("a", 0..5, |records| {
        records.spans[0] = Span { duty_cycle: 0.0, unrecorded: Unrecorded::all(), ..span(0..5) };
        records.spans[0].list(ProfileKind::Cpu);
    });
    cpu_only.instance.service = "sums".into();
    let server = Harness::with([batch("a", 0..5, |_| {}), batch("b", 0..5, |_| {}), cpu_only]);
    let sets = |request| {
        let sets = call(&server, "Series", request).1["labelsSet"].take();
        Value::from_iter(
            sets.as_array().into_iter().flatten().map(|set| pick(&set["labels"], "value")),
        )
    };
    assert_eq!(
        sets(json!({"labelNames": ["service_name", "__name__"], "matchers": []})),
        json!([["block", "shop"], ["memory", "shop"], ["mutex", "shop"], ["process_cpu", "sums"]])
    );
    let matchers = [format!(r#"{{__profile_type__="{OBJECTS}", }}"#)];
    assert_eq!(
        sets(json!({"label_names": ["__profile_type__", "region"], "matchers": matchers})),
        json!([[OBJECTS, "a"], [OBJECTS, "b"]])
    );
    assert_eq!(sets(json!({"matchers": matchers}))[0].as_array().unwrap().len(), 9);
    assert_eq!(sets(json!({"start": at(60) / 1_000_000})), json!([]));
}

#[test]
fn a_diff_has_both_sides_on_one_tree() {
    let server = regions();
    let diff = |left, right| call(&server, "Diff", json!({"left": left, "right": right}));
    let graph = diff(side("eu", 0), side("us", 0)).1["flamegraph"].take();
    assert_eq!(
        pick(&json!([graph]), "names leftTicks rightTicks total maxSelf"),
        json!([[["total", "main", "a", "c", "b"], "71", "57", "128", "50"]])
    );
    assert_eq!(
        rows(&graph),
        [
            "0 71 0 0 57 0 0",
            "0 71 10 0 57 0 1",
            "10 60 40 0 2 2 2 0 1 1 0 55 50 4",
            "50 20 20 2 0 0 3 1 0 0 50 5 5 2"
        ]
    );

    // A call that is small on one side and large on the other is kept on both.
    let cut = diff(side("eu", 4), side("us", 1)).1["flamegraph"].take();
    assert_eq!(cut["names"], json!(["total", "main", "a", "other", "b"]));
    assert_eq!(
        rows(&cut),
        rows(&graph).iter().map(|row| row.replace("5 5 2", "5 5 3")).collect::<Vec<_>>()
    );

    let gone = diff(side("eu", 0), side("none", 0)).1["flamegraph"].take();
    assert_eq!(rows(&gone)[0], "0 71 0 0 0 0 0");
    assert_eq!(rows(&diff(side("none", 0), side("none", 0)).1["flamegraph"]), ["0 0 0 0 0 0 0"]);
    assert_eq!(diff(side("eu", 0), json!({"profileTypeID": DELAY})).0, 400);
}

#[test]
fn more_diffs_at_once_than_there_are_turns_all_end() {
    let server = regions();
    let diff = || call(&server, "Diff", json!({"left": side("eu", 0), "right": side("us", 0)})).0;
    let statuses = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(diff)).map(|it| it.join().unwrap())
    });
    assert_eq!(statuses, [200; 8]);
}

#[test]
fn a_call_site_keeps_the_stacks_that_begin_with_it_however_old_they_are() {
    let server = regions();
    for time in [2 * DAY, 7 * DAY, std::time::Duration::ZERO] {
        for (id, calls, expected) in [
            (BYTES, "main;a", 62),
            (BYTES, "main;b;a", 5),
            (BYTES, "main;a;c;d", 0),
            (BYTES, "a", 0),
            (DELAY, "main;a", 140),
        ] {
            let site = Value::from_iter(calls.split(';').map(|name| json!({"name": name})));
            let request = json!({
                "profileTypeID": id, "stackTraceSelector": {"callSite": site},
                "start": at(-7200) / 1_000_000, "end": at(7200) / 1_000_000, "step": 3600,
            });
            let ask = |method| call(&server, method, request.clone()).1;
            let number = |text: &Value| text.as_str().map_or(0.0, |text| text.parse().unwrap());
            let sum = |list: &Value, value: &dyn Fn(&Value) -> f64| {
                list.as_array().into_iter().flatten().map(value).sum::<f64>().round()
            };
            let totals = [
                number(&ask("SelectMergeStacktraces")["flamegraph"]["total"]),
                sum(&ask("SelectSeries")["series"][0]["points"], &|it| {
                    it["value"].as_f64().unwrap()
                }),
                sum(&ask("SelectMergeProfile")["sample"], &|it| number(&it["value"][0])),
            ];
            assert_eq!(totals, [f64::from(expected); 3], "{id} {calls}");
        }
        server.pass(time);
    }
}

#[test]
fn the_older_routes_give_the_same_graphs_in_plain_numbers() {
    let server = regions();
    let get = |route: String| {
        let reply = server.fetch(&format!("/pyroscope/{route}"));
        (reply.status, serde_json::from_str::<Value>(&reply.body).unwrap())
    };
    let (eu, us) = (format!(r#"{BYTES}{{region="eu"}}"#), format!(r#"{BYTES}{{region="us"}}"#));
    assert_eq!(
        get(format!("render?query={us}&from=1700000000000&until=now&format=json&max-nodes=3")).1,
        json!({
            "version": 1,
            "flamebearer": {
                "names": ["total", "main", "b", "other"], "numTicks": 57, "maxSelf": 50,
                "levels": [[0, 57, 0, 0], [0, 57, 0, 1], [0, 55, 50, 2, 0, 2, 2, 3], [50, 5, 5, 3]],
            },
            "metadata": {
                "format": "single", "name": "alloc_space", "spyName": "", "sampleRate": 100, "units": "bytes",
            },
        })
    );
    let both = get(format!("render-diff?leftQuery={eu}&rightQuery={us}")).1;
    assert_eq!(
        pick(&json!([both]), "leftTicks rightTicks flamebearer.numTicks metadata.format"),
        json!([[71, 57, 128, "double"]])
    );
    let later =
        get(format!("render-diff?leftQuery={eu}&rightQuery={us}&rightFrom=1700000060000")).1;
    assert_eq!(later["flamebearer"]["levels"][0], json!([0, 71, 0, 0, 0, 0, 0]));
    let cpu = get("render?query=process_cpu:cpu:nanoseconds:cpu:nanoseconds{}".into()).1;
    assert_eq!(
        pick(&json!([cpu]), "metadata.units metadata.sampleRate flamebearer.levels"),
        json!([["samples", 1_000_000_000, [[0, 0, 0, 0]]]])
    );
    for (route, status) in [
        ("render".into(), 400),
        (format!("render?query={eu}&from=soon"), 400),
        (format!("render?query={eu}&max-nodes=few"), 400),
        (format!("render?query={eu}&format=svg"), 501),
        (format!("render-diff?leftQuery={eu}"), 400),
    ] {
        assert_eq!(get(route.clone()).0, status, "{route}");
    }
}

#[test]
fn a_call_graph_counts_recursion_once_and_keeps_names_as_text() {
    let stacks = [(r#"main;f"];f"];rare;g\"#, 30.0), (r"main;g\", 10.0)];
    let server = Harness::with([batch("a", 0..5, |records| {
        records.allocations.extend(stacks.map(|(calls, value)| bytes(0, calls, value)))
    })]);
    let graph =
        server.fetch(&format!("/pyroscope/render?query={BYTES}&format=dot&max-nodes=3")).body;
    let expected = r#"digraph profile {
label="alloc_space: 40 bytes in all"
node [shape=box]
N1 [label="g\\\nself 40 (100.0%)\ntotal 40 (100.0%)"]
N2 [label="main\nself 0 (0.0%)\ntotal 40 (100.0%)"]
N3 [label="f\"]\nself 0 (0.0%)\ntotal 30 (75.0%)"]
N2 -> N1 [label="10 (25.0%)"]
N2 -> N3 [label="30 (75.0%)"]
N3 -> N1 [label="30 (75.0%)"]
N3 -> N3 [label="30 (75.0%)"]
}
"#;
    assert_eq!(graph, expected);
}

#[test]
fn settings_are_kept_for_every_server_and_nothing_else_can_be_put_there() {
    let settings = |server: &Harness, method: &str, request: Value| {
        let path = format!("/settings.v1.SettingsService/{method}");
        let (status, _, body) =
            server.post(&path, "application/json", request.to_string().as_bytes());
        (status, serde_json::from_slice::<Value>(&body).unwrap())
    };
    let setting = |name: &str, value: &str| json!({"setting": {"name": name, "value": value}});
    let (server, saved) = (Harness::start(), setting("pluginSettings", r#"{"maxNodes":9}"#));
    assert_eq!(settings(&server, "Get", json!({})), (200, json!({})));
    assert_eq!(settings(&server, "Set", setting("pluginSettings", "{}")).0, 200);
    assert_eq!(settings(&server, "Set", saved.clone()), (200, saved.clone()));
    let long = json!({"a": "a".repeat(1 << 14)}).to_string();
    for refused in [
        json!({}),
        setting("more", "{}"),
        setting("pluginSettings", "{"),
        setting("pluginSettings", "null"),
        setting("pluginSettings", "[]"),
        setting("pluginSettings", &long),
    ] {
        assert_eq!(settings(&server, "Set", refused).0, 400);
    }
    assert_eq!(
        settings(&server.replica(), "Get", json!({})).1,
        json!({"settings": [saved["setting"]]})
    );
}
