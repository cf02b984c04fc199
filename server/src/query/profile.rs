//! Weighted stacks: what flame graphs and exports are made from.

use std::ops::Range;

use heapgauge_model::{Frame, LockKind, SLICE_NS, SizeBucket, Stack};

use super::amounts::{Allocated, AllocationSums};
use super::coverage::Coverage;
use super::durations::{Event, Part, Subject};
use super::grouping::{Groups, Key, Merge, UNKNOWN};
use super::observed::Seconds;
use super::scan::{Instance, Scan};
use super::summary::{Warning, Window};
use super::{Filter, Result};
use crate::observing::Observing;
use crate::store::{Id, Store, StoredAllocation, StoredExact};

/// Stands in for the outermost frames of a stack that was cut.
const TRUNCATED: &str = "truncated";

/// The events that have stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Allocations,
    Locks(&'static [LockKind]),
}

/// Which of a stack's two [`Weights`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Weight {
    /// Objects whose size is known, or waits.
    Count,
    /// Bytes, or nanoseconds.
    Amount,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Weights([f64; 2]);

impl Weights {
    pub(crate) fn get(self, weight: Weight) -> f64 {
        self.0[weight as usize]
    }
}

impl Merge for Weights {
    fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(weight, more)| *weight += more);
    }
}

/// An event, or a block's record, with its stack and weights.
pub(super) struct Weighed<'a> {
    pub time: Range<i64>,
    /// Whether it happened somewhere in that time. Otherwise it is one wait that filled it.
    pub is_block: bool,
    /// Whether it is a share of summed waits.
    pub is_estimate: bool,
    pub stack: Id,
    pub weights: Weights,
    pub record: Option<&'a StoredAllocation>,
}

impl Source {
    pub(super) fn resolution_ns(self) -> i64 {
        if self == Self::Allocations { SLICE_NS } else { 1 }
    }

    pub(super) async fn for_each(
        self,
        scan: &mut Scan<'_>,
        instance: &Instance,
        mut visit: impl FnMut(Weighed<'_>),
    ) -> Result<()> {
        let Self::Locks(kinds) = self else {
            let slice = |time: Range<i64>, records: &[StoredAllocation], _: &[StoredExact]| {
                for record in records {
                    let objects =
                        if record.size == SizeBucket::UNKNOWN { 0.0 } else { record.objects.sum };
                    let weights = Weights([objects, record.bytes.sum]);
                    let (time, stack) = (time.clone(), record.stack);
                    let (is_block, is_estimate, record) = (true, false, Some(record));
                    visit(Weighed { time, is_block, is_estimate, stack, weights, record });
                }
            };
            return scan.for_each_slice(instance, slice).await;
        };
        let range = scan.range.clone();
        let wait = |Part { whole, count, sum_ns, is_estimate, .. }: Part<'_>| {
            if let Event::Lock(wait) = whole.event {
                visit(Weighed {
                    time: whole.time.start.max(range.start)..whole.time.end.min(range.end),
                    is_block: whole.is_spread,
                    is_estimate,
                    stack: wait.stack,
                    weights: Weights([count as f64, sum_ns as f64]),
                    record: None,
                });
            }
        };
        Subject::Locks(kinds).for_each(scan, instance, wait).await
    }
}

pub(crate) struct Profile {
    pub window: Window,
    pub observed_ns: i64,
    pub stacks: Vec<(Stack, Weights)>,
    /// The total, if the source is allocations.
    pub(super) allocated: Allocated,
    pub warnings: Vec<Warning>,
}

impl Profile {
    pub(crate) async fn read(store: &Store, filter: &Filter, source: Source) -> Result<Self> {
        let mut scan = Scan::of_blocks(store, filter, source.resolution_ns()).await?;
        let mut coverage = match source {
            Source::Allocations => Coverage::new([Observing::Allocations]),
            Source::Locks(kinds) => Coverage::new(Subject::Locks(kinds).kinds()),
        };
        let mut shared_out = false;
        let mut groups = Groups::<Weights>::default();
        let mut allocated = AllocationSums::default();
        while let Some(instance) = scan.next().await? {
            coverage.add(&mut scan, &instance, None, |_| {}).await?;
            let add = |Weighed { stack, weights, record, is_estimate, .. }: Weighed<'_>| {
                shared_out |= is_estimate;
                groups.by_key(&instance, Key::Stack(stack)).merge(&weights);
                record.inspect(|record| allocated.add(record));
            };
            source.for_each(&mut scan, &instance, add).await?;
        }

        let mut stacks = Vec::new();
        groups
            .for_each_stack(&mut scan.snapshot, |stack, weights| {
                stacks.push((stack.clone(), *weights))
            })
            .await?;
        let allocated = allocated.finish(Seconds::default(), false);
        let warnings = match source {
            Source::Locks(kinds) => Subject::Locks(kinds).warnings(&coverage, shared_out),
            Source::Allocations => allocated.explain_warnings().chain(coverage.doubts()).collect(),
        };
        Ok(Self {
            window: scan.window(),
            observed_ns: coverage.observed.ns,
            stacks,
            allocated,
            warnings,
        })
    }

    /// False where there are allocations and none has a size.
    pub(crate) fn has_counts(&self) -> bool {
        self.allocated.objects.is_some()
    }
}

/// A stack's frames, innermost first, ending in a stand-in for any that were not recorded.
pub(crate) fn frames_to_show(stack: &Stack) -> impl DoubleEndedIterator<Item = Frame> {
    let stand_in = if stack.frames().is_empty() {
        Some(UNKNOWN)
    } else {
        stack.is_truncated().then_some(TRUNCATED)
    };
    stack
        .frames()
        .iter()
        .cloned()
        .chain(stand_in.map(|name| Frame { function: name.into(), line: 0 }))
}

/// Rounds a series of values so that the results add up to the rounded sum.
#[derive(Default)]
pub(crate) struct Rounder {
    sum: f64,
    given: i64,
}

impl Rounder {
    pub(crate) fn next(&mut self, value: f64) -> i64 {
        self.sum += value;
        let before = std::mem::replace(&mut self.given, self.sum.round() as i64);
        self.given - before
    }
}
