//! A histogram of events' durations. Roll-ups store its bins, and queries read percentiles from
//! them.
//!
//! The bits of a positive float rise with its logarithm, so the top bits number bins of a fixed
//! relative width: 128 to each doubling. A bin's middle is within 0.4% of every duration in the
//! bin. Each power of two is the upper edge of a bin, so no bin straddles two buckets of a heatmap.

/// A bin's number, and how many events are in that bin.
pub(crate) type Bin = (u16, u64);

const DROPPED_BITS: u32 = 45;

/// Subtracted from a float's top bits to give its bin. It makes 1.0 bin 1, which leaves bin 0 for
/// durations of up to a nanosecond.
const FIRST: u64 = (1f64.to_bits() >> DROPPED_BITS) - 1;

/// The bin of the longest duration that an `i64` can hold.
pub(super) const LAST_BIN: u16 = 63 * 128 + 1;

/// Up to this many entries are kept as a plain list, before the histogram changes to an array of
/// counts. Most rows of a large answer have few events, and an array for each would waste memory.
const MOST_LISTED: usize = 48;

#[inline]
pub(crate) fn bin_of(length_ns: i64) -> u16 {
    match length_ns {
        ..=1 => 0,
        _ => ((((length_ns - 1) as f64).to_bits() >> DROPPED_BITS) - FIRST) as u16,
    }
}

/// The length in the middle of a bin.
pub(crate) fn middle_of(bin: u16) -> i64 {
    let edge = |bin: u16| f64::from_bits((u64::from(bin) + FIRST) << DROPPED_BITS).ceil();
    if bin == 0 { 1 } else { ((edge(bin) + 1.0 + edge(bin + 1)) / 2.0) as i64 }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Lengths {
    listed: Vec<Bin>,
    /// The count of each bin, starting with bin number `first`.
    counts: Vec<u64>,
    first: u16,
}

impl Lengths {
    #[inline]
    pub(crate) fn add(&mut self, (bin, count): Bin) {
        match self.counts.get_mut(usize::from(bin.wrapping_sub(self.first))) {
            Some(own) => *own = own.saturating_add(count),
            None => self.add_outside((bin, count)),
        }
    }

    fn add_outside(&mut self, (bin, count): Bin) {
        if self.counts.is_empty() && self.listed.len() < MOST_LISTED {
            return self.listed.push((bin, count));
        }
        // The array grows by whole doublings of 128 bins, so that it seldom has to grow again.
        let first = if self.counts.is_empty() { bin } else { bin.min(self.first) } & !127;
        let added = if self.counts.is_empty() { 0 } else { usize::from(self.first - first) };
        self.counts.splice(0..0, std::iter::repeat_n(0, added));
        self.counts.resize(self.counts.len().max(usize::from((bin | 127) + 1 - first)), 0);
        self.first = first;
        std::mem::take(&mut self.listed)
            .into_iter()
            .chain([(bin, count)])
            .for_each(|bin| self.add(bin));
    }

    /// The bins that hold anything, shortest first.
    pub(crate) fn bins(&self) -> Vec<Bin> {
        let counted = (self.first..).zip(self.counts.iter().copied());
        let mut bins: Vec<_> =
            counted.chain(self.listed.iter().copied()).filter(|bin| bin.1 > 0).collect();
        bins.sort_unstable();
        bins.dedup_by(|next, own| {
            own.1 = own.1.saturating_add(if next.0 == own.0 { next.1 } else { 0 });
            next.0 == own.0
        });
        bins
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_length_is_counted_within_half_a_percent(powers in prop::collection::vec(0f64..18.9, 0..200)) {
            let (mut lengths, mut expected) = (Lengths::default(), BTreeMap::new());
            for ns in powers.into_iter().map(|power| 10f64.powf(power) as i64) {
                let (bin, middle) = (bin_of(ns), middle_of(bin_of(ns)));
                prop_assert!(bin <= LAST_BIN && (middle - ns).abs() as f64 <= ns as f64 * 0.005, "{ns} {middle}");
                prop_assert_eq!((middle as u64).next_power_of_two(), (ns as u64).next_power_of_two());
                lengths.add((bin, 2));
                *expected.entry(bin).or_default() += 2;
            }
            prop_assert_eq!(lengths.bins(), Vec::from_iter(expected));
        }
    }
}
