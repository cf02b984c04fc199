//! The objects and native blocks that a thread keeps for a time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::Global;
use crate::os::malloc::Block;
use crate::scenario::program::Malloc;

/// One queue for each `keep` or `malloc` step. A step always holds things for the same time, so its
/// queue is in order of expiry.
pub(super) struct Holdings(Vec<Holder>);

#[derive(Default)]
struct Holder {
    queue: VecDeque<(Instant, Held)>,
    /// Blocks that outlive their spike, as long-lived data does in a real program. They keep glibc
    /// from returning the freed holes between them.
    survivors: Vec<Block>,
}

enum Held {
    Object { _root: Global },
    Blocks { blocks: Vec<Block>, survivors: usize },
}

impl Holdings {
    pub fn new(holders: usize) -> Self {
        Self((0..holders).map(|_| Holder::default()).collect())
    }

    pub fn keep(&mut self, holder: usize, object: Global, lifetime: Duration) {
        self.0[holder].push(Held::Object { _root: object }, lifetime);
    }

    pub fn malloc(&mut self, step: &Malloc) {
        let blocks = (0..step.count).map_while(|_| Block::new(step.bytes)).collect();
        self.0[step.holder].push(Held::Blocks { blocks, survivors: step.survivors }, step.lifetime);
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        self.0.iter().filter_map(|holder| Some(holder.queue.front()?.0)).min()
    }

    pub fn expire(&mut self, now: Instant) {
        self.0.iter_mut().for_each(|holder| holder.expire(now));
    }
}

impl Holder {
    fn push(&mut self, held: Held, lifetime: Duration) {
        let now = Instant::now();
        self.queue.push_back((now + lifetime, held));
        self.expire(now);
    }

    fn expire(&mut self, now: Instant) {
        while let Some((_, held)) = self.queue.pop_front_if(|(expiry, _)| *expiry <= now) {
            if let Held::Blocks { blocks, survivors: wanted @ 1.. } = held {
                let spacing = (blocks.len() / wanted).max(1);
                self.survivors = blocks.into_iter().rev().step_by(spacing).take(wanted).collect();
            }
        }
    }
}
