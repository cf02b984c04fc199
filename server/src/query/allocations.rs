//! What was allocated, or what another profile holds, by origin, site, class, size or thread.

use std::collections::BTreeSet;
use std::sync::Arc;

use heapgauge_model::{Estimator, MergeRule, ProfileKind, SLICE_NS, Tier};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::amounts::{Allocated, AllocationSums, Measure};
use super::blame::{Blame, Blames, allocation_site};
use super::coverage::Coverage;
use super::grouping::{Groups, Key, Merge, NamedKey, Row, named_key};
use super::mainly::{Mainly, MainlyBuilder};
use super::observed::Seconds;
use super::records::ProfileReader;
use super::scan::{Instance, Scan};
use super::summary::{TOTAL, keep_first};
use super::{Filter, GroupBy, Result, Subject, Summary};
use crate::store::{Names, Profile, Snapshot, Store, StoredAllocation, StoredExact};

/// What allocations can be grouped by, beside groups of instances. The first is the default.
pub(crate) const GROUPS: &[GroupBy] = &[
    GroupBy::Site,
    GroupBy::Line,
    GroupBy::Origin,
    GroupBy::OriginLine,
    GroupBy::Class,
    GroupBy::Size,
    GroupBy::Thread,
];

/// Allocations, most objects first; most bytes first where sizes are unknown.
#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Allocations {
    #[serde(flatten)]
    pub summary: Summary<AllocationRow>,
    /// The share of the observed time in which allocations were sampled.
    pub duty_cycle: Option<f64>,
    /// The methods that made the estimates.
    pub estimators: Vec<String>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct AllocationRow {
    pub key: String,
    #[serde(flatten)]
    pub allocated: Allocated,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub mainly: Option<Mainly>,
}

pub(crate) async fn summarize(
    store: &Store,
    filter: &Filter,
    (kind, group_by): (ProfileKind, &GroupBy),
    rank_by: Measure,
    limit: usize,
) -> Result<Allocations> {
    let (mut scan, subject) =
        (Scan::of_blocks(store, filter, SLICE_NS).await?, Subject::Profile(kind));
    scan.require(subject, group_by.granularity(subject))?;
    let (mut coverage, mut builder) =
        (Coverage::new(subject.kinds()), AllocationSummaryBuilder::new(kind, group_by));
    while let Some(instance) = scan.next().await? {
        coverage.add(&mut scan, &instance, group_by.group_of(&instance), |_| {}).await?;
        builder.add(&mut scan, &instance).await?;
    }
    let exact = coverage.has_exact_counts() && filter.focus.keeps_exact_counts();
    builder.finish(&mut scan, (&coverage, exact), rank_by, limit).await
}

/// Sums one profile of many instances into the rows of an [`Allocations`] answer.
pub(super) struct AllocationSummaryBuilder<'a> {
    kind: ProfileKind,
    row_chooser: RowChooser<'a>,
    groups: Groups<AllocationSums>,
    total: AllocationSums,
    estimators: BTreeSet<Estimator>,
    /// The names of the sites that true counts are for. A true count has a site but no callers, so
    /// its origin is known only if the site is application code. `counts_miss_origins` is set when
    /// one is not, and rows by origin then show no true counts.
    exact_sites: Names,
    counts_miss_origins: bool,
}

impl<'a> AllocationSummaryBuilder<'a> {
    pub(super) fn new(kind: ProfileKind, group_by: &'a GroupBy) -> Self {
        let (groups, total, estimators, exact_sites) = Default::default();
        let row_chooser = RowChooser::new(group_by);
        Self {
            kind,
            row_chooser,
            groups,
            total,
            estimators,
            exact_sites,
            counts_miss_origins: false,
        }
    }

    /// Adds an instance, and returns how many samples it had.
    pub(super) async fn add(&mut self, scan: &mut Scan<'_>, instance: &Instance) -> Result<u64> {
        let (mut reader, mut own) =
            (ProfileReader::open(scan, instance, self.kind).await?, None::<AllocationSums>);
        while let Some((_, profile)) = reader.next(scan).await? {
            let own = own.get_or_insert_default();
            self.add_block(&mut scan.snapshot, instance, &profile, own).await?;
        }
        let Some(own) = own else { return Ok(0) };
        self.add_total(instance, &own);
        Ok(own.samples)
    }

