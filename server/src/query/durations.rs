//! How long pauses, cycles, stalls, trims and lock waits took.

mod part;
mod sums;

use std::ops::ControlFlow;

use heapgauge_model::{Frame, LockKind, Stack, TimedKind};
use serde::Serialize;
use utoipa::ToSchema;

pub(super) use self::part::{Event, Part, Placed};
pub(crate) use self::sums::{Bucket, Durations};
pub(super) use self::sums::{DurationSums, Histogram};
use super::coverage::Coverage;
use super::grouping::{Groups, Key, Merge, Row, Site, or_unknown};
use super::scan::{Instance, Scan};
use super::summary::{TOTAL, Warning, WarningCode, keep_first};
use super::{Filter, GroupBy, Result, Summary};
use crate::observing::Observing;
use crate::store::{EventRow, Store, StoredLock};

/// The kinds of lock event that are contention.
pub(crate) const LOCK_WAITS: &[LockKind] = &[LockKind::Monitor, LockKind::Park];

/// The frames of the lock implementation itself, which say nothing of whose lock it is.
const LOCK_INTERNALS: [&str; 6] = [
    "jdk.internal.misc.",
    "sun.misc.Unsafe.",
    "java.util.concurrent.locks.",
    "java.lang.VirtualThread.",
    "java.lang.System$",
    "java.util.concurrent.Semaphore",
];

/// The events that an answer is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    Timed(TimedKind),
    Locks(&'static [LockKind]),
}

impl Subject {
    /// What it can be grouped by, beside groups of instances. The first is the default.
    pub(crate) fn groups(self) -> &'static [GroupBy] {
        match self {
            Self::Timed(_) => &[GroupBy::Name, GroupBy::Cause, GroupBy::Thread],
            Self::Locks(_) => &[GroupBy::Class, GroupBy::Site, GroupBy::Line, GroupBy::Thread],
        }
    }

    /// What a span must have recorded to have seen these events.
    pub(super) fn kinds(self) -> impl Iterator<Item = Observing> + use<> {
        let (timed, locks) = match self {
            Self::Timed(kind) => (Some(kind.into()), &[][..]),
            Self::Locks(kinds) => (None, kinds),
        };
        timed.into_iter().chain(locks.iter().map(|kind| Observing::from(*kind)))
    }

    /// Visits the part that the scan's range holds of each of an instance's events.
    pub(super) async fn for_each(
        self,
        scan: &mut Scan<'_>,
        instance: &Instance,
        mut visit: impl FnMut(Part<'_>),
    ) -> Result<()> {
        let (snapshot, range, row) = (&mut scan.snapshot, &scan.range, &instance.row);
        let mut visit = |placed: Placed<'_>| placed.part_in(range).into_iter().for_each(&mut visit);
        match self {
            Self::Timed(kind) => {
                let event = |event| {
                    visit(Placed::timed(&event, kind.into()));
                    ControlFlow::Continue(())
                };
                snapshot.for_each_event(row, kind, range, 0, event).await?;
            }
            Self::Locks(kinds) => {
                let wait = |wait: &StoredLock| visit(Placed::lock(wait, row));
                snapshot.for_each_lock(row, kinds, range, scan.needs.level, wait).await?;
            }
        }
        Ok(())
    }

    /// `shared_out` says whether any [`Part`] of the answer was an estimate.
    pub(super) fn warnings(self, coverage: &Coverage, shared_out: bool) -> Vec<Warning> {
        let own = match self {
            Self::Timed(TimedKind::Pause) => vec![coverage.pauses_from_cycles()],
            Self::Timed(_) | Self::Locks([LockKind::Cancellation | LockKind::Pinned]) => Vec::new(),
            Self::Locks(kinds) => vec![
                coverage.threshold(kinds),
                coverage.sampled_waits(),
                coverage.omissions.virtual_threads(),
            ],
        };
        let summed = shared_out.then(|| {
            WarningCode::SummedWaits.saying(
                "Some waits are stored only as sums for five seconds. Where the range or a step \
                 cuts through such a sum, its share is an estimate.",
            )
        });
        own.into_iter().chain([summed]).flatten().chain(coverage.doubts()).collect()
    }
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub(crate) struct DurationRow {
    pub key: String,
    #[serde(flatten)]
    pub durations: Durations,
}

/// Rows come most time first.
pub(crate) async fn summarize(
    store: &Store,
    filter: &Filter,
    subject: Subject,
    group_by: &GroupBy,
    limit: usize,
) -> Result<Summary<DurationRow>> {
    let mut scan = match subject {
        Subject::Timed(_) => Scan::open(store, filter, 1).await?,
        Subject::Locks(_) => Scan::of_blocks(store, filter, 1).await?,
    };
    scan.needs = group_by.needs();
    let mut coverage = Coverage::new(subject.kinds());
    let mut table = Table::new(subject, group_by);
    while let Some(instance) = scan.next().await? {
        coverage.add(&mut scan, &instance, group_by.group_of(&instance), |_| {}).await?;
        subject.for_each(&mut scan, &instance, |part| table.add(&instance, part)).await?;
    }
    table.finish(&mut scan, &coverage, limit).await
}

/// A summary under construction.
pub(super) struct Table<'a> {
    subject: Subject,
    group_by: &'a GroupBy,
    groups: Groups<DurationSums>,
}

