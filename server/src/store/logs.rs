//! Finds what is new in a batch from a GC log. A log can be imported again after it has grown, or
//! in part, so its batches overlap what is stored. The instance's stored spans say which time has
//! been seen. They expire with the data, so a log that has expired can be imported again. Time that
//! another instance holds of the same JVM is left out too: see [`twins`].

mod alignment;
mod allocation;
pub(super) mod twins;

use std::ops::Range;

use heapgauge_model::{Batch, LogOrigin, Records, Span, limits};
use rangemap::RangeSet;
use serde::{Deserialize, Serialize};

use self::twins::Twin;
use super::instances::instance_id;
use super::services::Service;
use super::transaction::{Transaction, values};
use super::{Id, Level, Result, StoreError};

/// The instance id and start time with which a log was first stored. A log's receipt holds this as
/// JSON, in the column where other receipts hold sequence numbers.
#[derive(Deserialize, Serialize)]
struct LogIdentity {
    instance: String,
    started_ns: i64,
}

/// The part of a batch that is not stored yet, or `None` if it has nothing new. The part takes the
/// instance id, and if the log has no dates also the start time, with which the log was first
/// stored.
///
/// This locks all logs of the service. If two servers import copies of one log at once, the second
/// waits for the first to commit. Otherwise both would find the same time unseen, and store it
/// twice.
pub(super) async fn unseen_part(
    tx: &mut Transaction,
    service: Service,
    origin: LogOrigin,
    batch: &Batch,
    twins: &[Twin],
) -> Result<Option<Batch>> {
    keep_receipt(tx, service, "logs", "[]").await?;
    let known = identify(tx, service, origin, batch).await?;
    let mut batch = batch.clone();
    if !origin.is_dated {
        shift(&mut batch, known.started_ns)?;
    }
    batch.instance.id = known.instance;
    let key = [service.id, instance_id(&batch.instance.id)];
    let mut seen = match batch.records.time_range() {
        Some((first_ns, last_ns)) => seen(tx, key, first_ns - 1..last_ns).await?,
        None => RangeSet::new(),
    };

    let seen_by_twins = twins::time_of(twins, key[1], batch.instance.started_ns);

    let Records { spans, timed, readings, .. } = batch.records;
    let mut records = Records { readings, timed, ..Records::default() };
    let rises = allocation::take_rises(&mut records.readings, |end_ns| is_new(&seen, end_ns));
    let rises: Vec<_> = rises.iter().flat_map(|rise| rise.outside(&seen_by_twins)).collect();
    seen.extend(seen_by_twins);
    records.timed.retain(|event| is_new(&seen, event.start_ns + event.duration_ns as i64));
    records.readings.retain(|reading| is_new(&seen, reading.time_ns));
    for span in spans.into_iter().filter(|span| span.start_ns < span.end_ns) {
        let whole = span.start_ns..span.end_ns;
        let part = |gap: Range<i64>| Span { start_ns: gap.start, end_ns: gap.end, ..span };
        records.spans.extend(seen.gaps(&whole).map(part));
    }
    if records.spans.is_empty() && !adds_end(tx, key, batch.instance.end.is_some()).await? {
        return Ok(None);
    }
    if let Some(first) = rises.first() {
        allocation::mark_recorded(tx, key, first).await?;
    }
    records.allocations = allocation::spread(&rises);
    Ok(Some(Batch { records, ..batch }))
}

/// A record counts as seen if it ends after the start of a stored span, and no later than its end.
/// Ranges include their start and not their end, hence the shift by a nanosecond.
fn is_new(seen: &RangeSet<i64>, end_ns: i64) -> bool {
    !seen.contains(&(end_ns - 1))
}

