//! Judges how a row's bytes went from view to view, and whether that is a leak.
//!
//! Two views share the samples of every object that stayed alive, so their errors mostly cancel.
//! Their variances are still added as if they were independent, which errs on the side of a wider
//! interval.

use std::collections::BTreeMap;

use heapgauge_model::{AgeBucket, Estimate};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::history::Holding;
use crate::query::grouping::Merge;

const FEWEST_VIEWS: usize = 3;

/// A rise over less time than this is as likely to be one burst of work as a leak.
const SHORTEST_SECONDS: f64 = 15.0;

/// A leak's whole rise must exceed this many standard errors. The bar is high because many rows are
/// judged at once, and some would pass a lower one by chance.
const SURE: f64 = 3.0;

/// The standard errors on each side of a 95% interval.
const LIKELY: f64 = 1.96;

/// How old the bytes are. Ages are known to within a factor of two, and these are upper bounds.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, ToSchema)]
pub struct Ages {
    pub median_ns: u64,
    pub oldest_ns: u64,
}

/// A change in bytes, with its 95% interval. Of several instances, it is the sum.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, ToSchema)]
pub struct Change {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
    pub per_second: f64,
    /// In how many instances it rose as a leak does: through several views, and without levelling off.
    pub leaking: u64,
}

/// How one row's bytes went from view to view, in one instance.
pub(super) struct Course<'a> {
    times_ns: &'a [i64],
    holding: &'a Holding,
}

/// The ages and the growth of one row, added up over any number of instances.
#[derive(Default)]
pub(super) struct Courses {
    ages: BTreeMap<AgeBucket, f64>,
    rise: Option<Rise>,
    leaking: u64,
}

#[derive(Clone, Copy, Default)]
struct Rise {
    bytes: f64,
    variance: f64,
    per_second: f64,
}

impl<'a> Course<'a> {
    pub(super) fn new(times_ns: &'a [i64], holding: &'a Holding) -> Self {
        Self { times_ns, holding }
    }

    fn seconds(&self, from: usize, to: usize) -> f64 {
        (self.times_ns[to] - self.times_ns[from]) as f64 / 1e9
    }

    fn rise(&self, from: usize, to: usize) -> Rise {
        let [before, after]: [Estimate; 2] = [from, to].map(|view| self.holding.bytes[view]);
        let bytes = after.sum - before.sum;
        // A view with no sample of the row has no variance, yet could have missed as many bytes as
        // one sample stands for. The variance allows for that.
        let unseen = before.next_weight.max(after.next_weight).powi(2);
        let variance = before.variance + after.variance + unseen;
        Rise { bytes, variance, per_second: bytes / self.seconds(from, to) }
    }

    /// The index of the view that is nearest to this share of the way through the time. The first
    /// and last views are never chosen.
    fn view_near(&self, share: f64) -> usize {
        let last = self.times_ns.len() - 1;
        let distance =
            |view: &usize| (self.seconds(0, *view) - share * self.seconds(0, last)).abs();
        (1..last).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0)
    }

    fn is_leak(&self) -> bool {
        let last = self.times_ns.len().saturating_sub(1);
        if last + 1 < FEWEST_VIEWS || self.seconds(0, last) < SHORTEST_SECONDS {
            return false;
        }
        let (middle, late) = (self.view_near(0.5), self.view_near(0.75));
        let [whole, first_half, second_half, end] =
            [(0, last), (0, middle), (middle, last), (late, last)].map(|(a, b)| self.rise(a, b));
        let keeps_rising =
            first_half.bytes > 0.0 && second_half.bytes > LIKELY * second_half.error();
        // A cache rises like a leak until it is full. It is told apart by rising much more slowly
        // in the second half, or in the last quarter.
        let due_at_end = whole.per_second * self.seconds(late, last);
        let has_levelled = second_half.per_second < whole.per_second / 3.0
            || end.bytes + LIKELY * end.error() < due_at_end / 2.0;
        // A leak still holds the objects from when the row first appeared. A queue, or a cache that
        // evicts, holds only younger ones.
        let first = self.holding.bytes.iter().position(|bytes| bytes.sum > 0.0).unwrap_or(0);
        let keeps_the_old = (self.holding.oldest_ns())
            .is_none_or(|oldest_ns| oldest_ns as f64 / 1e9 >= self.seconds(first, last));
        whole.bytes > SURE * whole.error() && keeps_rising && !has_levelled && keeps_the_old
    }
}

