//! Estimates against the true counts of `workloads/Truth.java`, imported and live.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use heapgauge_system::jvm::{EQUAL_BYTES, Jdk, Jvm, TLAB_EVENTS, number, row, warnings};
use heapgauge_system::{Server, eventually, run};
use serde_json::Value;

/// Records `Truth` and imports it. Returns the true counts and the API's answer.
fn imported(jdk: &Jdk, options: &str) -> (Value, Value) {
    imported_with(jdk, "-XX:+UseG1GC", &format!("mix={EQUAL_BYTES} deck=8 {options}"))
}

fn imported_with(jdk: &Jdk, jvm_options: &str, options: &str) -> (Value, Value) {
    let server = Server::start();
    let mut jvm = jdk.start(&format!(
        "-Xmx256m {jvm_options} -XX:StartFlightRecording=settings=default,filename=r.jfr,{TLAB_EVENTS} \
         Truth {options}"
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

#[test]
fn by_default_a_jvm_on_one_core_gets_the_lowest_budget() {
    let server = Server::start();
    let java = Jdk::new(25).java(&format!(
        "-Xmx256m -XX:+UseG1GC -XX:TLABSize=64k -XX:-ResizeTLAB Truth mix={EQUAL_BYTES} deck=8 rounds=10000000"
    ));
    let mut pinned = std::process::Command::new("taskset");
    let jvm = Jvm::start(pinned.args(["-c", "0"]).arg(java.get_program()).args(java.get_args()));
    let _agent = jvm.watch_by_default(&server, "live", "");
    let samples_a_second = || {
        let answer = server.get("allocations?service=live&from=now-25s&limit=1");
        let seconds = number(&answer["observed_ns"]) / 1e9;
        (seconds >= 15.0).then(|| (number(&answer["total"]["samples"]) / seconds, answer))
    };
    let (_, answer) = eventually("the samples are within the budget", || {
        samples_a_second().filter(|(rate, _)| (1.0..1_300.0).contains(rate))
    });
    assert!(number(&answer["duty_cycle"]) < 0.9, "{answer}");
}

#[test]
fn a_loop_whose_tlabs_keep_changing_size_raises_aliasing() {
    let options = format!("mix={EQUAL_BYTES} deck=8 order=partly rounds=700");
    let (_, answer) = imported_with(&Jdk::new(25), "-Xms256m -XX:+UseParallelGC", &options);
    assert!(warnings(&answer).contains(&"aliasing"), "{answer}");
}

#[test]
fn short_threads_are_counted_with_their_last_tlab() {
    let mix = "mix=bytes24:40,point:30,bytes128:8,bytes1k:1";
    let options = format!("{mix} deck=40 rounds=12000 kind=brief threads=1");
    // 300 threads of 160 kB. If none fills a TLAB, nothing shows how much of it they used.
    for (jdk, tlab, error) in [(17, "100k", 0.2), (25, "100k", 0.2), (25, "600k", 0.7)] {
        let jvm_options =
            format!("-XX:+UseG1GC -XX:G1HeapRegionSize=4m -XX:TLABSize={tlab} -XX:-ResizeTLAB");
        let (truth, answer) = imported_with(&Jdk::new(jdk), &jvm_options, &options);
        let sites = truth["sites"].as_object().unwrap().values();
        let truth: f64 = sites.map(|site| number(&site["bytes"])).sum();
        let bytes = ["low", "estimate", "high"].map(|bound| &answer["total"]["bytes"][bound]);
        let [low, estimate, high] = bytes.map(|bytes| number(bytes) / truth);
        let case = format!("{low} to {high}, about {estimate}, with {tlab} on {jdk}");
        assert!(low < 1.0 && 1.0 < high && (estimate - 1.0).abs() < error, "{case}");
    }
}

#[test]
fn a_slow_thread_with_a_huge_tlab_has_its_bytes_in_every_slice() {
    for jdk in Jdk::both() {
        let server = Server::start();
        let jvm = jdk.start("-XX:+UseParallelGC -Xms2g -Xmx2g -Xmn1500m Incident steady 600");
        let _agent = jvm.watch(&server, "steady", "");
        let rates = eventually("six slices are stored", || {
            let answer = server.get("series?service=steady&metric=bytes&step=5s");
            let points = answer["series"][0]["points"].as_array()?.iter();
            let rates: Vec<_> = points.filter_map(|point| point["value"].as_f64()).collect();
            (rates.len() >= 6).then_some(rates)
        });
        // The first and last rates are skipped, since they may cover only part of a slice. A TLAB
        // holds two slices' bytes, so placing them at the time of its overflow would give a slice 0
        // or twice the truth. The margin allows for a thread that is held up.
        for rate in &rates[1..5] {
            assert!((rate / 3.2e6 - 1.0).abs() < 0.5, "{rates:?} on {}", jdk.release);
        }
    }
}