/// Finds the instance that this log was first stored as. A log that is new gets a receipt with its
/// own id and start time.
async fn identify(
    tx: &mut Transaction,
    service: Service,
    origin: LogOrigin,
    batch: &Batch,
) -> Result<LogIdentity> {
    let LogOrigin { started_ms, fingerprint, .. } = origin;
    let own = receipt_name(started_ms, fingerprint);
    let (from, to) = match started_ms {
        0 => (own.clone(), own.clone()),
        _ => (receipt_name(started_ms - 1, 0), receipt_name(started_ms + 1, u64::MAX)),
    };
    let select = "SELECT origin, sequences FROM receipts
                  WHERE service_id = $1 AND origin >= $2 AND origin <= $3 ORDER BY origin";
    let near: Vec<(String, String)> =
        tx.fetch_all(select, &values![service.id, &*from, &*to]).await?;
    let with = |fingerprint: u64| {
        near.iter().find(|(name, _)| name.ends_with(&format!("{fingerprint:020}")))
    };
    // Two JVMs can start in the same millisecond, and then the fingerprint tells them apart. A
    // later part of a log has no fingerprint, and is taken to belong to the first JVM that matches
    // in time.
    let found = with(fingerprint).or(with(0)).or(near.first().filter(|_| fingerprint == 0));
    let known = match found {
        Some((_, json)) => serde_json::from_str(json).map_err(StoreError::unreadable)?,
        None => {
            // Each file of a rotation can have its own receipt, but all share one instance. If that
            // instance is already stored, this file must use its start time, or the files' times
            // would not line up.
            let select =
                "SELECT started_ns FROM instances WHERE service_id = $1 AND instance_id = $2";
            let stored = tx
                .fetch_optional(select, &values![service.id, instance_id(&batch.instance.id)])
                .await?;
            let (started_ns,) = stored.unwrap_or((batch.instance.started_ns,));
            LogIdentity { instance: batch.instance.id.clone(), started_ns }
        }
    };
    let name = found.map_or(&own, |(name, _)| name);
    keep_receipt(tx, service, name, &serde_json::json!(known).to_string()).await?;
    Ok(known)
}

/// The numbers are padded to a fixed width, so that names sort by start time under any collation
/// and `identify` can select a range of them.
pub(super) fn receipt_name(started_ms: u64, fingerprint: u64) -> String {
    format!("log{started_ms:020}{fingerprint:020}")
}

async fn keep_receipt(
    tx: &mut Transaction,
    service: Service,
    name: &str,
    json: &str,
) -> Result<()> {
    let upsert =
        "INSERT INTO receipts (service_id, origin, sequences, epoch) VALUES ($1, $2, $3, $4)
                  ON CONFLICT (service_id, origin) DO UPDATE SET epoch = excluded.epoch";
    tx.execute(upsert, &values![service.id, name, json, service.epoch]).await
}

fn shift(batch: &mut Batch, started_ns: i64) -> Result<()> {
    let Batch { instance, records, .. } = batch;
    let by_ns = started_ns - instance.started_ns;
    let mut times =
        (records.spans.iter_mut().flat_map(|span| [&mut span.start_ns, &mut span.end_ns]))
            .chain(records.timed.iter_mut().map(|event| &mut event.start_ns))
            .chain(records.readings.iter_mut().map(|reading| &mut reading.time_ns))
            .chain(instance.end.iter_mut().map(|end| &mut end.time_ns))
            .chain([&mut instance.started_ns]);
    let all_fit = times.all(|time_ns| {
        *time_ns = time_ns.saturating_add(by_ns);
        (0..=limits::TIME_NS).contains(time_ns)
    });
    let reason = "its times do not fit the start that this log was first stored with";
    if all_fit { Ok(()) } else { Err(StoreError::Refused(reason.into())) }
}

/// The time that the instance's stored spans cover, near a range. No span is longer than an hour,
/// so the search by end time can stop an hour after the range.
async fn seen(
    tx: &mut Transaction,
    [service_id, instance_id]: [Id; 2],
    range: Range<i64>,
) -> Result<RangeSet<i64>> {
    let select = "SELECT start_ns, end_ns FROM spans WHERE service_id = $1 AND instance_id = $2
                  AND end_ns > $3 AND end_ns <= $4 ORDER BY end_ns";
    let bounds = values![service_id, instance_id, range.start, range.end + Level::Hour.ns()];
    let rows: Vec<(i64, i64)> = tx.fetch_all(select, &bounds).await?;
    Ok(rows
        .into_iter()
        .map(|(start_ns, end_ns)| start_ns..end_ns)
        .filter(|span| !span.is_empty())
        .collect())
}

/// Whether the batch says that its instance has ended, and the stored instance does not say so yet.
async fn adds_end(
    tx: &mut Transaction,
    [service_id, instance_id]: [Id; 2],
    has_end: bool,
) -> Result<bool> {
    let select = "SELECT ended_ns FROM instances WHERE service_id = $1 AND instance_id = $2";
    Ok(has_end
        && tx.fetch_optional(select, &values![service_id, instance_id]).await?
            == Some((None::<i64>,)))
}
