//! Any summary's total, step by step. A step that nobody observed is a gap, not a zero.

mod answer;
mod grid;

use std::collections::BTreeMap;
use std::ops::Range;

use heapgauge_model::{LockKind, SLICE_NS, Span, TimedKind};

pub(crate) use self::answer::{Detail, TimeSeries};
use self::answer::{Figures, Point, Series, Unit};
use self::grid::Grid;
use super::amounts::{Allocated, AllocationSums};
use super::counters::{self, ReadingSums, SeriesKey};
use super::coverage::Coverage;
use super::durations::{DurationSums, Histogram, LOCK_WAITS, Part, Subject};
use super::grouping::Merge;
use super::observed::{Observed, Seconds};
use super::scan::{Instance, Scan};
use super::summary::{TOTAL, Warning, keep_first};
use super::{Filter, GroupBy, Length, QueryError, Result, Time};
use crate::observing::Observing;
use crate::store::{Store, StoredAllocation, StoredExact};

/// The most points in all the series of one answer.
const MOST_POINTS: usize = 100_000;

/// What a series shows.
#[derive(Clone, Copy, Debug)]
enum Metric<'a> {
    Objects,
    Bytes,
    Durations(Subject),
    /// A gauge or counter, by name.
    Reading(&'a str),
}

const BUILT_IN: [(&str, Metric<'_>); 10] = [
    ("objects", Metric::Objects),
    ("bytes", Metric::Bytes),
    ("gc_pauses", Metric::Durations(Subject::Timed(TimedKind::Pause))),
    ("gc_cycles", Metric::Durations(Subject::Timed(TimedKind::Cycle))),
    ("gc_phases", Metric::Durations(Subject::Timed(TimedKind::Phase))),
    ("gc_stalls", Metric::Durations(Subject::Timed(TimedKind::Stall))),
    ("safepoints", Metric::Durations(Subject::Timed(TimedKind::Safepoint))),
    ("trims", Metric::Durations(Subject::Timed(TimedKind::Trim))),
    ("lock_wait", Metric::Durations(Subject::Locks(LOCK_WAITS))),
    ("lock_cancellations", Metric::Durations(Subject::Locks(&[LockKind::Cancellation]))),
];

/// These are metrics even in a store where no source has sent them.
const MEMORY_GAUGES: [&str; 9] = [
    "heap_used_bytes",
    "heap_live_bytes",
    "heap_committed_bytes",
    "heap_max_bytes",
    "rss_bytes",
    "native_outstanding_bytes",
    "native_retained_bytes",
    "container_memory_bytes",
    "container_memory_limit_bytes",
];

/// The sums of the steps that have any data.
type Steps<Sums> = BTreeMap<usize, Sums>;

pub(crate) async fn query(
    store: &Store,
    filter: &Filter,
    name: &str,
    step: Option<Length>,
    group_by: Option<&GroupBy>,
    limit: usize,
) -> Result<TimeSeries> {
    let built_in = BUILT_IN.into_iter().find(|(built_in, _)| *built_in == name);
    let metric = built_in.map_or(Metric::Reading(name), |(_, metric)| metric);
    let (finest_ns, coverage) = match metric {
        Metric::Objects | Metric::Bytes => (SLICE_NS, Coverage::new([Observing::Allocations])),
        Metric::Durations(subject) => (1_000_000, Coverage::new(subject.kinds())),
        Metric::Reading(_) => (1_000_000, Coverage::new([Observing::Anything])),
    };
    let reads_blocks =
        matches!(metric, Metric::Objects | Metric::Bytes | Metric::Durations(Subject::Locks(_)));
    let mut scan = Scan::open(store, filter, finest_ns).await?;
    let grid = Grid::lay(&mut scan, step, reads_blocks).await?;
    let (observed, spans) = Default::default();
    let mut plot = Plot { scan, grid, group_by, coverage, observed, spans };
    let (unit, mut series, warnings) = match metric {
        Metric::Objects => plot.allocations(|row| row.objects?.per_second).await?,
        Metric::Bytes => plot.allocations(|row| row.bytes.per_second).await?,
        Metric::Durations(subject) => plot.durations(subject).await?,
        Metric::Reading(name) => plot.readings(name).await?,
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
    /// The next instance and its group, whose observed time it has been added to.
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

    async fn allocations(&mut self, value: fn(&Allocated) -> Option<f64>) -> Result<Plotted> {
        let mut groups = BTreeMap::<String, Steps<AllocationSums>>::new();
        while let Some((instance, group)) = self.next().await? {
            let steps = groups.entry(group).or_default();
            let slice = |time: Range<i64>, records: &[StoredAllocation], exact: &[StoredExact]| {
                let sums = steps.entry(self.grid.step_of(time.start)).or_default();
                records.iter().for_each(|record| sums.add(record));
                exact.iter().for_each(|count| sums.add_exact(count));
            };
            self.scan.for_each_slice(&instance, slice).await?;
        }
        let mut total = AllocationSums::default();
        groups.values().flat_map(Steps::values).for_each(|sums| total.merge(sums));
        let exact = self.coverage.has_exact_counts();
        let point = |sums: &AllocationSums, seconds| {
            let row = sums.finish(seconds, exact);
            // An idle step beside samples that have no sizes must not read as zero objects.
            let unknown = total.lacks_sizes() && value(&total.finish(seconds, false)).is_none();
            Figures::new(value(&row).filter(|_| !unknown), Detail::Allocated(row))
        };
        let series = groups.iter().map(|(group, steps)| self.series(group, steps, point)).collect();
        let total = total.finish(Seconds::default(), false);
        let warnings = total.explain_warnings().chain(self.coverage.doubts()).collect();
        Ok((Unit::PerSecond, series, warnings))
    }

    async fn durations(&mut self, subject: Subject) -> Result<Plotted> {
        let mut groups = BTreeMap::<String, Steps<(DurationSums, Histogram)>>::new();
        while let Some((instance, group)) = self.next().await? {
            let (steps, grid) = (groups.entry(group).or_default(), self.grid);
            let event = |Part { whole, .. }: Part<'_>| {
                for (step, time) in grid.touched_by(&whole.time) {
                    let Some(part) = whole.part_in(&time) else { continue };
                    let (sums, histogram) = steps.entry(step).or_default();
                    sums.add(part);
                    // An event counts once: where it began, or in the first step if that was earlier.
                    histogram.add(
                        whole.max_ns,
                        if step == 0 && !whole.is_spread { part.count } else { part.began },
                    );
                }
            };
            subject.for_each(&mut self.scan, &instance, event).await?;
        }
        let point = |(sums, histogram): &(DurationSums, Histogram), seconds| {
            let row = sums.finish(subject, seconds);
            Figures {
                histogram: Some(histogram.buckets()),
                ..Figures::new(row.time_share, Detail::Durations(row))
            }
        };
        let series = groups.iter().map(|(group, steps)| self.series(group, steps, point)).collect();
        let shared_out = groups.values().flat_map(Steps::values).any(|(sums, _)| sums.is_estimate);
        Ok((Unit::TimeShare, series, subject.warnings(&self.coverage, shared_out)))
    }

    async fn readings(&mut self, name: &str) -> Result<Plotted> {
        let mut sums = BTreeMap::<SeriesKey, Steps<ReadingSums>>::new();
        // A counter's rate divides by the time of the instances that have it.
        let mut counted = BTreeMap::<SeriesKey, Vec<Observed>>::new();
        while let Some((instance, group)) = self.next().await? {
            let grid = self.grid;
            let add = |steps: &mut Steps<ReadingSums>, point: counters::Point| {
                steps.entry(grid.step_of(point.time_ns)).or_default().add(point);
            };
            let counters =
                counters::fold(&mut self.scan, &instance, Some(name), Some(&group), &mut sums, add)
                    .await?;
            self.check_size(sums.len())?;
            for key in counters {
                let observed =
                    counted.entry(key).or_insert_with(|| vec![Observed::default(); grid.steps]);
                self.spans.iter().for_each(|span| grid.observe(span, observed));
            }
        }
        // An empty answer to a misspelt name would read as "nothing happened".
        let known = !sums.is_empty() || MEMORY_GAUGES.contains(&name);
        if !known && !self.scan.snapshot.has_series(name).await? {
            let names = BUILT_IN.map(|(name, _)| name).join(", ");
            let message = format!("expected {names}, or a name that /api/v1/counters lists");
            return Err(QueryError::parameter("metric", message));
        }
        let is_counter = sums.keys().any(SeriesKey::is_counter);
        let point = |sums: &ReadingSums, seconds| {
            let row = sums.finish(is_counter, seconds);
            Figures::new(if is_counter { row.per_second } else { row.mean }, Detail::Values(row))
        };
        let series = sums.into_iter().map(|(key, steps)| {
            let group = key.group.as_deref().unwrap_or(TOTAL);
            let points =
                self.points(counted.get(&key).unwrap_or(&self.observed[group]), &steps, point);
            Series { key: group.to_owned(), attributes: key.attributes, points }
        });
        let unit = if is_counter { Unit::PerSecond } else { Unit::Mean };
        Ok((unit, series.collect(), self.coverage.doubts().collect()))
    }

    fn series<Sums: Default>(
        &self,
        group: &str,
        steps: &Steps<Sums>,
        point: impl Fn(&Sums, Seconds) -> Figures,
    ) -> Series {
        let points = self.points(&self.observed[group], steps, point);
        Series { key: group.to_owned(), attributes: BTreeMap::new(), points }
    }

    fn points<Sums: Default>(
        &self,
        observed: &[Observed],
        steps: &Steps<Sums>,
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
