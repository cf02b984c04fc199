//! How long pauses, cycles, stalls, trims and lock waits took.

mod part;
mod sums;

use heapgauge_model::{Family, TimedKind};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(super) use self::part::{EventPart, PlacedEvent};
pub(crate) use self::sums::Bucket;
pub use self::sums::Durations;
pub(super) use self::sums::{DurationSums, HeatmapColumn};
use super::blame::{Blames, lock_site};
use super::coverage::Coverage;
use super::grouping::{Groups, Key, Merge, Row, named_key};
use super::mainly::{Mainly, MainlyBuilder};
use super::records::EventReader;
use super::scan::{Instance, Scan};
use super::summary::{TOTAL, Warning, WarningCode, keep_first};
use super::{Filter, GroupBy, Result, Subject, Summary};
use crate::store::{EventBlock, Kinds, Snapshot, Store};

/// What a family's events can be grouped by, beside groups of instances. The first is the default.
pub(crate) fn groups(family: Family) -> &'static [GroupBy] {
    use GroupBy::*;
    match family {
        Family::Runtime => &[Name, Cause, Thread, Origin, OriginLine],
        Family::Wait => &[Class, Site, Line, Origin, OriginLine, Thread, Holder],
    }
}

/// Whether any of these kinds is kept only as sums once its slices expire. A range over such a kind
/// must be widened to the blocks that are left.
pub(super) fn lose_detail(kinds: Kinds) -> bool {
    kinds.iter().any(|kind| kind.family() == Family::Wait)
}

/// For each event of a block, visits the part of it that lies within the instance's range.
#[inline]
pub(super) fn for_each_part(
    block: &EventBlock,
    instance: &Instance,
    mut visit: impl FnMut(EventPart<'_>),
) {
    for event in &block.events {
        PlacedEvent::new(event, &block.bins, &instance.row)
            .part_in(&instance.range)
            .map(&mut visit);
    }
}

/// The warnings for an answer about timed events. `shared_out` says whether the range cut through
/// any sum, so that an [`EventPart`] was an estimate.
pub(super) fn warnings(kinds: Kinds, coverage: &Coverage, shared_out: bool) -> Vec<Warning> {
    let has = |some: &[TimedKind]| some.iter().any(|kind| kinds.contains(*kind));
    let has_waits = has(&[TimedKind::Monitor, TimedKind::Park, TimedKind::Pool, TimedKind::Idle]);
    let summed = shared_out.then(|| {
        WarningCode::SummedWaits.saying(
            "Some waits are stored only as sums for five seconds. Where the range or a step \
             cuts through such a sum, its share is an estimate.",
        )
    });
    let own = [
        coverage.pauses_from_cycles().filter(|_| has(&[TimedKind::Pause])),
        coverage.threshold(kinds),
        coverage.sampled_waits().filter(|_| has_waits),
        coverage.omissions.virtual_threads().filter(|_| has_waits),
        summed,
    ];
    own.into_iter().flatten().chain(coverage.doubts()).collect()
}

#[derive(Debug, Default, Deserialize, Serialize, ToSchema)]
pub struct DurationRow {
    pub key: String,
    #[serde(flatten)]
    pub durations: Durations,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub mainly: Option<Mainly>,
}

/// Summarises timed events. The row that took the most time comes first.
pub(crate) async fn summarize(
    store: &Store,
    filter: &Filter,
    kinds: Kinds,
    group_by: &GroupBy,
    limit: usize,
) -> Result<Summary<DurationRow>> {
    let (mut scan, subject) = (Scan::open(store, filter, 1).await?, Subject::Timed(kinds));
    if lose_detail(kinds) {
        scan.fit_to_blocks().await?;
    }
    scan.require(subject, group_by.granularity(subject))?;
    let (mut coverage, mut builder) =
        (Coverage::new(subject.kinds()), DurationSummaryBuilder::new(kinds, group_by));
    while let Some(instance) = scan.next().await? {
        coverage.add(&mut scan, &instance, group_by.group_of(&instance), |_| {}).await?;
        let mut reader = EventReader::open(&mut scan, &instance, kinds).await?;
        while let Some(block) = reader.next(&mut scan).await? {
            builder.add(&mut scan.snapshot, &instance, &block).await?;
        }
    }
    builder.finish(&mut scan, &coverage, limit).await
}

/// Sums the timed events of many instances into the rows of a summary.
pub(super) struct DurationSummaryBuilder<'a> {
    kinds: Kinds,
    group_by: &'a GroupBy,
    blames: Blames,
    mainly_builder: MainlyBuilder,
    groups: Groups<DurationSums>,
}

