//! What the agent reports of a live JVM, against the JVM's own accounts.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;

use heapgauge_system::jvm::{COLLECTORS, Jdk, Jvm, number, row, warnings};
use heapgauge_system::{Server, eventually};
use rustix::process::Signal;

/// A heap that nothing fills before the work starts, and a log of every pause.
const LOGGED: &str = "-Xms256m -Xmx256m -Xmn128m -Xlog:gc,gc+phases:file=gc.log";

/// The count and the sum in nanoseconds of the pauses in a JVM's GC log.
fn logged_pauses(jvm: &Jvm) -> (f64, f64) {
    let log = fs::read_to_string(jvm.folder().join("gc.log")).unwrap();
    let pauses = log.lines().filter(|line| line.contains(" Pause "));
    let times = pauses.filter_map(|line| line.strip_suffix("ms")?.rsplit(' ').next()?.parse().ok());
    times.fold((0.0, 0.0), |(count, sum), ms: f64| (count + 1.0, sum + ms * 1e6))
}

#[test]
fn pauses_agree_with_each_collectors_log() {
    let server = Server::start();
    for (jdk, collector) in Jdk::both().iter().flat_map(|jdk| COLLECTORS.map(|name| (jdk, name))) {
        let service = format!("{collector}-{}", jdk.release);
        let mut jvm = jdk.start(&format!("{LOGGED} -XX:+Use{collector}GC Churn"));
        let agent = jvm.watch(&server, &service, "");
        let before = logged_pauses(&jvm);
        jvm.ask("1500");
        let after = logged_pauses(&jvm);
        jvm.finish();
        agent.finish().exited(0);

        let (count, sum_ns) = logged_pauses(&jvm);
        let get = |route: &str| server.get(&format!("{route}?service={service}"));
        let pauses = get("gc/pauses")["total"].clone();
        // Pauses from while the agent attached or the JVM shut down may or may not have been
        // recorded.
        assert!(
            (after.0 - before.0..=count).contains(&number(&pauses["count"])),
            "{service}: {count} {pauses}"
        );
        let slack_ns = 0.05 * sum_ns + 50e3 * count + before.1 + (sum_ns - after.1);
        assert!(
            (number(&pauses["sum_ns"]) - sum_ns).abs() < slack_ns,
            "{service}: {sum_ns} {pauses}"
        );
        assert!(count - before.0 >= 5.0, "{service}");

        let cycles = server.get(&format!("events?kind=cycle&service={service}&limit=1000"));
        let asked_for = cycles["events"]
            .as_array()
            .unwrap()
            .iter()
            .find(|cycle| cycle["cause"] == "System.gc()");
        assert!(number(&asked_for.unwrap()["after_bytes"]) > 15e6, "{service}: {asked_for:?}");
        let safepoints = get("safepoints");
        assert_eq!(row(&safepoints, "ThreadDump").unwrap()["count"], 1, "{service}");
        for key in
            safepoints["rows"].as_array().unwrap().iter().map(|row| row["key"].as_str().unwrap())
        {
            assert!(!key.contains("Collect") && !key.starts_with(collector), "{key} is a pause");
        }
        assert!(safepoints.to_string().contains("(heapgauge)"), "{safepoints}");
        let instance = server.instance(&service);
        assert!(instance["labels"]["collector"].as_str().unwrap().starts_with(collector));
        assert_eq!(
            (&instance["end_reason"], &instance["labels"]["main"]),
            (&"exited".into(), &"Churn".into())
        );
    }
}

#[test]
fn lock_waits_agree_with_the_waiters_own_clocks() {
    let server = Server::start();
    for jdk in Jdk::both() {
        let service = format!("locks-{}", jdk.release);
        let mut jvm = jdk.start("Contend 600 gated");
        let agent = jvm.watch(&server, &service, "");
        let truth = jvm.ask("go");
        agent.finish().exited(0);
        for (kind, guard) in [("monitor", "monitor"), ("park", "reentrant")] {
            let answer =
                server.get(&format!("locks?service={service}&kind={kind}&group_by=thread"));
            assert!(warnings(&answer).contains(&"threshold"), "{answer}");
            let threads = [3000, 15000, 50000].map(|micros| format!("{guard}-{micros}us"));
            let (mut measured, mut expected) = (0.0, 0.0);
            for thread in &threads {
                measured += number(&row(&answer, thread).unwrap()["sum_ns"]);
                expected += number(&truth[thread]["waitNanos"]);
            }
            assert!((measured / expected - 1.0).abs() < 0.05, "{kind}: {measured} of {expected}");
        }
        let classes = server.get(&format!("locks?service={service}&kind=park&group_by=class"));
        assert!(!classes.to_string().contains("Semaphore"), "idle parking is kept apart");
    }
}

