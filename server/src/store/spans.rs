//! Stores the spans of time that were observed. Spans are cut at the start of each hour, so that
//! each row can expire with its hour's data.

mod overlay;

use std::ops::Range;

use heapgauge_model::{Obstacle, Span, Unrecorded, limits};

use self::overlay::Overlay;
use super::transaction::{Transaction, values};
use super::{Id, InstanceRow, Level, Result, Snapshot, StoreError};

#[derive(sqlx::FromRow)]
struct SpanRow {
    start_ns: i64,
    end_ns: i64,
    duty_cycle: f64,
    exact_counts: bool,
    pauses_from_cycles: bool,
    monitor_threshold_ns: Option<i64>,
    park_threshold_ns: Option<i64>,
    clock_skew_s: i64,
    unrecorded: i64,
    obstacle: Option<i64>,
    virtual_threads: bool,
    waits_sampled: bool,
    also_recorded: i64,
}

pub(super) fn cut_at_hours(spans: &[Span]) -> Result<Vec<Span>> {
    let (hour_ns, limit) = (Level::Hour.ns(), limits::SPAN_HOURS);
    let pieces = spans.iter().flat_map(|span| {
        let hours = (Level::Hour.start_of(span.start_ns)..span.end_ns).step_by(hour_ns as usize);
        hours.map(move |hour| Span {
            start_ns: span.start_ns.max(hour),
            end_ns: span.end_ns.min(hour + hour_ns),
            ..*span
        })
    });
    let pieces: Vec<_> = pieces.take(spans.len() + limit + 1).collect();
    if pieces.len() > spans.len() + limit {
        let reason = format!("its spans cover over {limit} hours, which is the limit");
        return Err(StoreError::Refused(reason));
    }
    Ok(pieces)
}

/// Stores a batch's spans. If the first one continues a stored span with the same settings, that
/// row is lengthened instead, so a steady hour takes one row. The duty cycle of part-time sampling
/// varies a little from batch to batch, so duty cycles within a fifth of each other count as the
/// same, and are averaged.
pub(super) async fn insert(
    tx: &mut Transaction,
    instance: &InstanceRow,
    spans: &[Span],
    first_id: Id,
    clock_skew_s: i64,
) -> Result<()> {
    let row = |(span, index): (&Span, i64)| {
        values![
            instance.service_id,
            instance.instance_id,
            span.start_ns,
            span.end_ns,
            first_id.wrapping_add(index),
            span.duty_cycle,
            span.exact_counts,
            span.pauses_from_cycles,
            span.monitor_threshold_ns,
            span.park_threshold_ns,
            clock_skew_s,
            i64::from(span.unrecorded.bits()),
            span.obstacle.map(|obstacle| obstacle as i64),
            span.virtual_threads,
            span.waits_sampled,
            i64::from(span.also_recorded),
        ]
    };
    let rows: Vec<_> = spans.iter().zip(0..).map(row).collect();
    let lengthen = "UPDATE spans SET end_ns = $4, span_id = $5,
            duty_cycle = duty_cycle + ($6 - duty_cycle) * ($4 - $3) / ($4 - start_ns)
        WHERE service_id = $1 AND instance_id = $2 AND end_ns = $3 AND span_id = (
            SELECT min(span_id) FROM spans WHERE service_id = $1 AND instance_id = $2 AND end_ns = $3
            AND (duty_cycle = $6 OR duty_cycle < 1 AND $6 < 1 AND abs(duty_cycle - $6) < duty_cycle / 5)
            AND exact_counts = $7 AND pauses_from_cycles = $8
            AND monitor_threshold_ns IS NOT DISTINCT FROM $9
            AND park_threshold_ns IS NOT DISTINCT FROM $10 AND clock_skew_s = $11
            AND unrecorded = $12 AND obstacle IS NOT DISTINCT FROM $13
            AND virtual_threads = $14 AND waits_sampled = $15 AND also_recorded = $16)";
    let within_an_hour = spans.first().is_some_and(|span| span.start_ns % Level::Hour.ns() != 0);
    let lengthened = if within_an_hour { tx.change(lengthen, &rows[0]).await? } else { 0 };

    let insert =
        "INSERT INTO spans (service_id, instance_id, start_ns, end_ns, span_id, duty_cycle,
        exact_counts, pauses_from_cycles, monitor_threshold_ns, park_threshold_ns, clock_skew_s,
        unrecorded, obstacle, virtual_threads, waits_sampled, also_recorded)";
    tx.insert(insert, &rows[lengthened as usize..]).await.map(drop)
}

impl Snapshot {
    /// Visits the spans that overlap the range, cut to fit it, each with its agent's clock skew.
    pub(crate) async fn for_each_span(
        &mut self,
        instance: &InstanceRow,
        range: &Range<i64>,
        mut visit: impl FnMut(Span, i64),
    ) -> Result<()> {
        let select = "SELECT * FROM spans WHERE service_id = $1 AND instance_id = $2
                      AND end_ns > $3 AND end_ns < $5 AND start_ns < $4 ORDER BY end_ns";
        let InstanceRow { service_id, instance_id, .. } = *instance;
        let latest_end = range.end.saturating_add(Level::Hour.ns());
        let values = values![service_id, instance_id, range.start, range.end, latest_end];
        let (mut overlay, mut hour_ns) = (Overlay::default(), i64::MIN);
        let row = |row: SpanRow| {
            if std::mem::replace(&mut hour_ns, Level::Hour.start_of(row.start_ns)) != hour_ns {
                overlay.drain(&mut visit);
            }
            let span = Span {
                start_ns: row.start_ns.max(range.start),
                end_ns: row.end_ns.min(range.end),
                duty_cycle: row.duty_cycle,
                exact_counts: row.exact_counts,
                pauses_from_cycles: row.pauses_from_cycles,
                monitor_threshold_ns: row.monitor_threshold_ns.map(i64::unsigned_abs),
                park_threshold_ns: row.park_threshold_ns.map(i64::unsigned_abs),
                unrecorded: Unrecorded::from_bits_retain(row.unrecorded as u32),
                obstacle: row.obstacle.and_then(|id| Obstacle::from_id(id as u64)),
                virtual_threads: row.virtual_threads,
                waits_sampled: row.waits_sampled,
                also_recorded: row.also_recorded as u32,
            };
            overlay.add(span, row.clock_skew_s);
        };
        self.tx.for_each(select, &values, row).await?;
        overlay.drain(&mut visit);
        Ok(())
    }
}
