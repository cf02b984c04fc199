//! Public GC logs agree with their manifest, and those of real JVMs with a recording of the same
//! run.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::path::{Path, PathBuf};
use std::{fs, thread};

use heapgauge_system::findings::{on_files, says};
use heapgauge_system::jvm::{COLLECTORS, Jdk, number};
use heapgauge_system::{Server, run, source};
use serde_json::Value;
use tempfile::TempDir;

/// What a JVM and its Flight Recorder allocate as they start, beside the workload.
const START_BYTES: f64 = 40e6;

fn import(server: &Server, service: &str, file: &Path) -> String {
    run(server.agent("import").args(["--service", service]).arg(file)).exited(0).stdout
}

fn log_flags(release: u32) -> &'static str {
    match release {
        8 => {
            "-Xloggc:gc.log -XX:+PrintGCDetails -XX:+PrintGCDateStamps -XX:+PrintGCApplicationStoppedTime"
        }
        _ => "-Xlog:gc*,safepoint:file=gc.log:time,uptime,level,tags",
    }
}

#[test]
fn every_public_log_agrees_with_its_manifest() {
    let folder =
        PathBuf::from(std::env::var("HEAPGAUGE_TEST_GC_LOGS").expect("it names their folder"));
    let manifest: Value =
        serde_json::from_slice(&fs::read(folder.join("manifest.json")).unwrap()).unwrap();
    let (server, files) = (Server::start(), manifest["files"].as_array().unwrap());
    assert!(files.len() >= 10);
    for file in files {
        let name = file["file"].as_str().unwrap();
        for _ in 0..2 {
            let said = import(&server, name, &folder.join(name));
            assert!(!said.contains("could not be read"), "{said}");
        }
        let total = &server.get(&format!("gc/pauses?service={name}"))["total"];
        assert_eq!(total["count"], file["expected"]["pause_count"], "{name}");
        for (ours, theirs) in [("sum_ns", "pause_total_ms"), ("max_ns", "pause_max_ms")] {
            let difference_ms = number(&total[ours]) / 1e6 - number(&file["expected"][theirs]);
            assert!(difference_ms.abs() < 1e-4, "{name}: {total}");
        }
    }
}

#[test]
fn a_log_agrees_with_a_recording_of_the_same_run() {
    let (server, classes) = (Server::start(), TempDir::new().unwrap());
    run(Jdk::new(8)
        .tool("javac")
        .arg("-d")
        .arg(classes.path())
        .arg(source("system/workloads/Collect.java")))
    .exited(0);
    let older = [8, 11]
        .map(|release| ["Serial", "Parallel", "ConcMarkSweep", "G1"].map(|name| (release, name)));
    let newer = [17, 21, 25].map(|release| COLLECTORS.map(|name| (release, name)));
    let cases = [older.as_flattened(), &[(11, "Z")], newer.as_flattened()].concat();
    thread::scope(|scope| {
        for half in cases.chunks(cases.len().div_ceil(2)) {
            scope.spawn(|| half.iter().for_each(|&case| compare(&server, classes.path(), case)));
        }
    });
}

#[derive(Debug)]
struct Event {
    start_ns: f64,
    duration_ns: f64,
    /// The collection's description and the heap that it left, if it is a single pause. For other
    /// events, the log and the recording agree only on the times.
    outcome: Option<(String, f64)>,
}

impl Event {
    fn is_like(&self, other: &Self) -> bool {
        let outcomes = self.outcome.as_ref().zip(other.outcome.as_ref());
        (self.start_ns - other.start_ns).abs() < 30e6
            && (self.duration_ns - other.duration_ns).abs() < 2e6 + 0.1 * self.duration_ns
            && outcomes.is_none_or(|(a, b)| a.0 == b.0 && (a.1 - b.1).abs() < 1.1e6)
    }
}

/// A service's events of one kind, the longest first.
fn events(server: &Server, service: &str, kind: &str) -> Vec<Event> {
    let answer = server.get(&format!("events?service={service}&kind={kind}&limit=10000"));
    let event = |event: &Value| {
        let time = event["time"].as_str().unwrap();
        let is_one_pause = ["G1New", "DefNew", "ParallelScavenge", "ParallelOld"]
            .iter()
            .any(|name| event["name"] == *name);
        let what = format!("{} {}", event["name"], event["cause"]);
        Event {
            start_ns: time.parse::<jiff::Timestamp>().unwrap().as_nanosecond() as f64,
            duration_ns: number(&event["duration_ns"]),
            outcome: event["after_bytes"]
                .as_f64()
                .filter(|_| is_one_pause)
                .map(|bytes| (what, bytes)),
        }
    };
    let mut events: Vec<_> = answer["events"].as_array().unwrap().iter().map(event).collect();
    events.sort_by(|a, b| b.duration_ns.total_cmp(&a.duration_ns));
    events
}

