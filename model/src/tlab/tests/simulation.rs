//! An allocator that follows HotSpot's rules, and knows what it allocated.

use std::ops::Range;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::Total;
use crate::tlab::*;

pub const RESERVE: u64 = 576;
pub const EQUAL_BYTES: [(u64, u64); 4] = [(24, 341), (128, 64), (1024, 8), (8192, 1)];

/// One thread that allocates a byte a nanosecond.
pub struct Simulation {
    pub weigher: Weigher,
    pub random: SmallRng,
    pub now_ns: i64,
    pub free: u64,
    pub waste_limit: u64,
    pub tlab_size: u64,
    /// Each collection picks the size of the next TLABs from these.
    pub tlab_words: Range<u64>,
    pub largest_tlab: u64,
    pub next_collection_ns: i64,
    pub reporting: bool,
    pub counters: bool,
    pub truth: BTreeMap<u64, f64>,
    pub estimates: BTreeMap<u64, Total>,
    pub trust: Trust,
}

impl Simulation {
    pub fn new(seed: u64) -> Self {
        let mut weigher = Weigher::new(RESERVE);
        weigher.allocated(1, 0, 0);
        Self {
            weigher,
            random: SmallRng::seed_from_u64(seed),
            now_ns: 0,
            free: 0,
            waste_limit: 0,
            tlab_size: 0,
            tlab_words: 2500..3000,
            largest_tlab: 32 << 10,
            next_collection_ns: 0,
            reporting: true,
            counters: true,
            truth: BTreeMap::new(),
            estimates: BTreeMap::new(),
            trust: Trust::empty(),
        }
    }

    pub fn allocate(&mut self, size: u64) {
        if self.now_ns >= self.next_collection_ns {
            self.weigher.retire_all(self.now_ns + 1);
            self.free = 0;
            self.tlab_size = self.random.random_range(self.tlab_words.clone()) * 8;
            self.next_collection_ns = self.now_ns + self.random.random_range(900_000..1_100_000);
        }
        *self.truth.entry(size).or_default() += 1.0;
        self.now_ns += size as i64;
        if size <= self.free {
            self.free -= size;
            return;
        }
        let mut tlab_size = 0;
        if self.free > self.waste_limit {
            self.waste_limit += 1;
        } else if size + RESERVE > self.largest_tlab {
            self.free = 0;
        } else {
            tlab_size = (self.tlab_size + size).min(self.largest_tlab);
            self.free = tlab_size - size - RESERVE;
            self.waste_limit = self.tlab_size / 64;
        }
        if self.reporting {
            let (time_ns, tlab_size, site) = (self.now_ns, tlab_size as u32, size as u32);
            self.weigher.overflow(1, Overflow { time_ns, size, tlab_size, site });
        }
    }

    /// Allocates from a mix of sizes and their frequencies, each object chosen at random.
    pub fn shuffled(&mut self, mix: &[(u64, u64)], bytes: i64) {
        let deck: Vec<u64> = mix.iter().flat_map(|&(size, n)| (0..n).map(move |_| size)).collect();
        let end_ns = self.now_ns + bytes;
        while self.now_ns < end_ns {
            let size = deck[self.random.random_range(0..deck.len())];
            self.allocate(size);
        }
    }

    /// Allocates all the objects of each size in order, and repeats that as a loop.
    pub fn periodic(&mut self, mix: &[(u64, u64)], bytes: i64) {
        let end_ns = self.now_ns + bytes;
        while self.now_ns < end_ns {
            mix.iter().for_each(|&(size, count)| (0..count).for_each(|_| self.allocate(size)));
        }
    }

    pub fn close(&mut self, duty_cycle: f64, last: bool) {
        if self.counters {
            self.weigher.allocated(1, self.now_ns, self.now_ns as u64);
        }
        self.weigher.close(Window { end_ns: self.now_ns, duty_cycle, last }, |weighed| {
            let total = self.estimates.entry(weighed.overflow.size).or_default();
            total.add(&weighed.objects, weighed.estimator);
            if weighed.objects.sum > 1.0 {
                self.trust |= weighed.trust;
            }
        });
    }

    #[track_caller]
    pub fn assert_within(&self, tolerance: f64) {
        for (size, truth) in &self.truth {
            let ratio = self.estimates[size].estimate.sum / truth;
            assert!((ratio - 1.0).abs() < tolerance, "{size} B: {ratio} of the truth");
        }
    }

    pub fn covered(&self) -> usize {
        let covers = |(size, truth): &(&u64, &f64)| {
            let interval = self.estimates.get(size).copied().unwrap_or_default().interval(0.0);
            (interval.low..=interval.high).contains(truth)
        };
        self.truth.iter().filter(covers).count()
    }
}
