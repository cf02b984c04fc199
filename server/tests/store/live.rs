//! Live objects, leak suspects, and the findings that rest on them.

use heapgauge_model::*;
use serde_json::json;

use crate::batches::*;
use crate::harness::{DAY, Harness, MINUTE, pick};

const KIB: u64 = 1024;

/// One sample stands for 1,024 objects of 1 KiB.
const MIB: f64 = 1_048_576.0;

fn held(second: i64, calls: &str, samples: u64, age_seconds: u64) -> Allocation {
    let age = AgeBucket::of(age_seconds * 1_000_000_000);
    Allocation { kind: ProfileKind::Live, age, ..allocation(second, calls, "long[]", KIB, samples) }
}

/// 100 seconds with a view at each of `seconds`: a leak of 2 MiB a second, and a cache of 300 MiB.
fn shop(instance: &str, start: i64, seconds: &[i64]) -> Batch {
    batch(instance, start..start + 100, |records| {
        records.spans[0].list(ProfileKind::Live);
        records.readings.push(Reading::gauge("heap_max_bytes", at(start), 1000.0 * MIB));
        for &second in seconds {
            let leak = held(start + second, "Shop.remember", 2 * second as u64, second as u64);
            records.allocations.extend([leak, held(start + second, "Shop.cache", 300, 8)]);
        }
    })
}

#[test]
fn a_row_is_the_latest_view_with_its_ages_and_its_change() {
    let server = Harness::with([shop("a", 0, &[30, 50, 70, 90])]);
    let answer = server.get("live?group_by=origin");
    assert_eq!(
        pick(&answer["rows"], "key samples age.oldest_ns change.leaking bytes.per_second"),
        json!([
            ["Shop.cache", 300, 8_192_000_000u64, 0, null],
            ["Shop.remember", 180, 131_072_000_000u64, 1, null]
        ])
    );
    let grown = &server.get("live?sort=growth&limit=1")["rows"][0];
    let [low, estimate, high, rate] = ["low", "estimate", "high", "per_second"]
        .map(|name| grown["change"][name].as_f64().unwrap() / MIB);
    assert_eq!(
        (&grown["key"], estimate.round(), rate.round()),
        (&json!("Shop.remember"), 120.0, 2.0)
    );
    assert!((85.0..95.0).contains(&low) && (145.0..155.0).contains(&high), "{grown}");

    let seconds = |second| at(second) / 1_000_000_000;
    let earlier = server.get(&format!("live?from={}&to={}", seconds(40), seconds(75)));
    assert_eq!(pick(&earlier["rows"], "samples"), json!([300, 140]));
    assert_eq!((earlier["total"]["change"]["estimate"].as_f64().unwrap() / MIB).round(), 40.0);
    let flame = server.get("flamegraph?metric=live_bytes");
    assert_eq!((flame["nodes"][0]["total"].as_f64().unwrap() / MIB).round(), 480.0, "{flame}");
}

#[test]
fn the_latest_view_counts_once_and_whole_at_every_level() {
    let rest_of_the_view = batch("a", 100..105, |records| {
        records.spans[0].list(ProfileKind::Live);
        records.allocations.push(held(90, "Shop.late", 20, 1));
    });
    let server = Harness::with([shop("a", 0, &[30, 50, 70, 90]), rest_of_the_view]);
    for time in [MINUTE, 2 * DAY, 8 * DAY, MINUTE] {
        for (group_by, samples) in [("origin", json!([300, 180, 20])), ("instance", json!([500]))] {
            let answer = server.get(&format!("live?group_by={group_by}"));
            assert_eq!(pick(&answer["rows"], "samples"), samples, "{group_by} before {time:?}");
            assert_eq!(answer["total"]["samples"], 500);
        }
        server.pass(time);
    }
}

#[test]
fn without_a_view_the_answer_says_when_the_last_was() {
    let server = Harness::with([shop("a", 0, &[30])]);
    let answer = server.get(&format!("live?from={}", at(60) / 1_000_000_000));
    let when = server.get("live")["as_of"].take();
    assert_eq!((&answer["as_of"], &answer["rows"]), (&json!(null), &json!([])));
    assert_eq!(pick(&answer["warnings"], "code"), json!(["no_full_view"]));
    assert!(answer["warnings"][0]["message"].as_str().unwrap().contains(when.as_str().unwrap()));

    let unprobed = Harness::with([batch("a", 0..5, |_| {})]).get("live");
    assert!(unprobed["warnings"][0]["message"].as_str().unwrap().contains("--probe"), "{unprobed}");
}

#[test]
fn what_a_replaced_instance_held_is_not_added() {
    let server = Harness::with([shop("a", 0, &[90]), shop("b", 100, &[10]), shop("c", 102, &[23])]);
    let answer = server.get("live");
    assert_eq!((&answer["instances"], &answer["total"]["samples"]), (&json!(2), &json!(666)));
    assert_eq!(server.get("live?group_by=instance")["instances"], 3);
    assert_eq!(server.get("live?instance=a")["total"]["samples"], 480);
}

#[test]
fn a_leak_is_named_with_its_rate_and_the_time_that_is_left() {
    let findings =
        Harness::with([shop("a", 0, &[30, 50, 70, 90])]).get("findings")["findings"].take();
    assert_eq!(
        pick(&findings, "code severity origin evidence.views"),
        json!([["heap_leak", "critical", "Shop.remember:7", 4.0]])
    );
    assert_eq!(findings[0]["evidence"]["seconds_until_full"].as_f64().unwrap().round(), 260.0);
    assert_eq!(
        findings[0]["link"],
        "/?view=live&service=shop&instance=a&origin=Shop.remember&finding=heap_leak"
    );
    assert!(findings[0]["title"].as_str().unwrap().contains("long[]"));
    assert_eq!(Harness::with([shop("a", 0, &[30, 90])]).get("findings")["findings"], json!([]));
}

#[test]
fn suspects_have_ages_and_holders_and_no_bytes() {
    let server = Harness::with([batch("a", 0..100, |records| {
        records.spans[0].list(ProfileKind::Suspect);
        for (second, calls, samples, age_seconds) in [
            (20, "Shop.start", 200, 20),
            (90, "Shop.cache", 80, 8),
            (90, "(held by a thread)", 1, 1),
            (90, "(held by the static field SESSIONS);Shop.remember", 20, 60),
        ] {
            records.allocations.push(Allocation {
                kind: ProfileKind::Suspect,
                size: SizeBucket::UNKNOWN,
                objects: Estimate::default(),
                bytes: Estimate::default(),
                ..held(second, calls, samples, age_seconds)
            });
        }
    })]);
    let answer = server.get("live");
    assert_eq!(
        pick(&answer["suspects"], "line class samples held_by"),
        json!([
            ["Shop.remember:7", "long[]", 20, "the static field SESSIONS"],
            ["Shop.cache:7", "long[]", 80, null],
            ["unknown", "long[]", 1, "a thread"]
        ])
    );
    assert_eq!((&answer["rows"], &answer["as_of"]), (&json!([]), &json!(null)));
}
