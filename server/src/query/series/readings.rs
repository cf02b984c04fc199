//! The series of a gauge or counter.

use std::collections::BTreeMap;
use std::ops::Range;

use heapgauge_model::Span;

use super::answer::{Detail, Figures, Series, Unit};
use super::{ByStep, Plot, Plotted};
use crate::query::counters::{CombinedReadings, InstanceReadings, LAG_NS, SeriesKey, presence};
use crate::query::metric::Metric;
use crate::query::observed::{Observed, Seconds};
use crate::query::readings::{ReadingReader, Track};
use crate::query::scan::Instance;
use crate::query::summary::TOTAL;
use crate::query::{QueryError, Result};

/// These names are accepted as metrics even if no source has sent them yet. They give an empty
/// series and not an error.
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

#[derive(Default)]
struct SeriesBuilder {
    whole: CombinedReadings,
    steps: ByStep<CombinedReadings>,
    /// For a counter, the observed time in each step of the instances that have this counter. Its
    /// rate divides by that time.
    observed: Vec<Observed>,
}

impl Plot<'_> {
    pub(super) async fn readings(&mut self, name: &str) -> Result<Plotted> {
        let mut lines = BTreeMap::<SeriesKey, SeriesBuilder>::new();
        while let Some((instance, group)) = self.next().await? {
            let reader =
                ReadingReader::open(&mut self.scan, &instance, Some(name), Some(&group)).await?;
            let (grid, level) = (self.grid, self.scan.granularity.level);
            let mut own = vec![
                (InstanceReadings::default(), ByStep::<InstanceReadings>::new());
                reader.tracks.len()
            ];
            reader
                .for_each(&mut self.scan, level, |place, reading| {
                    own[place].0.add(reading);
                    own[place]
                        .1
                        .entry(grid.step_of(reading.first.time_ns))
                        .or_default()
                        .add(reading);
                })
                .await?;
            for (track, (whole, steps)) in reader.tracks.iter().zip(own) {
                if track.before.is_some() || !steps.is_empty() {
                    let line = lines.entry(track.key.clone()).or_default();
                    line.whole.add_whole(&instance, track, whole);
                    self.add_steps(line, &instance, track, &steps);
                    self.check_size(lines.len())?;
                }
            }
        }
        // A name that no instance has ever sent is refused. An empty answer to a misspelt name
        // would read as "nothing happened".
        let known = !lines.is_empty() || MEMORY_GAUGES.contains(&name);
        if !known && !self.scan.snapshot.has_series(name).await? {
            let names: Vec<_> = Metric::all().iter().map(|metric| metric.name).collect();
            let message =
                format!("expected {}, or a name that /api/v1/counters lists", names.join(", "));
            return Err(QueryError::parameter("metric", message));
        }
        let is_counter = lines.keys().any(SeriesKey::is_counter);
        let series =
            lines.into_iter().map(|(key, line)| self.finish_line(key, line, is_counter)).collect();
        let unit = if is_counter { Unit::PerSecond } else { Unit::Mean };
        Ok((unit, series, self.coverage.doubts().collect()))
    }

    fn add_steps(
        &self,
        line: &mut SeriesBuilder,
        instance: &Instance,
        track: &Track,
        own: &ByStep<InstanceReadings>,
    ) {
        let (there, is_counter, mut level) =
            (presence(instance, track), track.key.is_counter(), track.before);
        // While an obstacle keeps a JVM from being recorded, the agent sends only some of its
        // gauges. The last values of the others are not carried forward through that time, since
        // they would be stale.
        let is_unread = |time: &Range<i64>| {
            let covers = |span: &Span| span.start_ns <= time.start && time.start < span.end_ns;
            self.spans.iter().any(|span| span.obstacle.is_some() && covers(span))
        };
        for (step, time) in self.grid.touched_by(&(there.start..there.end - 1)) {
            let own = own.get(&step).copied().unwrap_or_default();
            level = level.filter(|_| time.start + 1 < there.end);
            let carried = level.filter(|point| {
                !is_counter && (point.time_ns > time.start - LAG_NS || !is_unread(&time))
            });
            if own.last().or(carried).is_some() {
                let time = time.start.max(there.start)..time.end.min(there.end);
                line.steps.entry(step).or_default().add(instance, time, own, carried);
            }
            level = own.last().or(carried);
        }
        if is_counter {
            line.observed.resize(self.grid.steps, Observed::default());
            self.spans.iter().for_each(|span| self.grid.observe(span, &mut line.observed));
        }
    }

    fn finish_line(&self, key: SeriesKey, mut line: SeriesBuilder, is_counter: bool) -> Series {
        let group = key.group.as_deref().unwrap_or(TOTAL);
        let observed =
            if line.observed.is_empty() { &self.observed[group] } else { &line.observed };
        // A gauge's value is not carried into a step that no instance observed. That step stays a
        // gap.
        line.steps.retain(|step, sums| sums.readings > 0 || observed[*step].ns > 0);
        let point = |sums: &CombinedReadings, seconds| {
            let row = sums.finish(is_counter, seconds);
            Figures::new(if is_counter { row.per_second } else { row.mean }, Detail::Values(row))
        };
        let whole = line.whole.finish(is_counter, Seconds::default());
        Series {
            key: group.to_owned(),
            first: whole.first,
            last: whole.last,
            points: self.points(observed, &line.steps, point),
            attributes: key.attributes,
        }
    }
}
