//! Findings, diffs, reports and uploads on what real JVMs recorded.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as its body does")]

use std::fs;
use std::path::Path;

use heapgauge_system::jvm::{EQUAL_BYTES, Jdk, TLAB_EVENTS};
use heapgauge_system::{Server, binary, eventually, http_post, public_recording, run};
use serde_json::{Value, json};
use tempfile::TempDir;

fn record(jdk: &Jdk, to: &Path, settings: &str, workload: &str) {
    let recording = format!("-XX:StartFlightRecording=filename={},{settings}", to.display());
    run(&mut jdk.java(&format!("-Xmx256m -XX:+UseG1GC {recording} {workload}"))).exited(0);
}

fn serious_findings(server: &Server, service: &str) -> Vec<Value> {
    let answer = server.get(&format!("findings?service={service}"));
    let serious = answer["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["severity"] != "info");
    serious.map(|finding| finding["code"].clone()).collect()
}

fn upload(server: &Server, query: &str, site: &str, body: &[u8]) -> (u16, Value) {
    let (status, answer) = http_post(
        &format!("{}/api/v1/recordings?{query}", server.url()),
        ("sec-fetch-site", site),
        body,
    );
    (status, serde_json::from_str(&answer).unwrap())
}

#[test]
fn a_site_that_doubles_is_the_only_change_between_two_recordings() {
    let folder = TempDir::new().unwrap();
    let files = ["base", "same", "doubled"].map(|name| folder.path().join(format!("{name}.jfr")));
    let doubled = EQUAL_BYTES.replace("bytes1k:256", "bytes1k:512");
    for jdk in Jdk::both() {
        for ((file, mix), seed) in files.iter().zip([EQUAL_BYTES, EQUAL_BYTES, &doubled]).zip(1..) {
            record(
                &jdk,
                file,
                TLAB_EVENTS,
                &format!("Truth mix={mix} deck=8 rounds=2000 seed={seed}"),
            );
        }
        let gate = |current| {
            run(binary("heapgauge")
                .args(["diff", "--json", "--fail-above", "10%"])
                .args([&files[0], current]))
        };
        gate(&files[1]).exited(0);
        let answer = gate(&files[2]).exited(1).json();
        let changed = answer["rows"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["verdict"] != "inconclusive");
        let changed: Vec<_> = changed.map(|row| json!([row["key"], row["verdict"]])).collect();
        assert_eq!(changed, [json!(["Truth.bytes1k", "more"])], "{answer}");
    }
}

#[test]
fn contend_and_spike_get_their_findings() {
    let server = Server::start();
    for jdk in Jdk::both() {
        let [contend, spike] = ["contend", "spike"].map(|name| format!("{name}{}", jdk.release));
        let file = server.folder().join(format!("{contend}.jfr"));
        record(&jdk, &file, "settings=default", "Contend 300");
        run(server.agent("import").arg(file)).exited(0);
        assert!(serious_findings(&server, &contend).contains(&json!("lock_contention")));

        let mut jvm = jdk.start("Spike 512");
        let [_start, _peak, _freed] = [(); 3].map(|()| jvm.answer());
        let _agent = jvm.watch(&server, &spike, "");
        let retention =
            || serious_findings(&server, &spike).contains(&json!("native_retention")).then_some(());
        eventually("the retention is found", retention);
    }
}

#[test]
fn the_command_that_a_report_suggests_gives_object_counts() {
    let report = run(binary("heapgauge").arg("report").arg(public_recording("samples-only.jfr")))
        .exited(0)
        .stdout;
    assert!(report.contains("BYTES/S") && !report.contains("OBJECTS/S"), "{report}");
    let command = report.split("`jcmd PID ").nth(1).unwrap().split('`').next().unwrap();
    for jdk in Jdk::both() {
        let mut jvm =
            jdk.start(&format!("-Xmx256m Truth mix={EQUAL_BYTES} deck=8 rounds=200 gated=true"));
        let threads = || fs::read_dir(format!("/proc/{}/task", jvm.id())).unwrap().count();
        eventually("it has started its own threads", || (threads() > 10).then_some(()));
        jdk.jcmd(&jvm, command);
        jvm.ask("go");
        jvm.finish();
        let better = run(binary("heapgauge").arg("report").arg(jvm.folder().join("app.jfr")))
            .exited(0)
            .stdout;
        assert!(better.contains("OBJECTS/S") && better.contains("Truth.bytes24"), "{better}");
    }
}

#[test]
fn a_report_covers_the_files_that_it_can_read_and_stands_alone_as_a_page() {
    let folder = TempDir::new().unwrap();
    let [odd, broken, page] =
        ["<b>\x1b[2J.jfr", "broken.jfr", "out.html"].map(|name| folder.path().join(name));
    fs::copy(public_recording("asprof-jdk17-kafka.jfr.gz"), &odd).unwrap();
    fs::write(&broken, "no recording").unwrap();
    let report =
        run(binary("heapgauge").arg("report").args([&broken, &odd]).arg("--html").arg(&page))
            .exited(1);
    assert!(report.stderr.contains("broken.jfr: not a JFR recording"), "{report:?}");
    assert!(
        report.stdout.contains("lock_contention") && !report.stdout.contains('\x1b'),
        "{report:?}"
    );

    let html = fs::read_to_string(page).unwrap();
    assert!(html.contains("&lt;b&gt;") && html.contains("kafka.log.UnifiedLog.append"));
    assert!(!["<b>", "<link", " src=", "url("].iter().any(|outside| html.contains(outside)));
}

#[test]
fn an_upload_keeps_whole_chunks_and_counts_once_beside_an_import() {
    let server = Server::start();
    let files = ["cms-full-gc.jfr", "jdk9-v10-g1.jfr"].map(public_recording);
    let bytes = files.each_ref().map(|file| fs::read(file).unwrap()).concat();
    let cycles = || server.get("gc/cycles?service=s")["total"]["count"].as_u64().unwrap();

    let (status, problem) =
        upload(&server, "service=s", "same-origin", &bytes[..bytes.len() - 1000]);
    assert_eq!((status, &problem["chunks"]), (422, &json!(1)));
    assert!(problem["detail"].as_str().unwrap().contains("cut short"), "{problem}");
    assert_eq!(cycles(), 33);

    let (status, uploaded) = upload(&server, "service=s", "same-origin", &bytes);
    assert_eq!(
        (status, &uploaded["chunks"], &uploaded["duplicate_batches"]),
        (200, &json!(2), &json!(1))
    );
    run(server.agent("import").args(["--service", "s"]).args(files)).exited(0);
    assert_eq!(cycles(), 33 + 8);

    assert_eq!(upload(&server, "service=s", "same-origin", &vec![0; 20 << 20]).1["chunks"], 0);
    assert_eq!(upload(&server, "", "same-origin", b"").1["parameter"], "service");
    assert_eq!(upload(&server, "service=s", "cross-site", b"").0, 403);
}
