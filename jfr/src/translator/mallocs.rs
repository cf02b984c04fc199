//! Follows async-profiler's samples of malloc until they are freed.
//!
//! A chunk's events are not in time order. So each address keeps only its latest event, which says
//! whether the block there is still held.

use foldhash::HashMap;
use heapgauge_model::{
    Batcher, Estimate, Estimator, Name, ProfileKind, Sample, SizeBucket, Stack, Trust, ViewGate,
};
use xxhash_rust::xxh3::xxh3_64;

use super::sites::Sites;
use crate::chunk::Event;
use crate::error::Result;
use crate::events::Role;

/// Past this many addresses, a random half are no longer followed, and the rest count double.
const MOST_ADDRESSES: usize = 200_000;

/// The profiler's own frames, which stand between the caller and malloc.
const HOOK: &str = "libasyncProfiler.";

#[derive(Debug, Default)]
pub(super) struct Mallocs {
    /// The time of each address's latest event, and its block unless that event freed it.
    latest: HashMap<u64, (i64, Option<Block>)>,
    /// An address is followed if its hash starts with so many zeros.
    halvings: u32,
    /// Each stack without the profiler's frames, by the id of the stack with them.
    callers: HashMap<u64, Stack>,
    has_mallocs: bool,
    has_frees: bool,
    gate: ViewGate,
}

#[derive(Debug)]
struct Block {
    bytes: u64,
    stack: Stack,
    thread: Name,
}

impl Mallocs {
    pub fn record(&mut self, event: &mut Event, sites: &mut Sites) -> Result<()> {
        let ([_, address, _, thread, stack], time_ns) = (event.values.numbers(), event.time_ns()?);
        let is_malloc = event.role == Role::Malloc;
        *(if is_malloc { &mut self.has_mallocs } else { &mut self.has_frees }) = true;
        // realloc can free an address and take it again within one tick of the clock. So at equal
        // times the malloc counts as the later event.
        let is_outdated = |(latest_ns, _): &(i64, _)| (time_ns, is_malloc) <= (*latest_ns, false);
        if !is_followed(address, self.halvings)
            || self.latest.get(&address).is_some_and(is_outdated)
        {
            return Ok(());
        }
        let block = event.values.quantity(2).map(|bytes| {
            let stack = sites.stack(stack, event.pools);
            let stack = self.callers.entry(stack.id()).or_insert_with(|| without_hook(&stack));
            Block { bytes, stack: stack.clone(), thread: sites.thread(thread, event.pools) }
        });
        self.latest.insert(address, (time_ns, block));
        while self.latest.len() > MOST_ADDRESSES {
            self.halvings += 1;
            self.latest.retain(|address, _| is_followed(*address, self.halvings));
        }
        Ok(())
    }

    /// Records the blocks that are held at the end of a chunk, and says whether there is a profile.
    /// The profiler samples one malloc in each `interval_bytes`.
    pub fn close(&mut self, last_ns: i64, interval_bytes: u64, batcher: &mut Batcher) -> bool {
        self.latest.retain(|_, (_, block)| block.is_some());
        self.callers.clear();
        if !self.has_mallocs || !self.gate.admit(last_ns) {
            return self.has_mallocs;
        }
        // The map's order is random, and a chunk must give the same batches every time it is read.
        let mut held = Vec::from_iter(&self.latest);
        held.sort_unstable_by_key(|(address, _)| **address);
        // With async-profiler's `nofree` option no frees are recorded, so every block looks held.
        let trust = if self.has_frees { Trust::empty() } else { Trust::BIASED_SAMPLER };
        let class = Name::new("malloc");
        for (_, (time_ns, block)) in held {
            let Some(Block { bytes, stack, thread }) = block else { continue };
            let weight = (interval_bytes as f64 / (*bytes).max(1) as f64).max(1.0);
            let objects = Estimate::sampled(weight * f64::from(self.halvings).exp2());
            let sample = Sample {
                time_ns: *time_ns,
                stack,
                class: &class,
                thread,
                size: SizeBucket::of(*bytes),
                objects,
                bytes: objects.scaled(*bytes as f64),
                estimator: Estimator::AsyncProfiler,
                trust,
            };
            batcher.held(ProfileKind::Native, last_ns, &sample);
        }
        true
    }
}

fn is_followed(address: u64, halvings: u32) -> bool {
    xxh3_64(&address.to_le_bytes()).leading_zeros() >= halvings
}

fn without_hook(stack: &Stack) -> Stack {
    let frames =
        stack.frames().iter().skip_while(|frame| frame.function.as_str().starts_with(HOOK));
    Stack::new(frames.cloned().collect(), stack.is_truncated())
}
