//! Findings, from what is stored. The rules' own tests walk their thresholds.

use heapgauge_model::*;
use serde_json::{Value, json};

use crate::batches::*;
use crate::harness::{Harness, pick};

fn codes(batch: Batch) -> Value {
    pick(&Harness::with([batch]).get("findings")["findings"], "code severity")
}

/// Five seconds in which the sites `f0`, `f1` and so on had these numbers of samples.
fn sites(samples: &[u64], change: fn(Allocation) -> Allocation) -> Batch {
    let site = |(site, samples): (usize, &u64)| {
        change(allocation(0, &format!("f{site}"), "C", 64, *samples))
    };
    batch("a", 0..5, |records| records.allocations = samples.iter().enumerate().map(site).collect())
}

#[test]
fn a_hotspot_is_one_site_with_a_large_share_and_a_high_rate() {
    assert_eq!(codes(sites(&[500; 4], |record| record)), json!([]));
    assert_eq!(
        codes(sites(&[800, 400, 400], |record| record)),
        json!([["allocation_hotspot", "info"]])
    );
    assert_eq!(
        codes(sites(&[8000, 400], |record| record)),
        json!([["allocation_hotspot", "warning"]])
    );
    let mut slow = sites(&[800], |record| record);
    slow.records.spans[0] = span(0..500);
    assert_eq!(codes(slow), json!([]));
}

#[test]
fn without_sizes_a_hotspot_is_in_bytes_and_the_advice_says_how_to_record_them() {
    let findings =
        Harness::with([sites(&[800, 100], without_size)]).get("findings")["findings"].clone();
    assert_eq!(pick(&findings, "code"), json!(["allocation_hotspot", "untrusted_data"]));
    assert_eq!(findings[0]["title"], "f0:7 allocates 88.9% of all bytes, 10.0 MiB a second");
    assert!(findings[1]["advice"].as_str().unwrap().contains("jcmd PID JFR.start"));
}

#[test]
fn aliased_or_lost_data_is_untrusted_and_names_no_hotspot() {
    let aliased = sites(&[8000], |record| Allocation { trust: Trust::ALIASING, ..record });
    let lossy =
        batch("a", 0..5, |records| records.losses.push(loss(LossReason::Unobserved, 1..2, 0)));
    for (batch, severity) in [(aliased, "info"), (lossy, "warning")] {
        assert_eq!(codes(batch), json!([["untrusted_data", severity]]));
    }
}

#[test]
fn a_service_gets_one_finding_of_a_code_from_its_worst_instance() {
    let of =
        |instance, ms| batch(instance, 0..100, |records| records.timed.push(pause(1, ms * MS)));
    let server = Harness::with([of("a", 300), of("b &", 1500), of("c", 1), of("d", 400)]);
    let findings = &server.get("findings?from=1700000000")["findings"];
    assert_eq!(
        pick(findings, "severity title instance instances evidence.max_ns link"),
        json!([[
            "critical",
            "A GC pause (Mark Start) stopped every thread for 1.50 s",
            "b &",
            3,
            1.5e9,
            "/?view=gc&service=shop&instance=b+%26&from=1700000000&finding=long_pauses",
        ]])
    );
}

#[test]
fn growth_is_judged_within_one_lifetime() {
    let life = |instance: &str, from: i64, live_at: fn(i64) -> i64| {
        let mut batch = batch(instance, from..from + 50, |records| {
            records.readings.push(Reading::gauge("heap_max_bytes", at(from), 250.0));
            let live =
                |second| Reading::gauge("heap_live_bytes", at(second), live_at(second) as f64);
            records.readings.extend((from..from + 50).map(live));
        });
        batch.instance.started_ns = at(from);
        batch
    };
    let each_larger_than_the_last =
        (0..4).map(|n| life(&format!("i{n}"), n * 50, |second| second / 50 * 50));
    assert_eq!(Harness::with(each_larger_than_the_last).get("findings")["findings"], json!([]));
    assert_eq!(codes(life("leaky", 150, |second| second)), json!([["heap_growth", "warning"]]));
}
