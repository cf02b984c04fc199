//! The running totals behind `/metrics`. They are updated at ingest and stored apart from the data.
//! If they were summed from the data, retention would make them fall, and Prometheus would take
//! that for a counter's reset.

use std::collections::BTreeMap;

use heapgauge_model::{Kind, ProfileKind, Recorded, Records, SizeBucket, Span, Summed, TimedKind};
use serde::{Deserialize, Serialize};

use super::transaction::{Transaction, values};
use super::{Id, LossRow, Result, Snapshot, StoreError};

/// The upper bounds of the histograms' buckets. Counts are stored by their position in this list,
/// so it must never change.
pub(crate) const BOUNDS_NS: [u64; 14] = [
    100_000,
    300_000,
    1_000_000,
    3_000_000,
    10_000_000,
    20_000_000,
    50_000_000,
    100_000_000,
    200_000_000,
    500_000_000,
    1_000_000_000,
    2_000_000_000,
    5_000_000_000,
    10_000_000_000,
];

/// The instance id of the row that holds the totals of a whole service.
const WHOLE_SERVICE: Id = 0;

/// The running totals of an instance or a service, stored as JSON. A field that an older server did
/// not write reads as 0.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Totals {
    pub objects: f64,
    pub bytes: f64,
    /// The part of `bytes` that came without object sizes, so that its objects are missing from
    /// `objects`.
    pub unsized_bytes: f64,
    pub samples: f64,
    pub observed_ns: f64,
    /// The part of `observed_ns` in which each kind was recorded.
    recorded_ns: BTreeMap<String, f64>,
    pub trimmed_bytes: f64,
    pub losses: f64,
    pub lost_batches: f64,
    pub dropped_events: f64,
    /// By the kind of timed event or lock wait.
    pub durations: BTreeMap<String, Histogram>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Histogram {
    /// A count for each of [`BOUNDS_NS`], and a last one for durations above them all. The counts
    /// are not cumulative.
    pub counts: [u64; BOUNDS_NS.len() + 1],
    pub sum_ns: f64,
}

impl Totals {
    pub(super) fn of(records: &Records) -> Self {
        let mut totals = Self::default();
        for record in
            records.allocations.iter().filter(|record| record.kind == ProfileKind::Allocation)
        {
            totals.samples += record.samples as f64;
            totals.bytes += record.bytes.sum;
            match record.size {
                SizeBucket::UNKNOWN => totals.unsized_bytes += record.bytes.sum,
                _ => totals.objects += record.objects.sum,
            }
        }
        let length_ns = |span: &Span| (span.end_ns - span.start_ns) as f64;
        let recorded_ns = |kind: Kind| {
            let spans = records.spans.iter().filter(|span| kind.is_recorded_in(span));
            (kind.row().name.into(), spans.fold(0.0, |sum, span| sum + length_ns(span)))
        };
        totals.observed_ns = records.spans.iter().fold(0.0, |sum, span| sum + length_ns(span));
        totals.recorded_ns = Kind::all().map(recorded_ns).collect();
        let trims = records
            .timed
            .iter()
            .filter(|event| event.kind == TimedKind::Trim)
            .filter_map(|trim| trim.memory);
        totals.trimmed_bytes = trims
            .fold(0.0, |sum, rss| sum + rss.before_bytes.saturating_sub(rss.after_bytes) as f64);

        let mut durations = BTreeMap::<&str, Histogram>::new();
        for event in &records.timed {
            let Summed { count, total_ns: sum_ns } = event.sum();
            let histogram = durations.entry(event.kind.as_str()).or_default();
            let bucket = BOUNDS_NS.partition_point(|bound| *bound < sum_ns / count);
            histogram.counts[bucket] = histogram.counts[bucket].saturating_add(count);
            histogram.sum_ns += sum_ns as f64;
        }
        totals.durations =
            durations.into_iter().map(|(kind, histogram)| (kind.into(), histogram)).collect();
        totals
    }

    pub(crate) fn recorded_ns(&self, kind: Kind) -> f64 {
        let unstated =
            if let Recorded::IfListed(_) = kind.row().recorded { 0.0 } else { self.observed_ns };
        self.recorded_ns.get(kind.row().name).copied().unwrap_or(unstated)
    }

    pub(super) fn with_losses(mut self, losses: &[LossRow]) -> Self {
        for loss in losses {
            self.losses += 1.0;
            self.lost_batches += loss.batches as f64;
            self.dropped_events += loss.events as f64;
        }
        self
    }

    fn merge(&mut self, other: &Self) {
        self.objects += other.objects;
        self.bytes += other.bytes;
        self.unsized_bytes += other.unsized_bytes;
        self.samples += other.samples;
        let recorded_ns = |kind| self.recorded_ns(kind) + other.recorded_ns(kind);
        self.recorded_ns =
            Kind::all().map(|kind| (kind.row().name.into(), recorded_ns(kind))).collect();
        self.observed_ns += other.observed_ns;
        self.trimmed_bytes += other.trimmed_bytes;
        self.losses += other.losses;
        self.lost_batches += other.lost_batches;
        self.dropped_events += other.dropped_events;
        for (kind, more) in &other.durations {
            let histogram = self.durations.entry(kind.clone()).or_default();
            for (count, more) in histogram.counts.iter_mut().zip(more.counts) {
                *count = count.saturating_add(more);
            }
            histogram.sum_ns += more.sum_ns;
        }
    }
}

/// Adds to the totals of an instance and of its service. Call this late in a transaction: it locks
/// the service's row, which the batches of all its other instances then wait for.
pub(super) async fn add(
    tx: &mut Transaction,
    service_id: Id,
    instance_id: Id,
    more: &Totals,
) -> Result<()> {
    let lock = "INSERT INTO totals (service_id, instance_id, totals) VALUES ($1, $2, '{}')
                ON CONFLICT (service_id, instance_id) DO UPDATE SET totals = totals.totals RETURNING totals";
    let update = "UPDATE totals SET totals = $3 WHERE service_id = $1 AND instance_id = $2";
    for id in [instance_id, WHOLE_SERVICE] {
        let (stored,): (String,) = tx.fetch_one(lock, &values![service_id, id]).await?;
        let mut totals = parse(&stored)?;
        totals.merge(more);
        tx.execute(update, &values![service_id, id, &*serde_json::json!(totals).to_string()])
            .await?;
    }
    Ok(())
}

fn parse(json: &str) -> Result<Totals> {
    serde_json::from_str(json).map_err(StoreError::unreadable)
}

impl Snapshot {
    /// The totals of an instance, or of a whole service. `None` if it has never sent live data.
    pub(crate) async fn totals(
        &mut self,
        service_id: Id,
        instance_id: Option<Id>,
    ) -> Result<Option<Totals>> {
        let select = "SELECT totals FROM totals WHERE service_id = $1 AND instance_id = $2";
        let values = values![service_id, instance_id.unwrap_or(WHOLE_SERVICE)];
        self.tx
            .fetch_all(select, &values)
            .await?
            .pop()
            .map(|(json,): (String,)| parse(&json))
            .transpose()
    }
}
