//! Weighted sums and their confidence intervals.

use statrs::distribution::{ContinuousCDF, Gamma};

/// An estimate of a count, in a form that can be merged with others and still give an interval.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    /// The sum of the samples' weights.
    pub sum: f64,
    /// The variance of that sum.
    pub variance: f64,
    /// The largest weight that one more sample could have had. It allows for what sampling missed
    /// altogether, and is 0 when nothing can have been missed.
    pub next_weight: f64,
}

/// An estimate with its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The lower bound.
    pub low: f64,
    /// The best single figure.
    pub estimate: f64,
    /// The upper bound.
    pub high: f64,
}

impl Estimate {
    /// A count that is known, not sampled.
    pub fn certain(count: f64) -> Self {
        Self { sum: count, variance: 0.0, next_weight: 0.0 }
    }

    /// One object that was sampled with probability `1 / weight`, independently of the others.
    pub fn sampled(weight: f64) -> Self {
        Self { sum: weight, variance: weight * (weight - 1.0), next_weight: weight }
    }

    /// The same estimate in another unit: objects of one size become bytes, for example.
    pub fn scaled(self, factor: f64) -> Self {
        Self {
            sum: self.sum * factor,
            variance: self.variance * factor * factor,
            next_weight: self.next_weight * factor,
        }
    }

    /// Adds an estimate made from other samples.
    #[inline]
    pub fn merge(&mut self, other: &Self) {
        self.sum += other.sum;
        self.variance += other.variance;
        self.next_weight = self.next_weight.max(other.next_weight);
    }

    /// The 95% gamma interval (Fay and Feuer's, for a weighted sum of rare events).
    ///
    /// Unlike a normal interval, it stays positive and keeps its coverage down to a few samples.
    /// `seen` is the amount that is known to have happened, and neither bound goes below it.
    pub fn interval(&self, seen: f64) -> Interval {
        let Self { sum, variance, next_weight } = *self;
        let low = gamma_quantile(Tail::Lower, sum, variance);
        let high = gamma_quantile(Tail::Upper, sum + next_weight, variance + next_weight.powi(2));
        let estimate = sum.max(seen);
        Interval { low: low.min(sum).max(seen), estimate, high: high.max(estimate) }
    }
}

#[derive(Clone, Copy)]
enum Tail {
    Lower,
    Upper,
}

/// The 2.5% or 97.5% point of the gamma distribution with this mean and variance.
fn gamma_quantile(tail: Tail, mean: f64, variance: f64) -> f64 {
    if mean <= 0.0 || variance <= 0.0 {
        return mean;
    }
    let (probability, z) = match tail {
        Tail::Lower => (0.025, -1.959_963_984_540_054),
        Tail::Upper => (0.975, 1.959_963_984_540_054),
    };
    // The shape is the effective number of samples. It is kept above 0.05, because the solver for
    // the quantile is unreliable for smaller shapes.
    let shape = (mean / variance * mean).max(0.05);
    if shape < 100.0
        && let Ok(gamma) = Gamma::new(shape, 1.0)
    {
        return mean * gamma.inverse_cdf(probability) / shape;
    }
    // From a shape of 100 on, Wilson and Hilferty's approximation is within 0.01%, and needs no
    // iteration.
    let spread = 1.0 / (9.0 * shape);
    mean * (1.0 - spread + z * spread.sqrt()).powi(3)
}

/// How many objects one sample of this size stands for, if the sampler picks bytes at random, one in
/// every `interval_bytes` on average.
pub fn poisson_weight(bytes: u64, interval_bytes: f64) -> f64 {
    let probability = -(-(bytes.max(1) as f64) / interval_bytes).exp_m1();
    probability.recip()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn equal_weights_give_the_exact_poisson_limits() {
        for (count, low, high) in [
            (0.0, 0.0, 3.6889),
            (1.0, 0.025318, 5.5716),
            (10.0, 4.7954, 18.390),
            (99.0, 80.462, 120.53),
            (100.0, 81.364, 121.63),
            (1000.0, 938.97, 1063.95),
        ] {
            let interval = Estimate { sum: count, variance: count, next_weight: 1.0 }.interval(0.0);
            assert!((interval.low - low).abs() <= low * 1e-4, "{count}: {interval:?}");
            assert!((interval.high - high).abs() <= high * 1e-4, "{count}: {interval:?}");
        }
    }

    #[test]
    fn a_certain_count_has_no_width() {
        let interval = Estimate::certain(42.0).interval(42.0);
        assert_eq!(interval, Interval { low: 42.0, estimate: 42.0, high: 42.0 });
    }

    #[test]
    fn what_was_seen_is_a_lower_bound() {
        let interval = Estimate { sum: 2.0, variance: 4.0, next_weight: 2.0 }.interval(5.0);
        assert_eq!((interval.low, interval.estimate), (5.0, 5.0));
    }

    #[test]
    fn intervals_cover_a_population_with_mixed_weights() {
        let mut random = SmallRng::seed_from_u64(1);
        let population = [(2000, 200.0), (300, 10.0), (20, 1.5)];
        let covers = (0..1000).filter(|_| {
            let mut estimate = Estimate::default();
            for (count, weight) in population {
                let hits = (0..count).filter(|_| random.random_bool(1.0 / weight));
                hits.for_each(|_| estimate.merge(&Estimate::sampled(weight)));
            }
            let interval = estimate.interval(0.0);
            (interval.low..=interval.high).contains(&2320.0)
        });
        let covered = covers.count();
        assert!((940..=985).contains(&covered), "{covered} of 1000");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn bounds_are_finite_and_ordered(exponents in [-30f64..30.0, -60f64..60.0, -30f64..30.0]) {
            let [sum, variance, next_weight] = exponents.map(|exponent| 10f64.powf(exponent));
            let interval = Estimate { sum, variance, next_weight }.interval(0.0);
            prop_assert!(0.0 <= interval.low && interval.low <= interval.estimate);
            prop_assert!(interval.estimate <= interval.high && interval.high.is_finite());
        }
    }
}
