//! Resolves stacks, classes and threads once, and keeps them for samples that await a weight.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use heapgauge_model::{Batcher, Estimate, Estimator, Name, Sample, SizeBucket, Stack, Trust};

use crate::format::Pools;

/// Allocation sites and thread names, under numbers that outlast the chunk that named them.
#[derive(Debug, Default)]
pub(super) struct Sites {
    /// What has been resolved from the current chunk's keys, in this window.
    stacks_by_key: HashMap<u64, Stack>,
    sites_by_key: HashMap<(u64, u64), u32>,
    threads_by_key: HashMap<u64, Name>,
    /// Each entry has the last window that used it.
    sites: HashMap<u32, (Stack, Name, u32)>,
    threads: HashMap<u64, (Name, u32)>,
    window: u32,
}

/// A sample with its weights.
pub(super) struct Weighted {
    pub time_ns: i64,
    pub thread: u64,
    pub site: u32,
    pub size: SizeBucket,
    pub samples: u64,
    pub objects: Estimate,
    pub bytes: Estimate,
    pub trust: Trust,
}

impl Sites {
    pub fn stack(&mut self, key: u64, pools: &mut Pools) -> Stack {
        self.stacks_by_key.entry(key).or_insert_with(|| pools.stack(key)).clone()
    }

    pub fn thread(&mut self, key: u64, pools: &Pools) -> Name {
        let resolve = || pools.thread(key).unwrap_or_else(|| Name::new("unknown"));
        self.threads_by_key.entry(key).or_insert_with(resolve).clone()
    }

    /// Makes `name` the name of the samples that are recorded with this `thread`.
    pub fn name_thread(&mut self, thread: u64, name: Name) {
        self.threads.insert(thread, (name, self.window));
    }

    /// The number of a stack and a class. It comes from their content, so it is stable.
    #[inline]
    pub fn site(&mut self, stack_key: u64, class_key: u64, pools: &mut Pools) -> u32 {
        match self.sites_by_key.get(&(stack_key, class_key)) {
            Some(&site) => site,
            None => self.resolve_site(stack_key, class_key, pools),
        }
    }

    fn resolve_site(&mut self, stack_key: u64, class_key: u64, pools: &mut Pools) -> u32 {
        let stack = self.stack(stack_key, pools);
        let class = Some(pools.class(class_key)).filter(|class| !class.as_str().is_empty());
        let class = class.unwrap_or_else(|| Name::new("unknown"));
        let mut site = (stack.id() ^ class.id()) as u32;
        loop {
            match self.sites.entry(site) {
                Entry::Occupied(entry) if (&entry.get().0, &entry.get().1) != (&stack, &class) => {
                    site = site.wrapping_add(1);
                }
                entry => {
                    let known = entry.or_insert((stack, class, 0));
                    known.2 = self.window;
                    // One copy of a stack is enough, however often it is resolved.
                    self.stacks_by_key.insert(stack_key, known.0.clone());
                    break;
                }
            }
        }
        self.sites_by_key.insert((stack_key, class_key), site);
        site
    }

    pub fn class(&self, site: u32) -> Option<&Name> {
        self.sites.get(&site).map(|(_, class, _)| class)
    }

    #[inline]
    pub fn record(&self, sample: &Weighted, estimator: Estimator, batcher: &mut Batcher) {
        let &Weighted { time_ns, size, objects, bytes, trust, .. } = sample;
        let mut record = |stack, class, thread| {
            let sum =
                Sample { time_ns, stack, class, thread, size, objects, bytes, estimator, trust };
            batcher.samples(sample.samples, &sum);
        };
        let unknown;
        match (self.sites.get(&sample.site), self.threads.get(&sample.thread)) {
            (Some((stack, class, _)), Some((thread, _))) => record(stack, class, thread),
            _ => {
                unknown = (Stack::default(), Name::new("unknown"));
                record(&unknown.0, &unknown.1, &unknown.1);
            }
        }
    }

    pub fn forget_keys(&mut self) {
        self.stacks_by_key.clear();
        self.sites_by_key.clear();
        self.threads_by_key.clear();
    }

    /// Drops what no waiting sample can need. Time passes only in windows that had samples.
    pub fn next_window(&mut self, had_samples: bool) {
        self.forget_keys();
        if had_samples {
            let oldest = self.window.saturating_sub(1);
            self.sites.retain(|_, &mut (_, _, used)| used >= oldest);
            self.threads.retain(|_, &mut (_, used)| used >= oldest);
            self.window += 1;
        }
    }
}