    /// Adds an instance whose blocks have already been read.
    pub(super) async fn add_blocks(
        &mut self,
        snapshot: &mut Snapshot,
        instance: &Instance,
        blocks: &[Profile],
    ) -> Result<()> {
        let mut own = None::<AllocationSums>;
        for profile in blocks {
            self.add_block(snapshot, instance, profile, own.get_or_insert_default()).await?;
        }
        if let Some(own) = own {
            self.add_total(instance, &own);
        }
        Ok(())
    }

    /// Adds a block to its rows, and to `own`, which is the total of its instance.
    async fn add_block(
        &mut self,
        snapshot: &mut Snapshot,
        instance: &Instance,
        profile: &Profile,
        own: &mut AllocationSums,
    ) -> Result<()> {
        self.row_chooser.learn(snapshot, instance, profile).await?;
        // A block's records are sorted by stack, so neighbours mostly go to the same row. Each
        // run of them needs only one look-up of that row.
        let is_alike = |a: &StoredAllocation, b: &StoredAllocation| {
            a.estimator == b.estimator && self.row_chooser.share_a_row(a, b)
        };
        for run in profile.records.chunk_by(is_alike) {
            run.iter().for_each(|record| own.add(record));
            self.estimators.insert(run[0].estimator);
            if let Some(key) = self.row_chooser.of(&run[0]) {
                let sums = self.groups.by_key(instance, key);
                run.iter().for_each(|record| sums.add(record));
            }
        }
        if *self.row_chooser.group_by == GroupBy::Origin {
            self.check_exact_sites(snapshot, instance, &profile.exact).await?;
        }
        for count in &profile.exact {
            own.add_exact(count);
            if let Some(key) = exact_key(self.row_chooser.group_by, count) {
                self.groups.by_key(instance, (key, None)).add_exact(count);
            }
        }
        Ok(())
    }

    fn add_total(&mut self, instance: &Instance, own: &AllocationSums) {
        self.total.merge(own);
        if let Some(group) = self.row_chooser.group_by.group_of(instance) {
            self.groups.by_group(instance, group).merge(own);
        }
    }

    async fn check_exact_sites(
        &mut self,
        snapshot: &mut Snapshot,
        instance: &Instance,
        counts: &[StoredExact],
    ) -> Result<()> {
        let sites = counts.iter().map(|count| count.site);
        snapshot
            .load_names(instance.row.service_id, sites.clone().collect(), &mut self.exact_sites)
            .await?;
        let tier = |site| self.exact_sites.get(site).map(|name| instance.app.tier(name.as_str()));
        self.counts_miss_origins |=
            !sites.map(tier).all(|tier| matches!(tier, Ok(Tier::Application)));
        Ok(())
    }

    /// Makes the answer. `exact` says whether true counts cover all the data that was read.
    pub(super) async fn finish(
        self,
        scan: &mut Scan<'_>,
        (coverage, exact): (&Coverage, bool),
        rank_by: Measure,
        limit: usize,
    ) -> Result<Allocations> {
        let Self {
            kind,
            row_chooser,
            groups,
            total: sums,
            mut estimators,
            counts_miss_origins,
            ..
        } = self;
        let RowChooser { group_by, mainly_builder, .. } = row_chooser;
        // Held memory is an amount at one moment, so it gets no rate a second.
        let time =
            |seconds| if kind.row().merge == MergeRule::Sum { seconds } else { Seconds::default() };
        let total = sums.finish(time(coverage.observed.seconds()), exact);
        let warnings =
            total.explain_warnings().chain(groups.over_budget()).chain(coverage.doubts()).collect();

        let mut rows = Vec::from_iter(groups.into_rows(&mut scan.snapshot).await?);
        let measure = rank_by.known_in(&total);
        let rank = |row: &Row<AllocationSums>| row.sums.total(measure).estimate.sum;
        rows.sort_by(|(a_key, a), (b_key, b)| {
            rank(b).total_cmp(&rank(a)).then_with(|| a_key.cmp(b_key))
        });
        let (omitted_rows, mut divisors) = (keep_first(&mut rows, limit), coverage.divisors());
        let counts_fit = !matches!(group_by, GroupBy::Line | GroupBy::OriginLine | GroupBy::Thread);
        let rows_are_exact = exact && counts_fit && !counts_miss_origins;
        let keys = rows.iter().map(|(key, _)| key.as_str()).collect();
        let mut mainly = mainly_builder.finish(&mut scan.snapshot, keys, measure as usize).await?;
        let row = |(key, mut row): (String, Row<AllocationSums>)| {
            row.sums.allow_for_unsampled(&sums);
            let allocated =
                row.sums.finish(time(divisors.of_row(&key, &row.services)), rows_are_exact);
            AllocationRow { mainly: mainly.remove(&key), key, allocated }
        };
        let summary = Summary {
            window: scan.window(),
            observed_ns: coverage.observed.ns,
            total: AllocationRow { key: TOTAL.into(), allocated: total, mainly: None },
            rows: rows.into_iter().map(row).collect(),
            omitted_rows,
            warnings,
        };
        // `TlabGuess` only marks the guessed part of a TLAB estimate, so the answer lists it as the
        // TLAB estimator.
        if estimators.remove(&Estimator::TlabGuess) {
            estimators.insert(Estimator::Tlab);
        }
        // Both estimators for GC logs have one name, which must be listed only once.
        if estimators.remove(&Estimator::RoughGcLog) {
            estimators.insert(Estimator::GcLog);
        }
        let estimators =
            estimators.into_iter().map(|estimator| estimator.as_str().into()).collect();
        Ok(Allocations { summary, duty_cycle: coverage.duty_cycle(), estimators })
    }
}

