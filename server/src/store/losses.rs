//! Data that is known to be missing.

use std::ops::Range;

use heapgauge_model::Loss;

use super::transaction::{Transaction, values};
use super::{Id, InstanceRow, Result, Snapshot};

#[derive(Debug, sqlx::FromRow)]
pub(crate) struct LossRow {
    pub loss_id: Id,
    pub start_ns: i64,
    pub end_ns: i64,
    pub reason: String,
    pub batches: i64,
    pub events: i64,
    pub bytes: i64,
}

impl LossRow {
    pub(super) fn new(loss: &Loss, loss_id: Id, batches: i64) -> Self {
        let Loss { reason, start_ns, end_ns, events, bytes } = *loss;
        let (reason, events, bytes) = (reason.as_str().into(), events as i64, bytes as i64);
        Self { loss_id, start_ns, end_ns, reason, batches, events, bytes }
    }
}

pub(super) async fn insert(
    tx: &mut Transaction,
    [service_id, instance_id]: [Id; 2],
    losses: &[LossRow],
) -> Result<()> {
    let insert = "INSERT INTO losses (service_id, instance_id, start_ns, end_ns, loss_id, reason,
                  batches, events, bytes)";
    let rows = losses.iter().map(
        |LossRow { loss_id, start_ns, end_ns, reason, batches, events, bytes }| {
            values![
                service_id,
                instance_id,
                start_ns,
                end_ns,
                loss_id,
                reason,
                batches,
                events,
                bytes
            ]
        },
    );
    tx.insert(insert, &rows.collect::<Vec<_>>()).await.map(drop)
}

impl Snapshot {
    /// Visits the losses that overlap the range.
    pub(crate) async fn for_each_loss(
        &mut self,
        instance: &InstanceRow,
        range: &Range<i64>,
        visit: impl FnMut(LossRow),
    ) -> Result<()> {
        let select = "SELECT * FROM losses
                      WHERE service_id = $1 AND instance_id = $2 AND end_ns >= $3 AND start_ns < $4";
        let values = values![instance.service_id, instance.instance_id, range.start, range.end];
        self.tx.for_each(select, &values, visit).await
    }
}
