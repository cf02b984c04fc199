//! The ratio of two estimates, with an interval that tells change from noise.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use crate::{Estimate, Interval};

/// One side of a comparison: an estimate, and how well its variance is itself known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measured {
    estimate: Estimate,
    /// How uncertain the variance itself is: Satterthwaite's sum of `variance² / degrees of
    /// freedom`, over the parts that [`Self::widen`] added.
    doubt: f64,
}

impl Measured {
    /// An estimate with its sampling variance, which the sampler knows.
    pub fn new(estimate: Estimate) -> Self {
        Self { estimate, doubt: 0.0 }
    }

    /// The estimate, with all the variance allowed for so far.
    pub fn estimate(&self) -> Estimate {
        self.estimate
    }

    /// The same measurement in another unit.
    pub fn scaled(self, factor: f64) -> Self {
        Self { estimate: self.estimate.scaled(factor), doubt: self.doubt * factor.powi(4) }
    }

    /// Adds `excess` to the variance. `units` is the number of slices or instances that it was
    /// measured from: the fewer they are, the more it widens the interval.
    pub fn widen(&mut self, excess: f64, units: usize) {
        if excess > 0.0 && units > 1 {
            self.estimate.variance += excess;
            self.doubt += excess * excess / (units - 1) as f64;
        }
    }

    /// `self / base`, with an interval that misses the true ratio with probability `risk`. If the
    /// base could be 0, the upper bound is infinite. If the base is 0, the estimate is infinite
    /// too.
    pub fn over(&self, base: &Self, risk: f64) -> Interval {
        let quantile = quantile(1.0 - risk / 2.0, [self, base]);
        let (top, bottom) = (&self.estimate, &base.estimate);
        let estimate = if top.sum == bottom.sum { 1.0 } else { top.sum / bottom.sum };
        let low = lower_bound(top, bottom, quantile).min(estimate);
        Interval { low, estimate, high: lower_bound(bottom, top, quantile).recip().max(estimate) }
    }
}

/// Student's quantile, with Welch's degrees of freedom for the two sides together.
fn quantile(probability: f64, sides: [&Measured; 2]) -> f64 {
    let (mut variance, mut doubt) = (0.0, 0.0);
    for side in sides.into_iter().filter(|side| side.estimate.sum > 0.0) {
        let relative = side.scaled(side.estimate.sum.recip());
        variance += relative.estimate.variance;
        doubt += relative.doubt;
    }
    match StudentsT::new(0.0, 1.0, (variance * variance / doubt).clamp(1.0, 1000.0)) {
        Ok(student) if doubt > 0.0 => student.inverse_cdf(probability),
        _ => Normal::standard().inverse_cdf(probability),
    }
}

/// The bound for a ratio of gamma variables, by Paulson's cube-root approximation to F. As in the
/// exact test of two Poisson counts, the divisor is credited with one more sample.
fn lower_bound(top: &Estimate, bottom: &Estimate, quantile: f64) -> f64 {
    let divisor = bottom.sum + bottom.next_weight;
    if top.sum <= 0.0 || divisor <= 0.0 {
        return if top.sum <= 0.0 { 0.0 } else { f64::INFINITY };
    }
    let top_spread = top.variance / top.sum.powi(2) / 9.0;
    let bottom_spread = (bottom.variance + bottom.next_weight.powi(2)) / divisor.powi(2) / 9.0;
    let (top_mean, bottom_mean) = (1.0 - top_spread, 1.0 - bottom_spread);
    let squared = quantile * quantile;
    let room = top_mean * top_mean - squared * top_spread;
    if top_mean <= 0.0 || bottom_mean <= 0.0 || room <= 0.0 {
        return 0.0;
    }
    let spread = (squared * (top_spread * bottom_mean.powi(2) + bottom_spread * room)).sqrt();
    top.sum / divisor * (room / (top_mean * bottom_mean + spread)).powi(3)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn count(events: f64) -> Measured {
        Measured::new(Estimate { sum: events, variance: events, next_weight: 1.0 })
    }

    #[test]
    fn poisson_counts_give_the_exact_conditional_interval() {
        for (top, bottom, low, high) in
            [(30.0, 10.0, 1.4278, 6.8795), (200.0, 100.0, 1.5652, 2.5688)]
        {
            let ratio = count(top).over(&count(bottom), 0.05);
            assert!((ratio.low / low - 1.0).abs() < 0.005, "{ratio:?}");
            assert!((ratio.high / high - 1.0).abs() < 0.005, "{ratio:?}");
        }
    }

    #[test]
    fn something_from_nothing_is_a_rise_only_with_enough_samples() {
        assert!(count(3.0).over(&count(0.0), 0.01).low < 1.0);
        let ratio = count(30.0).over(&count(0.0), 0.01);
        assert!(ratio.low > 1.0 && ratio.estimate.is_infinite(), "{ratio:?}");
    }

    #[test]
    fn certain_counts_give_a_certain_ratio() {
        let [top, bottom] = [30.0, 10.0].map(|sum| Measured::new(Estimate::certain(sum)));
        assert_eq!(top.over(&bottom, 0.01), Interval { low: 3.0, estimate: 3.0, high: 3.0 });
    }

    #[test]
    fn variance_seen_in_few_units_widens_the_interval_more() {
        let low = |units| {
            let mut side = count(10_000.0);
            side.widen(1e6, units);
            side.over(&count(10_000.0), 0.05).low
        };
        assert!(low(3) < 0.65 && (0.80..0.83).contains(&low(300)), "{} {}", low(3), low(300));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn bounds_are_ordered_and_swap_with_the_sides(
            sides in [(0u32..500, 0f64..1e5, 0usize..40), (0u32..500, 0f64..1e5, 0usize..40)],
            risk in 1e-7f64..0.1,
        ) {
            let [a, b] = sides.map(|(events, excess, units)| {
                let mut side = count(events.into());
                side.widen(excess, units);
                side
            });
            let (ratio, inverse) = (a.over(&b, risk), b.over(&a, risk));
            prop_assert!(0.0 <= ratio.low && ratio.low <= ratio.estimate && ratio.estimate <= ratio.high);
            prop_assert!((ratio.low - inverse.high.recip()).abs() <= ratio.low * 1e-9);
        }
    }
}