impl Rise {
    fn error(self) -> f64 {
        self.variance.sqrt()
    }
}

impl From<Course<'_>> for Courses {
    fn from(course: Course<'_>) -> Self {
        let last = course.times_ns.len().saturating_sub(1);
        let rise = (last > 0).then(|| course.rise(0, last));
        Self { ages: course.holding.ages.clone(), rise, leaking: course.is_leak().into() }
    }
}

impl Courses {
    pub(super) fn ages(&self) -> Option<Ages> {
        let (half, mut younger) = (self.ages.values().sum::<f64>() / 2.0, 0.0);
        let reaches_half = |(_, bytes): &(&AgeBucket, &f64)| {
            younger += **bytes;
            younger >= half
        };
        let (median, _) = self.ages.iter().find(reaches_half)?;
        let oldest_ns = self.ages.keys().next_back()?.max_ns()?;
        Some(Ages { median_ns: median.max_ns()?, oldest_ns })
    }

    pub(super) fn change(&self) -> Option<Change> {
        let rise @ Rise { bytes, per_second, .. } = self.rise?;
        let (low, high) = (bytes - LIKELY * rise.error(), bytes + LIKELY * rise.error());
        Some(Change { estimate: bytes, low, high, per_second, leaking: self.leaking })
    }
}

impl Merge for Courses {
    const MOST_ROWS: usize = 50_000;

    fn merge(&mut self, other: &Self) {
        other.ages.iter().for_each(|(age, bytes)| *self.ages.entry(*age).or_default() += bytes);
        if let Some(more) = other.rise {
            let rise = self.rise.get_or_insert_default();
            rise.bytes += more.bytes;
            rise.variance += more.variance;
            rise.per_second += more.per_second;
        }
        self.leaking += other.leaking;
    }

    fn weight(&self) -> f64 {
        self.ages.values().sum()
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const SECOND: i64 = 1_000_000_000;

    /// In how many of 200 runs a row is called a leak. Ten objects are made each second, and each
    /// is sampled with a chance of 0.3. `is_alive(made, now)` says whether an object made at one
    /// second is still alive at another.
    fn called_a_leak(is_alive: fn(f64, f64) -> bool) -> usize {
        let times_ns = [20, 35, 50, 60, 80, 100].map(|second| second * SECOND);
        let run = |seed: &u64| {
            let (mut random, mut holding) = (SmallRng::seed_from_u64(*seed), Holding::default());
            let made = (0..1000).filter(|_| random.random_bool(0.3));
            let made: Vec<_> = made.map(|tenth| f64::from(tenth) / 10.0).collect();
            for now in times_ns.map(|ns| (ns / SECOND) as f64) {
                let mut bytes = Estimate::default();
                holding.ages.clear();
                for made in made.iter().filter(|made| **made < now && is_alive(**made, now)) {
                    bytes.merge(&Estimate::sampled(1.0 / 0.3));
                    holding.ages.insert(AgeBucket::of(((now - made) * 1e9) as u64), 1.0);
                }
                holding.bytes.push(bytes);
            }
            Course::new(&times_ns, &holding).is_leak()
        };
        (0..200).filter(run).count()
    }

    #[test]
    fn a_leak_is_told_from_whatever_has_a_limit() {
        assert_eq!(called_a_leak(|_, _| true), 200);
        let with_busy_garbage = |made: f64, now| made.fract() < 0.5 || now - made < 10.0;
        assert!(called_a_leak(with_busy_garbage) > 180);
        let bounded: [fn(f64, f64) -> bool; 5] = [
            |made, _| made < 45.0,
            |made, now| now - made < 45.0,
            |made, now| now - made < now / 4.0,
            |made, _| (62.0..78.0).contains(&made),
            |made, now| now - made < 5.0,
        ];
        assert_eq!(bounded.map(called_a_leak), [0; 5]);
    }
}
