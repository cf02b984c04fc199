//! What expires, what is deleted, and what outlasts both.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use heapgauge_model::*;
use heapgauge_proto::v1::Outcome;
use serde_json::json;

use crate::batches::*;
use crate::harness::{DAY, Harness, pick};

/// A batch with a row for every table, and a stack that only this instance has.
fn full(instance: &str, second: i64) -> Batch {
    batch(instance, second..second + 5, |records| {
        for calls in ["main;shared", &format!("main;only in {instance}")] {
            records.allocations.push(allocation(second, calls, "Item", 24, 1));
        }
        records.timed.push(wait(LockKind::Monitor, "Cart", "main;shared", second, MS));
        use TimedKind::*;
        let kinds = [Pause, Safepoint, Cycle, Phase, Stall, Trim, Attach];
        records.timed.extend(kinds.map(|kind| timed(kind, "name", second, MS)));
        records.readings.push(Reading::gauge("rss_bytes", at(second), 1.0));
        records.losses.push(loss(LossReason::BufferFull, second..second + 1, 1));
    })
}

fn rows(harness: &Harness) -> BTreeMap<String, u64> {
    let counted = harness.tables().into_iter().map(|table| (table.clone(), harness.count(&table)));
    counted.filter(|(_, count)| *count > 0).collect()
}

fn sites(harness: &Harness) -> serde_json::Value {
    pick(&harness.get("allocations?service=shop")["rows"], "key")
}

#[test]
fn an_hour_expires_by_when_its_last_data_arrived() {
    let harness = Harness::with([full("eu-1", 0), full("eu-1", 4000), full("eu-1", 8000)]);
    harness.pass(10 * DAY);
    harness.send(&full("eu-1", 4005));
    harness.pass(10 * DAY);

    let pauses = harness.get("gc/pauses");
    assert_eq!(
        (&pauses["total"]["count"], &pauses["observed_ns"]),
        (&json!(2), &json!(10_000 * MS))
    );
    assert_eq!(pauses["from"], "2023-11-14T23:00:00Z");
    assert_eq!(harness.get("allocations")["total"]["samples"], 4);
    assert_eq!(
        (&harness.get("counters")["counters"][0]["readings"], harness.count("losses")),
        (&json!(2), 2)
    );
}

#[test]
fn receipts_outlast_their_data_and_totals_outlast_both() {
    let harness = Harness::with([full("eu-1", 0)]);
    assert_eq!(rows(&harness).len(), harness.tables().len());
    let totals = || {
        let page = harness.fetch("/metrics").body;
        page.lines().filter(|line| line.contains("shop")).collect::<Vec<_>>().join("\n")
    };
    let before = totals();
    assert!(before.contains("_total{service=\"shop\"} 2048"), "{before}");

    (0..8).for_each(|_| harness.pass(2 * DAY));
    assert!(rows(&harness).keys().eq(["epochs", "receipts", "services", "totals"]));
    assert_eq!(harness.send(&full("eu-1", 0)), Outcome::Duplicate);
    (0..6).for_each(|_| harness.pass(2 * DAY));
    assert_eq!(harness.count("receipts"), 1);
    (0..3).for_each(|_| harness.pass(2 * DAY));
    assert_eq!(
        rows(&harness),
        ["epochs", "services", "totals"].map(|name| (name.into(), 1)).into()
    );
    assert_eq!(totals(), before);

    // The server's caches still hold the service's first epoch, and the ids of stacks that have
    // since been deleted. The batch must store those stacks again.
    assert_eq!(harness.send(&full("eu-1", 5)), Outcome::Stored);
    assert_eq!(sites(&harness), json!(["only in eu-1", "shared"]));
}

