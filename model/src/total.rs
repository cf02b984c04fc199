//! The sum of many records' estimates.

use crate::{Estimate, Estimator, Interval};

/// Adds up estimates from any estimators, and gives an interval that allows for both their
/// sampling error and their [systematic error](Estimator::systematic_error).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Total {
    /// The merged estimates.
    pub estimate: Estimate,
    /// The systematic part of the standard error. All records err in the same direction, so their
    /// errors add up directly, and not as squares.
    systematic: f64,
}

impl Total {
    /// Adds one record's estimate.
    #[inline]
    pub fn add(&mut self, estimate: &Estimate, estimator: Estimator) {
        self.estimate.merge(estimate);
        if estimate.variance > 0.0 {
            self.systematic += estimate.sum * estimator.systematic_error();
        }
    }

    /// Adds another total.
    pub fn merge(&mut self, other: &Self) {
        self.estimate.merge(&other.estimate);
        self.systematic += other.systematic;
    }

    /// The estimate, with the systematic error in its variance.
    pub fn with_all_error(&self) -> Estimate {
        Estimate { variance: self.estimate.variance + self.systematic.powi(2), ..self.estimate }
    }

    /// See [`Estimate::interval`].
    pub fn interval(&self, seen: f64) -> Interval {
        self.with_all_error().interval(seen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_samples_narrow_only_the_sampling_error() {
        let half_width = |estimator| {
            let mut total = Total::default();
            (0..1_000_000).for_each(|_| total.add(&Estimate::sampled(1000.0), estimator));
            let Interval { low, estimate, high } = total.interval(0.0);
            (high - low) / 2.0 / estimate
        };
        assert!((half_width(Estimator::Poisson) - 0.00196).abs() < 0.00001);
        assert!((half_width(Estimator::Tlab) - 0.03925).abs() < 0.0001);
    }
}
