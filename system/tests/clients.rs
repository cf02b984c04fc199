//! Other projects' clients work against a real server.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as its body does")]

use std::fs;
use std::process::Command;

use heapgauge_system::{Server, binary, http_get, http_post, public_recording, run, source, tool};
use serde_json::{Value, json};

const KAFKA: &str = "asprof-jdk17-kafka.jfr.gz";

/// Uploads a recording as pyroscope-java does: a form whose parts are gzipped on their own.
fn upload_kafka(server: &Server) {
    let query = "name=kafka%7Botel.scope.name%3Da+b%7D&from=1&until=2&format=jfr&spyName=javaspy&units=objects&aggregationType=sum";
    let mut curl = Command::new("curl");
    curl.args([
        "--silent",
        "--fail-with-body",
        "--noproxy",
        "*",
        "--header",
        "Transfer-Encoding: chunked",
    ]);
    curl.args([
        "--form",
        "labels=ignored",
        "--form",
        &format!("jfr=@{};filename=jfr", public_recording(KAFKA).display()),
    ]);
    assert_eq!(run(curl.arg(format!("{}/ingest?{query}", server.url()))).exited(0).stdout, "");
}

fn with_kafka() -> Server {
    let server = Server::start();
    upload_kafka(&server);
    server
}

fn total(server: &Server, route: &str, field: &str) -> f64 {
    server.get(route)["total"].pointer(field).unwrap().as_f64().unwrap()
}

#[test]
fn a_retried_upload_counts_once_and_an_old_one_is_no_spike() {
    let server = with_kafka();
    upload_kafka(&server);
    assert_eq!(
        total(&server, "allocations?selector=otel.scope.name=%22a+b%22", "/samples"),
        10_210.0
    );
    assert_eq!(server.instance("kafka")["labels"]["pyroscope_spy"], "javaspy");
    let (status, metrics) = http_get(&format!("{}/metrics", server.url()));
    assert!(status == 200 && !metrics.contains("kafka"), "{metrics}");
}

#[test]
fn grpcurl_lists_the_services_and_sends_a_batch() {
    let server = Server::start();
    let address = server.url().replace("http://", "");
    let grpcurl = |arguments: &[&str]| {
        run(tool("grpcurl").arg("-plaintext").args(arguments)).exited(0).stdout
    };
    let services = grpcurl(&[&address, "list"]);
    assert!(
        services.contains("heapgauge.v1.IngestService")
            && services.contains("grpc.health.v1.Health")
    );

    let request = r#"{"batch": {
        "name": {"run": 1},
        "instance": {"service": "by-hand", "id": "a"},
        "names": ["Full"],
        "timed_events": [{"kind": "TIMED_KIND_PAUSE", "name": 0, "start_ns": 5, "duration_ns": 70}]
    }}"#;
    assert!(
        grpcurl(&["-d", request, &address, "heapgauge.v1.IngestService/Send"])
            .contains("OUTCOME_STORED")
    );
    assert_eq!(server.get("gc/pauses?service=by-hand")["total"]["sum_ns"], 70);
}

