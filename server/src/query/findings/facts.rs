//! What the rules know of one instance.

use std::collections::BTreeMap;
use std::ops::Range;

use heapgauge_model::{EndReason, TimedKind};

use super::trend::{Trend, after_warm_up};
use crate::query::coverage::Coverage;
use crate::query::durations::{DurationRow, Durations, Table};
use crate::query::readings::ReadingReader;
use crate::query::records::EventReader;
use crate::query::scan::{Instance, Scan};
use crate::query::{GroupBy, Result, Subject, Summary};
use crate::store::{Cut, Kinds, Level, Needs};

/// A trend is read from roll-ups that are so many times shorter than the time that it is judged over.
const BLOCKS_IN_A_TREND: i64 = 12;

/// How much is read of an instance's events.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    /// Enough to judge them. The keys in [`Events`] then mean nothing.
    Totals,
    Names,
}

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
        detail: Detail,
    ) -> Result<Self> {
        let (row, seconds) = (&instance.row, coverage.observed.seconds());
        let seen =
            row.first_seen_ns.max(scan.range.start)..(row.last_seen_ns + 1).min(scan.range.end);
        let mut facts = Self {
            built_in: row.labels.0.contains_key("scenario"),
            oom_killed: row.end_reason.as_deref() == Some(EndReason::OomKilled.as_str())
                && row.last_seen_ns < scan.range.end,
            pause_seconds: seconds.of(TimedKind::Pause),
            wait_seconds: seconds.of(TimedKind::Monitor).max(seconds.of(TimedKind::Park)),
            judged: after_warm_up(row.started_ns, seen),
            ..Self::default()
        };
        facts.read_events(scan, instance, coverage, detail).await?;
        facts.read_trends(scan, instance).await?;
        Ok(facts)
    }

    async fn read_events(
        &mut self,
        scan: &mut Scan<'_>,
        instance: &Instance,
        coverage: &Coverage,
        detail: Detail,
    ) -> Result<()> {
        let subjects: [(_, Kinds, &GroupBy); 7] = [
            (&mut self.pauses, TimedKind::Pause.into(), &GroupBy::Name),
            (&mut self.safepoints, TimedKind::Safepoint.into(), &GroupBy::Name),
            (&mut self.stalls, TimedKind::Stall.into(), &GroupBy::Name),
            (&mut self.trims, TimedKind::Trim.into(), &GroupBy::Name),
            (&mut self.waits_by_class, Subject::lock_waits(), &GroupBy::Class),
            (&mut self.cancellations, TimedKind::Cancellation.into(), &GroupBy::Class),
            (&mut self.waits_by_site, Subject::lock_waits(), &GroupBy::Site),
        ];
        let all = Kinds::of(subjects.iter().flat_map(|(_, kinds, _)| kinds.iter()));
        let (cut, is_named) =
            if detail == Detail::Names { (Cut::Whole, true) } else { (Cut::Totals, false) };
        let subjects = subjects.into_iter().filter(|(_, _, by)| is_named || !by.is_by_stack());
        let table = |(events, kinds, by)| {
            (events, Table::new(kinds, if is_named { by } else { &GroupBy::Service }))
        };
        let mut tables: Vec<_> = subjects.map(table).collect();

        scan.needs = Needs { level: Level::Hour, cut };
        let mut reader = EventReader::open(scan, instance, all).await?;
        while let Some(block) = reader.next(scan).await? {
            for (_, table) in &mut tables {
                table.add(&mut scan.snapshot, instance, &block).await?;
            }
        }
        for (events, table) in tables {
            *events = table.finish(scan, coverage, usize::MAX).await?.into();
        }
        Ok(())
    }

    async fn read_trends(&mut self, scan: &mut Scan<'_>, instance: &Instance) -> Result<()> {
        let (reader, judged) =
            (ReadingReader::open(scan, instance, None, None).await?, &self.judged);
        let mut trends = vec![None::<Trend>; reader.tracks.len()];
        let level = Level::coarsest(|ns| ns <= (judged.end - judged.start) / BLOCKS_IN_A_TREND);
        reader
            .for_each(scan, level, |place, reading| {
                trends[place].get_or_insert_default().add(&reading, judged)
            })
            .await?;
        let named = reader.tracks.into_iter().zip(trends).filter_map(|(track, trend)| {
            let name = track
                .key
                .attributes
                .values()
                .fold(track.key.name, |name, value| format!("{name}:{value}"));
            Some((name, trend?))
        });
        self.readings = named.collect();
        Ok(())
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
