//! The samples that are being followed until they are freed, and how their number is limited
//! without bias.
//!
//! When samples are given up at random, each one that stays has its weight divided by its chance of
//! staying. That chance is fixed before the draw, so every sum keeps its expected value.

use super::random::Random;

/// Objects from this size on count against [`LARGE_BYTES`].
const LARGE_OBJECT_BYTES: u64 = 16 << 10;

/// Once this many bytes of large objects have been sampled lately, further large ones are followed
/// only with a probability.
const LARGE_BYTES: f64 = (4 << 20) as f64;

/// The time constant with which the count of recently sampled large bytes decays.
const LATELY_NS: f64 = 2e9;

pub struct Held<T> {
    pub samples: Vec<Followed<T>>,
    random: Random,
    /// The bytes of large objects that were sampled lately. `None` unless the collector keeps
    /// followed objects alive while they are young.
    large_bytes: Option<f64>,
}

pub struct Followed<T> {
    /// How many objects it stands for.
    pub objects: f64,
    pub bytes: u64,
    pub item: T,
}

impl<T> Held<T> {
    pub fn new(seed: u64, keeps_young: bool) -> Self {
        let large_bytes = keeps_young.then_some(0.0);
        Self { samples: Vec::new(), random: Random::new(seed), large_bytes }
    }

    /// Starts to follow a sample, or returns its item if it is not followed. Nearly every large
    /// object is sampled. Under a collector that keeps followed objects alive, following them all
    /// would fill the heap with garbage.
    pub fn admit(&mut self, mut sample: Followed<T>) -> Result<&Followed<T>, T> {
        if let Some(lately) = &mut self.large_bytes
            && sample.bytes >= LARGE_OBJECT_BYTES
        {
            let chance = LARGE_BYTES / lately.max(LARGE_BYTES);
            *lately += sample.bytes as f64;
            if !self.random.chance(chance) {
                return Err(sample.item);
            }
            sample.objects /= chance;
        }
        Ok(self.samples.push_mut(sample))
    }

    pub fn pass(&mut self, time_ns: u64) {
        if let Some(lately) = &mut self.large_bytes {
            *lately *= (-(time_ns as f64) / LATELY_NS).exp();
        }
    }

    /// Gives up about a quarter of the samples, mostly those that stand for the fewest bytes.
    /// Returns their items, and the least number of bytes that each remaining sample now stands
    /// for.
    pub fn thin(&mut self) -> (Vec<T>, f64) {
        let floor = self.floor_that_keeps(0.75 * self.samples.len() as f64);
        let released = self.samples.extract_if(.., |sample| {
            let chance = sample.weight() / floor;
            sample.objects = sample.objects.max(floor / sample.bytes as f64);
            !self.random.chance(chance)
        });
        (released.map(|sample| sample.item).collect(), floor)
    }

    /// Finds the floor at which `count` samples are expected to stay. A sample's chance of staying
    /// is its weight divided by the floor, and at most 1.
    fn floor_that_keeps(&self, mut count: f64) -> f64 {
        let mut weights: Vec<_> = self.samples.iter().map(Followed::weight).collect();
        weights.sort_unstable_by(f64::total_cmp);
        let mut sum: f64 = weights.iter().sum();
        while let Some(certain) = weights.pop_if(|weight| count > 1.0 && *weight > sum / count) {
            (sum, count) = (sum - certain, count - 1.0);
        }
        sum / count
    }
}

impl<T> Followed<T> {
    fn weight(&self) -> f64 {
        self.objects * self.bytes as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes_of(held: &Held<usize>, site: usize) -> f64 {
        held.samples.iter().filter(|sample| sample.item == site).map(Followed::weight).sum()
    }

    #[test]
    fn thinning_favours_neither_old_nor_new_and_keeps_what_is_huge() {
        let mut held = Held::new(1, false);
        assert!(held.admit(Followed { objects: 1.0, bytes: 1 << 30, item: 4 }).is_ok());
        for index in 0..400_000 {
            let (site, bytes) = (index / 100_000, 16 << (index % 8));
            let sample = Followed { objects: 5e5 / bytes as f64, bytes, item: site };
            assert!(held.admit(sample).is_ok());
            if held.samples.len() > 16_000 {
                assert!(held.thin().0.len().abs_diff(4000) < 300);
            }
        }
        for site in 0..4 {
            let ratio = bytes_of(&held, site) / 5e10;
            assert!((ratio - 1.0).abs() < 0.05, "{site}: {ratio}");
        }
        assert_eq!(bytes_of(&held, 4), f64::from(1 << 30));
    }

    #[test]
    fn a_stream_of_large_objects_is_followed_in_part_and_counted_in_full() {
        let mut held = Held::new(1, true);
        for _ in 0..600_000 {
            let _ = held.admit(Followed { objects: 1.0, bytes: 1 << 20, item: 0 });
            held.pass(1_000_000);
        }
        assert!(held.samples.len() < 1500, "{}", held.samples.len());
        let ratio = bytes_of(&held, 0) / (600_000u64 << 20) as f64;
        assert!((ratio - 1.0).abs() < 0.1, "{ratio}");
    }
}
