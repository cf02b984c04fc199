//! The transaction that stores one batch.
//!
//! Rows are locked in one order (receipt, instance, hours, names by id, stacks by id, totals,
//! epoch), so that transactions cannot deadlock.

use std::collections::BTreeMap;

use heapgauge_model::{Batch, Name, Records, TimedEvent, slice_start};
use xxhash_rust::xxh3::xxh3_64;

use super::block::{self, Block, Kind};
use super::receipts::Claim;
use super::services::Service;
use super::transaction::{Transaction, values};
use super::{
    Arrival, Id, Ingested, Level, LossRow, Result, Store, Totals, blocks, hours, instances,
    receipts, series, spans, totals,
};

pub(super) async fn ingest(store: &Store, batch: &Batch, arrival: Arrival) -> Result<Ingested> {
    let name = &batch.instance.service;
    loop {
        let service = store.services.find(&store.database, name).await?;
        match attempt(store, service, batch, arrival).await? {
            Some(ingested) => return Ok(ingested),
            None => store.services.forget(name),
        }
    }
}

/// Gives `None`, and stores nothing, if the service has been deleted or has begun another epoch.
async fn attempt(
    store: &Store,
    service: Service,
    batch: &Batch,
    arrival: Arrival,
) -> Result<Option<Ingested>> {
    let service_id = service.id;
    // The slow work comes before the transaction, which on SQLite holds up every other.
    let mut spans = spans::cut_at_hours(&batch.records.spans)?;
    let touched = hours::touched_by(batch, &spans);
    let mut blocks = encode_blocks(&batch.records);
    let unknown = store.known.unknown_in(service, &batch.records);
    let totals = arrival.live.then(|| Totals::of(&batch.records));

    let mut tx = store.database.begin_write().await?;
    let claim = Claim::make(&mut tx, service, batch, &touched).await?;
    if claim.hours.is_empty() {
        return Ok(service.is_current(&mut tx).await?.then_some(Ingested::Duplicate));
    }
    // Running totals never expire, so a recording that is stored again is already in them.
    let totals = totals.filter(|_| !claim.new_sequences.is_empty());
    let part = (claim.hours != touched).then(|| hours::part_in(batch, &spans, &claim.hours));
    if let Some(Batch { records, .. }) = &part {
        (spans, blocks) = (records.spans.clone(), encode_blocks(records));
    }
    let batch = part.as_ref().unwrap_or(batch);
    let (records, losses) = (&batch.records, losses(batch, &claim.new_sequences));
    let instance = instances::merge(&mut tx, service_id, batch, arrival.live, &losses).await?;
    let now = store.clock.now();
    hours::record_arrival(&mut tx, &instance, service.epoch, &claim.hours, now).await?;
    claim.settle(&mut tx, instance.instance_id).await?;

    let instance_id = instance.instance_id;
    let first_id = |table| first_id(batch, table, batch.name.sequence);
    spans::insert(&mut tx, &instance, &spans, first_id("spans"), arrival.clock_skew_s).await?;
    blocks::insert(&mut tx, [service_id, instance_id], Level::Slice, instance.batches, &blocks)
        .await?;
    let mut rows = Rows { tx: &mut tx, service_id, instance_id };
    rows.losses(&losses).await?;
    rows.events(&records.timed, first_id("events")).await?;
    series::insert(&mut tx, service_id, instance_id, &records.readings).await?;
    unknown.insert(&mut tx).await?;
    if let Some(totals) = totals {
        totals::add(&mut tx, service_id, instance_id, &totals.with_losses(&losses)).await?;
    }
    if !service.is_current(&mut tx).await? {
        return Ok(None);
    }
    tx.commit().await?;
    store.known.learn(unknown);
    Ok(Some(Ingested::Stored))
}

