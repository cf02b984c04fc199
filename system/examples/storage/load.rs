//! The standard load: one JVM that gives 2,000 allocation samples a second from 16 threads, over
//! 2,000 stacks of about 40 frames (Zipf, exponent 1) and 200 classes, a third of them arrays.

use std::ops::Range;

use heapgauge_model::*;
use rand::distr::weighted::WeightedIndex;
use rand::prelude::*;
use rand::rngs::SmallRng;

pub const SAMPLES_PER_SLICE: usize = 10_000;
pub const SLICES_PER_HOUR: i64 = 720;

/// 2026-01-01, so that every hour of the load has ended.
pub const START_NS: i64 = 1_767_225_600_000_000_000;

const STACKS: usize = 2000;
const CLASSES: usize = 200;
const THREADS: usize = 16;

/// The code that the JVMs of one service run.
pub struct Program {
    sites: Vec<Site>,
    popularity: WeightedIndex<f64>,
    threads: Vec<Name>,
}

pub struct Site {
    pub stack: Stack,
    pub class: Name,
    /// `None` for an array.
    size: Option<u64>,
}

/// One sample, with the index of its site and thread.
pub struct Drawn {
    pub time_ns: i64,
    pub site: usize,
    pub thread: usize,
    pub size: u64,
    pub weight: f64,
}

impl Program {
    /// Another seed gives other stacks.
    pub fn new(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let frame = |random: &mut SmallRng| {
            let (class, method) = (random.random_range(0..600), random.random_range(0..8));
            let function =
                format!("com.example.shop.module{}.Type{class}.method{method}", class % 30);
            Frame { function: Name::new(&function), line: method * 40 + random.random_range(1..4) }
        };
        // As in real code, a stack shares its outer frames with another, and has a few of its own.
        let mut paths: Vec<Vec<Frame>> = vec![(0..40).map(|_| frame(&mut random)).collect()];
        while paths.len() < STACKS {
            let mut path = paths.choose(&mut random).unwrap().clone();
            let depth = random.random_range(32..=48);
            path.truncate(depth - random.random_range(1..=8));
            path.resize_with(depth, || frame(&mut random));
            paths.push(path);
        }
        let site = |mut path: Vec<Frame>| {
            path.reverse();
            let class = random.random_range(0..CLASSES);
            let size = (class % 3 != 0).then_some(16 + 8 * (class as u64 % 12));
            let name = format!("com.example.shop.Value{class}{}", size.map_or("[]", |_| ""));
            Site { stack: Stack::new(path, false), class: Name::new(&name), size }
        };
        Self {
            sites: paths.into_iter().map(site).collect(),
            popularity: WeightedIndex::new((1..=STACKS).map(|rank| 1.0 / rank as f64)).unwrap(),
            threads: (0..THREADS).map(|index| Name::new(&format!("worker-{index}"))).collect(),
        }
    }

    /// So many samples in a range of time, in order.
    pub fn draw(&self, seed: u64, time: Range<i64>, samples: usize) -> impl Iterator<Item = Drawn> {
        let mut random = SmallRng::seed_from_u64(seed ^ time.start as u64);
        (0..samples as i64).map(move |index| {
            let site = self.popularity.sample(&mut random);
            let array =
                |random: &mut SmallRng| 16 + 8 * 2f64.powf(random.random_range(0.0..4.0)) as u64;
            let size = self.sites[site].size.unwrap_or_else(|| array(&mut random));
            Drawn {
                time_ns: time.start + (time.end - time.start) / samples as i64 * index,
                site,
                thread: random.random_range(0..THREADS),
                size,
                weight: random.random_range(256e3..768e3) / size as f64,
            }
        })
    }

    /// The batch with this number, which covers `time`, as the real batcher makes it.
    pub fn batch(&self, jvm: &Instance, sequence: u32, time: Range<i64>, samples: usize) -> Batch {
        let mut batcher = Batcher::default();
        let (start_ns, end_ns) = (time.start, time.end);
        batcher.span(Span { start_ns, end_ns, duty_cycle: 1.0, ..Span::default() });
        for drawn in self.draw(Name::new(&jvm.id).id(), time, samples) {
            let (site, objects) = (&self.sites[drawn.site], Estimate::sampled(drawn.weight));
            batcher.sample(&Sample {
                time_ns: drawn.time_ns,
                stack: &site.stack,
                class: &site.class,
                thread: &self.threads[drawn.thread],
                size: SizeBucket::of(drawn.size),
                objects,
                bytes: objects.scaled(drawn.size as f64),
                estimator: Estimator::Tlab,
                trust: Trust::empty(),
            });
        }
        let [records] = batcher.take().try_into().expect("a slice of this load fits one batch");
        Batch { name: BatchName::new(Origin::Run(1), sequence), instance: jvm.clone(), records }
    }

    /// The batch of the standard load's slice with this number.
    pub fn slice(&self, jvm: &Instance, slice: i64) -> Batch {
        self.batch(jvm, slice as u32, slices(slice..slice + 1), SAMPLES_PER_SLICE)
    }

    pub fn site(&self, index: usize) -> &Site {
        &self.sites[index]
    }
}

/// The time of the slices with these numbers.
pub fn slices(numbers: Range<i64>) -> Range<i64> {
    START_NS + numbers.start * SLICE_NS..START_NS + numbers.end * SLICE_NS
}

pub fn jvm(service: &str, number: usize) -> Instance {
    let (service, id) = (service.into(), format!("jvm-{number}"));
    Instance { service, id, labels: Default::default(), started_ns: START_NS, end: None }
}
