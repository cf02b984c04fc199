//! Sums a source's events into records.

mod cut;
mod waits;

use std::mem;

use foldhash::HashMap;

use self::waits::Waits;
use crate::{
    AgeBucket, Allocation, Estimator, ExactCount, Family, LockWait, Loss, ProfileKind, Reading,
    Records, Sample, SizeBucket, Span, Summed, TimedEvent, limits, slice_start,
};

/// Collects a source's events until they are taken as [`Records`].
///
/// The same events in the same order always give the same records, cut in the same places.
#[derive(Debug, Default)]
pub struct Batcher {
    records: Records,
    allocation_index: HashMap<AllocationKey, u32>,
    exact_index: HashMap<ExactKey, u32>,
    waits: Waits,
}

/// Kind, slice, stack, class, thread, size, age and estimator.
type AllocationKey = (ProfileKind, i64, u64, u64, u64, SizeBucket, AgeBucket, Estimator);

/// Slice, site, class and size.
type ExactKey = (i64, u64, u64, SizeBucket);

/// Continues from records that were taken earlier. Samples added from now on make new records, and
/// are not summed into those.
impl From<Records> for Batcher {
    fn from(records: Records) -> Self {
        Self { records, ..Self::default() }
    }
}

impl Batcher {
    /// Adds a sample to the record of its slice, stack, class, thread and size.
    #[inline]
    pub fn sample(&mut self, sample: &Sample<'_>) {
        self.samples(1, sample);
    }

    /// Adds `count` similar samples at once. `sum` holds their weights, already added up.
    #[inline]
    pub fn samples(&mut self, count: u64, sum: &Sample<'_>) {
        self.profile(ProfileKind::Allocation, count, sum);
    }

    /// As [`Self::samples`], for any kind of profile.
    #[inline]
    pub fn profile(&mut self, kind: ProfileKind, count: u64, sum: &Sample<'_>) {
        self.add_to_profile((kind, slice_start(sum.time_ns), AgeBucket::UNKNOWN), count, sum);
    }

    /// Adds a sampled object that was still alive in a view of the heap at `seen_ns`. Ask a
    /// [`ViewGate`](crate::ViewGate) before each view, since two views in one slice would be added
    /// together.
    pub fn held(&mut self, kind: ProfileKind, seen_ns: i64, sample: &Sample<'_>) {
        let age = AgeBucket::of(seen_ns.saturating_sub(sample.time_ns).max(0) as u64);
        self.add_to_profile((kind, slice_start(seen_ns), age), 1, sample);
    }

    #[inline]
    fn add_to_profile(
        &mut self,
        (kind, slice_ns, age): (ProfileKind, i64, AgeBucket),
        count: u64,
        sum: &Sample<'_>,
    ) {
        let Sample { stack, class, thread, size, estimator, .. } = *sum;
        let key = (kind, slice_ns, stack.id(), class.id(), thread.id(), size, age, estimator);
        let records = &mut self.records.allocations;
        let index = *self.allocation_index.entry(key).or_insert_with(|| {
            records.push(Allocation {
                kind,
                slice_ns,
                stack: stack.clone(),
                class: class.clone(),
                thread: thread.clone(),
                size,
                age,
                samples: 0,
                objects: Default::default(),
                bytes: Default::default(),
                estimator,
                trust: Default::default(),
            });
            records.len() as u32 - 1
        });
        let record = &mut records[index as usize];
        record.samples += count;
        record.objects.merge(&sum.objects);
        record.bytes.merge(&sum.bytes);
        record.trust |= sum.trust;
    }

    /// Adds to the true count of a slice, site, class and size.
    pub fn exact(&mut self, count: ExactCount) {
        let time_ns = slice_start(count.time_ns);
        let key = (time_ns, count.site.id(), count.class.id(), count.size);
        let (objects, bytes) = (count.objects, count.bytes);
        let records = &mut self.records.exact;
        let index = *self.exact_index.entry(key).or_insert_with(|| {
            records.push(ExactCount { time_ns, objects: 0, bytes: 0, ..count });
            records.len() as u32 - 1
        });
        records[index as usize].objects += objects;
        records[index as usize].bytes += bytes;
    }

