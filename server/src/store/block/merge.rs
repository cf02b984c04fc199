//! Merges the blocks of one level into those of the next.

use std::collections::BTreeMap;

use foldhash::HashMap;
use heapgauge_model::{Estimator, SizeBucket, Trust};

use super::{
    ALLOCATIONS, Block, DROPPED, Id, LOCKS, Level, Result, StoredAllocation, StoredExact,
    StoredLock, TOTALS, decode_allocations, decode_locks, encode_allocations, encode_locks,
};

/// Roll-ups under construction.
pub(in crate::store) struct Merged {
    level: Level,
    steps: BTreeMap<i64, Step>,
}

/// The records of one minute or hour.
#[derive(Default)]
struct Step {
    allocations: HashMap<([Id; 3], SizeBucket, Estimator, Trust), StoredAllocation>,
    exact: BTreeMap<([Id; 2], SizeBucket), StoredExact>,
    locks: BTreeMap<(u8, [Id; 3], u64), StoredLock>,
}

impl Merged {
    pub(in crate::store) fn new(level: Level) -> Self {
        Self { level, steps: BTreeMap::new() }
    }

    /// Adds a block of the next finer level.
    pub(in crate::store) fn add(&mut self, kind: &str, start_ns: i64, data: &[u8]) -> Result<()> {
        let (level, start_ns) = (self.level, self.level.start_of(start_ns));
        let thread = |thread| if level == Level::Hour { DROPPED } else { thread };
        let step = self.steps.entry(start_ns).or_default();
        if kind == LOCKS {
            for wait in decode_locks(data, level.finer())? {
                let thread = thread(wait.thread);
                step.add_lock(StoredLock { start_ns, thread, owner: None, ..wait });
            }
            return Ok(());
        }
        let (records, exact) = decode_allocations(data, level.finer())?;
        for record in records {
            step.add_allocation(StoredAllocation { thread: thread(record.thread), ..record });
        }
        exact.into_iter().for_each(|count| step.add_exact(count));
        Ok(())
    }

    /// How many records it holds in memory.
    pub(in crate::store) fn records(&self) -> usize {
        let records = |step: &Step| step.allocations.len() + step.exact.len() + step.locks.len();
        self.steps.values().map(records).sum()
    }

    pub(in crate::store) fn into_blocks(self) -> Vec<Block> {
        let mut blocks = Vec::new();
        for (start_ns, mut step) in self.steps {
            let locks = std::mem::take(&mut step.locks);
            if !locks.is_empty() {
                let data = encode_locks(locks.into_values().collect(), self.level);
                blocks.push(Block { kind: LOCKS, start_ns, data });
            }
            if !step.allocations.is_empty() || !step.exact.is_empty() {
                for (kind, step) in [(TOTALS, step.totals()), (ALLOCATIONS, step)] {
                    let exact: Vec<_> = step.exact.into_values().collect();
                    let records = step.allocations.into_values().collect();
                    let data = encode_allocations(records, &exact, self.level);
                    blocks.push(Block { kind, start_ns, data });
                }
            }
        }
        blocks
    }
}

impl Step {
    fn add_allocation(&mut self, record: StoredAllocation) {
        let StoredAllocation { stack, class, thread, size, estimator, trust, .. } = record;
        let merge = |sum: &mut StoredAllocation| {
            sum.samples = sum.samples.saturating_add(record.samples);
            sum.objects.merge(&record.objects);
            sum.bytes.merge(&record.bytes);
        };
        let key = ([stack, class, thread], size, estimator, trust);
        self.allocations.entry(key).and_modify(merge).or_insert(record);
    }

    fn add_exact(&mut self, count: StoredExact) {
        let merge = |sum: &mut StoredExact| {
            sum.objects = sum.objects.saturating_add(count.objects);
            sum.bytes = sum.bytes.saturating_add(count.bytes);
        };
        let key = ([count.site, count.class], count.size);
        self.exact.entry(key).and_modify(merge).or_insert(count);
    }

    fn add_lock(&mut self, wait: StoredLock) {
        // 256 buckets to each doubling, and each power of two is the top of one, as in a heatmap.
        let bucket = ((wait.duration_ns - 1) as f64).to_bits() >> 44;
        let merge = |sum: &mut StoredLock| {
            sum.count = sum.count.saturating_add(wait.count);
            sum.sum_ns = sum.sum_ns.saturating_add(wait.sum_ns);
            sum.duration_ns = sum.duration_ns.max(wait.duration_ns);
        };
        let key = (wait.kind as u8, [wait.stack, wait.class, wait.thread], bucket);
        self.locks.entry(key).and_modify(merge).or_insert(wait);
    }

    fn totals(&self) -> Self {
        let (mut totals, [stack, class, thread, site]) = (Self::default(), [DROPPED; 4]);
        for record in self.allocations.values() {
            totals.add_allocation(StoredAllocation { stack, class, thread, ..*record });
        }
        for count in self.exact.values() {
            totals.add_exact(StoredExact { site, class, ..*count });
        }
        totals
    }
}
