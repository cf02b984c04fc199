//! The labels of the matching instances, and a profile's sums over time for each combination of them.

use std::collections::{BTreeMap, BTreeSet};

use heapgauge_model::MergeRule;

use super::scan::Scan;
use super::stacks::Weighed;
use super::{Filter, QueryError, Result, Subject, Weight};
use crate::store::{Cut, Level, Needs, Store};

/// The most distinct names or values in an answer.
const MOST_NAMES: usize = 10_000;

/// The most points in all the series of an answer.
const MOST_POINTS: usize = 1_000_000;

/// A roll-up is used only where a step holds this many, since its edges blur with its neighbours.
const BLOCKS_A_STEP: i64 = 4;

/// Every label name, or every value of the label `name`. `None` if no instance matches.
pub(crate) async fn distinct(
    store: &Store,
    filter: &Filter,
    name: Option<&str>,
) -> Result<Option<BTreeSet<String>>> {
    let mut scan = Scan::open(store, filter, 1).await?;
    let mut found = None::<BTreeSet<String>>;
    while let Some(instance) = scan.next().await? {
        let found = found.get_or_insert_default();
        match name {
            None => found.extend(instance.label_names().map(str::to_owned)),
            Some(name) => found
                .extend(Some(instance.label(name).to_owned()).filter(|value| !value.is_empty())),
        }
        if found.len() > MOST_NAMES {
            return Err(QueryError::parameter(
                "matchers",
                format!("they match over {MOST_NAMES} values, which is the limit"),
            ));
        }
    }
    Ok(found)
}

/// Steps that each end at `first_end_ns` plus a multiple of their length, and include that moment.
#[derive(Clone, Copy)]
pub(crate) struct Steps {
    pub first_end_ns: i64,
    pub length_ns: i64,
    pub count: i64,
}

impl Steps {
    pub(crate) fn end_of(self, step: i64) -> i64 {
        self.first_end_ns.saturating_add(step * self.length_ns)
    }

    fn holding(self, time_ns: i64) -> i64 {
        -(self.first_end_ns - time_ns).div_euclid(self.length_ns)
    }

    /// Shares `value` out among the steps that the time from `start_ns` to `end_ns` overlaps.
    fn spread(self, start_ns: i64, end_ns: i64, value: f64, sums: &mut BTreeMap<i64, f64>) {
        let first = self.holding(if start_ns < end_ns { start_ns + 1 } else { end_ns });
        for step in first.max(0)..=self.holding(end_ns).min(self.count - 1) {
            let overlap_ns = end_ns.min(self.end_of(step)) - start_ns.max(self.end_of(step - 1));
            let share = if start_ns < end_ns {
                overlap_ns as f64 / (end_ns - start_ns) as f64
            } else {
                1.0
            };
            *sums.entry(step).or_default() += value * share;
        }
    }
}

/// For each combination of the values of `labels`, the sum in each step that has any.
///
/// A block is shared out among the steps that it overlaps, or steps that are no multiple of it
/// would ripple.
pub(crate) async fn sums(
    store: &Store,
    filter: &Filter,
    (subject, weight): (Subject, Weight),
    labels: &[String],
    steps: Steps,
) -> Result<BTreeMap<Vec<String>, BTreeMap<i64, f64>>> {
    let mut scan = Scan::of_blocks(store, filter, subject.resolution_ns()).await?;
    let level = Level::coarsest(|ns| ns <= steps.length_ns / BLOCKS_A_STEP);
    let is_timed = matches!(subject, Subject::Timed(_));
    scan.needs = Needs {
        level,
        cut: if is_timed && level == Level::Slice { Cut::Whole } else { Cut::Totals },
    };
    scan.step_ns = steps.length_ns;
    let is_level =
        matches!(subject, Subject::Profile(kind) if kind.row().merge == MergeRule::Latest);
    let mut series = BTreeMap::<_, BTreeMap<i64, f64>>::new();
    while let Some(instance) = scan.next().await? {
        if (series.len() + 1) * steps.count as usize > MOST_POINTS {
            return Err(QueryError::parameter(
                "group_by",
                format!("it gives over {MOST_POINTS} points, which is the limit"),
            ));
        }
        let sums = series
            .entry(labels.iter().map(|name| instance.label(name).to_owned()).collect())
            .or_default();
        let mut blocks = BTreeMap::<(i64, i64), f64>::new();
        let add = |Weighed { time, is_block, weights, .. }: Weighed<'_>| match (is_block, weight) {
            (true, _) => *blocks.entry((time.start, time.end)).or_default() += weights.get(weight),
            // A wait counts once, where it began, and its time goes to the steps that it ran in.
            (false, Weight::Count) => {
                steps.spread(time.start, time.start, weights.get(weight), sums)
            }
            (false, Weight::Amount) => {
                steps.spread(time.start, time.end, weights.get(weight), sums)
            }
        };
        subject.for_each_weighed(&mut scan, &instance, add).await?;
        let seen =
            |time_ns: i64| time_ns.min(instance.row.last_seen_ns).max(instance.row.first_seen_ns);
        if is_level {
            let latest = BTreeMap::from_iter(
                blocks.into_iter().map(|((time_ns, _), value)| (steps.holding(time_ns), value)),
            );
            let within = latest.into_iter().filter(|(step, _)| (0..steps.count).contains(step));
            within.for_each(|(step, value)| *sums.entry(step).or_default() += value);
            continue;
        }
        for ((start_ns, end_ns), value) in blocks.into_iter().filter(|(_, value)| *value > 0.0) {
            steps.spread(seen(start_ns), seen(end_ns), value, sums);
        }
    }
    series.retain(|_, sums| !sums.is_empty());
    Ok(series)
}
