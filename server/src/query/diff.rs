//! Decides whether allocation really changed between two ranges, services or sets of labels, or
//! only seems to have through noise.
//!
//! A row's interval starts from its sampling error. If the row varies more than that between
//! slices, the interval is widened by the excess. The same is then done for variation between
//! instances. Variation seen in only a few slices or instances is itself uncertain, and widens the
//! interval more. The allowed risk of a false verdict is divided among the rows. The total is a
//! single question, so it gets an ordinary 95% interval.

mod border;
mod side;
mod variation;

use std::collections::BTreeSet;

use heapgauge_model::{Estimate, Measured, ProfileKind};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::side::{Side, SideRow};
use self::variation::Denominator;
use super::amounts::Allocated;
use super::coverage::Divisors;
use super::mainly::Mainly;
use super::observed::Seconds;
use super::summary::{TOTAL, Warning, WarningCode, Window, keep_first};
use super::{Filter, GroupBy, Measure, Result};
use crate::store::{Id, Store};

/// The chance that any row of an answer gets a false verdict. It is well under the usual 5%,
/// because a gate in CI runs a diff for every commit, and would otherwise fail one commit in twenty
/// for nothing.
const RISK: f64 = 0.01;

/// The chance that the total's interval misses the truth.
const TOTAL_RISK: f64 = 0.05;

/// With these warnings an amount can be far outside its interval, so a row that has one gets no
/// verdict.
const UNJUDGEABLE: [WarningCode; 2] = [WarningCode::Aliasing, WarningCode::BiasedSampler];

/// With fewer slices than this, the variation between them is too poorly known to use.
const FEWEST_SLICES: usize = 4;

/// `share` of all allocation ignores a change in load. `rate` is per second for one instance.
/// `total` suits two runs of the same work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compare {
    #[default]
    Share,
    Rate,
    Total,
}

/// `objects` and `bytes` are allocated, and `cpu` is nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DiffMetric {
    #[default]
    Objects,
    Bytes,
    Cpu,
}

impl DiffMetric {
    fn kind(self) -> ProfileKind {
        if self == Self::Cpu { ProfileKind::Cpu } else { ProfileKind::Allocation }
    }

    fn measure(self) -> Measure {
        if self == Self::Objects { Measure::Objects } else { Measure::Bytes }
    }
}

/// What to compare, and how.
pub(crate) struct Comparison {
    /// The base, then the current side.
    pub filters: [Filter; 2],
    /// The work that each side did, which its totals are divided by.
    pub operations: [f64; 2],
    pub group_by: GroupBy,
    pub metric: DiffMetric,
    pub compare: Compare,
    /// How much of the start of each instance's life to leave out.
    pub warm_up_ns: i64,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Diff {
    #[serde(flatten)]
    pub window: Window,
    pub base: Window,
    pub metric: DiffMetric,
    pub compare: Compare,
    pub total: DiffRow,
    /// The smallest rise of the total that data this noisy could show: 0.1 is 10%. Null if they
    /// could show none, and under `share`, whose total never changes.
    pub smallest_rise: Option<f64>,
    /// Those with a verdict first, and within that the largest difference first.
    pub rows: Vec<DiffRow>,
    /// How many rows `limit` left out.
    pub omitted_rows: usize,
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct DiffRow {
    pub key: String,
    pub verdict: Verdict,
    pub ratio: Ratio,
    /// The share, rate or total of the base.
    pub base: f64,
    pub current: f64,
    pub base_samples: u64,
    pub samples: u64,
    /// That of the current side, or else of the base.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub mainly: Option<Mainly>,
}

/// `current / base`. The total's interval is 95%. Those of the rows all hold together with 99%
/// confidence.
#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Ratio {
    /// Null where the base is 0, or a side was not observed.
    pub estimate: Option<f64>,
    pub low: f64,
    /// Null where there is no upper bound.
    pub high: Option<f64>,
}

/// `more` and `fewer` mean that the interval leaves out 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    More,
    Fewer,
    Inconclusive,
}

