//! Records which batches have arrived, so that a repeat is stored only once. Fresh batches overtake
//! an agent's backlog, so the highest number seen would not be enough. A receipt holds ranges of
//! sequence numbers.

mod chunk_hours;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use heapgauge_model::{Batch, BatchName, Origin};
use rangemap::RangeInclusiveSet;
use serde::{Deserialize, Serialize};

use self::chunk_hours::ChunkHours;
use super::services::Service;
use super::transaction::{Transaction, values};
use super::{Id, Result, StoreError};

/// The key of a batch's receipt within its service. All batches of one run, chunk or log share it.
pub(super) fn origin(batch: &Batch) -> String {
    match batch.name.origin {
        Origin::Run(run) => format!("run {run:016x} of {}", batch.instance.id),
        Origin::Chunk(hash) => format!("chunk {hash:032x}"),
        Origin::Log(log) => super::logs::receipt_name(log.started_ms, log.fingerprint),
    }
}

/// The part of a batch that is not stored yet, with the locked receipt that says so.
pub(super) struct Claim {
    /// The batch's sequence numbers that have not arrived before. A repeat has none, and a notice
    /// of lost batches can have several.
    pub new_sequences: Vec<u32>,
    /// The hours that lack the batch's data. A repeat has none, unless it is from a recording whose
    /// data has expired.
    pub hours: BTreeSet<i64>,
    service: Service,
    origin: String,
    name: BatchName,
    received: Sequences,
    chunk_hours: ChunkHours,
}

impl Claim {
    /// Finds what is new in a batch whose rows go to the hours in `touched`.
    ///
    /// This locks the receipt. If another server is storing the same batch, this call waits for
    /// that transaction to end, and then sees whether it committed.
    pub(super) async fn make(
        tx: &mut Transaction,
        service: Service,
        batch: &Batch,
        touched: &BTreeSet<i64>,
    ) -> Result<Self> {
        let (origin, name) = (origin(batch), batch.name);
        let lock = "INSERT INTO receipts (service_id, origin, sequences, epoch)
                    VALUES ($1, $2, '[]', $3)
                    ON CONFLICT (service_id, origin) DO UPDATE SET epoch = receipts.epoch
                    RETURNING sequences, hours, epoch";
        let (sequences, stored_hours, epoch): (String, String, i64) =
            tx.fetch_one(lock, &values![service.id, &*origin, service.epoch]).await?;
        let received: Sequences =
            serde_json::from_str(&sequences).map_err(StoreError::unreadable)?;
        let mut chunk_hours: ChunkHours =
            serde_json::from_str(&stored_hours).map_err(StoreError::unreadable)?;

        let new_sequences: Vec<u32> = received.0.gaps(&claimed(name)).flatten().collect();
        let is_new = !new_sequences.is_empty();
        let mut hours = BTreeSet::new();
        for &hour_ns in touched {
            let lacks_it = match name.origin {
                Origin::Run(_) | Origin::Log(_) => is_new,
                Origin::Chunk(_) => {
                    let last_stored = (!is_new).then_some(epoch);
                    chunk_hours.lacks(tx, service.id, hour_ns, name, last_stored).await?
                }
            };
            hours.extend(lacks_it.then_some(hour_ns));
        }
        Ok(Self { new_sequences, hours, service, origin, name, received, chunk_hours })
    }

    /// Writes the receipt. Call this after the batch's rows of `hours` are written, because a
    /// chunk's receipt records when those rows were created.
    pub(super) async fn settle(mut self, tx: &mut Transaction, instance_id: Id) -> Result<()> {
        let Service { id: service_id, epoch } = self.service;
        self.received.add(self.name);
        if let Origin::Chunk(_) = self.name.origin {
            for &hour_ns in &self.hours {
                self.chunk_hours.add(tx, [service_id, instance_id], hour_ns, self.name).await?;
            }
        }
        let [sequences, hours] =
            [serde_json::json!(self.received), serde_json::json!(self.chunk_hours)]
                .map(|json| json.to_string());
        let update = "UPDATE receipts SET sequences = $3, hours = $4, epoch = $5
                      WHERE service_id = $1 AND origin = $2";
        tx.execute(update, &values![service_id, &self.origin, &sequences, &hours, epoch]).await
    }
}

/// The sequence numbers that a name stands for: one for an ordinary batch, and one for each lost
/// batch in a notice.
fn claimed(name: BatchName) -> RangeInclusive<u32> {
    name.sequence..=name.sequence + name.lost.saturating_sub(1)
}

/// Sequence numbers, stored as pairs of a first and a last.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(u32, u32)>", into = "Vec<(u32, u32)>")]
struct Sequences(RangeInclusiveSet<u32>);

impl Sequences {
    fn add(&mut self, name: BatchName) {
        self.0.insert(if name.last { name.sequence..=u32::MAX } else { claimed(name) });
    }
}

impl From<Vec<(u32, u32)>> for Sequences {
    fn from(pairs: Vec<(u32, u32)>) -> Self {
        let ranges = pairs.into_iter().map(|(first, last)| first..=last);
        Self(ranges.filter(|range| !range.is_empty()).collect())
    }
}

impl From<Sequences> for Vec<(u32, u32)> {
    fn from(Sequences(ranges): Sequences) -> Self {
        ranges.into_iter().map(RangeInclusive::into_inner).collect()
    }
}
