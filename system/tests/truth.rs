//! Estimates against the true counts of `workloads/Truth.java`, imported and live.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use heapgauge_system::jvm::{EQUAL_BYTES, Jdk, TLAB_EVENTS, number, row, warnings};
use heapgauge_system::{Server, run};
use serde_json::Value;

/// Records `Truth` and imports it. Returns the true counts and the API's answer.
fn imported(jdk: &Jdk, options: &str) -> (Value, Value) {
    let server = Server::start();
    let mut jvm = jdk.start(&format!(
        "-Xmx256m -XX:+UseG1GC -XX:StartFlightRecording=settings=default,filename=r.jfr,{TLAB_EVENTS} \
         Truth mix={EQUAL_BYTES} deck=8 {options}"
    ));
    let truth = jvm.answer();
    jvm.finish();
    run(server.agent("import").arg(jvm.folder().join("r.jfr"))).exited(0);
    (truth, server.get("allocations?service=r"))
}

#[track_caller]
fn assert_every_site_within_15_percent(truth: &Value, answer: &Value) {
    let sites = truth["sites"].as_object().unwrap();
    assert_eq!(sites.len(), 6);
    for (site, truth) in sites {
        let row = row(answer, &format!("Truth.{site}")).unwrap();
        let ratio = number(&row["objects"]["estimate"]) / number(&truth["count"]);
        assert!((ratio - 1.0).abs() < 0.15, "{site}: {ratio} of the truth, from {row}");
    }
}

#[test]
fn shuffled_sites_and_bursts_are_counted_without_a_warning() {
    for (jdk, order) in Jdk::both().iter().flat_map(|jdk| [(jdk, "random"), (jdk, "bursts")]) {
        let (truth, answer) = imported(jdk, &format!("order={order} rounds=2000"));
        assert_every_site_within_15_percent(&truth, &answer);
        assert_eq!(warnings(&answer), [""; 0], "{order} on {}", jdk.release);
    }
}

#[test]
fn periodic_and_partly_periodic_loops_raise_aliasing() {
    for (jdk, order) in Jdk::both().iter().flat_map(|jdk| [(jdk, "periodic"), (jdk, "partly")]) {
        let (_, answer) = imported(jdk, &format!("order={order} rounds=1000"));
        assert!(warnings(&answer).contains(&"aliasing"), "{order} on {}", jdk.release);
    }
}

#[test]
fn virtual_threads_are_counted() {
    let (truth, answer) = imported(&Jdk::new(25), "kind=virtual threads=8 rounds=500");
    assert_every_site_within_15_percent(&truth, &answer);
}

#[test]
fn a_live_jvm_is_counted_within_its_budget() {
    let server = Server::start();
    let mut jvm = Jdk::new(25).start(&format!(
        "-Xmx256m -XX:+UseG1GC -XX:TLABSize=16k -XX:-ResizeTLAB \
         Truth mix={EQUAL_BYTES} deck=8 rounds=10000 gated=true"
    ));
    let agent = jvm.watch(&server, "live", "--max-events 8000");
    let truth = jvm.ask("go");
    agent.finish().exited(0);

    let answer = server.get("allocations?service=live");
    assert_every_site_within_15_percent(&truth, &answer);
    let samples = number(&answer["total"]["samples"]);
    let unlimited = number(&truth["jvmBytes"]) / 16_384.0;
    assert!(number(&answer["duty_cycle"]) < 0.9 && samples < unlimited / 2.0, "{answer}");
}
