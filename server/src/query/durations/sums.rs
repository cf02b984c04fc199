//! Sums durations: exact counts, sums and maxima, and percentiles within 1%.

use std::collections::BTreeMap;

use serde::Serialize;
use sketches_ddsketch::{Config, DDSketch};
use utoipa::ToSchema;

use crate::query::coverage::Seconds;
use crate::query::grouping::Merge;
use crate::store::{EventRow, StoredLock};

/// How long some events took.
#[derive(Debug, Default, Serialize, ToSchema)]
pub(crate) struct Durations {
    pub count: u64,
    pub sum_ns: i64,
    pub max_ns: i64,
    /// The nearest-rank percentile, within 1%. Like the maximum, it is 0 if there are no events.
    pub p50_ns: i64,
    pub p90_ns: i64,
    pub p99_ns: i64,
    /// Events a second for one instance. Null if no time was observed.
    pub per_second: Option<f64>,
    /// `sum_ns` over the time observed. Waits of several threads can take it past 1.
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
        *self.0.entry(duration_ns.unsigned_abs().next_power_of_two()).or_default() += count;
    }

    pub(in crate::query) fn buckets(&self) -> Vec<Bucket> {
        self.0.iter().map(|(&max_ns, &count)| Bucket { max_ns, count }).collect()
    }
}

pub(in crate::query) struct DurationSums {
    count: u64,
    sum_ns: i64,
    max_ns: i64,
    sketch: DDSketch,
    released_bytes: Option<i64>,
    max_time_to_safepoint_ns: Option<i64>,
}

impl Default for DurationSums {
    fn default() -> Self {
        // These bins reach from a nanosecond to ten years without ever being collapsed.
        let sketch = DDSketch::new(Config::new(0.005, 4096, 0.5));
        let (count, sum_ns, max_ns, released_bytes, max_time_to_safepoint_ns) = Default::default();
        Self { count, sum_ns, max_ns, sketch, released_bytes, max_time_to_safepoint_ns }
    }
}

impl DurationSums {
    fn add(&mut self, duration_ns: i64) {
        self.add_alike(1, duration_ns, duration_ns);
    }

    /// The sketch is within 0.5% and a roll-up's waits within 0.4%, which leaves percentiles in 1%.
    pub(in crate::query) fn add_waits(&mut self, waits: &StoredLock) {
        self.add_alike(waits.count, waits.sum_ns, waits.duration_ns);
    }

    fn add_alike(&mut self, count: u64, sum_ns: i64, max_ns: i64) {
        self.count += count;
        self.sum_ns = self.sum_ns.saturating_add(sum_ns);
        self.max_ns = self.max_ns.max(max_ns);
        self.sketch.add_with_count(max_ns as f64, count);
    }

    pub(in crate::query) fn add_event(&mut self, event: &EventRow) {
        self.add(event.duration_ns);
        let memory = event.before_bytes.zip(event.after_bytes);
        self.add_details(
            memory.map(|(before, after)| (before - after).max(0)),
            event.time_to_safepoint_ns,
        );
    }

    fn add_details(&mut self, released_bytes: Option<i64>, time_to_safepoint_ns: Option<i64>) {
        if let Some(bytes) = released_bytes {
            self.released_bytes = Some(self.released_bytes.unwrap_or(0).saturating_add(bytes));
        }
        self.max_time_to_safepoint_ns = self.max_time_to_safepoint_ns.max(time_to_safepoint_ns);
    }

    pub(in crate::query) fn finish(&self, seconds: Seconds) -> Durations {
        Durations {
            count: self.count,
            sum_ns: self.sum_ns,
            max_ns: self.max_ns,
            p50_ns: self.percentile(50),
            p90_ns: self.percentile(90),
            p99_ns: self.percentile(99),
            per_second: seconds.per_second(self.count as f64),
            time_share: seconds.per_second(self.sum_ns as f64 / 1e9),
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
        self.count += other.count;
        self.sum_ns = self.sum_ns.saturating_add(other.sum_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.sketch.merge(&other.sketch).expect("every sketch has the same configuration");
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
                durations.push(10f64.powf(power) as i64);
                halves[usize::from(half)].add(10f64.powf(power) as i64);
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