/// `buf curl` is built on the client library that Grafana uses. It speaks only protobuf, so the
/// JSON codec is checked by sending the same request as JSON, and having buf read the answer by the
/// schema.
#[test]
fn buf_calls_the_data_sources_methods_and_reads_both_codecs_alike() {
    let server = with_kafka();
    let schema = source("server/proto");
    let url = |method| format!("{}/querier.v1.QuerierService/{method}", server.url());
    let buf = |method, request: &Value| {
        run(tool("buf")
            .args(["curl", "--data", &request.to_string(), "--schema"])
            .arg(&schema)
            .arg(url(method)))
    };
    let objects = "memory:alloc_objects:count:space:bytes";
    let (start, end) = (1_691_038_380_000u64, 1_691_038_410_000u64);
    let answers = [
        ("ProfileTypes", "ProfileTypes", json!({"start": 1000, "end": 4000})),
        ("LabelNames", "Names", json!({"matchers": ["{}"]})),
        ("LabelValues", "Names", json!({"name": "otel.scope.name"})),
        (
            "SelectMergeStacktraces",
            "SelectMergeStacktraces",
            json!({"profileTypeID": objects, "labelSelector": "{}"}),
        ),
        (
            "SelectSeries",
            "SelectSeries",
            json!({"profileTypeID": objects, "start": start, "end": end, "step": 15}),
        ),
    ]
    .map(|(method, message, request)| {
        let in_protobuf: Value =
            serde_json::from_str(&buf(method, &request).exited(0).stdout).unwrap();
        let json = ("content-type", "application/json");
        let file = server.folder().join("answer.json");
        fs::write(&file, http_post(&url(method), json, request.to_string().as_bytes()).1).unwrap();
        let mut convert = tool("buf");
        convert
            .arg("convert")
            .arg(&schema)
            .args(["--type", &format!("querier.v1.{message}Response")]);
        assert_eq!(
            run(convert.arg("--from").arg(file).args(["--to", "-#format=json"])).exited(0).json(),
            in_protobuf,
            "{method}"
        );
        in_protobuf
    });

    let [types, names, values, graph, series] = answers;
    assert_eq!(
        (&types["profileTypes"][0]["ID"], &values["names"]),
        (&json!(objects), &json!(["a b"]))
    );
    assert!(names["names"].as_array().unwrap().contains(&json!("service_name")));
    let expected = total(&server, "allocations", "/objects/estimate");
    assert_eq!(graph["flamegraph"]["total"], expected.round().to_string());
    let points = series["series"][0]["points"].as_array().unwrap();
    assert!(
        (points.iter().map(|point| point["value"].as_f64().unwrap()).sum::<f64>() - expected).abs()
            < 1.0
    );

    let refused = buf("SelectSeries", &json!({"profileTypeID": "cpu"}));
    assert!(refused.code != Some(0) && refused.stderr.contains("invalid_argument"), "{refused:?}");
}

#[test]
fn pprof_opens_an_export_and_every_format_has_the_same_totals() {
    let server = with_kafka();
    let export = |arguments: &[&str]| {
        run(binary("heapgauge").args(["export", "--server", &server.url()]).args(arguments))
            .exited(0)
            .stdout
    };
    let file = server.folder().join("profile.pb.gz");
    for (metric, unit, expected) in [
        ("objects", "", total(&server, "allocations", "/objects/estimate")),
        ("bytes", "B", total(&server, "allocations", "/bytes/estimate")),
        ("lock_wait", "ns", total(&server, "locks", "/sum_ns")),
    ] {
        export(&["--metric", metric, "--output", file.to_str().unwrap()]);
        let mut pprof = tool("go");
        pprof
            .args(["tool", "pprof", "-top", "-lines", "-symbolize=none"])
            .args((!unit.is_empty()).then(|| format!("-unit={unit}")));
        let top = run(pprof.arg(&file)).exited(0).stdout;
        assert!(
            top.contains(&format!("of {}{unit} total", expected.round())) && top.contains("kafka."),
            "{expected}: {top}"
        );

        let folded = export(&["--metric", metric, "--format", "folded"]);
        let values =
            folded.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap());
        assert_eq!(values.sum::<f64>(), expected.round());
    }
    assert!(
        export(&["--format", "csv", "--table", "locks", "--by", "site"])
            .contains("\nkafka.log.UnifiedLog.append,856,")
    );
}

#[test]
fn schemathesis_finds_no_mismatch_with_the_description() {
    let server = Server::start();
    run(server.agent("import").arg(public_recording("jdk17ea-g1-monitors.jfr"))).exited(0);
    run(server.agent("simulate").args(["--duration", "2s"])).exited(0);
    let mut schemathesis = tool("schemathesis");
    schemathesis
        .current_dir(server.folder())
        .args(["run", &format!("{}/openapi.json", server.url())]);
    // A schema cannot say which strings are times or selectors, so the server may rightly refuse
    // input that fits the schema.
    schemathesis.args(["--checks", "all", "--exclude-checks", "positive_data_acceptance"]);
    run(schemathesis.args(["--phases", "coverage,fuzzing", "--max-examples", "20", "--seed", "1"]))
        .exited(0);
}
