//! The observer's side of allocation sampling: turns what threads saw into weighted samples.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use heapgauge_model::tlab::{Overflow, Weighed, Weigher, Window};
use heapgauge_model::{
    Batcher, Estimate, Estimator, Name, ProfileKind, Reading, Sample, SizeBucket, Stack, Trust,
    ViewGate, poisson_weight,
};

use super::events::Outlet;
use super::followed::{LiveSample, LiveView};
use super::tally::{Sampled, Tally};
use crate::Sampler;
use crate::lock::ThreadId;
use crate::shared::Shared;

#[derive(Default)]
pub(super) struct Weights {
    /// Each tally, with how many of its samples have been recorded.
    tallies: Vec<(Arc<Tally>, u64)>,
    weigher: Weigher,
    /// The stacks and sites of overflows, by the numbers that the weigher knows them by.
    sites: Vec<(Stack, usize)>,
    site_numbers: HashMap<(u64, usize), u32>,
    threads: HashMap<u64, Name>,
    /// The final byte counts that the last drain gave the weigher.
    departed: Vec<(ThreadId, u64)>,
    view_gate: ViewGate,
}

impl Weights {
    pub fn starting_at(time_ns: i64) -> Self {
        let mut weights = Self::default();
        // This gives the weigher a first round of byte counts with no real thread in it: no thread
        // has the number 0. The weigher then knows that every thread began later, and counts its
        // bytes from zero.
        weights.weigher.allocated(0, time_ns, 0);
        weights
    }

    /// Records the samples of a span that ends at `window.end_ns`, as of `time_ns` within it.
    pub fn record(
        &mut self,
        shared: &Shared,
        inbox: &Outlet<Sampled>,
        time_ns: i64,
        window: Window,
        batcher: &mut Batcher,
    ) {
        if shared.config.sampler == Some(Sampler::Tlab) {
            self.read_byte_counters(shared, window.end_ns);
        }
        for sampled in inbox.take() {
            match sampled {
                Sampled::Tally(tally) => self.tallies.push((tally, 0)),
                Sampled::Overflow { tally, time_ns, tlab_bytes } => {
                    self.overflow(shared, &tally, time_ns, tlab_bytes)
                }
                Sampled::Retired { time_ns } => self.weigher.retire_all(time_ns),
            }
        }
        self.record_overflows(shared, window, batcher);
        self.record_tallies(shared, time_ns, batcher);
        if let Some(view) = shared.followed.take_view() {
            self.record_view(shared, view, batcher);
        }
    }

    fn record_view(&mut self, shared: &Shared, view: LiveView, batcher: &mut Batcher) {
        let LiveView { time_ns, samples, marked_bytes } = view;
        batcher.reading(Reading::gauge("heap_marked_bytes", time_ns, marked_bytes as f64));
        if !self.view_gate.admit(time_ns) {
            return;
        }
        for LiveSample { tally, allocated_ns, halvings } in samples {
            let Some(site) = shared.heap.sites.get(tally.site) else { continue };
            let bytes = site.layout.bytes();
            let weight = poisson(1, bytes, shared.config.sample_interval_bytes).sum;
            let objects = Estimate::sampled(weight * f64::from(halvings).exp2());
            let sample = Sample {
                time_ns: allocated_ns,
                stack: &tally.stack,
                class: &site.class,
                thread: &tally.thread,
                size: SizeBucket::of(bytes),
                objects,
                bytes: objects.scaled(bytes as f64),
                estimator: Estimator::Poisson,
                trust: Trust::empty(),
            };
            batcher.held(ProfileKind::Live, time_ns, &sample);
        }
    }

    fn read_byte_counters(&mut self, shared: &Shared, time_ns: i64) {
        let (present, departed) = shared.threads.present_and_departed();
        let present = present
            .iter()
            .map(|thread| (thread.id, thread.counters.allocated_bytes(&shared.heap.sites)));
        // The weigher supposes that a thread went on at its last pace for a while before it ended.
        // A final count is therefore given twice, which shows that pace to be zero.
        let repeated = std::mem::replace(&mut self.departed, departed.clone());
        for (thread, bytes) in present.chain(departed).chain(repeated) {
            self.weigher.allocated(thread.number().into(), time_ns, bytes);
        }
    }

    fn record_tallies(&mut self, shared: &Shared, time_ns: i64, batcher: &mut Batcher) {
        self.tallies.retain_mut(|(tally, recorded)| {
            // This is checked before the count is read. In the other order, a thread could add a
            // sample and drop the tally in between, and that sample would be lost.
            let is_open = Arc::get_mut(tally).is_none();
            let samples = tally.samples.load(Relaxed) - *recorded;
            *recorded += samples;
            if let Some(site) = shared.heap.sites.get(tally.site).filter(|_| samples > 0) {
                let bytes = site.layout.bytes();
                let (objects, estimator) = match shared.config.sampler {
                    Some(Sampler::Exact) => (Estimate::certain(samples as f64), Estimator::Exact),
                    Some(Sampler::Tlab) => (Estimate::certain(samples as f64), Estimator::Tlab),
                    _ => (
                        poisson(samples, bytes, shared.config.sample_interval_bytes),
                        Estimator::Poisson,
                    ),
                };
                batcher.samples(
                    samples,
                    &Sample {
                        time_ns,
                        stack: &tally.stack,
                        class: &site.class,
                        thread: &tally.thread,
                        size: SizeBucket::of(bytes),
                        objects,
                        bytes: objects.scaled(bytes as f64),
                        estimator,
                        trust: Trust::empty(),
                    },
                );
            }
            is_open
        });
    }

    fn overflow(&mut self, shared: &Shared, tally: &Tally, time_ns: i64, tlab_size: u32) {
        let Some(info) = shared.heap.sites.get(tally.site) else { return };
        let site = *self.site_numbers.entry((tally.stack.id(), tally.site)).or_insert_with(|| {
            self.sites.push((tally.stack.clone(), tally.site));
            self.sites.len() as u32 - 1
        });
        let thread = tally.thread_id.number().into();
        self.threads.entry(thread).or_insert_with(|| tally.thread.clone());
        self.weigher
            .overflow(thread, Overflow { time_ns, size: info.layout.bytes(), tlab_size, site });
    }

    fn record_overflows(&mut self, shared: &Shared, window: Window, batcher: &mut Batcher) {
        self.weigher.close(window, |weighed| {
            let Weighed { thread, overflow, samples, objects, estimator, trust } = weighed;
            let (stack, site) = &self.sites[overflow.site as usize];
            let Some(site) = shared.heap.sites.get(*site) else { return };
            batcher.samples(
                samples,
                &Sample {
                    time_ns: overflow.time_ns,
                    stack,
                    class: &site.class,
                    thread: &self.threads[&thread],
                    size: SizeBucket::of(overflow.size),
                    objects,
                    bytes: objects.scaled(overflow.size as f64),
                    estimator,
                    trust,
                },
            );
        });
    }
}

/// The objects that samples of one size stand for: `w` each, with variance `w (w - 1)`.
fn poisson(samples: u64, bytes: u64, interval_bytes: u64) -> Estimate {
    let one = Estimate::sampled(poisson_weight(bytes, interval_bytes as f64));
    let samples = samples as f64;
    Estimate { sum: one.sum * samples, variance: one.variance * samples, ..one }
}
