//! Sums durations: exact counts, sums and maxima, and percentiles within 1%.

use std::collections::BTreeMap;

use heapgauge_model::Kind;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::EventPart;
use crate::query::grouping::Merge;
use crate::query::observed::{ByKind, Seconds};
use crate::store::{Bin, Kinds, Lengths, middle_of};

/// How long some events took.
#[derive(Debug, Default, Deserialize, Serialize, ToSchema)]
pub struct Durations {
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
    #[schema(nullable = false)]
    pub released_bytes: Option<i64>,
    /// The longest that threads took to stop, where that was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub max_time_to_safepoint_ns: Option<i64>,
}

/// How many events took at most `max_ns`, and more than half of that.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Bucket {
    pub max_ns: u64,
    pub count: u64,
}

/// Counts events by their duration, in powers of two, for one step of a heatmap.
#[derive(Default)]
pub(in crate::query) struct HeatmapColumn(BTreeMap<u64, u64>);

impl HeatmapColumn {
    /// Adds `count` of a part's events.
    pub(in crate::query) fn add(&mut self, part: EventPart<'_>, count: u64) {
        let mut add = |(top_ns, count): (u64, u64)| {
            if count > 0 {
                let bucket = self.0.entry(top_ns).or_default();
                *bucket = bucket.saturating_add(count);
            }
        };
        // Bins come shortest first, and 128 neighbouring bins fall in the same bucket. Each such
        // run is added up first, so the map is updated once for each bucket.
        let mut run = (0, 0u64);
        part.for_each_bin(count, |(bin, count)| {
            let top_ns = 1 << bin.div_ceil(128).min(63);
            if top_ns != run.0 {
                add(std::mem::replace(&mut run, (top_ns, 0)));
            }
            run.1 = run.1.saturating_add(count);
        });
        add(run);
    }

    pub(in crate::query) fn buckets(&self) -> Vec<Bucket> {
        self.0.iter().map(|(&max_ns, &count)| Bucket { max_ns, count }).collect()
    }
}

pub(in crate::query) struct DurationSums {
    pub count: u64,
    least_ns: i64,
    pub max_ns: i64,
    /// For each kind, how many events began and how long they took. Kinds are kept apart because
    /// each may have been recorded for a different time, which its rate divides by.
    by_kind: ByKind<(u64, i64)>,
    lengths: Lengths,
    released_bytes: Option<i64>,
    max_time_to_safepoint_ns: Option<i64>,
    pub is_estimate: bool,
}

impl Default for DurationSums {
    fn default() -> Self {
        Self {
            count: 0,
            least_ns: i64::MAX,
            max_ns: 0,
            by_kind: Default::default(),
            lengths: Lengths::default(),
            released_bytes: None,
            max_time_to_safepoint_ns: None,
            is_estimate: false,
        }
    }
}

impl EventPart<'_> {
    /// Visits the histogram of the part's durations, scaled down so that it holds `count` events.
    #[inline]
    fn for_each_bin(self, count: u64, mut visit: impl FnMut(Bin)) {
        let (event, bins) = (self.whole.event, self.whole.bins);
        if count == event.count {
            return event.for_each_bin(bins, visit);
        }
        let (mut seen, mut given) = (0u128, 0);
        event.for_each_bin(bins, |(bin, own)| {
            seen += u128::from(own);
            let due = (seen * u128::from(count) / u128::from(event.count)) as u64;
            visit((bin, due - std::mem::replace(&mut given, due)));
        });
    }
}

impl DurationSums {
    #[inline]
    pub(in crate::query) fn add(&mut self, part: EventPart<'_>) {
        let EventPart { whole, count, began, sum_ns, is_estimate } = part;
        let event = whole.event;
        self.count = self.count.saturating_add(count);
        (self.least_ns, self.max_ns) =
            (self.least_ns.min(event.least_ns), self.max_ns.max(event.duration_ns));
        part.for_each_bin(count, |bin| self.lengths.add(bin));
        self.add_amounts(event.kind.into(), (began, sum_ns));
        self.is_estimate |= is_estimate;
        let released_bytes = event.released_bytes().map(|bytes| if began > 0 { bytes } else { 0 });
        self.add_details(released_bytes, event.time_to_safepoint_ns);
    }

