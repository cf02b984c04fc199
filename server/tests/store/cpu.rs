//! CPU time, which the server sums as it does allocations.

use heapgauge_model::*;
use serde_json::json;

use crate::batches::*;
use crate::harness::{Harness, pick};

/// Ten seconds of an instance, with samples of 10 ms.
fn busy(instance: &str, estimator: Estimator, parse_samples: u64) -> Batch {
    batch(instance, 0..10, |records| {
        records.spans[0].list(ProfileKind::Cpu);
        for (calls, samples) in
            [("Shop.parse;java.lang.String.split", parse_samples), ("Shop.send", 100)]
        {
            let count = samples as f64;
            let objects = Estimate { sum: count, variance: count, next_weight: 1.0 };
            let record = allocation(0, calls, "", 10 * MS, samples);
            let (kind, bytes) = (ProfileKind::Cpu, objects.scaled(1e7));
            records.allocations.push(Allocation { kind, objects, bytes, estimator, ..record });
        }
    })
}

#[test]
fn cpu_time_has_origins_series_and_diffs_and_is_no_allocation() {
    let server = Harness::with([
        busy("a", Estimator::CpuTimer, 400),
        busy("b", Estimator::JavaThreads, 900),
    ]);
    let answer = server.get("cpu?instance=a&group_by=origin");
    assert_eq!(
        pick(&answer["rows"], "key samples mainly.through"),
        json!([["Shop.parse", 400, "java.lang.String.split"], ["Shop.send", 100, null]])
    );
    let near = |value: &serde_json::Value, expected: f64| {
        (value.as_f64().unwrap() / expected - 1.0).abs() < 0.01
    };
    assert!(near(&answer["total"]["cpu_ns"]["per_second"], 0.5e9), "{answer}");
    assert_eq!(answer["warnings"], json!([]));
    assert_eq!(pick(&server.get("cpu?instance=b")["warnings"], "code"), json!(["java_only"]));
    assert_eq!(server.get("allocations")["total"]["samples"], 0);

    let series = server.get("series?metric=cpu&instance=a&step=10s");
    let point = &series["series"][0]["points"][0];
    assert!(series["unit"] == "time_share" && near(&point["value"], 0.5), "{series}");
    assert_eq!(point["detail"]["samples"], 500);

    let diff = server.get(
        "allocations/diff?metric=cpu&compare=total&base_instance=a&instance=b&group_by=origin",
    );
    assert_eq!(
        (&diff["metric"], pick(&diff["rows"], "key verdict")),
        (&json!("cpu"), json!([["Shop.parse", "more"], ["Shop.send", "inconclusive"]]))
    );
}
