//! Any summary's total, step by step. A step that nobody observed is a gap, not a zero.

mod answer;
mod grid;
mod readings;

use std::collections::BTreeMap;

use heapgauge_model::{MergeRule, ProfileKind, SLICE_NS, Span};

pub(crate) use self::answer::{Detail, TimeSeries};
use self::answer::{Figures, Point, Series, Unit};
use self::grid::Grid;
use super::amounts::AllocationSums;
use super::coverage::Coverage;
use super::durations::{self, DurationSums, EventPart, HeatmapColumn};
use super::grouping::Merge;
use super::observed::{Observed, Seconds};
use super::records::{EventReader, ProfileReader};
use super::scan::{Instance, Scan};
use super::summary::{TOTAL, Warning, keep_first};
use super::{
    Filter, Focus, GroupBy, Length, Measure, Metric, QueryError, Result, Subject, Time, Weight,
};
use crate::store::{Kinds, Store};

/// The most points in all the series of one answer.
const MOST_POINTS: usize = 100_000;

/// The sums of the steps that have any data.
type ByStep<Sums> = BTreeMap<usize, Sums>;

pub(crate) async fn query(
    store: &Store,
    filter: &Filter,
    name: &str,
    step: Option<Length>,
    group_by: Option<&GroupBy>,
    limit: usize,
) -> Result<TimeSeries> {
    let metric = Metric::named(name);
    let (finest_ns, loses_detail) = match metric.map(|metric| metric.subject) {
        Some(Subject::Profile(_)) => (SLICE_NS, true),
        Some(Subject::Timed(kinds)) => (1_000_000, durations::lose_detail(kinds)),
        None if filter.focus == Focus::default() => (1_000_000, true),
        None => {
            return Err(QueryError::parameter(
                "metric",
                "a gauge or counter has no class, thread or frame",
            ));
        }
    };
    let mut scan = Scan::open(store, filter, finest_ns).await?;
    let grid = Grid::lay(&mut scan, step, loses_detail).await?;
    if let Some(metric) = metric {
        scan.require(metric.subject, scan.granularity)?;
    }
    let coverage = Coverage::new(metric.map_or(Vec::new(), |metric| metric.subject.kinds()));
    let (observed, spans) = Default::default();
    let mut plot = Plot { scan, grid, group_by, coverage, observed, spans };
    let (unit, mut series, warnings) = match metric {
        Some(Metric { subject: Subject::Profile(kind), weight, .. }) => {
            plot.profile(kind, weight, filter.focus.keeps_exact_counts()).await?
        }
        Some(Metric { subject: Subject::Timed(kinds), .. }) => plot.durations(kinds).await?,
        None => plot.readings(name).await?,
    };
    let (window, omitted_series) = (plot.scan.window(), keep_first(&mut series, limit));
    Ok(TimeSeries { window, metric: name.into(), unit, series, omitted_series, warnings })
}

struct Plot<'a> {
    scan: Scan<'a>,
    grid: Grid,
    group_by: Option<&'a GroupBy>,
    coverage: Coverage,
    /// The observed time of each step of each group.
    observed: BTreeMap<String, Vec<Observed>>,
    /// The spans of the latest instance.
    spans: Vec<Span>,
}

type Plotted = (Unit, Vec<Series>, Vec<Warning>);