fn compare(server: &Server, classes: &Path, (release, collector): (u32, &str)) {
    let (folder, case) = (TempDir::new().unwrap(), format!("{release}-{collector}"));
    let heap = if collector == "Z" { "160m" } else { "64m" };
    let flags = format!(
        "-Xmx{heap} -XX:+UnlockExperimentalVMOptions -XX:+Use{collector}GC {} -XX:StartFlightRecording=filename=run.jfr",
        log_flags(release)
    );
    let mut java = Jdk::new(release).tool("java");
    java.current_dir(&folder)
        .args(flags.split(' '))
        .arg("-cp")
        .arg(classes)
        .args(["Collect", "100"]);
    let allocated = number(&run(&mut java).exited(0).json()["bytes"]);
    let [log, jfr] = [("log", "gc.log"), ("jfr", "run.jfr")].map(|(kind, file)| {
        import(server, &format!("{case}-{kind}"), &folder.path().join(file));
        format!("{case}-{kind}")
    });
    assert_eq!(
        server.instance(&log)["labels"]["collector"],
        server.instance(&jfr)["labels"]["collector"]
    );

    for kind in ["pause", "cycle", "stall"] {
        let [mut logged, recorded] = [&log, &jfr].map(|service| events(server, service, kind));
        assert!(kind == "stall" || recorded.len() >= 5, "{case}: {recorded:?}");
        let recorded_ns = recorded.iter().map(|event| event.start_ns).reduce(f64::min);
        let mut unmatched = 0;
        for event in &recorded {
            match logged.iter().position(|other| event.is_like(other)) {
                Some(place) => drop(logged.remove(place)),
                None => unmatched += 1,
            }
        }
        // Two sorts of logged event are rightly missing from the recording: those from before it
        // began, and the brief young pauses that Serial and CMS abandon at once.
        logged.retain(|event| {
            recorded_ns.is_some_and(|ns| event.start_ns > ns) && event.duration_ns > 2e6
        });
        // The JVM reads the clock separately for the log and for the recording. If it loses its CPU
        // in between, the two times differ, so a few events may go unmatched.
        let allowed = 2 + recorded.len() / 10;
        assert!(
            unmatched.max(logged.len()) <= allowed,
            "{case} {kind}: {unmatched} of {recorded:?}, and {logged:?}"
        );
    }
    let both = format!("{case}-both");
    import(server, &both, folder.path());
    let [in_jfr, in_both, in_log] =
        [&jfr, &both, &log].map(|service| events(server, service, "pause").len());
    assert!(
        (in_jfr..=in_log.max(in_jfr) + 2).contains(&in_both),
        "{case}: {in_both} pauses from {in_jfr} recorded and {in_log} logged"
    );

    let bytes =
        number(&server.get(&format!("allocations?service={log}"))["total"]["bytes"]["estimate"]);
    let error = if matches!((release, collector), (11 | 25, "Z")) { 0.3 } else { 0.1 };
    let expected = (1.0 - error) * allocated..(1.0 + error) * allocated + START_BYTES;
    assert!(expected.contains(&bytes), "{case}: {bytes} of {allocated}");
    assert!(
        number(&server.get(&format!("safepoints?service={log}"))["total"]["count"]) >= 2.0,
        "{case}"
    );
}

#[test]
fn an_incident_is_diagnosed_from_its_log() {
    for (release, flags, incident, code, part) in [
        (25, "-XX:+UseG1GC -Xmx256m", "humongous 5", "humongous_allocations", "G1HeapRegionSize"),
        (17, "-XX:+UseG1GC", "explicit-gc 4", "explicit_gc", "System.gc()"),
        (17, "-XX:+UseG1GC -Xmn16m -Xmx128m", "promotion 20", "premature_promotion", "no leak"),
        (
            25,
            "-XX:+UseParallelGC -Xmn16m -Xmx128m",
            "promotion 12",
            "premature_promotion",
            "no leak",
        ),
    ] {
        let folder = TempDir::new().unwrap();
        let arguments = format!("{flags} {} Incident {incident}", log_flags(release));
        run(Jdk::new(release).java(&arguments).current_dir(&folder)).exited(0);
        let said =
            on_files(&["findings", "--json", folder.path().to_str().unwrap()]).exited(0).stdout;
        assert!(says(&serde_json::from_str(&said).unwrap(), code, &[part]), "{incident}: {said}");
    }
}