impl<'a> Table<'a> {
    pub(super) fn new(subject: Subject, group_by: &'a GroupBy) -> Self {
        Self { subject, group_by, groups: Groups::default() }
    }

    /// Adds an event if it is of this table's subject, so that one reading can feed several tables.
    pub(super) fn add(&mut self, instance: &Instance, part: Part<'_>) {
        let (Self { subject, group_by, groups }, event) = (self, part.whole.event);
        if let (Subject::Locks(kinds), Event::Lock(wait)) = (*subject, event)
            && !kinds.contains(&wait.kind)
        {
            return;
        }
        let sums = match (group_by.group_of(instance), event) {
            (Some(group), _) => groups.by_text(instance, group),
            (None, Event::Timed(event)) => groups.by_text(instance, event_key(group_by, event)),
            (None, Event::Lock(wait)) => groups.by_key(instance, lock_key(group_by, wait)),
        };
        sums.add(part);
    }

    pub(super) async fn finish(
        self,
        scan: &mut Scan<'_>,
        coverage: &Coverage,
        limit: usize,
    ) -> Result<Summary<DurationRow>> {
        let with_line = *self.group_by == GroupBy::Line;
        let site = |stack: &Stack| Site { frame: lock_site(stack), with_line }.to_string();
        let mut divisors = coverage.divisors();
        let mut total = DurationSums::default();
        let mut rows = Vec::new();
        for (key, Row { services, sums }) in self.groups.into_rows(&mut scan.snapshot, site).await?
        {
            total.merge(&sums);
            let durations = sums.finish(self.subject, divisors.of_row(&key, &services));
            rows.push(DurationRow { durations, key });
        }
        rows.sort_by(|a, b| (b.durations.sum_ns, &a.key).cmp(&(a.durations.sum_ns, &b.key)));
        let warnings = self.subject.warnings(coverage, total.is_estimate);
        let mut total = total.finish(self.subject, coverage.observed.seconds());
        if self.subject == Subject::Timed(TimedKind::Trim) && total.count == 0 {
            total.released_bytes = Some(0);
        }
        Ok(Summary {
            window: scan.window(),
            observed_ns: coverage.observed.ns,
            total: DurationRow { key: TOTAL.into(), durations: total },
            omitted_rows: keep_first(&mut rows, limit),
            rows,
            warnings,
        })
    }
}

fn event_key<'a>(group_by: &GroupBy, event: &'a EventRow) -> &'a str {
    or_unknown(match group_by {
        GroupBy::Cause => event.cause.as_deref().unwrap_or(""),
        GroupBy::Thread => event.thread.as_deref().unwrap_or(""),
        _ => &event.name,
    })
}

fn lock_key(group_by: &GroupBy, wait: &StoredLock) -> Key {
    match group_by {
        GroupBy::Site | GroupBy::Line => Key::Stack(wait.stack),
        GroupBy::Thread => Key::Name(wait.thread),
        _ => Key::Name(wait.class),
    }
}

/// The innermost frame that is not part of the lock's own code.
pub(super) fn lock_site(stack: &Stack) -> Option<&Frame> {
    let is_internal = |frame: &Frame| {
        LOCK_INTERNALS.iter().any(|prefix| frame.function.as_str().starts_with(prefix))
    };
    stack.frames().iter().find(|frame| !is_internal(frame)).or(stack.frames().first())
}
