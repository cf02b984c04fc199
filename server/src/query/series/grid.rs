//! The steps of a time series.

use std::ops::Range;

use heapgauge_model::Span;

use crate::query::observed::Observed;
use crate::query::scan::Scan;
use crate::query::time::round_up;
use crate::query::{Length, QueryError, Result, Time};
use crate::store::{Cut, Granularity, Level};

/// The most steps in one series.
const MOST_STEPS: i64 = 11_000;

/// Without a `step`, the finest round one that gives no more steps than this is used.
const USUAL_STEPS: i64 = 300;

const SECOND: i64 = 1_000_000_000;
const ROUND_SECONDS: [i64; 14] =
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 900, 1800, 3600, 10_800, 21_600];
const DAY: i64 = 86_400 * SECOND;

/// Equal steps that start at multiples of their length, so that a refresh does not move them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grid {
    start_ns: i64,
    step_ns: i64,
    pub steps: usize,
}

impl Grid {
    /// Chooses the steps, and restarts the scan with their length as its resolution. The length is
    /// rounded up to a multiple of the scan's previous resolution.
    pub(super) async fn lay(
        scan: &mut Scan<'_>,
        step: Option<Length>,
        loses_detail: bool,
    ) -> Result<Self> {
        // If the filter leaves an end of the range open, the steps end where the data does. Finding
        // that takes one pass over the instances.
        while scan.next().await?.is_some() {}
        let range = |scan: &Scan<'_>| match (scan.window().from, scan.window().to) {
            (Some(Time(from)), Some(Time(to))) => from..to.max(from),
            _ => 0..0,
        };
        let length_ns = range(scan).end - range(scan).start;
        let step_ns = match step {
            Some(Length(0)) => return Err(QueryError::parameter("step", "it must be more than 0")),
            Some(Length(ns)) => ns,
            None => round_step(length_ns / USUAL_STEPS),
        };
        scan.restart(round_up(step_ns, scan.resolution_ns));
        if loses_detail {
            scan.fit_to_blocks().await?;
        }
        let step_ns = scan.resolution_ns;
        // The totals cut sums whole slices. If steps are no multiple of a slice, they would cut
        // through those sums, so single events are read.
        let cut = if step_ns % Level::Slice.ns() == 0 { Cut::Totals } else { Cut::Whole };
        (scan.granularity, scan.step_ns) =
            (Granularity { level: Level::coarsest(|ns| step_ns % ns == 0), cut }, step_ns);
        let steps = (range(scan).end - range(scan).start) / step_ns;
        if steps > MOST_STEPS {
            let message = format!("it gives {steps} points; the limit is {MOST_STEPS} a series");
            return Err(QueryError::parameter("step", message));
        }
        Ok(Self { start_ns: range(scan).start, step_ns, steps: steps as usize })
    }

    /// The step that holds a time.
    pub(super) fn step_of(&self, time_ns: i64) -> usize {
        ((time_ns - self.start_ns).max(0) / self.step_ns) as usize
    }

    pub(super) fn start_of(&self, step: usize) -> i64 {
        self.start_ns.saturating_add(step as i64 * self.step_ns)
    }

    /// The steps that some time touches, each with its own range.
    pub(super) fn touched_by(
        self,
        time: &Range<i64>,
    ) -> impl Iterator<Item = (usize, Range<i64>)> + use<> {
        let steps = self.step_of(time.start)..self.steps.min(self.step_of(time.end) + 1);
        steps.map(move |step| (step, self.start_of(step)..self.start_of(step + 1)))
    }

    /// Shares a span out among the steps that it overlaps.
    pub(super) fn observe(&self, span: &Span, observed: &mut [Observed]) {
        for (step, time) in self.touched_by(&(span.start_ns..span.end_ns)) {
            observed[step].add_part(span, span.start_ns.max(time.start)..span.end_ns.min(time.end));
        }
    }
}

fn round_step(at_least_ns: i64) -> i64 {
    let mut round = ROUND_SECONDS.into_iter().map(|seconds| seconds * SECOND);
    round.find(|ns| *ns >= at_least_ns).unwrap_or_else(|| round_up(at_least_ns, DAY))
}
