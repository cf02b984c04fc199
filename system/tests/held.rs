//! What real JVMs and async-profiler say of held memory and of CPU time.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use heapgauge_system::findings::{on_files, under_run};
use heapgauge_system::jvm::{Jdk, number, row, warnings};
use heapgauge_system::{Server, eventually, public_recording, run};
use serde_json::Value;
use tempfile::TempDir;

fn top(flags: &str, file: &str) -> Value {
    let arguments = ["top", "--json", "--by", "origin", flags, file];
    on_files(&arguments).exited(0).json()
}

fn public(name: &str) -> String {
    public_recording(&format!("async-profiler/{name}.jfr")).display().to_string()
}

#[test]
fn async_profilers_files_lead_to_the_native_leak_and_hold_their_cpu_samples() {
    let native = top("--native", &public("nativemem-jdk25"));
    let (first, all) = (&native["rows"][0], &native["total"]["bytes"]["estimate"]);
    assert_eq!((&first["key"], warnings(&native)), (&"Incident.compress".into(), vec![]));
    assert!(number(&first["bytes"]["estimate"]) > 0.95 * number(all), "{native}");

    let cpu = top("--cpu", &public("cpu-alloc-lock-jdk25"));
    assert_eq!(
        (&cpu["total"]["samples"], &cpu["rows"][0]["key"]),
        (&145.into(), &"Incident.label".into())
    );
    assert!((number(&cpu["total"]["cpu_ns"]["estimate"]) / 1.45e9 - 1.0).abs() < 0.001, "{cpu}");
    assert_eq!(warnings(&cpu), [""; 0]);
}

#[test]
fn a_files_paths_to_the_roots_name_the_field_and_no_description_is_kept() {
    let (server, folder) = (Server::start(), TempDir::new().unwrap());
    for jdk in Jdk::both() {
        let file = folder.path().join(format!("{}.jfr", jdk.release)).display().to_string();
        let recording = format!("settings=profile,path-to-gc-roots=true,filename={file}");
        // Small TLABs give the JVM more objects to pick from.
        let flags = "-XX:+UseG1GC -Xmx400m -XX:TLABSize=32k -XX:-ResizeTLAB";
        run(&mut jdk.java(&format!("{flags} -XX:StartFlightRecording={recording} Leak 8")))
            .exited(0);
        run(server.agent("import").arg(&file)).exited(0);
        let answer = server.get(&format!("live?service={}", jdk.release));
        let suspects = answer["suspects"].as_array().unwrap();
        let leak = suspects.iter().find(|suspect| suspect["key"] == "Leak.remember");
        assert_eq!(
            leak.expect("it is a suspect")["held_by"],
            "the static field SESSIONS",
            "{answer}"
        );
        let text = answer.to_string();
        assert!(!text.contains("Size:") && !text.contains("Class Name"), "{text}");
        assert_eq!(answer["rows"], serde_json::json!([]));
    }
}

#[test]
fn cpu_samples_come_from_run_from_watch_with_its_flag_and_from_the_cpu_time_sampler() {
    let (server, folder) = (Server::start(), TempDir::new().unwrap());
    let jvms = ["--cpu", ""].map(|flags| {
        let jvm = Jdk::new(17).start("Incident format 600");
        eventually("it has begun", || jvm.output().starts_with("ready").then_some(()));
        let agent = jvm.watch(&server, &format!("watched{flags}"), flags);
        (jvm, agent)
    });
    let sampled = eventually("it is sampled", || {
        let answer = server.get("cpu?service=watched--cpu&group_by=origin");
        row(&answer, "Incident.label").is_some().then_some(answer)
    });
    assert!(warnings(&sampled).contains(&"java_only"));
    let unsampled = eventually("the other is watched", || {
        Some(server.get("cpu?service=watched"))
            .filter(|answer| warnings(answer) == ["not_recorded"])
    });
    assert_eq!(unsampled["observed_ns"], 0);
    drop(jvms);

    let report = run(&mut under_run(&[], &Jdk::new(25).java("Incident format 3"))).exited(0).stdout;
    let table = report.split_once("CPU by origin").unwrap_or_else(|| panic!("{report}")).1;
    assert!(table.lines().take(12).any(|line| line.contains("Incident.label:41")), "{table}");

    let file = folder.path().join("timed.jfr").display().to_string();
    let flag = format!(
        "-XX:StartFlightRecording=jdk.CPUTimeSample#enabled=true,jdk.CPUTimeSample#throttle=10ms,filename={file}"
    );
    run(&mut Jdk::new(25).java(&format!("{flag} Incident format 3"))).exited(0);
    let timed = top("--cpu", &file);
    let each_ns =
        number(&timed["total"]["cpu_ns"]["estimate"]) / number(&timed["total"]["samples"]);
    assert!((9e6..30e6).contains(&each_ns) && !warnings(&timed).contains(&"java_only"), "{timed}");
}
