//! Weighted stacks: what flame graphs and exports are made from.
//!
//! Only the heaviest stacks are looked up, within a fixed budget. The rest are one sum, so totals
//! are exact however many stacks there are.

use std::ops::Range;

use foldhash::HashMap;
use heapgauge_model::{AppPackages, Frame, SLICE_NS, SizeBucket, Stack};
use tokio::sync::OwnedSemaphorePermit;

use super::amounts::{Allocated, AllocationSums};
use super::coverage::Coverage;
use super::durations::{self, EventPart};
use super::grouping::{Site, UNKNOWN};
use super::observed::Seconds;
use super::records::{EventReader, ProfileReader};
use super::scan::{Instance, Scan};
use super::summary::{OTHER, Warning, WarningCode, Window};
use super::{Filter, Result, Subject, Weight};
use crate::store::{DROPPED, Id, Names, Snapshot, Store, StoredAllocation};

/// Stands in for the outermost frames of a stack that was cut.
pub(super) const TRUNCATED: &str = "truncated";

/// The most stacks whose weights are tracked at once, in about 35 MiB. Past this, the lighter half
/// is merged into `other`.
const MOST_WEIGHED: usize = 900_000;

/// The most frames of the stacks that are looked up: 25,000 stacks of 40 frames. A tree of them
/// takes under 100 MiB.
const MOST_FRAMES: usize = 1_000_000;

/// How many stacks are looked up at a time. [`MOST_FRAMES`] is checked between pages, so the last
/// page can exceed it.
const PAGE: usize = 256;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Weights(pub [f64; 2]);

impl Weights {
    pub(crate) fn get(self, weight: Weight) -> f64 {
        self.0[weight as usize]
    }

    fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(weight, more)| *weight += more);
    }

    /// The larger of the count's share and the amount's share of a total.
    fn share_of(self, total: Self) -> f64 {
        (self.0[0] / total.0[0]).max(self.0[1] / total.0[1]).max(0.0)
    }
}

/// An event, or a block's record, with its stack and weights.
pub(super) struct WeighedRecord<'a> {
    pub time: Range<i64>,
    /// If true, the record happened somewhere within `time`. If false, it is one event that ran for
    /// the whole of `time`.
    pub is_block: bool,
    /// Whether the weights are an estimated share of summed waits that the range cuts through.
    pub is_estimate: bool,
    pub stack: Id,
    pub weights: Weights,
    pub record: Option<&'a StoredAllocation>,
}

impl Subject {
    pub(super) fn resolution_ns(self) -> i64 {
        if let Self::Profile(_) = self { SLICE_NS } else { 1 }
    }

    pub(super) async fn for_each_weighed(
        self,
        scan: &mut Scan<'_>,
        instance: &Instance,
        mut visit: impl FnMut(WeighedRecord<'_>),
    ) -> Result<()> {
        match self {
            Self::Profile(kind) => {
                let mut reader = ProfileReader::open(scan, instance, kind).await?;
                while let Some((time, profile)) = reader.next(scan).await? {
                    for record in &profile.records {
                        let objects = if record.size == SizeBucket::UNKNOWN {
                            0.0
                        } else {
                            record.objects.sum
                        };
                        let weights = Weights([objects, record.bytes.sum]);
                        let (time, stack) = (time.clone(), record.stack);
                        let (is_block, is_estimate, record) = (true, false, Some(record));
                        visit(WeighedRecord {
                            time,
                            is_block,
                            is_estimate,
                            stack,
                            weights,
                            record,
                        });
                    }
                }
            }
            Self::Timed(kinds) => {
                let (mut reader, range) =
                    (EventReader::open(scan, instance, kinds).await?, &instance.range);
                while let Some(block) = reader.next(scan).await? {
                    durations::for_each_part(
                        &block,
                        instance,
                        |EventPart { whole, count, sum_ns, is_estimate, .. }| {
                            visit(WeighedRecord {
                                time: whole.time.start.max(range.start)
                                    ..whole.time.end.min(range.end),
                                is_block: whole.is_spread,
                                is_estimate,
                                stack: whole.event.stack,
                                weights: Weights([count as f64, sum_ns as f64]),
                                record: None,
                            });
                        },
                    );
                }
            }
        }
        Ok(())
    }
}

/// The stacks of a subject, with what an answer says beside them.
pub(crate) struct StackProfile {
    pub window: Window,
    pub observed_ns: i64,
    pub stacks: Stacks,
    /// The total, if the subject is a profile.
    pub(super) allocated: Allocated,
    pub warnings: Vec<Warning>,
    /// This answer's turn to hold many stacks. It is kept until the answer has been built, because
    /// building takes more memory than reading does.
    pub(crate) turn: OwnedSemaphorePermit,
}

#[derive(Default)]
pub(crate) struct Stacks {
    pub heaviest: Vec<(Stack, Weights)>,
    /// The weights of all stacks that are not in `heaviest`.
    pub other: Weights,
    /// The application's packages: those that the query gave, or else those of the last instance
    /// that had any.
    pub app: AppPackages,
}

impl Stacks {
    /// Makes each frame's line a part of its function's name, so that lines stand apart.
    pub(crate) fn name_lines(&mut self) {
        let mut names = HashMap::<Frame, Frame>::default();
        for (stack, _) in &mut self.heaviest {
            let named = |frame: &Frame| {
                let function = || Site { frame: Some(frame), with_line: true }.to_string().into();
                names
                    .entry(frame.clone())
                    .or_insert_with(|| Frame { function: function(), line: 0 })
                    .clone()
            };
            *stack = Stack::new(stack.frames().iter().map(named).collect(), stack.is_truncated());
        }
    }
}

/// The weights of each stack so far, each with a service in which the stack can be looked up.
#[derive(Default)]
struct WeightsByStack {
    by_stack: HashMap<Id, (Id, Weights)>,
    total: Weights,
    other: Weights,
}

impl StackProfile {
    pub(crate) async fn read(store: &Store, filter: &Filter, subject: Subject) -> Result<Self> {
        Self::read_in_turn(store, filter, subject, store.turn_with_stacks().await).await
    }

