//! The standard load: one JVM that gives 2,000 allocation samples a second from 16 threads, over
//! 2,000 stacks of about 40 frames (Zipf, exponent 1) and 200 classes, a third of them arrays. It
//! also has two G1 collections a second, 96 readings a slice, and 200 lock waits a second at 50
//! stacks.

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
const LOCK_STACKS: usize = 50;

const COLLECTION_EVERY_NS: i64 = 500_000_000;

/// One lock wait for so many samples.
const SAMPLES_PER_WAIT: usize = 10;

/// What the agent reads once a slice, with each one's level and how far it moves.
const GAUGES: [(&str, f64, f64); 16] = [
    ("rss_bytes", 9e8, 2e7),
    ("rss_file_bytes", 3e7, 1e5),
    ("swap_bytes", 0.0, 0.0),
    ("os_threads", 60.0, 3.0),
    ("java_threads", 40.0, 3.0),
    ("direct_buffer_bytes", 4e6, 1e6),
    ("heap_used_bytes", 3e8, 2e8),
    ("heap_committed_bytes", 7e8, 0.0),
    ("heap_max_bytes", 1e9, 0.0),
    ("metaspace_committed_bytes", 6e7, 0.0),
    ("native_outstanding_bytes", 5e7, 1e6),
    ("native_retained_bytes", 2e7, 1e6),
    ("unexplained_bytes", 9e7, 1e7),
    ("container_memory_bytes", 1e9, 2e7),
    ("container_working_set_bytes", 9e8, 2e7),
    ("container_memory_limit_bytes", 2e9, 0.0),
];

/// The counters that the agent reads once a slice, with each one's rise a second.
const COUNTERS: [(&str, &str, f64); 10] = [
    ("gc_collections", "young", 2.0),
    ("gc_collections", "old", 0.0),
    ("gc_collections", "concurrent", 0.01),
    ("gc_collection_time_ns", "young", 1.23456e7),
    ("gc_collection_time_ns", "old", 0.0),
    ("gc_collection_time_ns", "concurrent", 1.23456e4),
    ("container_oom_kills", "", 0.0),
    ("container_cpu_periods", "", 10.0),
    ("container_cpu_throttled_periods", "", 0.01),
    ("container_cpu_throttled_ns", "", 1.23456e5),
];

/// The code that the JVMs of one service run.
pub struct Program {
    sites: Vec<Site>,
    popularity: WeightedIndex<f64>,
    threads: Vec<Name>,
}

pub struct Site {
    pub stack: Stack,
    pub class: Name,
    /// The size of the site's objects, or `None` for an array, whose size varies.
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
        let seed = Name::new(&jvm.id).id();
        let mut random = SmallRng::seed_from_u64(!seed ^ start_ns as u64);
        add_collections(&mut batcher, time.clone(), &mut random);
        add_readings(&mut batcher, start_ns + SLICE_NS / 5, &mut random);
        for (index, drawn) in self.draw(seed, time, samples).enumerate() {
            if index % SAMPLES_PER_WAIT == 0 {
                batcher.lock(self.wait(&drawn, &mut random));
            }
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

    /// A wait of 1 ms, the usual threshold, and on average 2 ms more.
    fn wait(&self, drawn: &Drawn, random: &mut SmallRng) -> LockWait {
        let Site { stack, class, .. } = &self.sites[drawn.site % LOCK_STACKS];
        LockWait {
            kind: [LockKind::Monitor, LockKind::Park][drawn.site % 2],
            start_ns: drawn.time_ns + random.random_range(0..400_000),
            duration_ns: (1e6 - 2e6 * random.random_range(1e-9f64..1.0).ln()) as u64,
            class: class.clone(),
            stack: stack.clone(),
            thread: self.threads[drawn.thread].clone(),
            owner: self.threads.choose(random).cloned().filter(|_| drawn.site.is_multiple_of(2)),
        }
    }

    /// The batch of the standard load's slice with this number.
    pub fn slice(&self, jvm: &Instance, slice: i64) -> Batch {
        self.batch(jvm, slice as u32, slices(slice..slice + 1), SAMPLES_PER_SLICE)
    }

    pub fn site(&self, index: usize) -> &Site {
        &self.sites[index]
    }
}

/// Each collection is a pause, a cycle and seven readings, as the JFR reader gives them for G1.
fn add_collections(batcher: &mut Batcher, time: Range<i64>, random: &mut SmallRng) {
    for due_ns in time.step_by(COLLECTION_EVERY_NS as usize) {
        let start_ns = due_ns + random.random_range(0..COLLECTION_EVERY_NS * 4 / 5);
        let pause_ns = (3e6 * 2f64.powf(random.random_range(0.0..3.0))) as u64;
        let [before_bytes, after_bytes] = [(4e8, 5e8), (1e8, 1.3e8)]
            .map(|(low, high)| random.random_range::<f64, _>(low..high) as u64 & !7);
        let event = |kind, name: &str, start_ns, duration_ns| TimedEvent {
            cause: Some("G1 Evacuation Pause".into()),
            cycle_id: Some(((due_ns - START_NS) / COLLECTION_EVERY_NS) as u64),
            ..TimedEvent::new(kind, name.into(), start_ns, duration_ns)
        };
        batcher.timed(TimedEvent {
            time_to_safepoint_ns: Some(random.random_range(20_000..200_000)),
            ..event(TimedKind::Pause, "GC Pause", start_ns, pause_ns)
        });
        let memory = Some(MemoryChange { before_bytes, after_bytes });
        batcher
            .timed(TimedEvent { memory, ..event(TimedKind::Cycle, "G1New", start_ns, pause_ns) });
        let end_ns = start_ns + pause_ns as i64;
        for (name, time_ns, value) in [
            ("heap_used_bytes", start_ns, before_bytes as f64),
            ("heap_used_bytes", end_ns, after_bytes as f64),
            ("heap_live_bytes", end_ns, after_bytes as f64),
            ("heap_committed_bytes", start_ns, 7e8),
            ("heap_committed_bytes", end_ns, 7e8),
            ("metaspace_used_bytes", end_ns + 9_000, 5.5e7),
            ("metaspace_committed_bytes", end_ns + 9_000, 6e7),
        ] {
            batcher.reading(Reading::gauge(name, time_ns, value));
        }
    }
}

fn add_readings(batcher: &mut Batcher, due_ns: i64, random: &mut SmallRng) {
    let time_ns = due_ns + random.random_range(0..250_000_000);
    for (name, level, swing) in GAUGES {
        batcher.reading(Reading::gauge(
            name,
            time_ns,
            (level + swing * random.random::<f64>()).round(),
        ));
    }
    for (name, collector, rate) in COUNTERS {
        let reading =
            Reading::counter(name, time_ns, ((time_ns - START_NS) as f64 / 1e9 * rate).round());
        batcher.reading(if collector.is_empty() {
            reading
        } else {
            reading.with("collector", collector)
        });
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
