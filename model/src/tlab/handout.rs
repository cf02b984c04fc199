//! Gives out one thread's weights, each part in its slice and under its estimator.
//!
//! An error that many records share cannot go in their variances, which add up as if independent.
//! So a part of a doubtful weight is given as [`Estimator::TlabGuess`], whose error adds up as it
//! is. The part is just large enough for that error to equal the doubt.

use std::collections::BTreeMap;

use super::Weighed;
use super::timeline::Timeline;
use crate::{Estimate, Estimator, slice_start};

/// A smaller doubt than this is covered by the systematic error of every TLAB weight.
const LEAST_DOUBT: f64 = 0.03;

pub(super) struct Handout<E> {
    emit: E,
    timeline: Timeline,
    /// The guessed parts, merged by slice, site and size.
    guesses: BTreeMap<(i64, u32, u64), Weighed>,
}

impl<E: FnMut(Weighed)> Handout<E> {
    pub fn new(timeline: Timeline, emit: E) -> Self {
        Self { emit, timeline, guesses: BTreeMap::new() }
    }

    /// Gives a weight, of which `seen` objects are sure. `doubt` is the standard error of the rest,
    /// as a share of it.
    #[inline]
    pub fn give(&mut self, weighed: Weighed, seen: f64, doubt: f64) {
        if weighed.objects.sum <= seen || self.timeline.is_empty() && doubt < LEAST_DOUBT {
            (self.emit)(weighed);
        } else {
            self.give_in_parts(weighed, seen, doubt);
        }
    }

    fn give_in_parts(&mut self, weighed: Weighed, seen: f64, doubt: f64) {
        let Weighed { overflow, objects, .. } = weighed;
        if seen > 0.0 {
            let objects = Estimate { sum: seen, variance: 0.0, ..objects };
            (self.emit)(Weighed { objects, ..weighed });
        }
        let unseen = objects.sum - seen;
        let guessed = (doubt / Estimator::TlabGuess.systematic_error()).min(1.0);
        let guessed = if doubt < LEAST_DOUBT { 0.0 } else { guessed };
        let bytes = unseen * overflow.size.max(1) as f64;
        self.timeline.pour(bytes, overflow.time_ns, |time_ns, share| {
            // The parts' variances add up to that of the whole, since they are one draw.
            let part = |share: f64, estimator| {
                let (sum, variance) = (unseen * share, objects.variance * share);
                let objects = Estimate { sum, variance, ..objects };
                let overflow = super::Overflow { time_ns, ..overflow };
                Weighed { overflow, samples: 0, objects, estimator, ..weighed }
            };
            if guessed < 1.0 {
                (self.emit)(part(share * (1.0 - guessed), Estimator::Tlab));
            }
            if guessed > 0.0 {
                let guess = part(share * guessed, Estimator::TlabGuess);
                self.guesses
                    .entry((slice_start(time_ns), overflow.site, overflow.size))
                    .and_modify(|known| known.objects.merge(&guess.objects))
                    .or_insert(guess);
            }
        });
    }

    pub fn finish(self) {
        self.guesses.into_values().for_each(self.emit);
    }
}
