//! Imports real recordings, and compares the API's answers with those of the JDK's own reader.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use heapgauge_system::jvm::{COLLECTORS, Jdk, TLAB_EVENTS, number, warnings};
use heapgauge_system::{Finished, Server, eventually, http_post, public_recording, run};
use rand::prelude::*;
use rand::rngs::SmallRng;
use rustix::process::Signal;
use serde_json::Value;

fn import(server: &Server, service: &str, files: &[&Path]) -> Finished {
    run(server.agent("import").args(["--service", service]).args(files))
}

/// `expected` is what `workloads/Oracle.java` prints.
#[track_caller]
fn assert_agrees(server: &Server, service: &str, expected: &Value) {
    let total = |route: &str| server.get(&format!("{route}service={service}"))["total"].clone();
    let count = |event: &str| number(&expected["counts"][format!("jdk.{event}")]);

    let overflows = count("ObjectAllocationInNewTLAB") + count("ObjectAllocationOutsideTLAB");
    let samples = if overflows > 0.0 { overflows } else { count("ObjectAllocationSample") };
    assert_eq!(total("allocations?")["samples"], samples, "{service}");
    assert_eq!(total("gc/cycles?")["count"], count("GarbageCollection"), "{service}");
    let parks =
        ["park", "idle"].map(|kind| number(&total(&format!("locks?kind={kind}&"))["count"]));
    assert_eq!(parks[0] + parks[1], count("ThreadPark"), "{service}");

    let pauses = server.get(&format!("gc/pauses?service={service}"));
    let from_cycles = count("GCPhasePause") == 0.0 && count("GarbageCollection") > 0.0;
    assert_eq!(warnings(&pauses).contains(&"pauses_from_cycles"), from_cycles, "{service}");
    let mut exact = vec![("JavaMonitorEnter", total("locks?kind=monitor&"))];
    if from_cycles {
        assert_eq!(pauses["total"]["count"], count("GarbageCollection"), "{service}");
    } else {
        exact.push(("GCPhasePause", pauses["total"].clone()));
    }
    for (event, total) in exact {
        let name = format!("jdk.{event}");
        assert_eq!(total["count"], count(event), "{service} {event}");
        assert_eq!(total["sum_ns"], expected["duration_sum_ns"][&name], "{service} {event}");
        assert_eq!(total["max_ns"], expected["duration_max_ns"][&name], "{service} {event}");
    }
}

fn oracle(file: &Path) -> Value {
    run(Jdk::new(25).java("Oracle").arg(file)).exited(0).json()
}

#[test]
fn public_recordings_agree_with_their_manifest_however_often_they_are_imported() {
    let server = Server::start();
    let manifest: Value =
        serde_json::from_slice(&fs::read(public_recording("manifest.json")).unwrap()).unwrap();
    let entries = manifest["files"].as_array().unwrap();
    assert!(!entries.is_empty());
    for entry in entries {
        let file = entry["file"].as_str().unwrap();
        for _ in 0..2 {
            import(&server, file, &[&public_recording(file)]).exited(0);
            assert_agrees(&server, file, &entry["expected"]);
        }
    }
    let sampled = server.get("allocations?service=samples-only.jfr");
    assert!(warnings(&sampled).contains(&"sizes_unknown") && sampled["total"]["objects"].is_null());
}

#[test]
fn every_collectors_recording_agrees_with_the_jdks_reader() {
    let server = Server::start();
    for (jdk, offset) in Jdk::both().iter().zip(0..) {
        for (index, collector) in COLLECTORS.iter().enumerate() {
            let settings = ["default", "profile"][(index + offset) % 2];
            let mut jvm = jdk.start(&format!(
                "-Xmx128m -XX:+Use{collector}GC \
                 -XX:StartFlightRecording=settings={settings},filename=r.jfr Churn"
            ));
            jvm.ask("300");
            jvm.finish();
            let (service, file) =
                (format!("{collector}-{}", jdk.release), jvm.folder().join("r.jfr"));
            import(&server, &service, &[&file]).exited(0);
            assert_agrees(&server, &service, &oracle(&file));

            let instance = &server.get(&format!("instances?service={service}"))["instances"][0];
            assert!(instance["labels"]["collector"].as_str().unwrap().starts_with(collector));
            let version = instance["labels"]["jvm_version"].as_str().unwrap();
            assert!(version.starts_with(&jdk.release.to_string()), "{version}");
        }
    }
}

