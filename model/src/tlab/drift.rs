//! The uncertainty of sampling only part of the time.
//!
//! A thread's counter gives the bytes of the time that was not sampled, but not their *mix*: how
//! they divide among sites and sizes. How far the mix moves from one window to the next shows how
//! far it may have moved unobserved. A steady program therefore adds nothing to its variance, and
//! one that runs in phases adds a great deal.

use std::collections::BTreeMap;

use super::Overflow;
use crate::Estimate;

/// A change in the mix counts only beyond this many standard errors of the sampling noise.
const SIGNIFICANCE: f64 = 3.0;

/// The mix of the last window that was sampled part of the time.
#[derive(Debug, Default)]
pub(super) struct Drift {
    previous: Option<Mix>,
}

/// Bytes by site, and by size. Sizes reveal a change that is spread thinly over many sites.
#[derive(Debug, Default)]
struct Mix {
    groups: [BTreeMap<u64, Estimate>; 2],
    bytes: f64,
}

/// What grew from one window to the next.
#[derive(Debug, Default)]
pub(super) struct Shift {
    /// For each grouping, the share of each group's bytes that is new, and all the new bytes.
    growth: [(BTreeMap<u64, f64>, f64); 2],
}

fn groups(overflow: &Overflow) -> [u64; 2] {
    [overflow.site.into(), overflow.size.min(1024)]
}

impl Drift {
    /// Compares a window's overflows and their weights with those of the last.
    pub fn compare(
        &mut self,
        weighed: impl Iterator<Item = (Overflow, f64)> + Clone,
        duty_cycle: f64,
    ) -> Shift {
        if duty_cycle >= 1.0 {
            self.previous = None;
            return Shift::default();
        }
        let mix = Mix::of(weighed.clone());
        if mix.bytes == 0.0 {
            return Shift::default();
        }
        // The first window has no predecessor, so it is compared with its own first half.
        let previous = self.previous.take().unwrap_or_else(|| {
            let times = weighed.clone().map(|(overflow, _)| overflow.time_ns);
            let middle = times.clone().min().unwrap_or(0).midpoint(times.max().unwrap_or(0));
            Mix::of(weighed.filter(|(overflow, _)| overflow.time_ns <= middle))
        });
        let growth = [0, 1].map(|by| mix.growth(&previous, by, 1.0 - duty_cycle));
        self.previous = Some(mix);
        Shift { growth }
    }
}

impl Mix {
    fn of(weighed: impl Iterator<Item = (Overflow, f64)>) -> Self {
        let mut mix = Self::default();
        for (overflow, weight) in weighed {
            let bytes = Estimate::sampled(weight).scaled(overflow.size as f64);
            mix.bytes += bytes.sum;
            for (sums, group) in mix.groups.iter_mut().zip(groups(&overflow)) {
                sums.entry(group).or_default().merge(&bytes);
            }
        }
        mix
    }

    /// The share of each group's bytes that is new since `previous`, and the new bytes of the
    /// unobserved time. A group that shrank may have no samples left whose variance could be
    /// widened, so the groups that grew carry the uncertainty of the whole change.
    fn growth(&self, previous: &Self, by: usize, unobserved: f64) -> (BTreeMap<u64, f64>, f64) {
        let (mut shares, mut new_bytes) = (BTreeMap::new(), 0.0);
        for (&group, now) in &self.groups[by] {
            let before = previous.groups[by].get(&group).copied().unwrap_or_default();
            let before = before.scaled(self.bytes / previous.bytes.max(1.0));
            let noise = SIGNIFICANCE.powi(2) * (now.variance + before.variance);
            let grown = ((now.sum - before.sum).max(0.0).powi(2) - noise).max(0.0).sqrt();
            if grown > 0.0 {
                shares.insert(group, grown / now.sum);
                new_bytes += grown * unobserved;
            }
        }
        (shares, new_bytes)
    }
}

impl Shift {
    /// Adds this sample's part of the drift to its variance. The groups that grew did so in one
    /// change of phase, so their errors are treated as fully correlated.
    #[inline]
    pub fn widen(&self, overflow: &Overflow, objects: &mut Estimate) {
        if self.growth.iter().all(|(shares, _)| shares.is_empty()) {
            return;
        }
        let mut variance = 0f64;
        for ((shares, new_bytes), group) in self.growth.iter().zip(groups(overflow)) {
            if let Some(share) = shares.get(&group) {
                let new_objects = new_bytes / overflow.size.max(1) as f64;
                variance = variance.max(share * objects.sum * new_objects);
            }
        }
        objects.variance += variance;
    }
}
