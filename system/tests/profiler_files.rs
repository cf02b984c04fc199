//! async-profiler's recordings, against the true counts in their manifest.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;

use heapgauge_system::jvm::{number, row, warnings};
use heapgauge_system::{Server, binary, http_post, public_recording, run};
use serde_json::Value;

/// Imports a file as the service `file`, and returns its entry in the manifest.
fn import(server: &Server, file: &str) -> Value {
    let path = public_recording(&format!("async-profiler/{file}.jfr"));
    run(server.agent("import").arg(path)).exited(0);
    let manifest = fs::read(public_recording("async-profiler/manifest.json")).unwrap();
    let manifest: Value = serde_json::from_slice(&manifest).unwrap();
    let mut entries = manifest["files"].as_array().unwrap().iter();
    entries.find(|entry| entry["file"] == format!("{file}.jfr")).unwrap().clone()
}

#[test]
fn counts_are_inside_their_intervals_or_the_sampler_is_called_biased() {
    let server = Server::start();
    for (file, biased) in [
        ("jvmti-large-jdk21", true),
        ("tlab-interval-jdk17", true),
        ("ratelimit-jdk25", true),
        ("jvmti-large-jdk25", false),
        ("jfrsync-jdk17", false),
    ] {
        let truth = import(&server, file);
        let answer = server.get(&format!("allocations?service={file}"));
        assert_eq!(warnings(&answer).contains(&"biased_sampler"), biased, "{file}: {answer}");
        for (site, count) in truth["objects"].as_object().unwrap().iter().filter(|_| !biased) {
            let objects = &row(&answer, site).unwrap()["objects"];
            let interval = number(&objects["low"])..=number(&objects["high"]);
            assert!(interval.contains(&number(count)), "{file} {site}: {count} {objects}");
        }
    }
}

#[test]
fn sampled_lock_waits_are_weighed() {
    let server = Server::start();
    let truth = import(&server, "lock-interval-jdk17")["lock_waits"].take();
    let answer = server.get("locks");
    assert_eq!(warnings(&answer), ["sampled_waits"]);
    let total = &answer["total"];
    assert!((number(&total["count"]) / number(&truth["count"]) - 1.0).abs() < 0.15, "{total}");
    assert!(
        (number(&total["sum_ns"]) / 1e6 / number(&truth["sum_ms"]) - 1.0).abs() < 0.05,
        "{total}"
    );
}

#[test]
fn the_two_recorders_of_jfrsync_are_one_instance_that_recorded_everything() {
    let server = Server::start();
    import(&server, "jfrsync-jdk17");
    server.instance("jfrsync-jdk17");
    let observed = ["findings", "gc/pauses", "allocations"].map(|route| server.get(route));
    let [all, pauses, allocations] =
        observed.each_ref().map(|answer| number(&answer["observed_ns"]));
    assert!(all < 1.2 * pauses.max(allocations), "{all} {pauses} {allocations}");
    for answer in &observed {
        assert!(!warnings(answer).contains(&"not_recorded"), "{answer}");
    }
}

#[test]
fn what_a_file_does_not_hold_is_said_and_never_shown_as_zero() {
    let server = Server::start();
    let kafka = public_recording("asprof-jdk17-kafka.jfr.gz");
    let printed = run(server.agent("import").args(["--service", "kafka"]).arg(&kafka)).exited(0);
    for part in ["allocation samples", "not recorded: GC pauses", "jdk.CPULoad"] {
        assert!(printed.stdout.contains(part), "{}", printed.stdout);
    }
    let pauses = server.get("gc/pauses?service=kafka");
    assert_eq!(warnings(&pauses), ["not_recorded"]);
    assert!(pauses["total"]["time_share"].is_null());
    assert_eq!(server.get("gc/mmu?service=kafka")["rows"], Value::Array(Vec::new()));

    let malloc = public_recording("async-profiler/nativemem-jdk25.jfr");
    let url = format!("{}/api/v1/recordings?service=malloc", server.url());
    let (_, body) =
        http_post(&url, ("content-type", "application/jfr"), &fs::read(&malloc).unwrap());
    let uploaded: Value = serde_json::from_str(&body).unwrap();
    assert!(number(&uploaded["unused"]["jdk.CPULoad"]) > 0.0, "{uploaded}");
    assert_eq!(uploaded["found"], serde_json::json!({"native blocks": 807}));
    let report = run(binary("heapgauge").arg("report").arg(malloc)).exited(0).stdout;
    assert!(report.contains("not recorded") && !report.contains("Nothing needs"), "{report}");
}
