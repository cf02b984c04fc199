//! What the rules know of one instance.

use std::collections::BTreeMap;
use std::ops::Range;

use heapgauge_model::{EndReason, LockKind, TimedKind};

use super::trend::{Trend, after_warm_up};
use crate::observing::Observing;
use crate::query::counters::{self, Point, SeriesKey};
use crate::query::coverage::Coverage;
use crate::query::durations::{DurationRow, Durations, LOCK_WAITS, Part, Subject, Table};
use crate::query::scan::{Instance, Scan};
use crate::query::{GroupBy, Result, Summary};

#[derive(Debug, Default)]
pub(super) struct Facts {
    /// Whether it is the built-in runtime, whose flags differ from a JVM's.
    pub built_in: bool,
    pub oom_killed: bool,
    /// For how long pauses were recorded.
    pub pause_seconds: f64,
    /// For how long either kind of lock wait was.
    pub wait_seconds: f64,
    pub pauses: Events,
    pub safepoints: Events,
    pub stalls: Events,
    pub trims: Events,
    pub waits_by_class: Events,
    pub waits_by_site: Events,
    pub cancellations: Events,
    /// By name, and for a series with attributes by `name:value`.
    pub readings: BTreeMap<String, Trend>,
    /// The time in which growth is judged.
    pub judged: Range<i64>,
}

/// Events of one kind, with the rows that stand out.
#[derive(Debug, Default)]
pub(super) struct Events {
    pub all: Durations,
    /// The key of the row that took the most time.
    pub costliest: String,
    /// The key of the row with the longest event.
    pub longest: String,
}

impl From<Summary<DurationRow>> for Events {
    fn from(Summary { total, rows, .. }: Summary<DurationRow>) -> Self {
        let key = |row: Option<&DurationRow>| row.map(|row| row.key.clone()).unwrap_or_default();
        let longest = key(rows.iter().find(|row| row.durations.max_ns == total.durations.max_ns));
        Self { all: total.durations, costliest: key(rows.first()), longest }
    }
}

impl Facts {
    pub(super) async fn read(
        scan: &mut Scan<'_>,
        instance: &Instance,
        coverage: &Coverage,
    ) -> Result<Self> {
        let (row, seconds) = (&instance.row, coverage.observed.seconds());
        let seen =
            row.first_seen_ns.max(scan.range.start)..(row.last_seen_ns + 1).min(scan.range.end);
        let mut facts = Self {
            built_in: row.labels.0.contains_key("scenario"),
            oom_killed: row.end_reason.as_deref() == Some(EndReason::OomKilled.as_str())
                && row.last_seen_ns < scan.range.end,
            pause_seconds: seconds.of(Observing::Pauses),
            wait_seconds: seconds.of(Observing::Monitors).max(seconds.of(Observing::Parks)),
            judged: after_warm_up(row.started_ns, seen),
            ..Self::default()
        };
        for (events, kind) in [
            (&mut facts.pauses, TimedKind::Pause),
            (&mut facts.safepoints, TimedKind::Safepoint),
            (&mut facts.stalls, TimedKind::Stall),
            (&mut facts.trims, TimedKind::Trim),
        ] {
            let mut table = Table::new(Subject::Timed(kind), &GroupBy::Name);
            Subject::Timed(kind).for_each(scan, instance, |part| table.add(instance, part)).await?;
            *events = table.finish(scan, coverage, usize::MAX).await?.into();
        }

        let (waits, cancellations) =
            (Subject::Locks(LOCK_WAITS), Subject::Locks(&[LockKind::Cancellation]));
        let mut tables = [
            (&mut facts.waits_by_class, Table::new(waits, &GroupBy::Class)),
            (&mut facts.waits_by_site, Table::new(waits, &GroupBy::Site)),
            (&mut facts.cancellations, Table::new(cancellations, &GroupBy::Class)),
        ];
        let all = Subject::Locks(&[LockKind::Monitor, LockKind::Park, LockKind::Cancellation]);
        let add =
            |part: Part<'_>| tables.iter_mut().for_each(|(_, table)| table.add(instance, part));
        all.for_each(scan, instance, add).await?;
        for (events, table) in tables {
            *events = table.finish(scan, coverage, usize::MAX).await?.into();
        }

        let mut trends = BTreeMap::new();
        let add = |trend: &mut Option<Trend>, Point { time_ns, value, increase }| {
            trend.get_or_insert_default().add(time_ns, value, increase, &facts.judged);
        };
        counters::fold(scan, instance, None, None, &mut trends, add).await?;
        let name = |key: SeriesKey| {
            key.attributes.values().fold(key.name, |name, value| format!("{name}:{value}"))
        };
        facts.readings =
            trends.into_iter().filter_map(|(key, trend)| Some((name(key), trend?))).collect();
        Ok(facts)
    }

    pub(super) fn last(&self, name: &str) -> Option<f64> {
        self.readings.get(name).map(|trend| trend.last)
    }

    pub(super) fn increase(&self, name: &str) -> Option<f64> {
        self.readings.get(name).map(|trend| trend.increase)
    }

    /// Chooses advice by the kind of runtime.
    pub(super) fn advice(&self, for_jvm: &str, for_built_in: &str) -> String {
        if self.built_in { for_built_in } else { for_jvm }.to_owned()
    }
}