#[test]
fn a_trim_reports_what_rss_lost() {
    let server = Server::start();
    for jdk in Jdk::both() {
        let service = format!("spike-{}", jdk.release);
        let mut jvm = jdk.start("-Xmx64m Spike 512");
        let [_start, _peak, _freed] = [(); 3].map(|()| jvm.answer());
        let mut untrimmed = jvm.watch(&server, &service, "");
        untrimmed.signal(Signal::TERM);
        untrimmed.finish().exited(0);
        assert_eq!(server.get(&format!("trims?service={service}"))["total"]["count"], 0);
        let last = |name| number(&server.counter(&service, name).unwrap()["last"]);
        assert!(last("native_retained_bytes") > 480e6 && last("rss_bytes") > 512e6);
        assert!(last("unexplained_bytes") < 100e6 && last("metaspace_committed_bytes") > 1e6);

        let before = number(&jvm.ask("")["rssKiB"]) * 1024.0;
        let _agent = jvm.watch(&server, &service, "--trim-interval 1s");
        let released = eventually("a trim is reported", || {
            let total = server.get(&format!("trims?service={service}"))["total"].clone();
            (total["count"] != 0).then(|| number(&total["released_bytes"]))
        });
        let lost = before - number(&jvm.ask("")["rssKiB"]) * 1024.0;
        assert!(lost > 400e6 && (released / lost - 1.0).abs() < 0.1, "{released} of {lost}");
    }
}

#[test]
fn native_memory_that_is_in_use_is_unexplained() {
    let server = Server::start();
    let mut jvm = Jdk::new(25).start("-Xmx64m Spike 300 1024 1");
    let [_start, _peak, _freed] = [(); 3].map(|()| jvm.answer());
    let _agent = jvm.watch(&server, "leak", "");
    let unexplained = number(&server.counter("leak", "unexplained_bytes").unwrap()["last"]);
    assert!((250e6..450e6).contains(&unexplained), "{unexplained}");
}

#[test]
fn a_restarted_agent_neither_repeats_nor_skips() {
    let server = Server::start();
    for jdk in Jdk::both() {
        let service = format!("restarted-{}", jdk.release);
        let mut jvm = jdk.start(&format!("{LOGGED} -XX:+UseSerialGC Churn"));
        let thread_dumps = || {
            let safepoints = server.get(&format!("safepoints?service={service}"));
            row(&safepoints, "ThreadDump").map_or(0.0, |row| number(&row["count"]))
        };
        for round in 0..2 {
            let mut agent = jvm.watch(&server, &service, "");
            jvm.ask("300");
            eventually("it is stored", || (thread_dumps() > 3.0 * f64::from(round)).then_some(()));
            jvm.ask("300");
            agent.signal(Signal::KILL);
            agent.finish();
            jvm.ask("300");
        }
        let agent = jvm.watch(&server, &service, "");
        eventually("the backlog is stored", || (thread_dumps() >= 6.0).then_some(()));
        jvm.finish();
        agent.finish().exited(0);

        let pauses = server.get(&format!("gc/pauses?service={service}"));
        assert_eq!((thread_dumps(), warnings(&pauses)), (6.0, vec![]));
        assert_eq!(pauses["total"]["count"], logged_pauses(&jvm).0);
        let allocations = server.get(&format!("allocations?service={service}"));
        let bytes = number(&row(&allocations, "Churn.main").unwrap()["bytes"]["estimate"]);
        let expected = 6.0 * 300.0 * 1024.0 * (1023.5 + 16.0 + 3.5);
        assert!((bytes / expected - 1.0).abs() < 0.03, "{bytes} of {expected}");
        assert_eq!(server.instance(&service)["end_reason"], "exited");
    }
}

#[test]
fn time_that_no_agent_recorded_is_a_loss_and_a_kill_is_no_exit() {
    let server = Server::start();
    let mut jvm = Jdk::new(17).start("-XX:FlightRecorderOptions=repository=. Churn");
    let mut first = jvm.watch(&server, "gap", "");
    first.signal(Signal::TERM);
    first.finish().exited(0);
    jvm.ask("100");
    let second = jvm.watch(&server, "gap", "");
    eventually("it is back", || server.instance("gap")["end_reason"].is_null().then_some(()));
    // The killed JVM stays a zombie until `jvm` is dropped, and the agent must still see its end.
    jvm.signal(Signal::KILL);
    second.finish().exited(0);
    assert_eq!(server.instance("gap")["end_reason"], "unknown");
    let repository = fs::read_dir(jvm.folder()).unwrap().next().unwrap().unwrap().path();
    assert_eq!(fs::read_dir(repository).unwrap().count(), 0, "our chunks are cleared away");
    assert_eq!(warnings(&server.get("gc/pauses?service=gap")), ["data_loss"]);
    assert_eq!(server.get("events?service=gap&kind=attach")["events"].as_array().unwrap().len(), 2);
}