#[test]
fn what_a_killed_jvm_leaves_is_an_ordinary_recording() {
    let server = Server::start();
    for jdk in Jdk::both() {
        let mut jvm = jdk.start(&format!(
            "-Xmx128m -XX:+UseG1GC -XX:FlightRecorderOptions=repository=. \
             -XX:StartFlightRecording=settings=default,{TLAB_EVENTS} Churn"
        ));
        jvm.ask("300");
        let repository = fs::read_dir(jvm.folder()).unwrap().next().unwrap().unwrap().path();
        let chunk = fs::read_dir(repository).unwrap().next().unwrap().unwrap().path();
        let flushes = || fs::read(&chunk).unwrap()[64];
        let before = flushes();
        eventually("two more flushes", || {
            (before.saturating_add(2)..255).contains(&flushes()).then_some(())
        });
        jvm.signal(Signal::KILL);
        eventually("it ends", || jvm.has_ended().then_some(()));

        let service = format!("killed-{}", jdk.release);
        import(&server, &service, &[&chunk]).exited(0);
        // The JDK's reader waits for an unfinished chunk to grow, so it gets a finished copy.
        let mut bytes = fs::read(&chunk).unwrap();
        bytes.truncate(u64::from_be_bytes(bytes[8..16].try_into().unwrap()) as usize);
        bytes[64] = 0;
        fs::write(&chunk, bytes).unwrap();
        let expected = oracle(&chunk);
        assert!(number(&expected["counts"]["jdk.GCPhasePause"]) > 0.0);
        assert_agrees(&server, &service, &expected);
    }
}

#[test]
fn bad_files_are_named_and_all_that_is_whole_is_imported() {
    let server = Server::start();
    let write = |name: &str, bytes: &[u8]| {
        fs::write(server.folder().join(name), bytes).unwrap();
        server.folder().join(name)
    };
    let two_chunks = fs::read(public_recording("jdk15-g1-2chunks.jfr")).unwrap();
    let files = [
        write("notes.jfr", b"not a recording"),
        write("old.jfr", b"FLR\0\0\0\0\x09 and so on"),
        write("cut.jfr", &two_chunks[..two_chunks.len() - 100]),
        public_recording("cms-full-gc.jfr"),
    ];
    let stderr = import(&server, "mixed", &files.each_ref().map(|file| &**file)).exited(1).stderr;
    for expected in [
        "notes.jfr: not a JFR recording",
        "old.jfr: JFR format 0.9",
        "-XX:StartFlightRecording",
        "cut.jfr: chunk 2, at byte",
        "cut short",
    ] {
        assert!(stderr.contains(expected), "{expected:?} is not in {stderr}");
    }
    let first_size = u64::from_be_bytes(two_chunks[8..16].try_into().unwrap()) as usize;
    let whole =
        [write("first.jfr", &two_chunks[..first_size]), public_recording("cms-full-gc.jfr")];
    let cycles = whole.map(|file| number(&oracle(&file)["counts"]["jdk.GarbageCollection"]));
    assert_eq!(server.get("gc/cycles?service=mixed")["total"]["count"], cycles[0] + cycles[1]);
}

#[test]
fn a_damaged_recording_is_stored_or_refused_by_name_within_a_gibibyte() {
    let (server, mut random) = (Server::start(), SmallRng::seed_from_u64(1));
    server.process().cap_memory(1 << 30);
    let mut statuses = BTreeSet::new();
    for file in ["cms-full-gc.jfr", "jdk15-g1-2chunks.jfr", "jdk21-g1-all-types.jfr"] {
        for round in 0..12 {
            let mut bytes = fs::read(public_recording(file)).unwrap();
            for _ in 0..1 << (round % 6) {
                let at = random.random_range(0..bytes.len());
                bytes[at] = random.random();
            }
            let url = format!("{}/api/v1/recordings?service={file}-{round}", server.url());
            let (status, body) = http_post(&url, ("content-type", "application/jfr"), &bytes);
            assert!(status == 200 || status < 500 && body.contains("at byte"), "{status} {body}");
            server.get(&format!("findings?service={file}-{round}"));
            statuses.insert(status);
        }
    }
    assert!(statuses.contains(&200) && statuses.contains(&422), "{statuses:?}");
}
