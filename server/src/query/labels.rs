//! The labels of the matching instances, and a profile over time for each combination of them.

mod held;

use std::collections::BTreeMap;

use heapgauge_model::{Kind, Span};

use super::scan::{Instance, Scan};
use super::stacks::WeighedRecord;
use super::{Filter, QueryError, Result, Subject, Time, Weight};
use crate::store::{Cut, Granularity, Level, Store};

/// The most points in all the series of an answer.
const MOST_POINTS: usize = 1_000_000;

/// A level is read only if at least this many of its blocks fit in a step. A block that crosses the
/// edge of a step is shared out between two steps, and large blocks would blur them.
const BLOCKS_A_STEP: i64 = 4;

/// A value for each step that has one.
type Points = BTreeMap<i64, f64>;

/// An instance's labels, and which kinds it recorded in the range.
pub(crate) struct LabelledInstance<'a> {
    instance: &'a Instance,
    recorded: [bool; Kind::COUNT],
}

impl LabelledInstance<'_> {
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.instance.label_names()
    }

    pub(crate) fn label(&self, name: &str) -> &str {
        self.instance.label(name)
    }

    /// Whether any of the subject's kinds was being recorded at some time in the range.
    pub(crate) fn recorded(&self, subject: Subject) -> bool {
        subject.kinds().iter().any(|kind| self.recorded[kind.index()])
    }
}

pub(crate) async fn for_each(
    store: &Store,
    filter: &Filter,
    mut visit: impl FnMut(LabelledInstance<'_>) -> Result<()>,
) -> Result<()> {
    let mut scan = Scan::open(store, filter, 1).await?;
    while let Some(instance) = scan.next().await? {
        let mut recorded = [false; Kind::COUNT];
        let add = |span: Span, _| {
            Kind::all().for_each(|kind| recorded[kind.index()] |= kind.is_recorded_in(&span));
        };
        scan.snapshot.for_each_span(&instance.row, &instance.range, add).await?;
        visit(LabelledInstance { instance: &instance, recorded })?;
    }
    Ok(())
}

/// Steps as Grafana counts them. Step `n` ends at `first_end_ns + n * length_ns`, and includes its
/// end but not its start.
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
    fn spread(self, start_ns: i64, end_ns: i64, value: f64, sums: &mut Points) {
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

/// One series for each combination of the values of `labels`. A point is the sum over its step or,
/// for held memory, the amount at the step's end. The range comes from `steps`, and the filter's
/// own is ignored.
pub(crate) async fn series(
    store: &Store,
    filter: Filter,
    (subject, weight): (Subject, Weight),
    labels: &[String],
    steps: Steps,
) -> Result<BTreeMap<Vec<String>, Points>> {
    let look_back_ns = if subject.is_held_memory() { held::LOOK_BACK_NS } else { 0 };
    let (from, to) = (steps.end_of(-1) - look_back_ns, steps.end_of(steps.count - 1) + 1);
    let filter = Filter { from: Some(Time(from.max(0))), to: Some(Time(to)), ..filter };
    let mut scan = Scan::of_blocks(store, &filter, subject.resolution_ns()).await?;
    let level = Level::coarsest(|ns| ns <= steps.length_ns / BLOCKS_A_STEP);
    let is_timed = matches!(subject, Subject::Timed(_));
    let cut = if is_timed && level == Level::Slice { Cut::Whole } else { Cut::Totals };
    scan.require(subject, Granularity { level, cut })?;

    let mut series = BTreeMap::<_, (Points, held::Lifetimes)>::new();
    while let Some(instance) = scan.next().await? {
        if (series.len() + 1) * steps.count as usize > MOST_POINTS {
            let message = format!("it gives over {MOST_POINTS} points, which is the limit");
            return Err(QueryError::parameter("group_by", message));
        }
        let values = labels.iter().map(|name| instance.label(name).to_owned()).collect();
        let (points, lives) = series.entry(values).or_default();
        match subject {
            Subject::Profile(kind) if subject.is_held_memory() => {
                lives.add(&mut scan, &instance, (kind, weight), steps, points).await?;
            }
            _ => add_sums(&mut scan, &instance, (subject, weight), steps, points).await?,
        }
    }
    let finished = series.into_iter().map(|(values, (mut points, lives))| {
        lives.finish(steps, &mut points);
        (values, points)
    });
    Ok(finished.filter(|(_, points)| !points.is_empty()).collect())
}

/// Adds an instance's amounts to the steps. Each block is shared out among the steps that it
/// overlaps. If it went whole to one step, steps that are no multiple of a block would get two
/// blocks and three in turn, and a steady rate would ripple.
async fn add_sums(
    scan: &mut Scan<'_>,
    instance: &Instance,
    (subject, weight): (Subject, Weight),
    steps: Steps,
    sums: &mut Points,
) -> Result<()> {
    let mut blocks = BTreeMap::<(i64, i64), f64>::new();
    let add =
        |WeighedRecord { time, is_block, weights, .. }: WeighedRecord<'_>| match (is_block, weight)
        {
            (true, _) => *blocks.entry((time.start, time.end)).or_default() += weights.get(weight),
            // A wait counts once, where it began, and its time goes to the steps that it ran in.
            (false, Weight::Count) => {
                steps.spread(time.start, time.start, weights.get(weight), sums)
            }
            (false, Weight::Amount) => {
                steps.spread(time.start, time.end, weights.get(weight), sums)
            }
        };
    subject.for_each_weighed(scan, instance, add).await?;
    let seen =
        |time_ns: i64| time_ns.min(instance.row.last_seen_ns).max(instance.row.first_seen_ns);
    for ((start_ns, end_ns), value) in blocks.into_iter().filter(|(_, value)| *value > 0.0) {
        steps.spread(seen(start_ns), seen(end_ns), value, sums);
    }
    Ok(())
}