impl Plot<'_> {
    /// Moves to the next instance, adds its spans to its group's observed time, and returns both.
    async fn next(&mut self) -> Result<Option<(Instance, String)>> {
        let Some(instance) = self.scan.next().await? else { return Ok(None) };
        let group = self.group_by.and_then(|by| by.group_of(&instance)).unwrap_or(TOTAL).to_owned();
        self.check_size(self.observed.len())?;
        let grid = self.grid;
        let steps = || vec![Observed::default(); grid.steps];
        let observed = self.observed.entry(group.clone()).or_insert_with(steps);
        self.spans.clear();
        self.coverage.add(&mut self.scan, &instance, None, |span| self.spans.push(*span)).await?;
        self.spans.iter().for_each(|span| grid.observe(span, observed));
        Ok(Some((instance, group)))
    }

    async fn profile(
        &mut self,
        kind: ProfileKind,
        weight: Weight,
        may_be_exact: bool,
    ) -> Result<Plotted> {
        // Each step's sums, and how many instances added to them.
        let mut groups = BTreeMap::<String, ByStep<(AllocationSums, u32)>>::new();
        while let Some((instance, group)) = self.next().await? {
            let (steps, mut last_step) = (groups.entry(group).or_default(), None);
            let mut reader = ProfileReader::open(&mut self.scan, &instance, kind).await?;
            while let Some((time, profile)) = reader.next(&mut self.scan).await? {
                let step = self.grid.step_of(time.start);
                let (sums, instances) = steps.entry(step).or_default();
                *instances += u32::from(last_step.replace(step) != Some(step));
                profile.records.iter().for_each(|record| sums.add(record));
                profile.exact.iter().for_each(|count| sums.add_exact(count));
            }
        }
        let mut total = AllocationSums::default();
        groups.values().flat_map(ByStep::values).for_each(|(sums, _)| total.merge(sums));
        let exact = may_be_exact && self.coverage.has_exact_counts();
        let is_held_memory = kind.row().merge == MergeRule::Latest;
        let is_time = kind.row().amount_is_time && weight == Weight::Amount;
        let measure = if weight == Weight::Count { Measure::Objects } else { Measure::Bytes };
        let point = |(sums, instances): &(AllocationSums, u32), seconds| {
            let row = sums.finish(if is_held_memory { Seconds::default() } else { seconds }, exact);
            // A step with no samples has zero objects. But if the other steps' samples have no
            // sizes, objects are unknown throughout, and a series of gaps and zeros would mislead.
            let amount =
                row.amount(measure).filter(|_| measure == Measure::Bytes || !total.lacks_sizes());
            let level = amount
                .filter(|_| is_held_memory && *instances > 0)
                .map(|amount| amount.estimate / f64::from(*instances));
            let value = level.or(amount.and_then(|amount| amount.per_second));
            let value = value.map(|value| if is_time { value / 1e9 } else { value });
            match kind.row().amount_is_time {
                true => Figures::new(value, Detail::Cpu(row.into())),
                false => Figures::new(value, Detail::Allocated(row)),
            }
        };
        let series = groups.iter().map(|(group, steps)| self.series(group, steps, point)).collect();
        let total = total.finish(Seconds::default(), false);
        let warnings = total.explain_warnings().chain(self.coverage.doubts()).collect();
        let rate = if is_time { Unit::TimeShare } else { Unit::PerSecond };
        Ok((if is_held_memory { Unit::Mean } else { rate }, series, warnings))
    }

    async fn durations(&mut self, kinds: Kinds) -> Result<Plotted> {
        let mut groups = BTreeMap::<String, ByStep<(DurationSums, HeatmapColumn)>>::new();
        while let Some((instance, group)) = self.next().await? {
            let (steps, grid) = (groups.entry(group).or_default(), self.grid);
            let mut add = |EventPart { whole, .. }: EventPart<'_>| {
                for (step, time) in grid.touched_by(&whole.time) {
                    let Some(part) = whole.part_in(&time) else { continue };
                    let (sums, histogram) = steps.entry(step).or_default();
                    sums.add(part);
                    // In the heatmap an event counts once: in the step where it began, or in the
                    // first step if it began before the range.
                    histogram.add(
                        part,
                        if step == 0 && !whole.is_spread { part.count } else { part.began },
                    );
                }
            };
            let mut reader = EventReader::open(&mut self.scan, &instance, kinds).await?;
            while let Some(block) = reader.next(&mut self.scan).await? {
                durations::for_each_part(&block, &instance, &mut add);
            }
        }
        let point = |(sums, histogram): &(DurationSums, HeatmapColumn), seconds| {
            let row = sums.finish(kinds, seconds);
            Figures {
                histogram: Some(histogram.buckets()),
                ..Figures::new(row.time_share, Detail::Durations(row))
            }
        };
        let series = groups.iter().map(|(group, steps)| self.series(group, steps, point)).collect();
        let shared_out = groups.values().flat_map(ByStep::values).any(|(sums, _)| sums.is_estimate);
        Ok((Unit::TimeShare, series, durations::warnings(kinds, &self.coverage, shared_out)))
    }

    fn series<Sums: Default>(
        &self,
        group: &str,
        steps: &ByStep<Sums>,
        point: impl Fn(&Sums, Seconds) -> Figures,
    ) -> Series {
        let points = self.points(&self.observed[group], steps, point);
        Series {
            key: group.to_owned(),
            attributes: BTreeMap::new(),
            first: None,
            last: None,
            points,
        }
    }

    fn points<Sums: Default>(
        &self,
        observed: &[Observed],
        steps: &ByStep<Sums>,
        point: impl Fn(&Sums, Seconds) -> Figures,
    ) -> Vec<Point> {
        let idle = Sums::default();
        let points = observed.iter().enumerate().map(|(step, observed)| {
            let sums = steps.get(&step).or((observed.ns > 0).then_some(&idle));
            let figures = sums.map(|sums| point(sums, observed.seconds())).unwrap_or_default();
            Point { time: Time(self.grid.start_of(step)), observed_ns: observed.ns, figures }
        });
        points.collect()
    }

    fn check_size(&self, series: usize) -> Result<()> {
        if series * self.grid.steps > MOST_POINTS {
            let message =
                format!("the series have over {MOST_POINTS} points in all, which is the limit");
            return Err(QueryError::parameter("step", message));
        }
        Ok(())
    }
}
