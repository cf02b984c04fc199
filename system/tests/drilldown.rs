//! The calls of Grafana's Profiles Drilldown, against a real server that holds a real recording.
//!
//! `buf curl` speaks only protobuf and Drilldown mostly JSON, so each call is made both ways, and
//! buf reads the JSON answer by the schema.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as its body does")]

use std::fs;
use std::process::Command;

use heapgauge_system::{Server, http_post, public_recording, run, source, tool};
use serde_json::{Value, json};

const CPU: &str = "process_cpu:cpu:nanoseconds:cpu:nanoseconds";
const SELECTOR: &str = r#"{service_name="shop"}"#;

fn with_recording() -> Server {
    let server = Server::start();
    let file = fs::read(public_recording("async-profiler/cpu-alloc-lock-jdk25.jfr")).unwrap();
    let url =
        format!("{}/ingest?format=jfr&name=shop&spyName=javaspy&sampleRate=100", server.url());
    assert_eq!(http_post(&url, ("accept", "*/*"), &file).0, 200);
    server
}

/// The answer to a method, which is a message of this type.
fn call(server: &Server, method: &str, message: &str, request: &Value) -> Value {
    let (url, schema) = (format!("{}/{method}", server.url()), source("server/proto"));
    let mut curl = tool("buf");
    curl.args(["curl", "--data", &request.to_string(), "--schema"]).arg(&schema).arg(&url);
    let in_protobuf: Value = serde_json::from_str(&run(&mut curl).exited(0).stdout).unwrap();

    let as_json = ("content-type", "application/json");
    let (status, answer) = http_post(&url, as_json, request.to_string().as_bytes());
    assert_eq!(status, 200, "{method}: {answer}");
    let file = server.folder().join("answer.json");
    fs::write(&file, answer).unwrap();
    let mut convert = tool("buf");
    convert.arg("convert").arg(&schema).args([
        "--type",
        message,
        "--to",
        "-#format=json",
        "--from",
    ]);
    assert_eq!(run(convert.arg(file)).exited(0).json(), in_protobuf, "{method}");
    in_protobuf
}

fn query(server: &Server, method: &str, message: &str, request: &Value) -> Value {
    let message =
        if message.contains('.') { message.into() } else { format!("querier.v1.{message}") };
    call(server, &format!("querier.v1.QuerierService/{method}"), &message, request)
}

/// These routes are not Connect's, so buf cannot call them.
fn render(server: &Server, route: &str, parameters: &[(&str, String)]) -> String {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--fail-with-body", "--noproxy", "*", "--get"]);
    for (name, value) in parameters {
        curl.args(["--data-urlencode", &format!("{name}={value}")]);
    }
    run(curl.arg(format!("{}/pyroscope/{route}", server.url()))).exited(0).stdout
}

