//! What is known of each hour of each instance: how far it is rolled up, and what has expired.
//!
//! Blocks are never changed. A slice's `block_id` is the number of its batch within the instance,
//! and a roll-up's is the number of the last batch that it holds. So one batch number for each
//! level says which finer blocks the level already holds. A batch that arrives late has a higher
//! number, and simply counts as not rolled up yet.

use std::collections::BTreeSet;
use std::ops::Range;

use heapgauge_model::{Batch, Records, Span};

use super::clock::Now;
use super::transaction::{Transaction, Value, values};
use super::{Id, InstanceRow, Level, Result};

/// The format of a new hour, which says what streams of blocks it has. Hours of format 1 are
/// converted as a server starts.
pub(super) const FORMAT: i64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, sqlx::FromRow)]
pub(super) struct Hour {
    pub service_id: Id,
    pub instance_id: Id,
    pub hour_ns: i64,
    pub created_ns: i64,
    pub arrived_ns: i64,
    pub waiting_since_ns: Option<i64>,
    pub last_block: Id,
    pub in_minutes: Id,
    pub in_hours: Id,
    pub finest_ms: i64,
}

impl Hour {
    /// Reads this hour's row again. `None` if it has been deleted.
    pub(super) async fn reread(&self, tx: &mut Transaction) -> Result<Option<Self>> {
        let select =
            "SELECT * FROM hours WHERE service_id = $1 AND instance_id = $2 AND hour_ns = $3";
        tx.fetch_optional(select, &self.key()).await
    }

    pub(super) fn key(&self) -> [Value<'static>; 3] {
        values![self.service_id, self.instance_id, self.hour_ns]
    }

    pub(super) fn range(&self) -> Range<i64> {
        self.hour_ns..self.hour_ns + Level::Hour.ns()
    }

    pub(super) fn finest(&self) -> Level {
        Level::coarsest(|ns| ns / 1_000_000 <= self.finest_ms)
    }

    /// The number of the last batch whose data is in this level's blocks.
    pub(super) fn held_by(&self, level: Level) -> Id {
        [self.last_block, self.in_minutes, self.in_hours][level as usize]
    }
}

/// The hours that a batch's records go to. An empty batch is given one hour too. An instance is
/// deleted along with its last hour, so an instance without any would never expire.
pub(super) fn touched_by(batch: &Batch, spans: &[Span]) -> BTreeSet<i64> {
    let (records, instance) = (&batch.records, &batch.instance);
    let times = (spans.iter().map(|span| span.start_ns))
        .chain(records.losses.iter().map(|loss| loss.end_ns))
        .chain(records.timed.iter().map(|event| event.start_ns))
        .chain(records.readings.iter().map(|reading| reading.time_ns))
        .chain(records.exact.iter().map(|count| count.time_ns))
        .chain(records.allocations.iter().map(|record| record.slice_ns));
    let mut hours = BTreeSet::new();
    hours.extend(times.map(|time_ns| Level::Hour.start_of(time_ns)));
    if hours.is_empty() {
        let moment = instance.end.map_or(instance.started_ns, |end| end.time_ns);
        hours.insert(Level::Hour.start_of(moment));
    }
    hours
}

/// The part of a batch that goes to these hours. `spans` must be the batch's spans, already cut at
/// each hour's start.
pub(super) fn part_in(batch: &Batch, spans: &[Span], hours: &BTreeSet<i64>) -> Batch {
    let wanted = |time_ns| hours.contains(&Level::Hour.start_of(time_ns));
    let mut part = batch.clone();
    let Records { spans: cut, losses, timed, readings, exact, allocations } = &mut part.records;
    *cut = spans.iter().filter(|span| wanted(span.start_ns)).copied().collect();
    losses.retain(|loss| wanted(loss.end_ns));
    timed.retain(|event| wanted(event.start_ns));
    readings.retain(|reading| wanted(reading.time_ns));
    exact.retain(|count| wanted(count.time_ns));
    allocations.retain(|record| wanted(record.slice_ns));
    part
}

/// Notes that the instance's latest batch has added to these hours.
pub(super) async fn record_arrival(
    tx: &mut Transaction,
    instance: &InstanceRow,
    epoch: i64,
    hours: &BTreeSet<i64>,
    Now { earliest_ns, latest_ns }: Now,
) -> Result<()> {
    let InstanceRow { service_id, instance_id, batches, .. } = *instance;
    // After a clock jump the two times differ. Expiry counts from the later and roll-ups from the
    // earlier, since keeping data too long or rolling it up too soon loses nothing.
    let row = |&hour_ns| {
        values![
            service_id,
            instance_id,
            hour_ns,
            epoch,
            latest_ns,
            latest_ns,
            earliest_ns,
            batches,
            FORMAT
        ]
    };
    let insert = "INSERT INTO hours (service_id, instance_id, hour_ns, epoch, created_ns,
                  arrived_ns, waiting_since_ns, last_block, format)";
    let update = "(service_id, instance_id, hour_ns) DO UPDATE SET
                  arrived_ns = excluded.arrived_ns, last_block = excluded.last_block,
                  waiting_since_ns = coalesce(hours.waiting_since_ns, excluded.waiting_since_ns)";
    tx.upsert(insert, &hours.iter().map(row).collect::<Vec<_>>(), update).await.map(drop)
}
