//! A thread's side of allocation sampling. It runs only on the allocator's slow path.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use foldhash::HashMap;
use heapgauge_model::Stack;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::tally::{Sampled, Tally};
use crate::Sampler;
use crate::context::Context;
use crate::heap::{CallSite, Object, Site};

/// The most stacks that a thread keeps resolved.
const CACHED_STACKS: usize = 1 << 14;

/// Where the allocator put an object.
#[derive(Clone, Copy)]
pub(crate) enum Placement {
    InTlab,
    NewTlab { words: usize },
    Outside,
}

pub(crate) struct Profiler {
    /// The thread's stack, outermost first.
    pub calls: Vec<CallSite>,
    sampler: Option<Sampler>,
    mean_interval_words: f64,
    random: SmallRng,
    words_until_sample: usize,
    stacks: HashMap<Box<[CallSite]>, Stack>,
    tallies: HashMap<Box<[CallSite]>, Arc<Tally>>,
}

impl Profiler {
    pub fn new(context: &Context) -> Self {
        let config = &context.shared.config;
        let mut profiler = Self {
            calls: Vec::new(),
            sampler: config.sampler,
            mean_interval_words: config.sample_interval_bytes as f64 / 8.0,
            random: SmallRng::seed_from_u64(config.seed ^ context.record.seed),
            words_until_sample: 0,
            stacks: HashMap::default(),
            tallies: HashMap::default(),
        };
        profiler.choose_next_sample();
        profiler
    }

    /// How far the fast path may go.
    pub fn words_until_sample(&self) -> usize {
        self.words_until_sample
    }

    /// Accounts for words that the fast path allocated.
    pub fn advance(&mut self, words: usize) {
        if self.sampler == Some(Sampler::Poisson) {
            self.words_until_sample -= words;
        }
    }

    /// Sees an object that the slow path allocated.
    pub fn allocated(
        &mut self,
        context: &Context,
        object: Object,
        site: Site,
        placement: Placement,
    ) {
        let words = site.words();
        match (self.sampler, placement) {
            (None, _) | (Some(Sampler::Tlab), Placement::InTlab) => {}
            (Some(Sampler::Poisson), _) if words <= self.words_until_sample => self.advance(words),
            (Some(Sampler::Poisson), _) => {
                self.count_and_follow(context, object, site);
                self.choose_next_sample();
            }
            (Some(Sampler::Exact), _) => {
                self.count_sample(context, site);
                context.heap().tracked.insert(object);
            }
            // With no TLABs every object is an event that stands only for itself.
            (Some(Sampler::Tlab), _) if !context.shared.config.tlabs => {
                self.count_sample(context, site)
            }
            (Some(Sampler::Tlab), Placement::NewTlab { words }) => {
                self.overflow(context, site, words)
            }
            (Some(Sampler::Tlab), Placement::Outside) => self.overflow(context, site, 0),
        }
    }

    pub fn tlab_retired(&self, context: &Context) {
        if self.sampler == Some(Sampler::Tlab) {
            context.shared.events.sampled(Sampled::Retired { time_ns: context.view.started_ns });
        }
    }

    /// The stack as it is now.
    pub fn stack(&mut self, context: &Context) -> Stack {
        if let Some(stack) = self.stacks.get(&*self.calls) {
            return stack.clone();
        }
        if self.stacks.len() == CACHED_STACKS {
            self.stacks.clear();
        }
        let stack = Stack::new(context.heap().sites.frames(&self.calls), false);
        self.stacks.insert(self.calls.as_slice().into(), stack.clone());
        stack
    }

    /// An exponential distance has no memory, so each object is sampled independently of the
    /// others, with probability `1 - exp(-size / mean)`, whatever rhythm the program has.
    fn choose_next_sample(&mut self) {
        self.words_until_sample = match self.sampler {
            Some(Sampler::Poisson) => {
                (-(1.0 - self.random.random::<f64>()).ln() * self.mean_interval_words) as usize
            }
            Some(Sampler::Exact) => 0,
            Some(Sampler::Tlab) | None => usize::MAX,
        };
    }

    fn count_sample(&mut self, context: &Context, site: Site) {
        self.with_tally(context, site, |tally| tally.count());
    }

    fn count_and_follow(&mut self, context: &Context, object: Object, site: Site) {
        let (shared, random) = (&context.shared, self.random.random());
        self.with_tally(context, site, |tally| {
            tally.count();
            if shared.config.follows_samples() {
                shared.followed.follow(object, tally, shared.events.now_ns(), random);
            }
        });
    }

    fn overflow(&mut self, context: &Context, site: Site, tlab_words: usize) {
        let events = &context.shared.events;
        self.with_tally(context, site, |tally| {
            let (tally, tlab_bytes) = (tally.clone(), tlab_words as u32 * 8);
            events.sampled(Sampled::Overflow { tally, time_ns: events.now_ns(), tlab_bytes });
        });
    }

    fn with_tally(&mut self, context: &Context, site: Site, record: impl FnOnce(&Arc<Tally>)) {
        let sites = &context.heap().sites;
        self.calls.push(sites.of(site.header).frame);
        if let Some(tally) = self.tallies.get(&*self.calls) {
            record(tally);
        } else {
            let tally = Arc::new(Tally {
                thread_id: context.record.id,
                thread: context.record.name.clone(),
                stack: Stack::new(sites.frames(&self.calls), false),
                site: site.header.site(),
                samples: AtomicU64::new(0),
            });
            if self.tallies.len() == CACHED_STACKS {
                self.tallies.clear();
            }
            if context.shared.events.sampled(Sampled::Tally(tally.clone())) {
                record(&tally);
                self.tallies.insert(self.calls.as_slice().into(), tally);
            }
        }
        self.calls.pop();
    }
}
