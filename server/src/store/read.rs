//! Reads one instance's losses and events within a range of time.

use std::ops::{ControlFlow, Range};

use heapgauge_model::{Loss, TimedKind};
use sqlx::AssertSqlSafe;

use super::transaction::values;
use super::{Id, InstanceRow, Result, Snapshot};

#[derive(Debug, sqlx::FromRow)]
pub(crate) struct EventRow {
    pub event_id: Id,
    pub start_ns: i64,
    pub duration_ns: i64,
    pub name: String,
    pub cause: Option<String>,
    pub thread: Option<String>,
    pub cycle_id: Option<i64>,
    pub time_to_safepoint_ns: Option<i64>,
    pub before_bytes: Option<i64>,
    pub after_bytes: Option<i64>,
}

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

pub(super) const MORE: Result<ControlFlow<()>> = Ok(ControlFlow::Continue(()));

impl Snapshot {
    /// Visits the losses that overlap the range.
    pub(crate) async fn for_each_loss(
        &mut self,
        instance: &InstanceRow,
        range: &Range<i64>,
        mut visit: impl FnMut(LossRow),
    ) -> Result<()> {
        let select = "SELECT * FROM losses
                      WHERE service_id = $1 AND instance_id = $2 AND end_ns >= $3 AND start_ns < $4";
        let values = values![instance.service_id, instance.instance_id, range.start, range.end];
        let row = |row| {
            visit(row);
            MORE
        };
        self.tx.for_each(select, &values, row).await
    }

    /// Visits the events of one kind that overlap the range, earliest first.
    pub(crate) async fn for_each_event(
        &mut self,
        instance: &InstanceRow,
        kind: TimedKind,
        range: &Range<i64>,
        min_duration_ns: i64,
        mut visit: impl FnMut(EventRow) -> ControlFlow<()>,
    ) -> Result<()> {
        let select = "SELECT * FROM events WHERE service_id = $1 AND instance_id = $2 AND kind = $3
                      AND start_ns >= $7 AND start_ns < $5 AND duration_ns >= $6
                      AND (start_ns >= $4 OR start_ns + duration_ns > $4) ORDER BY start_ns";
        let InstanceRow { service_id, instance_id, .. } = *instance;
        let values = values![
            service_id,
            instance_id,
            kind.as_str(),
            range.start,
            range.end,
            min_duration_ns,
            range.start - instance.longest.of([kind.as_str()]),
        ];
        self.tx.for_each(select, &values, |row| Ok(visit(row))).await
    }

    /// Visits the pauses and safepoints that overlap the range, earliest first and cut to fit it.
    pub(crate) async fn for_each_stop(
        &mut self,
        instance: &InstanceRow,
        range: &Range<i64>,
        mut visit: impl FnMut(Range<i64>),
    ) -> Result<()> {
        let kinds = [TimedKind::Pause, TimedKind::Safepoint].map(TimedKind::as_str);
        let [pauses, safepoints] = kinds.map(|kind| {
            format!(
                "SELECT start_ns, start_ns + duration_ns FROM events
                 WHERE service_id = $1 AND instance_id = $2 AND kind = '{kind}'
                 AND start_ns >= $5 AND start_ns < $4 AND start_ns + duration_ns >= $3"
            )
        });
        let select = AssertSqlSafe(format!("{pauses} UNION ALL {safepoints} ORDER BY start_ns"));
        let InstanceRow { service_id, instance_id, .. } = *instance;
        let earliest_ns = range.start - instance.longest.of(kinds);
        let values = values![service_id, instance_id, range.start, range.end, earliest_ns];
        let row = |(start_ns, end_ns): (i64, i64)| {
            visit(start_ns.max(range.start)..end_ns.min(range.end));
            MORE
        };
        self.tx.for_each(select, &values, row).await
    }
}