pub(crate) async fn query(store: &Store, comparison: &Comparison, limit: usize) -> Result<Diff> {
    let [base, current] = &comparison.filters;
    let sides = [
        Side::read(store, [base, current], comparison).await?,
        Side::read(store, [current, base], comparison).await?,
    ];
    let totals = sides.each_ref().map(|side| allocated(&side.whole));
    let measure = totals.iter().fold(comparison.metric.measure(), Measure::known_in);

    let keys: BTreeSet<&String> = sides.iter().flat_map(|side| side.rows.keys()).collect();
    let divisors = sides.each_ref().map(|side| side.coverage.divisors());
    let mut judge = Judge { comparison, sides: &sides, divisors, measure };
    let total = judge.row(TOTAL, sides.each_ref().map(|side| &side.whole), TOTAL_RISK);
    let risk = RISK / keys.len().max(1) as f64;
    let absent = SideRow::default();
    let row = |key: &String| {
        judge.row(key, sides.each_ref().map(|side| side.rows.get(key).unwrap_or(&absent)), risk)
    };
    let mut rows: Vec<_> = keys.into_iter().map(row).collect();
    let rank = |row: &DiffRow| {
        (row.verdict != Verdict::Inconclusive, (row.current - row.base).abs().to_bits())
    };
    rows.sort_by_key(|row| std::cmp::Reverse(rank(row)));

    Ok(Diff {
        window: sides[1].window,
        base: sides[0].window,
        metric: if measure == comparison.metric.measure() {
            comparison.metric
        } else {
            DiffMetric::Bytes
        },
        compare: comparison.compare,
        smallest_rise: total.ratio.smallest_rise().filter(|_| comparison.compare != Compare::Share),
        total,
        omitted_rows: keep_first(&mut rows, limit),
        rows,
        warnings: warnings(&sides, &totals, comparison.metric.kind()),
    })
}

impl Ratio {
    /// The rise at which an interval of this width would just leave out "no change".
    fn smallest_rise(&self) -> Option<f64> {
        Some(self.estimate? / self.low - 1.0).filter(|rise| rise.is_finite())
    }
}

fn allocated(row: &SideRow) -> Allocated {
    row.sums.finish(Seconds::default(), false)
}

struct Judge<'a> {
    comparison: &'a Comparison,
    sides: &'a [Side; 2],
    divisors: [Divisors<'a>; 2],
    measure: Measure,
}

