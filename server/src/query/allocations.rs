//! What was allocated, by site, class, size or thread.

use std::collections::BTreeSet;

use heapgauge_model::{Estimator, SLICE_NS, Stack};
use serde::Serialize;
use utoipa::ToSchema;

use super::amounts::{Allocated, AllocationSums, Measure};
use super::coverage::Coverage;
use super::grouping::{Groups, Key, Merge, Row, Site};
use super::scan::Scan;
use super::summary::{TOTAL, keep_first};
use super::{Filter, GroupBy, Result, Summary};
use crate::observing::Observing;
use crate::store::{Store, StoredAllocation, StoredExact};

/// What allocations can be grouped by, beside groups of instances. The first is the default.
pub(crate) const GROUPS: &[GroupBy] =
    &[GroupBy::Site, GroupBy::Line, GroupBy::Class, GroupBy::Size, GroupBy::Thread];

/// Allocations, most objects first; most bytes first where sizes are unknown.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Allocations {
    #[serde(flatten)]
    pub summary: Summary<AllocationRow>,
    /// The share of the observed time in which allocations were sampled.
    pub duty_cycle: Option<f64>,
    /// The methods that made the estimates.
    pub estimators: Vec<&'static str>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct AllocationRow {
    pub key: String,
    #[serde(flatten)]
    pub allocated: Allocated,
}

pub(crate) async fn summarize(
    store: &Store,
    filter: &Filter,
    group_by: &GroupBy,
    rank_by: Measure,
    limit: usize,
) -> Result<Allocations> {
    let mut scan = Scan::of_blocks(store, filter, SLICE_NS).await?;
    scan.needs = group_by.needs();
    let mut coverage = Coverage::new([Observing::Allocations]);
    let mut groups = Groups::<AllocationSums>::default();
    let mut total = AllocationSums::default();
    let mut estimators = BTreeSet::new();
    while let Some(instance) = scan.next().await? {
        let group = group_by.group_of(&instance);
        coverage.add(&mut scan, &instance, group, |_| {}).await?;
        let mut own = None::<AllocationSums>;
        let slice = |_, records: &[StoredAllocation], exact: &[StoredExact]| {
            let own = own.get_or_insert_default();
            for record in records {
                own.add(record);
                estimators.insert(record.estimator);
                if let Some(key) = record_key(group_by, record) {
                    groups.by_key(&instance, key).add(record);
                }
            }
            for count in exact {
                own.add_exact(count);
                if let Some(key) = exact_key(group_by, count) {
                    groups.by_key(&instance, key).add_exact(count);
                }
            }
        };
        scan.for_each_slice(&instance, slice).await?;
        let Some(own) = own else { continue };
        total.merge(&own);
        group.inspect(|group| groups.by_text(&instance, group).merge(&own));
    }

    let sums = groups.into_rows(&mut scan.snapshot, |stack| site(group_by, stack)).await?;
    let mut divisors = coverage.divisors();
    let exact = coverage.has_exact_counts();
    let rows_are_exact = exact && !matches!(group_by, GroupBy::Line | GroupBy::Thread);
    let row = |(key, Row { services, mut sums }): (String, Row<AllocationSums>)| {
        sums.allow_for_unsampled(&total);
        AllocationRow {
            allocated: sums.finish(divisors.of_row(&key, &services), rows_are_exact),
            key,
        }
    };
    let mut rows: Vec<_> = sums.into_iter().map(row).collect();
    let total = total.finish(coverage.observed.seconds(), exact);
    sort(&mut rows, rank_by.known_in(&total));

    let summary = Summary {
        window: scan.window(),
        observed_ns: coverage.observed.ns,
        warnings: total.explain_warnings().chain(coverage.doubts()).collect(),
        total: AllocationRow { key: TOTAL.into(), allocated: total },
        omitted_rows: keep_first(&mut rows, limit),
        rows,
    };
    // A guess is a part of the TLAB method, and no method of its own.
    if estimators.remove(&Estimator::TlabGuess) {
        estimators.insert(Estimator::Tlab);
    }
    let estimators = estimators.into_iter().map(Estimator::as_str).collect();
    Ok(Allocations { summary, duty_cycle: coverage.duty_cycle(), estimators })
}

pub(super) fn site(group_by: &GroupBy, stack: &Stack) -> String {
    Site { frame: stack.frames().first(), with_line: *group_by == GroupBy::Line }.to_string()
}

pub(super) fn record_key(group_by: &GroupBy, record: &StoredAllocation) -> Option<Key> {
    match group_by {
        GroupBy::Site | GroupBy::Line => Some(Key::Stack(record.stack)),
        GroupBy::Class => Some(Key::Name(record.class)),
        GroupBy::Thread => Some(Key::Name(record.thread)),
        GroupBy::Size => Some(Key::Size(record.size)),
        _ => None,
    }
}

fn exact_key(group_by: &GroupBy, count: &StoredExact) -> Option<Key> {
    match group_by {
        GroupBy::Site => Some(Key::Name(count.site)),
        GroupBy::Class => Some(Key::Name(count.class)),
        GroupBy::Size => Some(Key::Size(count.size)),
        _ => None,
    }
}

fn sort(rows: &mut [AllocationRow], measure: Measure) {
    let rank =
        |row: &AllocationRow| row.allocated.amount(measure).map_or(0.0, |amount| amount.estimate);
    rows.sort_by(|a, b| rank(b).total_cmp(&rank(a)).then_with(|| a.key.cmp(&b.key)));
}