/// Decides which row of the answer each record goes to.
pub(super) struct RowChooser<'a> {
    group_by: &'a GroupBy,
    blames: Blames,
    pub mainly_builder: MainlyBuilder,
}

impl<'a> RowChooser<'a> {
    pub(super) fn new(group_by: &'a GroupBy) -> Self {
        Self {
            group_by,
            blames: Blames::new(allocation_site, group_by),
            mainly_builder: MainlyBuilder::default(),
        }
    }

    /// Looks up a block's stacks, and notes what each origin's row is mainly made of. Call this
    /// before passing any of the block's records to [`Self::of`].
    pub(super) async fn learn(
        &mut self,
        snapshot: &mut Snapshot,
        instance: &Instance,
        profile: &Profile,
    ) -> Result<()> {
        self.learn_stacks(snapshot, instance, profile).await?;
        for record in profile.records.iter().filter(|_| self.group_by.is_by_origin()) {
            let weights = [record.objects.sum, record.bytes.sum];
            self.mainly_builder.add(instance, self.blames.of(record.stack), record.class, weights);
        }
        Ok(())
    }

    /// As [`Self::learn`], for an answer that does not say what its rows are mainly made of.
    pub(super) async fn learn_stacks(
        &mut self,
        snapshot: &mut Snapshot,
        instance: &Instance,
        profile: &Profile,
    ) -> Result<()> {
        if !self.group_by.is_by_stack() {
            return Ok(());
        }
        let stacks = profile.records.iter().map(|record| record.stack).collect();
        self.blames.learn(snapshot, instance, stacks).await
    }

    /// The code that a record is blamed on. `None` unless rows are sites, lines or origins.
    pub(super) fn blame(&self, record: &StoredAllocation) -> Option<&Arc<Blame>> {
        self.group_by.is_by_stack().then(|| self.blames.of(record.stack))
    }

    fn share_a_row(&self, a: &StoredAllocation, b: &StoredAllocation) -> bool {
        if self.group_by.is_by_stack() { a.stack == b.stack } else { self.of(a) == self.of(b) }
    }

    /// The key of a record's row. `None` if rows are groups of instances.
    #[inline]
    pub(super) fn of(&self, record: &StoredAllocation) -> Option<NamedKey<'_>> {
        match self.group_by {
            by if by.is_by_stack() => Some(named_key(&self.blames.of(record.stack).key)),
            GroupBy::Class => Some((Key::Name(record.class), None)),
            GroupBy::Thread => Some((Key::Name(record.thread), None)),
            GroupBy::Size => Some((Key::Size(record.size), None)),
            _ => None,
        }
    }
}

fn exact_key(group_by: &GroupBy, count: &StoredExact) -> Option<Key> {
    match group_by {
        GroupBy::Site | GroupBy::Origin => Some(Key::Name(count.site)),
        GroupBy::Class => Some(Key::Name(count.class)),
        GroupBy::Size => Some(Key::Size(count.size)),
        _ => None,
    }
}