fn number(text: &Value) -> i64 {
    text.as_str().map_or(0, |text| text.parse().unwrap())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn buf_goes_from_drilldowns_first_page_to_a_diff_and_a_functions_lines() {
    let server = &with_recording();
    // The recording holds 145 samples of 10 ms. The store rounds each weight a little.
    let cpu_ns = server.get("flamegraph?metric=cpu")["total"].as_f64().unwrap().round() as i64;
    assert!(cpu_ns.abs_diff(1_450_000_000) < 1_450_000, "{cpu_ns}");
    let stats = query(server, "GetProfileStats", "GetProfileStatsResponse", &json!({}));
    assert_eq!(stats["dataIngested"], true);
    let start = number(&stats["oldestProfileTime"]) - 5000;
    let end = number(&stats["newestProfileTime"]) + 5000;

    let names = ["service_name", "__profile_type__"];
    let request = json!({"labelNames": names, "matchers": [], "start": start, "end": end});
    let sets = query(server, "Series", "SeriesResponse", &request);
    let labels = json!([{"name": "__profile_type__", "value": CPU}, {"name": "service_name", "value": "shop"}]);
    assert!(list(&sets["labelsSet"]).contains(&json!({"labels": labels})), "{sets}");
    assert!(!sets.to_string().contains("inuse"), "{sets}");

    let matchers = [format!(r#"{{__profile_type__="{CPU}", }}"#)];
    let request = json!({"matchers": matchers, "start": start, "end": end});
    let names = query(server, "LabelNames", "NamesResponse", &request);
    assert!(list(&names["names"]).contains(&json!("pyroscope_spy")), "{names}");
    let request = json!({"name": "service_name", "matchers": matchers, "start": start, "end": end});
    assert_eq!(query(server, "LabelValues", "NamesResponse", &request)["names"], json!(["shop"]));

    // Drilldown mixes the two spellings of names in one request.
    let all = json!({"profile_typeID": CPU, "label_selector": SELECTOR, "start": start, "end": end, "maxNodes": 16384});
    let graph = &query(server, "SelectMergeStacktraces", "SelectMergeStacktracesResponse", &all)["flamegraph"];
    assert_eq!(number(&graph["total"]), cpu_ns);
    let mut roots = list(&graph["levels"][1]["values"])
        .chunks(4)
        .map(|node| (number(&node[1]), number(&node[3])));
    let (root_ns, name) = roots.find(|(ns, _)| *ns < cpu_ns).unwrap();
    let call_site = json!({"callSite": [{"name": graph["names"][name as usize]}]});
    let mut focused = all.clone();
    focused["stackTraceSelector"] = call_site.clone();

    let request = json!({
        "profileTypeID": CPU, "labelSelector": SELECTOR, "start": start, "end": end + 5000, "step": 5,
        "stackTraceSelector": call_site,
    });
    let series = query(server, "SelectSeries", "SelectSeriesResponse", &request);
    let points =
        list(&series["series"][0]["points"]).iter().map(|point| point["value"].as_f64().unwrap());
    assert_eq!(points.sum::<f64>().round(), root_ns as f64);

    let diff = &query(server, "Diff", "DiffResponse", &json!({"left": all, "right": focused}))["flamegraph"];
    assert_eq!([&diff["leftTicks"], &diff["rightTicks"]].map(number), [cpu_ns, root_ns]);

    let profile = query(server, "SelectMergeProfile", "pprof.Profile", &focused);
    let unit = &profile["stringTable"][number(&profile["sampleType"][0]["unit"]) as usize];
    let values = list(&profile["sample"]).iter().map(|sample| number(&sample["value"][0]));
    assert_eq!((unit.as_str(), values.sum::<i64>()), (Some("nanoseconds"), root_ns));

    // Drilldown exports a profile by saving the answer's bytes unchanged.
    let (request, export) =
        (server.folder().join("request.binpb"), server.folder().join("export.pb"));
    fs::write(server.folder().join("request.json"), all.to_string()).unwrap();
    let mut convert = tool("buf");
    convert
        .arg("convert")
        .arg(source("server/proto"))
        .args(["--type", "querier.v1.SelectMergeProfileRequest"]);
    run(convert.arg("--from").arg(server.folder().join("request.json")).arg("--to").arg(&request))
        .exited(0);
    let mut curl = Command::new("curl");
    curl.args([
        "--silent",
        "--fail",
        "--noproxy",
        "*",
        "--header",
        "Content-Type: application/proto",
    ]);
    curl.args(["--data-binary", &format!("@{}", request.display()), "--output"]).arg(&export);
    run(curl.arg(format!("{}/querier.v1.QuerierService/SelectMergeProfile", server.url())))
        .exited(0);
    let top =
        run(tool("go").args(["tool", "pprof", "-top", "-symbolize=none", "-unit=ns"]).arg(export));
    assert!(top.stdout.contains(&format!("of {cpu_ns}ns total")), "{top:?}");

    let side = |[query, from, until]: [&'static str; 3]| {
        [(query, format!("{CPU}{SELECTOR}")), (from, start.to_string()), (until, end.to_string())]
    };
    let json = |text: String| serde_json::from_str::<Value>(&text).unwrap();
    let single = side(["query", "from", "until"]);
    assert_eq!(json(render(server, "render", &single))["flamebearer"]["numTicks"], cpu_ns);
    let dot = render(server, "render", &[&single[..], &[("format", "dot".into())]].concat());
    assert!(dot.starts_with("digraph") && dot.contains(" -> "), "{dot}");
    let both = [["leftQuery", "leftFrom", "leftUntil"], ["rightQuery", "rightFrom", "rightUntil"]]
        .map(side);
    let double = json(render(server, "render-diff", &both.concat()));
    assert_eq!([&double["leftTicks"], &double["rightTicks"]], [cpu_ns; 2]);
}

#[test]
fn buf_saves_drilldowns_settings_and_reads_them_back() {
    let server = &Server::start();
    let settings = |method: &str, request: &Value| {
        let message = format!("settings.v1.{method}SettingsResponse");
        call(server, &format!("settings.v1.SettingsService/{method}"), &message, request)
    };
    assert_eq!(settings("Get", &json!({})), json!({}));
    let saved = json!({"setting": {"name": "pluginSettings", "value": r#"{"maxNodes":512}"#}});
    assert_eq!(settings("Set", &saved), saved);
    assert_eq!(settings("Get", &json!({}))["settings"][0], saved["setting"]);
}
