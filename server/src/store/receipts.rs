//! Which batches have arrived. They come in any order, so these are ranges, not a high-water mark.

use std::ops::RangeInclusive;

use heapgauge_model::{Batch, Origin};
use rangemap::RangeInclusiveSet;

use super::services::Service;
use super::transaction::{Transaction, values};
use super::{Result, StoreError};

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
pub(super) async fn claim(
    tx: &mut Transaction,
    service: Service,
    batch: &Batch,
) -> Result<Vec<u32>> {
    let (origin, Service { id: service_id, epoch }) = (origin(batch), service);
    let lock = "INSERT INTO receipts (service_id, origin, sequences, epoch)
                VALUES ($1, $2, '[]', $3)
                ON CONFLICT (service_id, origin) DO UPDATE SET epoch = excluded.epoch
                RETURNING sequences";
    let (stored,): (String,) = tx.fetch_one(lock, &values![service_id, &*origin, epoch]).await?;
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
