//! The wall clock steps during a watch. libfaketime moves it for the JVM and its agent alone.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;

use heapgauge_system::jvm::{Jdk, Jvm, number, row};
use heapgauge_system::{FakeClock, Running, Server, eventually};
use rustix::process::Signal;

#[test]
fn no_pause_is_lost_no_time_is_made_up_and_the_jvm_still_shuts_down() {
    let server = Server::start();
    for (jdk, step) in Jdk::both().iter().flat_map(|jdk| [(jdk, "-1h"), (jdk, "+1h")]) {
        let (service, clock) =
            (format!("step-{}-{}", jdk.release, step.as_bytes()[0]), FakeClock::new());
        let get = |route: &str| server.get(&format!("{route}?service={service}"));
        let mut java = jdk.java("-Xms256m -Xmn128m -XX:+UseSerialGC -Xlog:gc:file=gc.log Churn");
        let mut jvm = Jvm::start(clock.apply(&mut java));
        let mut agent = Running::start(clock.apply(&mut jvm.agent(&server, &service)));
        agent.await_log("watching", 1);
        let await_thread_dumps = |count: u32| {
            eventually("the work is stored", || {
                (row(&get("safepoints"), "ThreadDump")?["count"] == count).then_some(())
            });
        };
        jvm.ask("500");
        await_thread_dumps(1);
        clock.set(step);
        agent.await_log("the clock has stepped", 1);
        for round in 2..4 {
            jvm.ask("500");
            await_thread_dumps(round);
        }
        jvm.signal(Signal::TERM);
        eventually("the JVM has shut down", || jvm.has_ended().then_some(()));
        agent.finish().exited(0);

        let (pauses, log) = (get("gc/pauses"), fs::read_to_string(jvm.folder().join("gc.log")));
        assert_eq!(pauses["total"]["count"], log.unwrap().matches(" Pause ").count(), "{service}");
        assert!(number(&pauses["observed_ns"]) < 600e9, "{service}: {pauses}");
        let allocations = get("allocations");
        let bytes = number(&row(&allocations, "Churn.main").unwrap()["bytes"]["estimate"]);
        let expected = 3.0 * 500.0 * 1024.0 * (1023.5 + 16.0 + 3.5);
        assert!((bytes / expected - 1.0).abs() < 0.05, "{service}: {bytes} of {expected}");
    }
}