    pub(crate) async fn read_in_turn(
        store: &Store,
        filter: &Filter,
        subject: Subject,
        turn: OwnedSemaphorePermit,
    ) -> Result<Self> {
        let mut scan = Scan::of_blocks(store, filter, subject.resolution_ns()).await?;
        scan.require(subject, scan.granularity)?;
        if subject.is_held_memory() {
            scan.leave_out_replaced().await?;
        }
        let mut coverage = Coverage::new(subject.kinds());
        let (mut weights_by_stack, mut allocated, mut shared_out) =
            (WeightsByStack::default(), AllocationSums::default(), false);
        let mut app = AppPackages::default();
        while let Some(instance) = scan.next().await? {
            if !instance.app.is_empty() {
                app = instance.app.clone();
            }
            coverage.add(&mut scan, &instance, None, |_| {}).await?;
            let add =
                |WeighedRecord { stack, weights, record, is_estimate, .. }: WeighedRecord<'_>| {
                    shared_out |= is_estimate;
                    weights_by_stack.add(instance.row.service_id, stack, weights);
                    record.inspect(|record| allocated.add(record));
                };
            subject.for_each_weighed(&mut scan, &instance, add).await?;
        }

        let (total, stacks) =
            (weights_by_stack.total, weights_by_stack.look_up_heaviest(&mut scan.snapshot).await?);
        let allocated = allocated.finish(Seconds::default(), false);
        let mut warnings = match subject {
            Subject::Timed(kinds) => durations::warnings(kinds, &coverage, shared_out),
            Subject::Profile(_) => allocated.explain_warnings().chain(coverage.doubts()).collect(),
        };
        let share = stacks.other.share_of(total);
        warnings.extend((share > 0.0).then(|| {
            WarningCode::OverBudget.saying(format!(
                "Only the {} heaviest stacks are shown. The rest hold {:.1}% of the total, and stand \
                 under `{OTHER}`. A filter or a shorter range shows more of them.",
                stacks.heaviest.len(),
                share * 100.0
            ))
        }));
        Ok(Self {
            window: scan.window(),
            observed_ns: coverage.observed.ns,
            stacks: Stacks { app, ..stacks },
            allocated,
            warnings,
            turn,
        })
    }

    /// Whether the count of objects is known. It is not if there are allocations and none of them
    /// has a size.
    pub(crate) fn has_counts(&self) -> bool {
        self.allocated.objects.is_some()
    }
}

impl WeightsByStack {
    #[inline]
    fn add(&mut self, service_id: Id, stack: Id, weights: Weights) {
        if self.by_stack.len() >= MOST_WEIGHED {
            let mut stacks = self.take_heaviest_first();
            stacks.drain(MOST_WEIGHED / 2..).for_each(|(_, (_, weights))| self.other.add(weights));
            self.by_stack.extend(stacks);
        }
        self.total.add(weights);
        self.by_stack.entry(stack).or_insert((service_id, Weights::default())).1.add(weights);
    }

    fn take_heaviest_first(&mut self) -> Vec<(Id, (Id, Weights))> {
        let (mut stacks, total) = (Vec::from_iter(std::mem::take(&mut self.by_stack)), self.total);
        // The bits of positive floats sort as their values do. Ties are broken by id, so the same
        // data always keeps the same stacks.
        stacks.sort_unstable_by_key(|(id, (_, weights))| {
            (std::cmp::Reverse(weights.share_of(total).to_bits()), *id)
        });
        stacks
    }

    async fn look_up_heaviest(mut self, snapshot: &mut Snapshot) -> Result<Stacks> {
        let mut weighed = self.take_heaviest_first();
        let (mut stacks, mut names, mut frames) =
            (Stacks { other: self.other, ..Stacks::default() }, Names::default(), 0);
        for page in weighed.chunks_mut(PAGE) {
            if frames >= MOST_FRAMES {
                page.iter().for_each(|(_, (_, weights))| stacks.other.add(*weights));
                continue;
            }
            page.sort_unstable_by_key(|(id, (service_id, _))| (*service_id, *id));
            for own in page.chunk_by(|(_, (a, _)), (_, (b, _))| a == b) {
                let mut found = HashMap::from_iter([(DROPPED, Stack::default())]);
                let ids: Vec<_> =
                    own.iter().map(|(id, _)| *id).filter(|id| *id != DROPPED).collect();
                snapshot
                    .for_each_stack(own[0].1.0, &ids, &mut names, |id, stack| {
                        drop(found.insert(id, stack))
                    })
                    .await?;
                stacks
                    .heaviest
                    .extend(own.iter().map(|(id, (_, weights))| (found[id].clone(), *weights)));
                frames += found.values().map(|stack| stack.frames().len() + 1).sum::<usize>();
            }
        }
        Ok(stacks)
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

/// Rounds a series of values to whole numbers. It carries each rounding error on to the next value,
/// so that the results add up to the rounded sum.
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
