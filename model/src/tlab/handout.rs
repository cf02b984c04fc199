//! Gives out one thread's weights, each part in its slice and under its estimator.
//!
//! The variances of records are added up as if independent, which would understate an error that
//! many records share, such as a *doubt* (see [`super`]). So part of a doubtful weight is emitted
//! as [`Estimator::TlabGuess`], whose systematic error grows in proportion to the total. That part
//! is just large enough for its systematic error to equal the doubt.

use super::timeline::Timeline;
use super::{Overflow, Weighed};
use crate::{Estimate, Estimator};

/// A smaller doubt than this is covered by the systematic error of every TLAB weight.
const LEAST_DOUBT: f64 = 0.03;

pub(super) struct Handout<'a, E> {
    pub emit: &'a mut E,
    pub timeline: Timeline,
}

impl<E: FnMut(Weighed)> Handout<'_, E> {
    /// Emits a weight, of which `seen` objects are certain. `doubt` is the standard error of the
    /// rest, as a share of the rest.
    #[inline(always)]
    pub fn give(&mut self, weighed: Weighed, seen: f64, doubt: f64) {
        if weighed.objects.sum <= seen || self.timeline.is_empty() && doubt < LEAST_DOUBT {
            (self.emit)(weighed);
        } else {
            self.give_in_parts(weighed, seen, doubt);
        }
    }

    #[inline(never)]
    fn give_in_parts(&mut self, weighed: Weighed, seen: f64, doubt: f64) {
        let Weighed { overflow, objects, .. } = weighed;
        let unseen = objects.sum - seen;
        let guessed = (doubt / Estimator::TlabGuess.systematic_error()).min(1.0);
        let guessed = if doubt < LEAST_DOUBT { 0.0 } else { guessed };
        // The parts' variances add up to that of the whole, since they are one draw.
        let part = |time_ns: i64, share: f64, estimator| {
            let objects =
                Estimate { sum: unseen * share, variance: objects.variance * share, ..objects };
            let overflow = Overflow { time_ns, ..overflow };
            Weighed { overflow, samples: 0, objects, estimator, ..weighed }
        };
        let mut own = Estimate { sum: seen, variance: 0.0, ..objects };
        let bytes = unseen * overflow.size.max(1) as f64;
        self.timeline.pour(bytes, overflow.time_ns, |time_ns, share| {
            let drawn = part(time_ns, share * (1.0 - guessed), Estimator::Tlab);
            if time_ns == overflow.time_ns {
                own.merge(&drawn.objects);
            } else if guessed < 1.0 {
                (self.emit)(drawn);
            }
            if guessed > 0.0 {
                (self.emit)(part(time_ns, share * guessed, Estimator::TlabGuess));
            }
        });
        if own.sum > 0.0 {
            (self.emit)(Weighed { objects: own, ..weighed });
        }
    }
}
