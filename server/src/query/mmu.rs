//! Minimum mutator utilisation: of all windows of one length, the least share of time that the
//! application got to run, given its pauses and safepoints.

use std::collections::VecDeque;
use std::ops::Range;

use heapgauge_model::{Family, Kind, Span, TimedKind};
use serde::Serialize;
use utoipa::ToSchema;

use super::coverage::Coverage;
use super::records::SingleReader;
use super::scan::Scan;
use super::summary::{Warning, Window, keep_first};
use super::{Filter, Result, Subject, Time};
use crate::store::{Kinds, Store};

const WINDOWS_MS: [i64; 15] =
    [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 60_000];

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Mmu {
    #[serde(flatten)]
    pub window: Window,
    /// Shortest window first. A window longer than any instance's pauses were recorded for is left out.
    pub rows: Vec<MmuRow>,
    /// How many rows `limit` left out.
    pub omitted_rows: usize,
    pub warnings: Vec<Warning>,
}

/// The worst window of one length, on any instance.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct MmuRow {
    pub window_ns: i64,
    /// From 0, stopped throughout, to 1, never stopped.
    pub utilisation: f64,
    pub service: String,
    pub instance: String,
    pub start: Time,
}

pub(crate) async fn query(store: &Store, filter: &Filter, limit: usize) -> Result<Mmu> {
    let mut scan = Scan::open(store, filter, 1).await?;
    let stops = Kinds::of([TimedKind::Pause, TimedKind::Safepoint]);
    let mut coverage = Coverage::new(Subject::Timed(stops).kinds());
    let (mut rows, mut longest_ns) = (Vec::<MmuRow>::new(), 0);
    while let Some(instance) = scan.next().await? {
        let mut recorded_ns = 0i64;
        let span = |span: &Span| {
            if Kind::from(TimedKind::Pause).is_recorded_in(span) {
                recorded_ns = recorded_ns.saturating_add(span.end_ns - span.start_ns);
            }
        };
        coverage.add(&mut scan, &instance, None, span).await?;
        let first_ns = instance.row.first_seen_ns.max(scan.range.start);
        // An instance that was seen for less time than a window is still judged for that window.
        // Its stops did happen, and whatever came before or after could only make the window worse.
        let mut sweep = Sweep::new(WINDOWS_MS.into_iter().map(|ms| ms * 1_000_000));
        let range = scan.range.clone();
        let mut reader =
            SingleReader::open(&mut scan, &instance, (Family::Runtime, stops), range.clone())
                .await?;
        while let Some(stops) = reader.next(&mut scan).await? {
            stops.iter().for_each(|stop| {
                sweep.add(stop.start_ns.max(range.start)..stop.end_ns().min(range.end))
            });
        }
        if recorded_ns == 0 && sweep.stopped_ns == 0 {
            continue;
        }
        longest_ns = longest_ns.max(recorded_ns);
        for (index, Worst { window_ns, stopped_ns, end_ns }) in sweep.worst.into_iter().enumerate()
        {
            let row = MmuRow {
                window_ns,
                utilisation: 1.0 - stopped_ns as f64 / window_ns as f64,
                service: instance.service.clone(),
                instance: instance.row.name.clone(),
                start: Time(first_ns.max(end_ns - window_ns)),
            };
            match rows.get_mut(index) {
                Some(worst) if row.utilisation < worst.utilisation => *worst = row,
                Some(_) => {}
                None => rows.push(row),
            }
        }
    }
    rows.retain(|row| row.window_ns <= longest_ns);
    let warnings = coverage.pauses_from_cycles().into_iter().chain(coverage.doubts()).collect();
    Ok(Mmu { window: scan.window(), omitted_rows: keep_first(&mut rows, limit), rows, warnings })
}

/// Finds the worst window of each length in one pass over the stops. It remembers only the stops
/// that fall within the longest window.
///
/// Only windows that end where a stop ends need to be tried. Any other window can slide to such a
/// position without losing stopped time.
struct Sweep {
    /// Shortest window first.
    worst: Vec<Worst>,
    /// The stops within the longest window, each with the total time stopped before it.
    recent: VecDeque<(Range<i64>, i64)>,
    stopped_ns: i64,
}

struct Worst {
    window_ns: i64,
    stopped_ns: i64,
    end_ns: i64,
}

impl Sweep {
    fn new(windows: impl Iterator<Item = i64>) -> Self {
        let worst =
            windows.map(|window_ns| Worst { window_ns, stopped_ns: 0, end_ns: 0 }).collect();
        Self { worst, recent: VecDeque::new(), stopped_ns: 0 }
    }

    /// Adds a stop. Stops must be added earliest first. Time in which two overlap counts once.
    fn add(&mut self, stop: Range<i64>) {
        let stop =
            self.recent.back().map_or(stop.start, |(last, _)| stop.start.max(last.end))..stop.end;
        if stop.is_empty() {
            return;
        }
        self.recent.push_back((stop.clone(), self.stopped_ns));
        self.stopped_ns += stop.end - stop.start;
        let mut first = self.recent.len() - 1;
        for worst in &mut self.worst {
            let start_ns = stop.end - worst.window_ns;
            first = self.recent.partition_point(|(earlier, _)| earlier.end <= start_ns);
            let (earliest, stopped_before) = &self.recent[first];
            let stopped_ns = self.stopped_ns - stopped_before - (start_ns - earliest.start).max(0);
            if stopped_ns > worst.stopped_ns {
                (worst.stopped_ns, worst.end_ns) = (stopped_ns, stop.end);
            }
        }
        self.recent.drain(..first);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_sweep_agrees_with_trying_every_window(
            mut stops in prop::collection::vec((0i64..280, 0i64..20), 0..25),
        ) {
            stops.sort();
            let mut sweep = Sweep::new([1, 3, 10, 37, 100, 300].into_iter());
            stops.iter().for_each(|&(start, length)| sweep.add(start..start + length));

            let is_stopped = |time| stops.iter().any(|&(start, length)| (start..start + length).contains(&time));
            let timeline: Vec<i64> = (0..300).map(|time| i64::from(is_stopped(time))).collect();
            for worst in sweep.worst {
                let windows = timeline.windows(worst.window_ns as usize);
                prop_assert_eq!(Some(worst.stopped_ns), windows.map(|window| window.iter().sum()).max());
            }
        }
    }
}
