//! Turns the bytes that a log shows between collections into a profile, which has no stacks.

use std::ops::Range;

use heapgauge_model::{
    ALLOCATED_BYTES, Allocation, Batcher, Estimate, Estimator, MIXED_WITH_COPIES, Name, Reading,
    SLICE_NS, Sample, SizeBucket, Stack, Trust, limits, slice_start,
};
use rangemap::RangeSet;

use crate::store::transaction::{Transaction, values};
use crate::store::{Id, Result};

/// Most logs give the heap's size in whole mebibytes, so rounding puts each rise out by about this
/// much.
const ROUNDING_BYTES: f64 = (512 << 10) as f64;

/// The bytes that were allocated from the end of one collection to the end of the next.
pub(super) struct Rise {
    time_ns: Range<i64>,
    bytes: f64,
    estimator: Estimator,
}

impl Rise {
    /// The parts of the rise that lie outside some times, each with its share of the bytes.
    pub(super) fn outside(&self, times_ns: &RangeSet<i64>) -> Vec<Self> {
        let length = |range: &Range<i64>| (range.end - range.start) as f64;
        let part = |time_ns: Range<i64>| {
            let bytes = self.bytes * (length(&time_ns) / length(&self.time_ns));
            Self { time_ns, bytes, estimator: self.estimator }
        };
        times_ns.gaps(&self.time_ns).map(part).collect()
    }
}

/// Removes the counter [`ALLOCATED_BYTES`] from the readings, and returns those of its rises whose
/// end is at a time that `is_new`.
pub(super) fn take_rises(readings: &mut Vec<Reading>, is_new: impl Fn(i64) -> bool) -> Vec<Rise> {
    let mut points: Vec<_> =
        readings.extract_if(.., |reading| reading.name.as_str() == ALLOCATED_BYTES).collect();
    points.sort_by_key(|point| point.time_ns);
    let rises = points.windows(2).map(|pair| Rise {
        time_ns: pair[0].time_ns..pair[1].time_ns,
        bytes: (pair[1].value - pair[0].value).min(limits::COUNT as f64),
        estimator: estimator_of(&pair[1]),
    });
    rises
        .filter(|rise| rise.bytes > 0.0 && !rise.time_ns.is_empty() && is_new(rise.time_ns.end))
        .collect()
}

fn estimator_of(point: &Reading) -> Estimator {
    let is_rough = point.attributes.iter().any(|(name, _)| name.as_str() == MIXED_WITH_COPIES);
    if is_rough { Estimator::RoughGcLog } else { Estimator::GcLog }
}

/// Spreads each rise evenly over its slices. If that would make more records than a batch may have,
/// only every few slices get a record, which also holds the bytes of the slices skipped.
pub(super) fn spread(rises: &[Rise]) -> Vec<Allocation> {
    let all_ns: i64 = rises.iter().map(|rise| rise.time_ns.end - rise.time_ns.start).sum();
    let step_ns = SLICE_NS * (1 + all_ns / SLICE_NS / limits::RECORDS as i64);
    let (mut batcher, stack, unknown) =
        (Batcher::default(), Stack::new(Vec::new(), false), Name::new("unknown"));
    for Rise { time_ns: Range { start, end }, bytes, estimator } in rises {
        let variance = ROUNDING_BYTES.min(bytes / 20.0).powi(2);
        for time_ns in (slice_start(*start)..*end).step_by(step_ns as usize) {
            let share =
                ((time_ns + step_ns).min(*end) - time_ns.max(*start)) as f64 / (end - start) as f64;
            let sample = Sample {
                time_ns,
                stack: &stack,
                class: &unknown,
                thread: &unknown,
                size: SizeBucket::UNKNOWN,
                objects: Estimate::default(),
                bytes: Estimate {
                    sum: bytes * share,
                    variance: variance * share,
                    next_weight: 0.0,
                },
                estimator: *estimator,
                trust: Trust::default(),
            };
            batcher.samples(0, &sample);
        }
    }
    batcher.take_uncut().allocations
}

/// Marks the stored spans within a rise as having recorded allocation. The bytes allocated after a
/// log's last collection are unknown, so that time was stored as not recorded. A longer copy of the
/// log brings the next collection. If the spans stayed as they were, its bytes would be divided by
/// too little time.
pub(super) async fn mark_recorded(
    tx: &mut Transaction,
    [service_id, instance_id]: [Id; 2],
    rise: &Rise,
) -> Result<()> {
    let update = "UPDATE spans SET duty_cycle = 1 WHERE service_id = $1 AND instance_id = $2
                  AND end_ns > $3 AND end_ns <= $4 AND start_ns >= $3";
    tx.execute(update, &values![service_id, instance_id, rise.time_ns.start, rise.time_ns.end])
        .await
}
