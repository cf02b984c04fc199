//! Where the data of a recording's chunk went, so that it can be imported again once it has expired.
//!
//! Hours expire one by one, and a chunk can be in several. So each hour is judged alone, and a
//! second import stores only the part that is gone.

use std::collections::{BTreeMap, BTreeSet};

use heapgauge_model::BatchName;
use serde::{Deserialize, Serialize};

use super::Sequences;
use crate::store::transaction::{Transaction, values};
use crate::store::{Id, Result};

/// The hours that one chunk's data went to, by the start of the hour.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ChunkHours(BTreeMap<i64, ChunkHour>);

#[derive(Default, Serialize, Deserialize)]
struct ChunkHour {
    /// The instance and `created_ns` of each row of `hours` that took the chunk's data. If the hour
    /// expires and another chunk fills it again, the new row has a later `created_ns`, and is not
    /// mistaken for the old one.
    rows: BTreeSet<(Id, i64)>,
    /// `None` until the hour has expired once. From then on, the batches that have been stored in
    /// it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    again: Option<Sequences>,
}

impl ChunkHours {
    /// Whether an hour lacks a batch's data. `last_stored` is `None` for a batch that never arrived
    /// before. Otherwise it is the epoch in which a batch of this chunk was last stored.
    pub(super) async fn lacks(
        &mut self,
        tx: &mut Transaction,
        service_id: Id,
        hour_ns: i64,
        name: BatchName,
        last_stored: Option<i64>,
    ) -> Result<bool> {
        let has_expired = match (self.0.get(&hour_ns), last_stored) {
            (Some(hour), _) => !hour.is_stored(tx, service_id, hour_ns).await?,
            (None, None) => false,
            // The oldest receipts list no hours. Any row for this hour that is at least as old as
            // the receipt may hold the data, so the data counts as expired only if there is none.
            (None, Some(epoch)) => {
                let select = "SELECT NOT EXISTS (SELECT 1 FROM hours
                              WHERE service_id = $1 AND hour_ns = $2 AND epoch <= $3)";
                tx.fetch_one::<(bool,)>(select, &values![service_id, hour_ns, epoch]).await?.0
            }
        };
        if has_expired {
            let empty = ChunkHour { rows: BTreeSet::new(), again: Some(Sequences::default()) };
            self.0.insert(hour_ns, empty);
        }
        Ok(match self.0.get(&hour_ns).and_then(|hour| hour.again.as_ref()) {
            Some(Sequences(again)) => !again.contains(&name.sequence),
            None => last_stored.is_none(),
        })
    }

    /// Notes that a batch has been stored in an hour of an instance.
    pub(super) async fn add(
        &mut self,
        tx: &mut Transaction,
        [service_id, instance_id]: [Id; 2],
        hour_ns: i64,
        name: BatchName,
    ) -> Result<()> {
        let created_ns = created_ns(tx, [service_id, instance_id], hour_ns).await?;
        let hour = self.0.entry(hour_ns).or_default();
        hour.rows.extend(created_ns.map(|created_ns| (instance_id, created_ns)));
        hour.again.iter_mut().for_each(|again| again.add(name));
        Ok(())
    }
}

impl ChunkHour {
    async fn is_stored(&self, tx: &mut Transaction, service_id: Id, hour_ns: i64) -> Result<bool> {
        for &(instance_id, known_ns) in &self.rows {
            if created_ns(tx, [service_id, instance_id], hour_ns).await? == Some(known_ns) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

async fn created_ns(
    tx: &mut Transaction,
    [service_id, instance_id]: [Id; 2],
    hour_ns: i64,
) -> Result<Option<i64>> {
    let select =
        "SELECT created_ns FROM hours WHERE service_id = $1 AND instance_id = $2 AND hour_ns = $3";
    let row = tx.fetch_optional(select, &values![service_id, instance_id, hour_ns]).await?;
    Ok(row.map(|(created_ns,)| created_ns))
}