#[test]
fn after_a_long_stop_nothing_expires_until_the_new_time_has_held() {
    let harness = Harness::with([full("eu-1", 0)]);
    harness.sql(&format!("UPDATE clock SET trusted_ns = trusted_ns - {}", (15 * DAY).as_nanos()));
    harness.pass(15 * DAY);
    assert_eq!(sites(&harness), json!(["only in eu-1", "shared"]));

    harness.sql("UPDATE clock SET doubted_ns = 3600000000000");
    harness.pass(Duration::ZERO);
    assert_eq!(sites(&harness), json!([]));
}

#[test]
fn what_arrives_while_the_clock_is_behind_is_kept_for_the_whole_period() {
    let first = Harness::start();
    first.sql(&format!("UPDATE clock SET trusted_ns = trusted_ns + {}", (15 * DAY).as_nanos()));
    first.replica().send(&full("eu-1", 0));
    // The clock is put right, and 13 days go by.
    first.sql(&format!("UPDATE clock SET trusted_ns = trusted_ns - {}", (15 * DAY).as_nanos()));
    first.pass(28 * DAY);
    assert_eq!(sites(&first), json!(["only in eu-1", "shared"]));
}

#[test]
fn under_steady_load_and_churn_the_store_stops_growing() {
    let harness = Harness::start();
    let mut sizes = Vec::new();
    for day in (0..40).step_by(2) {
        harness.send(&full("eu-steady", day * 86_400));
        harness.send(&full(&format!("eu-{day}"), day * 86_400));
        harness.pass(2 * DAY);
        sizes.push(rows(&harness));
        assert_eq!(
            sites(&harness).as_array().unwrap().len() as u64,
            harness.count("instances") + 1
        );
    }
    assert!(sizes[3]["stacks"] < sizes[19]["stacks"]);
    assert_eq!(sizes[17], sizes[19]);
}

#[test]
fn deleting_a_service_removes_all_of_it_and_nothing_else() {
    let mut other = full("eu-1", 0);
    other.instance.service = "other".into();
    let harness = Harness::with([other]);
    let before = rows(&harness);
    (0..70).for_each(|hour| assert_eq!(harness.send(&full("eu-1", hour * 3600)), Outcome::Stored));

    let delete = || harness.runtime.block_on(harness.local().delete_service("shop")).unwrap();
    assert_eq!([delete(), delete()], [true, false]);
    assert_eq!(rows(&harness), before);
    assert_eq!(harness.send(&full("eu-1", 0)), Outcome::Stored);
    assert_eq!(sites(&harness), json!(["only in eu-1", "shared"]));
}

#[test]
fn a_server_finishes_a_deletion_that_was_interrupted() {
    let harness = Harness::with([full("eu-1", 0)]);
    harness.sql("DELETE FROM services");
    harness.pass(Duration::ZERO);
    assert_eq!(rows(&harness), BTreeMap::new());
}

#[test]
fn every_stack_resolves_while_sweeps_and_deletions_race_with_ingest() {
    let harness = Harness::configured(|config| config.retention.all = Duration::from_millis(80));
    let (replica, local) = (harness.replica(), harness.local());
    let deletions = &AtomicU32::new(0);
    let send = |server: &Harness, name: &str| {
        for turn in (0..).take_while(|turn| *turn < 30 || deletions.load(Relaxed) < 2) {
            let batch = full(&format!("{name}-{}", turn / 8 % 3), turn * 5);
            assert_eq!(server.send(&batch), Outcome::Stored);
            server.get("flamegraph");
        }
    };
    thread::scope(|scope| {
        let senders = [scope.spawn(|| send(&harness, "eu")), scope.spawn(|| send(&replica, "us"))];
        while !senders.iter().all(|sender| sender.is_finished()) {
            // Wait for epoch 6, by when the stacks of the first epochs have expired.
            if harness.count("epochs WHERE epoch > 5") > 0 {
                harness.runtime.block_on(local.delete_service("shop")).unwrap();
                deletions.fetch_add(1, Relaxed);
            }
            thread::sleep(Duration::from_millis(20));
        }
    });
}
