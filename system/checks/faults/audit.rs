//! Compares what both servers answer with the relay's ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;

use heapgauge_model::{Records, TimedKind};
use heapgauge_system::jvm::warnings;
use heapgauge_system::rows;
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::relay::Entry;

/// Panics at the first difference, and otherwise says what the run went through.
pub fn check(fleet: &Fleet) -> String {
    let (ledger, gaps) = (fleet.relay.ledger.lock().unwrap(), gaps(fleet));
    let [mut batches, mut events, mut lost, mut repeats, mut missing] = [0; 5];
    for (instance, entries) in ledger.iter() {
        let is_gap = |entry: &Entry| {
            entry
                .noticed
                .is_some_and(|loss| gaps.contains(&(instance.clone(), loss.start_ns, loss.end_ns)))
        };
        let (dropped, kept): (Vec<_>, Vec<_>) = entries.values().partition(|entry| is_gap(entry));
        assert!(
            dropped.iter().all(|entry| entry.stored == 0),
            "{instance}: stored, and counted as lost"
        );
        assert!(kept.iter().all(|entry| entry.stored <= 1), "{instance}: a batch was stored twice");
        let records = kept.iter().map(|entry| entry.sent.as_ref().map(|(_, records)| records));
        let records: Vec<_> = records.collect::<Option<_>>().expect("a notice was not counted");

        for server in &fleet.servers {
            let get = |route: &str| server.get(&format!("{route}?instance={instance}"));
            assert_eq!(answered(get), expected(&records, dropped.len()), "{instance}");
            assert!(dropped.is_empty() || warnings(&get("gc/pauses")).contains(&"data_loss"));
            get("flamegraph");
        }
        batches += records.len();
        events += records.iter().map(|records| records.event_count() as usize).sum::<usize>();
        lost += dropped.len();
        repeats += entries.values().map(|entry| entry.repeats as usize).sum::<usize>();
        missing += holes(entries);
    }
    assert!(missing <= fleet.beheaded, "{missing} batches vanished without a notice");
    let failures = fleet.relay.failures.load(Relaxed);
    assert!(
        lost > 0 && repeats > 0 && failures > 0,
        "the faults did too little harm to prove anything"
    );
    format!(
        "{events} events in {batches} batches of {} instances are stored once, through {failures} failed \
         attempts and {repeats} repeats; {lost} dropped batches are counted as gaps; {missing} are \
         missing unnamed, from {} spool files that were cut within their head",
        ledger.len(),
        fleet.beheaded,
    )
}

fn answered(get: impl Fn(&str) -> Value) -> Value {
    let (allocations, pauses) = (get("allocations"), get("gc/pauses"));
    json!({
        "samples": allocations["total"]["samples"],
        "objects": allocations["total"]["exact_objects"].as_u64().unwrap_or(0),
        "observed_ns": pauses["observed_ns"],
        "pauses": pauses["total"]["count"],
        "pause_ns": pauses["total"]["sum_ns"],
        "lost_batches": get("instances")["instances"][0]["lost_batches"],
    })
}

fn expected(batches: &[&Records], lost_batches: usize) -> Value {
    let all = || batches.iter();
    let pauses =
        all().flat_map(|batch| &batch.timed).filter(|event| event.kind == TimedKind::Pause);
    json!({
        "samples": all().flat_map(|batch| &batch.allocations).map(|record| record.samples).sum::<u64>(),
        "objects": all().flat_map(|batch| &batch.exact).map(|count| count.objects).sum::<u64>(),
        "observed_ns": all().flat_map(|batch| &batch.spans).map(|span| span.end_ns - span.start_ns).sum::<i64>(),
        "pauses": pauses.clone().count(),
        "pause_ns": pauses.map(|pause| pause.duration_ns).sum::<u64>(),
        "lost_batches": lost_batches,
    })
}

/// How many sequence numbers below an instance's highest never reached the relay, either as a batch
/// or as a notice that the batch was dropped.
fn holes(entries: &BTreeMap<u32, Entry>) -> usize {
    entries.keys().last().map_or(0, |last| *last as usize + 1 - entries.len())
}

/// The instance, start and end of each batch that is stored as lost.
fn gaps(fleet: &Fleet) -> BTreeSet<(String, i64, i64)> {
    let select = "SELECT name, start_ns, end_ns FROM losses
                  JOIN instances USING (service_id, instance_id) WHERE losses.batches = 1";
    fleet.runtime.block_on(rows(&fleet.database, select)).into_iter().collect()
}
