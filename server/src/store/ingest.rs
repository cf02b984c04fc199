//! The transaction that stores one batch.
//!
//! Rows are locked in one order (receipt, instance, hours, names by id, stacks by id, totals,
//! epoch), so that transactions cannot deadlock.

use heapgauge_model::{Batch, LogOrigin, Origin};
use xxhash_rust::xxh3::xxh3_64;

use super::receipts::Claim;
use super::services::Service;
use super::{
    Arrival, Id, Ingested, Level, LossRow, Result, Store, Totals, blocks, hours, instances, logs,
    losses, receipts, rows, series, spans, totals,
};

pub(super) async fn ingest(store: &Store, batch: &Batch, arrival: Arrival) -> Result<Ingested> {
    let name = &batch.instance.service;
    loop {
        let service = store.services.find(&store.database, name).await?;
        let outcome = match batch.name.origin {
            Origin::Log(origin) => attempt_log(store, service, origin, batch).await?,
            _ => attempt(store, service, batch, arrival).await?,
        };
        match outcome {
            Some(ingested) => return Ok(ingested),
            None => store.services.forget(name),
        }
    }
}

/// Tries to store a batch. Returns `None`, and stores nothing, if the service has been deleted or
/// has begun another epoch. The caller then looks the service up again and retries.
async fn attempt(
    store: &Store,
    service: Service,
    batch: &Batch,
    arrival: Arrival,
) -> Result<Option<Ingested>> {
    let (service_id, instance_id) = (service.id, instances::instance_id(&batch.instance.id));
    // Blocks are encoded before the transaction begins, because on SQLite an open write transaction
    // holds up every other writer.
    let mut spans = spans::cut_at_hours(&batch.records.spans)?;
    let touched = hours::touched_by(batch, &spans);
    let mut blocks = blocks::of_batch(instance_id, &batch.records);
    let new_entries = store.known_ids.new_entries_in(service, &batch.records);
    let totals = arrival.live.then(|| Totals::of(&batch.records));

    let mut tx = store.database.begin_write().await?;
    let claim = Claim::make(&mut tx, service, batch, &touched).await?;
    if claim.hours.is_empty() {
        return Ok(service.is_current(&mut tx).await?.then_some(Ingested::Duplicate));
    }
    // A recording that has expired can be stored again. The running totals never expire, so they
    // still include it, and adding it again would count it twice.
    let totals = totals.filter(|_| !claim.new_sequences.is_empty());
    let part = (claim.hours != touched).then(|| hours::part_in(batch, &spans, &claim.hours));
    if let Some(Batch { records, .. }) = &part {
        (spans, blocks) = (records.spans.clone(), blocks::of_batch(instance_id, records));
    }
    let batch = part.as_ref().unwrap_or(batch);
    let (records, losses) = (&batch.records, losses_of(batch, &claim.new_sequences));
    let instance = instances::merge(&mut tx, service_id, batch, arrival.live, &losses).await?;
    let now = store.clock.now();
    hours::record_arrival(&mut tx, &instance, service.epoch, &claim.hours, now).await?;
    claim.settle(&mut tx, instance.instance_id).await?;

    let key = [service_id, instance_id];
    let first_id = |table| first_id(batch, table, batch.name.sequence);
    spans::insert(&mut tx, &instance, &spans, first_id("spans"), arrival.clock_skew_s).await?;
    blocks::insert(&mut tx, key, Level::Slice, instance.batches, &blocks).await?;
    losses::insert(&mut tx, key, &losses).await?;
    rows::insert(&mut tx, key, records, first_id("events")).await?;
    series::merge(&mut tx, key, &records.readings).await?;
    new_entries.insert(&mut tx).await?;
    if let Some(totals) = totals {
        totals::add(&mut tx, service_id, instance_id, &totals.with_losses(&losses)).await?;
    }
    if !service.is_current(&mut tx).await? {
        return Ok(None);
    }
    tx.commit().await?;
    store.known_ids.learn(new_entries);
    Ok(Some(Ingested::Stored))
}

/// Like [`attempt`], for a batch from a GC log. Its blocks are encoded inside the transaction,
/// because which of its records are new is known only once the service's logs are locked.
async fn attempt_log(
    store: &Store,
    service: Service,
    origin: LogOrigin,
    batch: &Batch,
) -> Result<Option<Ingested>> {
    let mut snapshot = store.snapshot().await?;
    let twins = logs::twins::find(&mut snapshot, service.id, batch, origin).await?;
    drop(snapshot);

    let mut tx = store.database.begin_write().await?;
    let Some(batch) = &logs::unseen_part(&mut tx, service, origin, batch, &twins).await? else {
        return Ok(service.is_current(&mut tx).await?.then_some(Ingested::Duplicate));
    };
    let (records, spans) = (&batch.records, spans::cut_at_hours(&batch.records.spans)?);
    let instance = instances::merge(&mut tx, service.id, batch, false, &[]).await?;
    let (touched, now) = (hours::touched_by(batch, &spans), store.clock.now());
    hours::record_arrival(&mut tx, &instance, service.epoch, &touched, now).await?;

    let (key, blocks) =
        ([service.id, instance.instance_id], blocks::of_batch(instance.instance_id, records));
    let first_id = |table| first_id(batch, table, instance.batches as u32);
    spans::insert(&mut tx, &instance, &spans, first_id("spans"), 0).await?;
    blocks::insert(&mut tx, key, Level::Slice, instance.batches, &blocks).await?;
    rows::insert(&mut tx, key, records, first_id("events")).await?;
    series::merge(&mut tx, key, &records.readings).await?;
    let new_entries = store.known_ids.new_entries_in(service, records);
    new_entries.insert(&mut tx).await?;
    if !service.is_current(&mut tx).await? {
        return Ok(None);
    }
    tx.commit().await?;
    store.known_ids.learn(new_entries);
    Ok(Some(Ingested::Stored))
}

/// The id of a batch's first row in one table; later rows count on from it. The id is a hash of the
/// batch's name, so every server gives the same rows the same ids.
fn first_id(batch: &Batch, table: &str, sequence: u32) -> Id {
    xxh3_64(format!("{table} of {} #{sequence}", receipts::origin(batch)).as_bytes()) as Id
}

/// The rows for a batch's losses. A notice lists one loss for each batch that the agent gave up.
/// Some of those batches may have arrived after all, so only the losses in `new_sequences` count.
fn losses_of(batch: &Batch, new_sequences: &[u32]) -> Vec<LossRow> {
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