    fn add_amounts(&mut self, kind: Kind, (began, sum_ns): (u64, i64)) {
        let own = &mut self.by_kind[kind.index()];
        *own = (own.0.saturating_add(began), own.1.saturating_add(sum_ns));
    }

    fn add_details(&mut self, released_bytes: Option<i64>, time_to_safepoint_ns: Option<i64>) {
        if let Some(bytes) = released_bytes {
            self.released_bytes = Some(self.released_bytes.unwrap_or(0).saturating_add(bytes));
        }
        self.max_time_to_safepoint_ns = self.max_time_to_safepoint_ns.max(time_to_safepoint_ns);
    }

    pub(in crate::query) fn sum_ns(&self) -> i64 {
        self.by_kind.iter().map(|(_, sum_ns)| *sum_ns).fold(0, i64::saturating_add)
    }

    pub(in crate::query) fn finish(&self, kinds: Kinds, seconds: Seconds) -> Durations {
        let rate = |amount: fn((u64, i64)) -> f64| {
            let kinds = kinds.iter().map(Kind::from);
            seconds.per_own_second(kinds.map(|kind| (kind, amount(self.by_kind[kind.index()]))))
        };
        let bins = self.lengths.bins();
        Durations {
            count: self.count,
            sum_ns: self.sum_ns(),
            max_ns: self.max_ns,
            p50_ns: self.percentile(&bins, 50),
            p90_ns: self.percentile(&bins, 90),
            p99_ns: self.percentile(&bins, 99),
            per_second: rate(|(began, _)| began as f64),
            time_share: rate(|(_, sum_ns)| sum_ns as f64 / 1e9),
            released_bytes: self.released_bytes,
            max_time_to_safepoint_ns: self.max_time_to_safepoint_ns,
        }
    }

    fn percentile(&self, bins: &[Bin], percent: u8) -> i64 {
        let (rank, mut seen) = ((u128::from(self.count) * u128::from(percent)).div_ceil(100), 0);
        let holding = bins.iter().find(|(_, count)| {
            seen += u128::from(*count);
            seen >= rank
        });
        match holding {
            _ if rank == self.count.into() => self.max_ns,
            Some((bin, _)) if rank > 1 => middle_of(*bin).max(self.least_ns).min(self.max_ns),
            _ => self.least_ns,
        }
    }
}

impl Merge for DurationSums {
    const MOST_ROWS: usize = 10_000;

    fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        other.lengths.bins().into_iter().for_each(|bin| self.lengths.add(bin));
        Kind::all().zip(other.by_kind).for_each(|(kind, amounts)| self.add_amounts(kind, amounts));
        (self.least_ns, self.max_ns) =
            (self.least_ns.min(other.least_ns), self.max_ns.max(other.max_ns));
        self.is_estimate |= other.is_estimate;
        self.add_details(other.released_bytes, other.max_time_to_safepoint_ns);
    }

    fn weight(&self) -> f64 {
        self.sum_ns() as f64
    }
}

#[cfg(test)]
mod tests {
    use heapgauge_model::{TimedEvent, TimedKind};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::query::durations::PlacedEvent;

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
                let event = (&TimedEvent::new(TimedKind::Pause, "".into(), 0, ns as u64)).into();
                let whole = PlacedEvent { event: &event, bins: &[], time: 0..ns, is_spread: false };
                halves[usize::from(half)].add(whole.part_in(&(0..i64::MAX)).unwrap());
            }
            let [mut sums, other] = halves;
            sums.merge(&other);
            durations.sort();
            for percent in [50, 90, 99] {
                let exact = durations[(durations.len() * percent).div_ceil(100) - 1];
                let error = (sums.percentile(&sums.lengths.bins(), percent as u8) - exact).abs();
                prop_assert!(error as f64 <= exact as f64 * 0.01, "p{percent} of {exact} is off by {error}");
            }
        }
    }
}
