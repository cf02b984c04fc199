//! Sums durations: exact counts, sums and maxima, and percentiles within 1%.

use std::collections::BTreeMap;

use serde::Serialize;
use sketches_ddsketch::{Config, DDSketch};
use utoipa::ToSchema;

use super::{Event, Part, Subject};
use crate::observing::Observing;
use crate::query::grouping::Merge;
use crate::query::observed::{ByKind, Seconds};

/// How long some events took.
#[derive(Debug, Default, Serialize, ToSchema)]
pub(crate) struct Durations {
    /// The events that overlap the range.
    pub count: u64,
    /// The time that they took within it.
    pub sum_ns: i64,
    /// Like the percentiles, this is of whole events.
    pub max_ns: i64,
    /// The nearest-rank percentile, within 1%. Like the maximum, it is 0 if there are no events.
    pub p50_ns: i64,
    pub p90_ns: i64,
    pub p99_ns: i64,
    /// Events that began, a second for one instance. Null if they were not recorded at all.
    pub per_second: Option<f64>,
    /// `sum_ns` over the time in which they were recorded. Waits of several threads can take it past 1.
    pub time_share: Option<f64>,
    /// What trims returned to the system, or cycles freed. A rise counts as nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released_bytes: Option<i64>,
    /// The longest that threads took to stop, where that was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_time_to_safepoint_ns: Option<i64>,
}

/// How many events took at most `max_ns`, and more than half of that.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Bucket {
    pub max_ns: u64,
    pub count: u64,
}

/// Durations by power of two, for a heatmap.
#[derive(Default)]
pub(in crate::query) struct Histogram(BTreeMap<u64, u64>);

impl Histogram {
    pub(in crate::query) fn add(&mut self, duration_ns: i64, count: u64) {
        if count > 0 {
            let bucket = self.0.entry(duration_ns.unsigned_abs().next_power_of_two()).or_default();
            *bucket = bucket.saturating_add(count);
        }
    }

    pub(in crate::query) fn buckets(&self) -> Vec<Bucket> {
        self.0.iter().map(|(&max_ns, &count)| Bucket { max_ns, count }).collect()
    }
}

pub(in crate::query) struct DurationSums {
    count: u64,
    max_ns: i64,
    /// How many began and the time taken, kept apart since each kind has its own time to divide by.
    by_kind: ByKind<(u64, i64)>,
    sketch: DDSketch,
    released_bytes: Option<i64>,
    max_time_to_safepoint_ns: Option<i64>,
    pub is_estimate: bool,
}

/// Counts stop here, far past any real one, so that the sketch's own cannot overflow.
const MOST_COUNTED: u64 = 1 << 56;

impl Default for DurationSums {
    fn default() -> Self {
        Self {
            count: 0,
            max_ns: 0,
            by_kind: Default::default(),
            // These bins reach from a nanosecond to ten years without ever being collapsed.
            sketch: DDSketch::new(Config::new(0.005, 4096, 0.5)),
            released_bytes: None,
            max_time_to_safepoint_ns: None,
            is_estimate: false,
        }
    }
}

impl DurationSums {
    pub(in crate::query) fn add(&mut self, part: Part<'_>) {
        let Part { whole, count, began, sum_ns, is_estimate } = part;
        self.add_lengths(count, whole.sum_ns as f64 / whole.count.max(1) as f64, whole.max_ns);
        self.add_amounts(whole.kind, (began, sum_ns));
        self.is_estimate |= is_estimate;
        if let Event::Timed(event) = whole.event {
            let memory = event.before_bytes.zip(event.after_bytes);
            let released = |(before, after): (i64, i64)| if began > 0 { before - after } else { 0 };
            self.add_details(
                memory.map(|memory| released(memory).max(0)),
                event.time_to_safepoint_ns,
            );
        }
    }

    /// The sketch is within 0.5% and a roll-up's waits within 0.4%, which leaves percentiles in 1%.
    fn add_lengths(&mut self, count: u64, mean_ns: f64, max_ns: i64) {
        let count = count.min(MOST_COUNTED - self.count);
        self.count += count;
        self.max_ns = self.max_ns.max(max_ns);
        self.sketch.add_with_count(mean_ns, count);
    }

    fn add_amounts(&mut self, kind: Observing, (began, sum_ns): (u64, i64)) {
        let own = &mut self.by_kind[kind as usize];
        *own = (own.0.saturating_add(began), own.1.saturating_add(sum_ns));
    }

    fn add_details(&mut self, released_bytes: Option<i64>, time_to_safepoint_ns: Option<i64>) {
        if let Some(bytes) = released_bytes {
            self.released_bytes = Some(self.released_bytes.unwrap_or(0).saturating_add(bytes));
        }
        self.max_time_to_safepoint_ns = self.max_time_to_safepoint_ns.max(time_to_safepoint_ns);
    }

    pub(in crate::query) fn finish(&self, subject: Subject, seconds: Seconds) -> Durations {
        let rate = |amount: fn((u64, i64)) -> f64| {
            seconds.per_own_second(
                subject.kinds().map(|kind| (kind, amount(self.by_kind[kind as usize]))),
            )
        };
        Durations {
            count: self.count,
            sum_ns: self.by_kind.iter().map(|(_, sum_ns)| *sum_ns).fold(0, i64::saturating_add),
            max_ns: self.max_ns,
            p50_ns: self.percentile(50),
            p90_ns: self.percentile(90),
            p99_ns: self.percentile(99),
            per_second: rate(|(began, _)| began as f64),
            time_share: rate(|(_, sum_ns)| sum_ns as f64 / 1e9),
            released_bytes: self.released_bytes,
            max_time_to_safepoint_ns: self.max_time_to_safepoint_ns,
        }
    }

    /// The sketch rounds its rank down, which would hide the worst of a few pauses from p99.
    fn percentile(&self, percent: u64) -> i64 {
        let rank = (self.count * percent).div_ceil(100);
        if rank == self.count {
            return self.max_ns;
        }
        let quantile = (rank as f64 - 0.5) / (self.count - 1) as f64;
        let value = self.sketch.quantile(quantile).ok().flatten().unwrap_or(0.0);
        (value.max(self.sketch.min().unwrap_or(0.0)).round() as i64).min(self.max_ns)
    }
}

impl Merge for DurationSums {
    fn merge(&mut self, other: &Self) {
        if other.count <= MOST_COUNTED - self.count {
            self.count += other.count;
            self.sketch.merge(&other.sketch).expect("every sketch has the same configuration");
        }
        for (kind, amounts) in Observing::ALL.into_iter().zip(other.by_kind) {
            self.add_amounts(kind, amounts);
        }
        self.max_ns = self.max_ns.max(other.max_ns);
        self.is_estimate |= other.is_estimate;
        self.add_details(other.released_bytes, other.max_time_to_safepoint_ns);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn merged_percentiles_are_within_one_percent(
            powers in prop::collection::vec((-1f64..17.0, any::<bool>()), 1..300),
        ) {
            let mut halves = <[DurationSums; 2]>::default();
            let mut durations = Vec::new();
            for (power, half) in powers {
                let ns = 10f64.powf(power) as i64;
                durations.push(ns);
                halves[usize::from(half)].add_lengths(1, ns as f64, ns);
            }
            let [mut sums, other] = halves;
            sums.merge(&other);
            durations.sort();
            for percent in [50, 90, 99] {
                let exact = durations[(durations.len() * percent).div_ceil(100) - 1];
                let error = (sums.percentile(percent as u64) - exact).abs();
                prop_assert!(error as f64 <= exact as f64 * 0.01, "p{percent} of {exact} is off by {error}");
            }
        }
    }
}