    /// Records observed time. A span that continues the last one, with the same settings, extends it.
    pub fn span(&mut self, span: Span) {
        match self.records.spans.last_mut() {
            Some(last)
                if (Span { start_ns: last.end_ns, end_ns: span.end_ns, ..*last }) == span =>
            {
                last.end_ns = span.end_ns;
            }
            _ => self.records.spans.push(span),
        }
    }

    /// Records a pause, or another timed event.
    pub fn timed(&mut self, event: TimedEvent) {
        match event.kind.family() {
            Family::Runtime => self.records.timed.push(event),
            Family::Wait => self.waits.add(event.sum(), event),
        }
    }

    /// Records a lock wait. Idle waits, and all waits past a slice's budget, are summed with
    /// similar ones.
    pub fn lock(&mut self, wait: LockWait) {
        self.locks(1, wait);
    }

    /// Records a sampled lock wait that stands for `count` like it.
    pub fn locks(&mut self, count: u64, wait: LockWait) {
        if count > 0 {
            let total_ns = wait.duration_ns.saturating_mul(count).min(limits::DURATION_NS);
            self.waits.add(Summed { count, total_ns }, wait.into());
        }
    }

    /// Records a gauge or counter.
    pub fn reading(&mut self, reading: Reading) {
        self.records.readings.push(reading);
    }

    /// Records that data is missing.
    pub fn loss(&mut self, loss: Loss) {
        self.records.losses.push(loss);
    }

    /// Takes everything recorded so far, in one or more parts that each fit a batch.
    pub fn take(&mut self) -> Vec<Records> {
        cut::into_parts(self.take_uncut())
    }

    /// Takes everything recorded so far, for use within this process.
    pub fn take_uncut(&mut self) -> Records {
        let Self { mut records, waits, .. } = mem::take(self);
        records.timed.extend(waits.finish());
        records
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Estimate, Name, SLICE_NS, Stack, Trust};

    #[test]
    fn samples_merge_within_a_slice_and_not_across() {
        let (stack, name) = (Stack::default(), Name::new("x"));
        let mut batcher = Batcher::default();
        for (time_ns, weight, trust) in
            [(1, 3.0, Trust::ALIASING), (SLICE_NS, 2.0, Trust::empty()), (2, 5.0, Trust::empty())]
        {
            let objects = Estimate::sampled(weight);
            batcher.sample(&Sample {
                time_ns,
                stack: &stack,
                class: &name,
                thread: &name,
                size: SizeBucket::of(24),
                objects,
                bytes: objects.scaled(24.0),
                estimator: Estimator::Poisson,
                trust,
            });
        }
        let records = batcher.take_uncut().allocations;
        assert_eq!(records.iter().map(|record| record.samples).collect::<Vec<_>>(), [2, 1]);
        assert_eq!(records[0].objects, Estimate { sum: 8.0, variance: 26.0, next_weight: 5.0 });
        assert_eq!((records[0].bytes.sum, records[0].trust), (192.0, Trust::ALIASING));
        assert_eq!(batcher.take(), [Records::default()]);
    }

    #[test]
    fn exact_counts_add_up_by_slice() {
        let mut batcher = Batcher::default();
        for time_ns in [7, 9, SLICE_NS + 1] {
            let (site, class, size) = ("f".into(), "C".into(), SizeBucket::of(16));
            batcher.exact(ExactCount { time_ns, site, class, size, objects: 2, bytes: 32 });
        }
        let exact = batcher.take_uncut().exact;
        let counts: Vec<_> = exact.iter().map(|c| (c.time_ns, c.objects, c.bytes)).collect();
        assert_eq!(counts, [(0, 4, 64), (SLICE_NS, 2, 32)]);
    }

    #[test]
    fn spans_join_only_when_they_touch_and_agree() {
        let mut batcher = Batcher::default();
        for (start_ns, end_ns, duty_cycle) in [(0, 1, 1.0), (1, 2, 1.0), (2, 3, 0.5), (4, 5, 0.5)] {
            batcher.span(Span { start_ns, end_ns, duty_cycle, ..Span::default() });
        }
        let spans = batcher.take_uncut().spans;
        let ranges: Vec<_> = spans.iter().map(|span| (span.start_ns, span.end_ns)).collect();
        assert_eq!(ranges, [(0, 2), (2, 3), (4, 5)]);
    }
}
