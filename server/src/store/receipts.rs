//! Which batches have arrived. They come in any order, so these are ranges, not a high-water mark.

use std::ops::RangeInclusive;
use std::time::{SystemTime, UNIX_EPOCH};

use heapgauge_model::{Batch, Origin};
use rangemap::RangeInclusiveSet;

use super::transaction::{Transaction, values};
use super::{Id, Result, StoreError};

/// Names a batch's series within its service.
pub(super) fn origin(batch: &Batch) -> String {
    match batch.name.origin {
        Origin::Run(run) => format!("run {run:016x} of {}", batch.instance.id),
        Origin::Chunk(hash) => format!("chunk {hash:032x}"),
    }
}

/// Records a batch's arrival, and returns those of its sequence numbers that are new: none for a
/// repeat, and possibly several for a notice of lost batches.
///
/// This locks the series, so a repeat that another server is storing waits here for the outcome.
pub(super) async fn claim(tx: &mut Transaction, service_id: Id, batch: &Batch) -> Result<Vec<u32>> {
    let origin = origin(batch);
    let now_ns =
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |now| now.as_nanos() as i64);
    let lock = "INSERT INTO receipts (service_id, origin, sequences, arrived_ns)
                VALUES ($1, $2, '[]', $3)
                ON CONFLICT (service_id, origin) DO UPDATE SET arrived_ns = excluded.arrived_ns
                RETURNING sequences";
    let (stored,): (String,) = tx.fetch_one(lock, &values![service_id, &*origin, now_ns]).await?;
    let mut received = parse(&stored)?;

    let name = batch.name;
    let claimed = name.sequence..=name.sequence + name.lost.saturating_sub(1);
    let new: Vec<u32> = received.gaps(&claimed).flatten().collect();
    if !new.is_empty() {
        received.insert(if name.last { name.sequence..=u32::MAX } else { claimed });
        let update = "UPDATE receipts SET sequences = $3 WHERE service_id = $1 AND origin = $2";
        tx.execute(update, &values![service_id, &*origin, &*print(&received)]).await?;
    }
    Ok(new)
}

fn parse(json: &str) -> Result<RangeInclusiveSet<u32>> {
    let pairs: Vec<(u32, u32)> = serde_json::from_str(json).map_err(StoreError::unreadable)?;
    Ok(pairs
        .into_iter()
        .map(|(first, last)| first..=last)
        .filter(|range| !range.is_empty())
        .collect())
}

fn print(received: &RangeInclusiveSet<u32>) -> String {
    let pairs: Vec<_> = received.iter().cloned().map(RangeInclusive::into_inner).collect();
    serde_json::json!(pairs).to_string()
}
