//! JDK 8 and 11, whose events can be read only when a chunk ends.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use heapgauge_system::jvm::{Jdk, Jvm, number, row};
use heapgauge_system::{Server, eventually, run, source};
use tempfile::TempDir;

#[test]
fn allocations_and_pauses_are_seen_and_no_recording_is_left() {
    let (server, classes) = (Server::start(), TempDir::new().unwrap());
    let program = source("system/workloads/Collect.java");
    run(Jdk::new(8).tool("javac").arg("-d").arg(classes.path()).arg(program)).exited(0);
    for (release, flag, collector) in
        [(8, "Parallel", "Parallel"), (8, "ConcMarkSweep", "CMS"), (11, "G1", "G1")]
    {
        let (jdk, service) = (Jdk::new(release), format!("{release}-{collector}"));
        let mut java = jdk.tool("java");
        java.args(["-Xmx256m", &format!("-XX:+Use{flag}GC"), "-cp"]).arg(classes.path());
        let jvm = Jvm::start(java.args(["Collect", "1000000"]));
        let (mut agent, before) = (jvm.watch(&server, &service, ""), jvm.output());
        let get = |route: &str| server.get(&format!("{route}&service={service}"));
        let arrays = eventually("its allocations are seen", || {
            let answer = get("allocations?group_by=class&origin=Collect.main");
            row(&answer, "byte[]").filter(|row| number(&row["samples"]) > 300.0).cloned()
        });
        let [bytes, objects] = ["bytes", "objects"].map(|name| number(&arrays[name]["estimate"]));
        assert!((9e3..11e3).contains(&(bytes / objects)), "{arrays}");
        let pauses = get("gc/pauses?");
        assert!(number(&pauses["total"]["count"]) > 0.0, "{pauses}");

        agent.signal(rustix::process::Signal::TERM);
        agent.finish().exited(0);
        let instance = server.instance(&service);
        assert_eq!(
            (&instance["labels"]["collector"], &instance["end_reason"]),
            (&collector.into(), &"detached".into())
        );
        // The agent ends the last chunk by starting a recording of one second, which may still be
        // running. No other recording may be left.
        let recordings = jdk.jcmd(&jvm, "JFR.check");
        let mut running = recordings.lines().filter(|line| line.contains("(running)"));
        assert!(running.all(|line| line.contains("duration=1s")), "{recordings}");
        assert_eq!(jvm.output(), before);
    }
}
