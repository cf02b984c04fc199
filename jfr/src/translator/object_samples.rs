//! `ObjectAllocationSample`, the JDK's default: a class, and the thread's bytes since its last
//! sample, but no size. It gives bytes, and objects only where other events reveal a class's size.

use foldhash::HashMap;
use heapgauge_model::{Batcher, Estimate, Estimator, Name, SizeBucket, Trust};

use super::sites::Sites;
use super::sums::{SiteSum, Sums};
use crate::chunk::Event;
use crate::error::Result;
use crate::events::Role;

#[derive(Debug, Default)]
pub(super) struct ObjectSamples {
    samples: Vec<ObjectSample>,
    /// The size of each class's instances; `None` if they have been seen to differ.
    sizes: HashMap<Name, Option<u64>>,
    /// When the threads' byte counters were first read, and what they said.
    first_round_ns: Option<i64>,
    first_totals: HashMap<u64, u64>,
}

#[derive(Debug)]
struct ObjectSample {
    thread: u64,
    time_ns: i64,
    site: u32,
    bytes: u64,
}

impl ObjectSamples {
    pub fn sample(&mut self, event: &mut Event, sites: &mut Sites) -> Result<()> {
        let [_, thread, stack, class] = event.values.numbers();
        let name = sites.thread(thread, event.pools);
        sites.name_thread(thread, name);
        self.samples.push(ObjectSample {
            thread,
            time_ns: event.time_ns()?,
            site: sites.site(stack, class, event.pools),
            bytes: event.values.quantity(4).unwrap_or(0),
        });
        Ok(())
    }

    /// Learns a class's size from an event about one or all of its objects.
    pub fn size(&mut self, event: &mut Event) {
        let ([key], bytes) = (event.values.numbers(), event.values.quantity(1));
        let (class, size) = match event.role {
            Role::OldObject => (event.pools.old_object_class(key), bytes),
            Role::ObjectCount => (key, bytes.zip(event.values.quantity(2)).and_then(exact_mean)),
            _ => (key, bytes),
        };
        let class = event.pools.class(class);
        let varies = matches!(class.as_str(), "java.lang.Class" | "jdk.internal.vm.StackChunk");
        if size.is_some_and(|size| size > 0) && !varies && !class.as_str().ends_with("[]") {
            let known = self.sizes.entry(class).or_insert(size);
            *known = known.filter(|&known| Some(known) == size);
        }
    }

    pub fn thread_total(&mut self, thread: u64, time_ns: i64, total: u64) {
        if self.first_round_ns.is_none_or(|first_ns| time_ns < first_ns) {
            self.first_round_ns = Some(time_ns);
            self.first_totals = HashMap::default();
        }
        if self.first_round_ns == Some(time_ns) {
            self.first_totals.insert(thread, total);
        }
    }

    /// Records the samples, and says whether there were any.
    pub fn close(mut self, sites: &Sites, batcher: &mut Batcher) -> bool {
        if self.samples.is_empty() {
            return false;
        }
        let mut samples = std::mem::take(&mut self.samples);
        samples.sort_by_key(|sample| (sample.thread, sample.time_ns));
        let mut sums = Sums::new(sites, Estimator::ObjectSample, batcher);
        for run in samples.chunk_by_mut(|a, b| a.thread == b.thread) {
            run[0].bytes = self.first_weight(run);
            let (sum, squares) = run.iter().fold((0.0, 0.0), |(sum, squares), sample| {
                (sum + sample.bytes as f64, squares + (sample.bytes as f64).powi(2))
            });
            let next_weight = squares / f64::max(sum, 1.0);
            for &mut ObjectSample { thread, time_ns, site, bytes } in run {
                let bytes = bytes as f64;
                let bytes = Estimate { sum: bytes, variance: bytes * bytes, next_weight };
                let known = sites.class(site).and_then(|class| *self.sizes.get(class)?);
                let size = known.map_or(SizeBucket::UNKNOWN, SizeBucket::of);
                let objects = known.map(|size| bytes.scaled(1.0 / size as f64)).unwrap_or_default();
                let (samples, trust) = (1, Trust::empty());
                let sample =
                    SiteSum { time_ns, thread, site, size, samples, objects, bytes, trust };
                sums.add(sample);
            }
        }
        sums.finish();
        true
    }

    /// The bytes of a thread's first sample. Its stated weight can reach back to the thread's
    /// start, long before this chunk. So the thread's counter at the start of the chunk is
    /// subtracted, and without an early enough reading the sample gets no weight.
    fn first_weight(&self, run: &[ObjectSample]) -> u64 {
        let first = &run[0];
        if self.first_round_ns.is_none_or(|round_ns| round_ns > first.time_ns) {
            return 0;
        }
        first.bytes.saturating_sub(self.first_totals.get(&first.thread).copied().unwrap_or(0))
    }
}

fn exact_mean((total, count): (u64, u64)) -> Option<u64> {
    (total.checked_rem(count)? == 0).then(|| total / count)
}
