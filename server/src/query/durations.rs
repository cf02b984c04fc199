//! How long pauses, cycles, stalls, trims and lock waits took.

mod sums;

use std::ops::ControlFlow;

use heapgauge_model::{Frame, LockKind, Stack, TimedKind};
use serde::Serialize;
use utoipa::ToSchema;

pub(crate) use self::sums::{Bucket, Durations};
pub(super) use self::sums::{DurationSums, Histogram};
use super::coverage::Coverage;
use super::grouping::{Groups, Key, Merge, Site, or_unknown};
use super::scan::{Instance, Scan};
use super::summary::{TOTAL, Warning, keep_first};
use super::{Filter, GroupBy, Result, Summary};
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

/// One event of a [`Subject`], or like lock waits from a roll-up.
#[derive(Clone, Copy)]
pub(super) enum Event<'a> {
    Timed(&'a EventRow),
    Lock(&'a StoredLock),
}

impl Subject {
    /// What it can be grouped by, beside groups of instances. The first is the default.
    pub(crate) fn groups(self) -> &'static [GroupBy] {
        match self {
            Self::Timed(_) => &[GroupBy::Name, GroupBy::Cause, GroupBy::Thread],
            Self::Locks(_) => &[GroupBy::Class, GroupBy::Site, GroupBy::Line, GroupBy::Thread],
        }
    }

    /// Visits an instance's events that began in the scan's range.
    pub(super) async fn for_each(
        self,
        scan: &mut Scan<'_>,
        instance: &Instance,
        mut visit: impl FnMut(Event<'_>),
    ) -> Result<()> {
        let (snapshot, range) = (&mut scan.snapshot, &scan.range);
        match self {
            Self::Timed(kind) => {
                let event = |event| {
                    visit(Event::Timed(&event));
                    ControlFlow::Continue(())
                };
                snapshot.for_each_event(&instance.row, kind, range, 0, event).await?;
            }
            Self::Locks(kinds) => {
                let wait = |wait: &StoredLock| {
                    if kinds.contains(&wait.kind) {
                        visit(Event::Lock(wait));
                    }
                };
                snapshot.for_each_lock(&instance.row, range, scan.needs.level, wait).await?;
            }
        }
        Ok(())
    }

    pub(super) fn warnings(self, coverage: &Coverage) -> Vec<Warning> {
        let own = match self {
            Self::Timed(TimedKind::Pause) => coverage.pauses_from_cycles(),
            Self::Timed(_) => None,
            Self::Locks(kinds) => coverage.threshold(kinds),
        };
        own.into_iter().chain(coverage.doubts()).collect()
    }
}

impl Event<'_> {
    pub(super) fn start_ns(self) -> i64 {
        match self {
            Self::Timed(event) => event.start_ns,
            Self::Lock(wait) => wait.start_ns,
        }
    }

    pub(super) fn count_in(self, histogram: &mut Histogram) {
        match self {
            Self::Timed(event) => histogram.add(event.duration_ns, 1),
            Self::Lock(wait) => histogram.add(wait.duration_ns, wait.count),
        }
    }

    pub(super) fn add_to(self, sums: &mut DurationSums) {
        match self {
            Self::Timed(event) => sums.add_event(event),
            Self::Lock(wait) => sums.add_waits(wait),
        }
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
    let mut coverage = Coverage::default();
    let mut table = Table::new(subject, group_by);
    while let Some(instance) = scan.next().await? {
        coverage.add(&mut scan, &instance, group_by.group_of(&instance), |_| {}).await?;
        subject.for_each(&mut scan, &instance, |event| table.add(&instance, event)).await?;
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
    pub(super) fn add(&mut self, instance: &Instance, event: Event<'_>) {
        let Self { subject, group_by, groups } = self;
        if let (Subject::Locks(kinds), Event::Lock(wait)) = (*subject, event)
            && !kinds.contains(&wait.kind)
        {
            return;
        }
        event.add_to(match (group_by.group_of(instance), event) {
            (Some(group), _) => groups.by_text(group),
            (None, Event::Timed(event)) => groups.by_text(event_key(group_by, event)),
            (None, Event::Lock(wait)) => groups.by_key(instance, lock_key(group_by, wait)),
        });
    }

    pub(super) async fn finish(
        self,
        scan: &mut Scan<'_>,
        coverage: &Coverage,
        limit: usize,
    ) -> Result<Summary<DurationRow>> {
        let with_line = *self.group_by == GroupBy::Line;
        let site = |stack: &Stack| Site { frame: lock_site(stack), with_line }.to_string();
        let seconds = coverage.seconds_by_key();
        let mut total = DurationSums::default();
        let mut rows = Vec::new();
        for (key, sums) in self.groups.into_rows(&mut scan.snapshot, site).await? {
            total.merge(&sums);
            rows.push(DurationRow { durations: sums.finish(seconds(&key)), key });
        }
        rows.sort_by(|a, b| (b.durations.sum_ns, &a.key).cmp(&(a.durations.sum_ns, &b.key)));
        let mut total = total.finish(coverage.observed.seconds());
        if self.subject == Subject::Timed(TimedKind::Trim) && total.count == 0 {
            total.released_bytes = Some(0);
        }
        Ok(Summary {
            window: scan.window(),
            observed_ns: coverage.observed.ns,
            total: DurationRow { key: TOTAL.into(), durations: total },
            omitted_rows: keep_first(&mut rows, limit),
            rows,
            warnings: self.subject.warnings(coverage),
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
