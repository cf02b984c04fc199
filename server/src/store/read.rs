//! Reads one instance's spans, losses, events and blocks within a range of time.

use std::ops::{ControlFlow, Range};

use heapgauge_model::{Loss, SLICE_NS, Span, TimedKind, slice_start};

use super::block::{self, ALLOCATIONS, LOCKS, StoredAllocation, StoredExact, StoredLock};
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

#[derive(sqlx::FromRow)]
struct SpanRow {
    start_ns: i64,
    end_ns: i64,
    duty_cycle: f64,
    exact_counts: bool,
    pauses_from_cycles: bool,
    monitor_threshold_ns: Option<i64>,
    park_threshold_ns: Option<i64>,
}

const MORE: Result<ControlFlow<()>> = Ok(ControlFlow::Continue(()));

impl Snapshot {
    /// Visits the spans that overlap the range, cut to fit it.
    pub(crate) async fn for_each_span(
        &mut self,
        instance: &InstanceRow,
        range: &Range<i64>,
        mut visit: impl FnMut(Span),
    ) -> Result<()> {
        let select = "SELECT * FROM spans
                      WHERE service_id = $1 AND instance_id = $2 AND end_ns > $3 AND start_ns < $4";
        let values = values![instance.service_id, instance.instance_id, range.start, range.end];
        let row = |row: SpanRow| {
            visit(Span {
                start_ns: row.start_ns.max(range.start),
                end_ns: row.end_ns.min(range.end),
                duty_cycle: row.duty_cycle,
                exact_counts: row.exact_counts,
                pauses_from_cycles: row.pauses_from_cycles,
                monitor_threshold_ns: row.monitor_threshold_ns.map(i64::unsigned_abs),
                park_threshold_ns: row.park_threshold_ns.map(i64::unsigned_abs),
            });
            MORE
        };
        self.0.for_each(select, &values, row).await
    }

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
        self.0.for_each(select, &values, row).await
    }

    /// Visits the events of one kind that began in the range, earliest first.
    pub(crate) async fn for_each_event(
        &mut self,
        instance: &InstanceRow,
        kind: TimedKind,
        range: &Range<i64>,
        min_duration_ns: i64,
        mut visit: impl FnMut(EventRow) -> ControlFlow<()>,
    ) -> Result<()> {
        let select = "SELECT * FROM events WHERE service_id = $1 AND instance_id = $2 AND kind = $3
                      AND start_ns >= $4 AND start_ns < $5 AND duration_ns >= $6 ORDER BY start_ns";
        let InstanceRow { service_id, instance_id, .. } = *instance;
        let values = values![
            service_id,
            instance_id,
            kind.as_str(),
            range.start,
            range.end,
            min_duration_ns
        ];
        self.0.for_each(select, &values, |row| Ok(visit(row))).await
    }

    /// Visits the pauses and safepoints that overlap the range, earliest first and cut to start in it.
    pub(crate) async fn for_each_stop(
        &mut self,
        instance: &InstanceRow,
        range: &Range<i64>,
        mut visit: impl FnMut(Range<i64>),
    ) -> Result<()> {
        // Stops do not overlap, so only the last one before the range can reach into it.
        let select = "SELECT start_ns, start_ns + duration_ns FROM events
                      WHERE service_id = $1 AND instance_id = $2 AND kind IN ('pause', 'safepoint')
                      AND start_ns < $4 AND start_ns >= coalesce(
                          (SELECT max(start_ns) FROM events
                           WHERE service_id = $1 AND instance_id = $2
                           AND kind IN ('pause', 'safepoint') AND start_ns < $3), $3)
                      ORDER BY start_ns";
        let values = values![instance.service_id, instance.instance_id, range.start, range.end];
        let row = |(start_ns, end_ns): (i64, i64)| {
            visit(start_ns.max(range.start)..end_ns);
            MORE
        };
        self.0.for_each(select, &values, row).await
    }

    /// Visits the lock waits that began in the range, each with an id, earliest slice first.
    pub(crate) async fn for_each_lock(
        &mut self,
        instance: &InstanceRow,
        range: &Range<i64>,
        mut visit: impl FnMut(Id, &StoredLock) -> ControlFlow<()>,
    ) -> Result<()> {
        let block = |_, block_id: Id, data: &[u8]| {
            let waits = block::decode_locks(data)?;
            let mut waits =
                waits.iter().zip(0..).filter(|(wait, _)| range.contains(&wait.start_ns));
            Ok(waits.try_for_each(|(wait, index)| visit(block_id.wrapping_add(index), wait)))
        };
        self.for_each_block(instance, LOCKS, range, block).await
    }

    /// Visits the start, records and true counts of the slices that overlap the range.
    pub(crate) async fn for_each_slice(
        &mut self,
        instance: &InstanceRow,
        range: &Range<i64>,
        mut visit: impl FnMut(i64, &[StoredAllocation], &[StoredExact]),
    ) -> Result<()> {
        let block = |start_ns, _, data: &[u8]| {
            let (records, exact) = block::decode_allocations(data)?;
            visit(start_ns, &records, &exact);
            MORE
        };
        self.for_each_block(instance, ALLOCATIONS, range, block).await
    }

    async fn for_each_block(
        &mut self,
        instance: &InstanceRow,
        kind: &str,
        range: &Range<i64>,
        mut visit: impl FnMut(i64, Id, &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let select = "SELECT start_ns, block_id, data FROM blocks
                      WHERE service_id = $1 AND instance_id = $2 AND kind = $3 AND resolution_ms = $4
                      AND start_ns >= $5 AND start_ns < $6 ORDER BY start_ns, block_id";
        let InstanceRow { service_id, instance_id, .. } = *instance;
        let (resolution_ms, from) = (SLICE_NS / 1_000_000, slice_start(range.start));
        let values = values![service_id, instance_id, kind, resolution_ms, from, range.end];
        let row = |(start_ns, id, data): (i64, Id, Vec<u8>)| visit(start_ns, id, &data);
        self.0.for_each(select, &values, row).await
    }
}