/// Where the ids of a batch's rows in one table start. They are the same on every server.
fn first_id(batch: &Batch, table: &str, sequence: u32) -> Id {
    xxh3_64(format!("{table} of {} #{sequence}", receipts::origin(batch)).as_bytes()) as Id
}

/// The batch's losses. Of a notice, only those of batches that had not arrived after all.
fn losses(batch: &Batch, new_sequences: &[u32]) -> Vec<LossRow> {
    let (losses, first) = (&batch.records.losses, batch.name.sequence);
    if batch.name.lost == 0 {
        let id = first_id(batch, "losses", first);
        let row = |(loss, index)| LossRow::new(loss, id.wrapping_add(index), 0);
        return losses.iter().zip(0..).map(row).collect();
    }
    let row = |&sequence: &u32| {
        let loss = losses.get((sequence - first) as usize)?;
        Some(LossRow::new(loss, first_id(batch, "losses", sequence), 1))
    };
    new_sequences.iter().filter_map(row).collect()
}

/// One block for each slice that has allocations, and one for each in which lock waits began.
fn encode_blocks(records: &Records) -> Vec<Block> {
    let mut slices: BTreeMap<i64, (Vec<_>, Vec<_>, Vec<_>)> = BTreeMap::new();
    for record in &records.allocations {
        slices.entry(record.slice_ns).or_default().0.push(record.into());
    }
    for count in &records.exact {
        slices.entry(count.time_ns).or_default().1.push(count.into());
    }
    for wait in &records.locks {
        slices.entry(slice_start(wait.start_ns)).or_default().2.push(wait.into());
    }
    for sum in &records.lock_sums {
        slices.entry(slice_start(sum.longest.start_ns)).or_default().2.push(sum.into());
    }
    let mut blocks = Vec::new();
    for (start_ns, (allocations, exact, locks)) in slices {
        if !allocations.is_empty() || !exact.is_empty() {
            let data = block::encode_allocations(allocations, &exact, Level::Slice);
            blocks.push(Block { kind: Kind::Allocations, start_ns, data });
        }
        if !locks.is_empty() {
            let data = block::encode_locks(locks, Level::Slice);
            blocks.push(Block { kind: Kind::Locks, start_ns, data });
        }
    }
    blocks
}

/// Inserts the rows that belong to one batch alone.
struct Rows<'a> {
    tx: &'a mut Transaction,
    service_id: Id,
    instance_id: Id,
}

impl Rows<'_> {
    async fn losses(&mut self, losses: &[LossRow]) -> Result<u64> {
        let insert = "INSERT INTO losses (service_id, instance_id, start_ns, end_ns, loss_id,
                      reason, batches, events, bytes)";
        let rows = losses.iter().map(|loss| {
            values![
                self.service_id,
                self.instance_id,
                loss.start_ns,
                loss.end_ns,
                loss.loss_id,
                &*loss.reason,
                loss.batches,
                loss.events,
                loss.bytes,
            ]
        });
        self.tx.insert(insert, &rows.collect::<Vec<_>>()).await
    }

    async fn events(&mut self, events: &[TimedEvent], first_id: Id) -> Result<u64> {
        let insert = "INSERT INTO events (service_id, instance_id, kind, start_ns, event_id,
                      duration_ns, name, cause, thread, cycle_id, time_to_safepoint_ns,
                      before_bytes, after_bytes)";
        let rows = events.iter().zip(0..).map(|(event, index)| {
            values![
                self.service_id,
                self.instance_id,
                event.kind.as_str(),
                event.start_ns,
                first_id.wrapping_add(index),
                event.duration_ns,
                event.name.as_str(),
                event.cause.as_ref().map(Name::as_str),
                event.thread.as_ref().map(Name::as_str),
                event.cycle_id,
                event.time_to_safepoint_ns,
                event.memory.map(|memory| memory.before_bytes),
                event.memory.map(|memory| memory.after_bytes),
            ]
        });
        self.tx.insert(insert, &rows.collect::<Vec<_>>()).await
    }
}
