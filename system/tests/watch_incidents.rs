//! Watches JVMs in the middle of ordinary incidents, and of floods of events.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::thread;

use heapgauge_system::jvm::{Jdk, Jvm, number, row, status_bytes, warnings};
use heapgauge_system::{Running, Server, eventually};
use rustix::process::Signal;

/// The runs of `Incident` that go on until they are stopped, with the flags that each needs.
const INCIDENTS: [(&str, &str); 15] = [
    ("healthy", ""),
    ("steady", "-XX:+UseParallelGC -Xmx2g -Xmn1500m"),
    ("format", "-Ddepth=150"),
    ("humongous", "-XX:+UseG1GC -Xmx256m"),
    ("explicit-gc", ""),
    ("promotion", "-Xmn16m -Xmx128m"),
    ("monitor", ""),
    ("lock", ""),
    ("semaphore", ""),
    ("queue", ""),
    ("deadlock", ""),
    ("deflater", ""),
    ("direct", ""),
    ("recursion", ""),
    ("full-heap", "-Xmx32m -XX:+UseSerialGC"),
];

fn start(jdk: &Jdk, flags: &str, incident: &str) -> Jvm {
    let jvm = jdk.start(&format!("{flags} Incident {incident} 600"));
    eventually("the trouble has begun", || jvm.output().starts_with("ready").then_some(()));
    jvm
}

fn await_observed(server: &Server, route: &str, seconds: f64) {
    let observed = || server.get(route)["observed_ns"].as_f64();
    eventually("it has been watched for a while", || {
        thread::sleep(std::time::Duration::from_millis(500));
        (observed()? > seconds * 1e9).then_some(())
    });
}

#[test]
fn every_incident_lives_through_a_watch_and_prints_nothing_more() {
    let server = Server::start();
    for jdk in Jdk::both() {
        for some in INCIDENTS.chunks(5) {
            let jvms = some.iter().map(|(name, flags)| {
                let (jvm, service) = (start(&jdk, flags, name), format!("{name}-{}", jdk.release));
                (Running::start(&mut jvm.agent(&server, &service)), jvm, service)
            });
            for (agent, mut jvm, service) in jvms.collect::<Vec<_>>() {
                await_observed(&server, &format!("trims?service={service}"), 6.0);
                if service.starts_with("full-heap") {
                    assert!(agent.stderr().contains("counters only"), "{}", agent.stderr());
                } else {
                    await_observed(&server, &format!("allocations?service={service}"), 1.0);
                }
                agent.stop();
                assert!(!jvm.has_ended() && jvm.output() == "ready\n", "{service}");
            }
        }
    }
}

#[test]
fn a_heap_that_runs_out_is_left_alone_for_its_last_seconds() {
    let server = Server::start();
    let runs = Jdk::both().map(|jdk| {
        let jvm = start(&jdk, "-Xmx96m -XX:+ExitOnOutOfMemoryError", "out-of-memory");
        let service = format!("hoard-{}", jdk.release);
        (jvm.watch(&server, &service, ""), jvm, service)
    });
    for (agent, jvm, service) in runs {
        agent.finish().exited(0);
        assert!(jvm.output().contains("Java heap space"));
        assert!(number(&server.counter(&service, "heap_used_bytes").unwrap()["max"]) > 70e6);
        assert!(
            row(&server.get(&format!("allocations?service={service}")), "Incident.hoard").is_some()
        );
    }
}

#[test]
fn endless_stacks_keep_their_totals_and_inner_frames_within_bounds() {
    let server = Server::start();
    let jvm = start(&Jdk::new(17), "-Xmx128m -XX:TLABSize=16k -XX:-ResizeTLAB", "recursion");
    let agent = jvm.watch(&server, "recursion", "");
    await_observed(&server, "gc/pauses?service=recursion", 40.0);
    // A debug build has far more code in memory than a release, so its code is counted as a
    // release's 8 MiB.
    let [peak, code] = ["VmHWM", "RssFile"].map(|name| status_bytes(agent.id(), name).unwrap());
    let peak_bytes = peak - code + (8 << 20);
    agent.stop();
    let allocations = server.get("allocations?service=recursion");
    assert!(
        number(&row(&allocations, "Incident.visit").unwrap()["objects"]["estimate"])
            > 0.95 * number(&allocations["total"]["objects"]["estimate"]),
        "{allocations}"
    );
    let stored_bytes = server.stored_bytes();
    assert!(peak_bytes < 48 << 20 && stored_bytes < 25 << 20, "{peak_bytes}, {stored_bytes}");
}

/// Returns the server that has heard of a flood, and how many events the JVM says that it made.
fn flood(kind: &str) -> (Server, f64) {
    let server = Server::start();
    let mut jvm = Jdk::new(25).start(&format!("Flood {kind}"));
    let agent = jvm.watch(&server, kind, "");
    jvm.tell("");
    await_observed(&server, "gc/pauses", 15.0);
    let made = number(&jvm.ask(""));
    agent.finish().exited(0);
    (server, made)
}

#[test]
fn idle_parks_are_all_counted_and_take_little_room() {
    let (server, made) = flood("parks");
    let counted = number(&server.get("locks?kind=idle")["total"]["count"]);
    assert!((counted / made - 1.0).abs() < 0.02, "{counted} of {made}");
    let bytes = server.stored_bytes() - Server::start().stored_bytes();
    assert!((bytes as f64) < 100e3 + made, "{bytes} bytes for {made} parks");
}

#[test]
fn endless_thread_names_are_folded() {
    let (server, made) = flood("names");
    let threads = server.get("allocations?group_by=thread&sort=objects&limit=1000");
    assert!(row(&threads, "request-#").is_some(), "{made} threads: {threads}");
}

#[test]
fn the_waits_of_virtual_threads_are_not_taken_for_none() {
    let server = Server::start();
    for (flags, warned) in [("-Dvirtual=true", true), ("", false)] {
        let mut jvm = start(&Jdk::new(25), flags, "lock");
        let agent = jvm.watch(&server, &format!("virtual-{warned}"), "");
        await_observed(&server, &format!("locks?service=virtual-{warned}"), 3.0);
        jvm.signal(Signal::TERM);
        agent.finish().exited(0);
        let locks = server.get(&format!("locks?service=virtual-{warned}"));
        assert_eq!(warnings(&locks).contains(&"virtual_threads"), warned, "{locks}");
    }
}

#[test]
fn another_malloc_gives_no_gauges_rather_than_zeros() {
    let server = Server::start();
    for (library, has_gauges) in [("libjemalloc.so.2", false), ("", true)] {
        let service = format!("malloc-{has_gauges}");
        let mut jvm = Jvm::start(Jdk::new(25).java("Churn").env("LD_PRELOAD", library));
        jvm.ask("1");
        jvm.watch(&server, &service, "").stop();
        assert_eq!(server.counter(&service, "native_outstanding_bytes").is_some(), has_gauges);
    }
}