impl<'a> DurationSummaryBuilder<'a> {
    pub(super) fn new(kinds: Kinds, group_by: &'a GroupBy) -> Self {
        let (blames, (mainly_builder, groups)) =
            (Blames::new(lock_site, group_by), Default::default());
        Self { kinds, group_by, blames, mainly_builder, groups }
    }

    /// Adds a block's events. Those of other kinds than the builder's are skipped.
    pub(super) async fn add(
        &mut self,
        snapshot: &mut Snapshot,
        instance: &Instance,
        block: &EventBlock,
    ) -> Result<()> {
        let Self { kinds, group_by, blames, mainly_builder, groups } = self;
        if group_by.is_by_stack() {
            blames
                .learn(snapshot, instance, block.events.iter().map(|event| event.stack).collect())
                .await?;
        }
        let group = group_by.group_of(instance);
        for_each_part(block, instance, |part| {
            let event = part.whole.event;
            let sums = match (group, *group_by) {
                _ if !kinds.contains(event.kind) => return,
                (Some(group), _) => groups.by_group(instance, group),
                (_, by) if by.is_by_stack() => {
                    let blame = blames.of(event.stack);
                    if by.is_by_origin() {
                        mainly_builder.add(
                            instance,
                            blame,
                            event.name,
                            [part.count as f64, part.sum_ns as f64],
                        );
                    }
                    groups.by_key(instance, named_key(&blame.key))
                }
                (_, GroupBy::Holder) => groups.by_key(instance, (Key::Name(event.owner), None)),
                (_, GroupBy::Cause) => groups.by_key(instance, (Key::Name(event.cause), None)),
                (_, GroupBy::Thread) => groups.by_key(instance, (Key::Name(event.thread), None)),
                _ => groups.by_key(instance, (Key::Name(event.name), None)),
            };
            sums.add(part);
        });
        Ok(())
    }

    pub(super) async fn finish(
        self,
        scan: &mut Scan<'_>,
        coverage: &Coverage,
        limit: usize,
    ) -> Result<Summary<DurationRow>> {
        let (kinds, over_budget) = (self.kinds, self.groups.over_budget());
        let mut rows = Vec::from_iter(self.groups.into_rows(&mut scan.snapshot).await?);
        let mut total = DurationSums::default();
        rows.iter().for_each(|(_, row)| total.merge(&row.sums));
        rows.sort_by(|(a_key, a), (b_key, b)| {
            (b.sums.sum_ns(), b.sums.count, a_key).cmp(&(a.sums.sum_ns(), a.sums.count, b_key))
        });
        let (omitted_rows, mut divisors) = (keep_first(&mut rows, limit), coverage.divisors());
        let keys = rows.iter().map(|(key, _)| key.as_str()).collect();
        let mut mainly = self.mainly_builder.finish(&mut scan.snapshot, keys, 1).await?;
        let row = |(key, Row { services, sums }): (String, Row<DurationSums>)| DurationRow {
            durations: sums.finish(kinds, divisors.of_row(&key, &services)),
            mainly: mainly.remove(&key),
            key,
        };
        let warnings =
            warnings(kinds, coverage, total.is_estimate).into_iter().chain(over_budget).collect();
        let mut total = total.finish(kinds, coverage.observed.seconds());
        if kinds == TimedKind::Trim.into() && total.count == 0 {
            total.released_bytes = Some(0);
        }
        Ok(Summary {
            window: scan.window(),
            observed_ns: coverage.observed.ns,
            total: DurationRow { key: TOTAL.into(), durations: total, mainly: None },
            rows: rows.into_iter().map(row).collect(),
            omitted_rows,
            warnings,
        })
    }
}
