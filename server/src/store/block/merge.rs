//! Merges the blocks of one level into those of the next.

use std::collections::BTreeMap;

use foldhash::HashMap;
use heapgauge_model::{Estimator, SizeBucket, Trust};

use super::{
    Block, DROPPED, Id, Kind, Level, Result, StoredAllocation, StoredExact, StoredLock,
    decode_allocations, decode_locks, encode_allocations, encode_locks,
};

/// Roll-ups under construction.
pub(in crate::store) struct Merged {
    level: Level,
    steps: BTreeMap<i64, Step>,
}

/// The records of one minute or hour.
#[derive(Default)]
struct Step {
    by_stack: Sums,
    by_thread: Sums,
    locks: BTreeMap<(u8, [Id; 3], u64), StoredLock>,
    /// Waits that run on into the next step keep their start, so that it can be given its part.
    /// A thread has at most one.
    overrunning: Vec<StoredLock>,
}

/// What one block of allocations will hold.
#[derive(Default)]
struct Sums {
    records: HashMap<([Id; 3], SizeBucket, Estimator, Trust), StoredAllocation>,
    exact: BTreeMap<([Id; 2], SizeBucket), StoredExact>,
}

impl Merged {
    pub(in crate::store) fn new(level: Level) -> Self {
        Self { level, steps: BTreeMap::new() }
    }

    /// Adds a block of the next finer level.
    pub(in crate::store) fn add(&mut self, kind: Kind, start_ns: i64, data: &[u8]) -> Result<()> {
        let (level, start_ns) = (self.level, self.level.start_of(start_ns));
        let step = self.steps.entry(start_ns).or_default();
        if kind == Kind::Locks {
            for wait in decode_locks(data, level.finer())? {
                let thread = if level == Level::Hour { DROPPED } else { wait.thread };
                let wait = StoredLock { thread, owner: None, ..wait };
                if wait.within_ns == 0 && wait.end_ns() > start_ns + level.ns() {
                    step.overrunning.push(wait);
                } else {
                    step.add_lock(StoredLock { start_ns, within_ns: level.ns(), ..wait });
                }
            }
            return Ok(());
        }
        let (records, exact) = decode_allocations(data, level.finer())?;
        for record in records {
            step.by_stack.add(StoredAllocation { thread: DROPPED, ..record });
            step.by_thread.add(StoredAllocation { stack: DROPPED, class: DROPPED, ..record });
        }
        for count in exact {
            step.by_stack.add_exact(count);
            step.by_thread.add_exact(StoredExact { site: DROPPED, class: DROPPED, ..count });
        }
        Ok(())
    }

    /// How many records it holds in memory.
    pub(in crate::store) fn records(&self) -> usize {
        let records = |step: &Step| {
            step.by_stack.len() + step.by_thread.len() + step.locks.len() + step.overrunning.len()
        };
        self.steps.values().map(records).sum()
    }

    pub(in crate::store) fn into_blocks(self) -> Vec<Block> {
        let (level, mut blocks) = (self.level, Vec::new());
        for (start_ns, Step { by_stack, by_thread, locks, overrunning }) in self.steps {
            let locks: Vec<_> = locks.into_values().chain(overrunning).collect();
            if !locks.is_empty() {
                let data = encode_locks(locks, level);
                blocks.push(Block { kind: Kind::Locks, start_ns, data });
            }
            for (kind, sums) in [
                (Kind::Totals, by_thread.without_threads()),
                (Kind::Threads, by_thread),
                (Kind::Allocations, by_stack),
            ] {
                if sums.len() > 0 && kind.at(level) == kind {
                    blocks.push(Block { kind, start_ns, data: sums.encode(level) });
                }
            }
        }
        blocks
    }
}

impl Sums {
    fn add(&mut self, record: StoredAllocation) {
        let StoredAllocation { stack, class, thread, size, estimator, trust, .. } = record;
        let merge = |sum: &mut StoredAllocation| {
            sum.samples = sum.samples.saturating_add(record.samples);
            sum.objects.merge(&record.objects);
            sum.bytes.merge(&record.bytes);
        };
        let key = ([stack, class, thread], size, estimator, trust);
        self.records.entry(key).and_modify(merge).or_insert(record);
    }

    fn add_exact(&mut self, count: StoredExact) {
        let merge = |sum: &mut StoredExact| {
            sum.objects = sum.objects.saturating_add(count.objects);
            sum.bytes = sum.bytes.saturating_add(count.bytes);
        };
        let key = ([count.site, count.class], count.size);
        self.exact.entry(key).and_modify(merge).or_insert(count);
    }

    fn len(&self) -> usize {
        self.records.len() + self.exact.len()
    }

    fn without_threads(&self) -> Self {
        let mut sums = Self { exact: self.exact.clone(), ..Self::default() };
        for record in self.records.values() {
            sums.add(StoredAllocation { thread: DROPPED, ..*record });
        }
        sums
    }

    fn encode(self, level: Level) -> Vec<u8> {
        let exact: Vec<_> = self.exact.into_values().collect();
        encode_allocations(self.records.into_values().collect(), &exact, level)
    }
}

impl Step {
    fn add_lock(&mut self, wait: StoredLock) {
        // 256 buckets to each doubling, and each power of two is the top of one, as in a heatmap.
        let bucket = (wait.duration_ns.saturating_sub(1) as f64).to_bits() >> 44;
        let merge = |sum: &mut StoredLock| {
            sum.count = sum.count.saturating_add(wait.count);
            sum.sum_ns = sum.sum_ns.saturating_add(wait.sum_ns);
            sum.duration_ns = sum.duration_ns.max(wait.duration_ns);
        };
        let key = (wait.kind as u8, [wait.stack, wait.class, wait.thread], bucket);
        self.locks.entry(key).and_modify(merge).or_insert(wait);
    }
}