impl Judge<'_> {
    fn row(&mut self, key: &str, rows: [&SideRow; 2], risk: f64) -> DiffRow {
        // Both sides divide by the time of the services that have the row on either side. Otherwise
        // one stray sample in another service would change one side's divisor, and look like a
        // change of rate.
        let services: Vec<Id> = rows[0].services.union(&rows[1].services).copied().collect();
        // A side with no sample of the row may still have run its code. What it could have missed
        // is taken from the weight of the other side's samples.
        let next_weight = rows.map(|row| row.sums.one_more(self.measure));
        let [base, current] = [0, 1]
            .map(|side| self.measure(side, key, rows[side], &services, next_weight[1 - side]));
        let totals = rows.map(allocated);
        let doubted =
            totals.iter().flat_map(|total| &total.warnings).any(|code| UNJUDGEABLE.contains(code));
        let ratio = current.zip(base).map(|(current, base)| current.over(&base, risk));
        let bounds = ratio
            .filter(|_| !doubted)
            .map_or((0.0, f64::INFINITY), |ratio| (ratio.low, ratio.high));
        let finite = |value: f64| value.is_finite().then_some(value);
        let [base, current] =
            [base, current].map(|side| side.map_or(0.0, |side| side.estimate().sum));
        DiffRow {
            key: key.to_owned(),
            verdict: match bounds {
                (low, _) if low > 1.0 => Verdict::More,
                (_, high) if high < 1.0 => Verdict::Fewer,
                _ => Verdict::Inconclusive,
            },
            ratio: Ratio {
                estimate: ratio.and_then(|ratio| finite(ratio.estimate)),
                low: bounds.0.min(f64::MAX),
                high: finite(bounds.1),
            },
            base,
            current,
            base_samples: totals[0].samples,
            samples: totals[1].samples,
            mainly: self.sides.iter().rev().find_map(|side| side.mainly.get(key)).cloned(),
        }
    }

    /// One side's share, rate or total for a row, with its variance. `None` if that side observed
    /// no time, or has no total to take a share of.
    fn measure(
        &mut self,
        side: usize,
        key: &str,
        row: &SideRow,
        services: &[Id],
        other_next_weight: f64,
    ) -> Option<Measured> {
        let Side { whole, services: present, .. } = &self.sides[side];
        let services: Vec<Id> =
            services.iter().copied().filter(|id| present.contains_key(id)).collect();
        let sampled = row.sums.total(self.measure).with_all_error();
        let next_weight =
            if sampled.sum > 0.0 { row.sums.one_more(self.measure) } else { other_next_weight };
        let amount = Estimate { next_weight, ..sampled };
        let share = share(amount, whole.sums.total(self.measure).with_all_error());
        let per_second = self.divisors[side].of_row(key, &services).per_second(1.0)?;

        // For totals, variation between slices is measured on the row's share of each slice. A run
        // that speeds up or slows down moves work between slices without changing its total, and
        // that must not widen the interval.
        let (estimate, per_slice, per_instance) = match self.comparison.compare {
            Compare::Share => (share?, Denominator::Whole, Denominator::Whole),
            Compare::Rate => (amount.scaled(per_second), Denominator::Second, Denominator::Second),
            Compare::Total => (
                amount.scaled(self.comparison.operations[side].recip()),
                Denominator::Whole,
                Denominator::Unit,
            ),
        };
        let relative = |estimate: Estimate| estimate.variance / estimate.sum.powi(2);
        let mut measured = Measured::new(estimate);
        let index = self.measure as usize;
        let variation =
            |whole: &SideRow| [whole.between_slices[index], whole.between_instances[index]];
        // A row's variation is measured only over the slices and instances that could have had the
        // row. Those of other groups, or of services without the row, would count as zeros and
        // inflate it.
        let [slices, instances] = &if self.comparison.group_by.is_of_instances() {
            variation(row)
        } else if self.comparison.compare == Compare::Rate && !services.is_empty() {
            self.sides[side].variation_of(&services, self.measure)
        } else {
            variation(whole)
        };

        if slices.units >= FEWEST_SLICES {
            let expected = if let (Denominator::Whole, Some(share)) = (per_slice, share) {
                share
            } else {
                estimate
            };
            let excess =
                row.between_slices[index].relative_variance(slices, per_slice) - relative(expected);
            measured.widen(excess * estimate.sum.powi(2), slices.units);
        }
        let seen = row.between_instances[index].relative_variance(instances, per_instance);
        measured.widen(seen * estimate.sum.powi(2) - measured.estimate().variance, instances.units);
        Some(measured)
    }
}

/// A row's share of the whole, with its variance. The row's own error is also part of the whole's
/// error, so the two partly cancel.
fn share(part: Estimate, whole: Estimate) -> Option<Estimate> {
    let share = (whole.sum > 0.0).then(|| (part.sum / whole.sum).min(1.0))?;
    let rest = 1.0 - share;
    let variance =
        rest * rest * part.variance + share * share * (whole.variance - part.variance).max(0.0);
    Some(Estimate {
        sum: share,
        variance: variance / whole.sum.powi(2),
        next_weight: part.next_weight * rest / whole.sum,
    })
}

fn warnings(sides: &[Side; 2], totals: &[Allocated; 2], kind: ProfileKind) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if sides.iter().all(|side| side.coverage.omissions.watched_ns == 0) {
        return warnings;
    }
    for ((side, total), name) in sides.iter().zip(totals).zip(["base", "current side"]) {
        let slices = side.whole.between_slices[0].units;
        let too_little = match slices {
            0 => Some(
                WarningCode::FewSamples
                    .saying(format!("No {} were observed for the {name}.", kind.row().kind.plural)),
            ),
            FEWEST_SLICES.. => None,
            _ => Some(WarningCode::FewSlices.saying(
                "There are too few five-second slices to see how allocation varies over time, so \
                 verdicts allow for sampling error alone. Twenty seconds a side is enough.",
            )),
        };
        warnings.extend(
            too_little.into_iter().chain(total.explain_warnings()).chain(side.coverage.doubts()),
        );
    }
    let mut said = Vec::new();
    warnings.retain(|warning| {
        !said.contains(&warning.code) && {
            said.push(warning.code);
            true
        }
    });
    warnings
}
