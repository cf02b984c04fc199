//! How much time an answer rests on, and what is known to be missing from it.

use std::time::Duration;

use foldhash::HashMap;
use heapgauge_model::{LockKind, Span};
use rangemap::RangeSet;

use super::Result;
use super::scan::{Instance, Scan};
use super::summary::{Warning, WarningCode};
use crate::store::LossRow;

/// Observed time, which rates divide by.
#[derive(Clone, Debug, Default)]
pub(super) struct Observed {
    /// Added up over the instances.
    pub ns: i64,
    /// The moments at which any instance was observed.
    moments: RangeSet<i64>,
}

impl Observed {
    pub(super) fn add(&mut self, start_ns: i64, end_ns: i64) {
        if start_ns < end_ns {
            self.ns = self.ns.saturating_add(end_ns - start_ns);
            self.moments.insert(start_ns..end_ns);
        }
    }

    /// The divisors for rates. They are worked out once, since every row needs them.
    pub(super) fn seconds(&self) -> Seconds {
        let fleet_ns: i64 = self.moments.iter().map(|range| range.end - range.start).sum();
        Seconds { instances: self.ns as f64 / 1e9, fleet: fleet_ns as f64 / 1e9 }
    }
}

/// Turns amounts into rates, which are unknown where no time was observed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Seconds {
    instances: f64,
    fleet: f64,
}

impl Seconds {
    /// The rate of one instance.
    pub(super) fn per_second(self, amount: f64) -> Option<f64> {
        (self.instances > 0.0).then(|| amount / self.instances)
    }

    /// The rate of all instances. Those that ran side by side add up; one that replaced another does not.
    pub(super) fn fleet_per_second(self, amount: f64) -> Option<f64> {
        (self.fleet > 0.0).then(|| amount / self.fleet)
    }
}

/// Which spans count as observed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Observing {
    #[default]
    Anything,
    Allocations,
}

/// What the spans and losses of the matching instances say.
#[derive(Debug, Default)]
pub(super) struct Coverage {
    observing: Observing,
    pub observed: Observed,
    /// The time of each group, where rows are groups of instances.
    groups: HashMap<String, Observed>,
    sampled_ns: f64,
    lacks_exact_counts: bool,
    pauses_from_cycles: bool,
    monitor_threshold_ns: u64,
    park_threshold_ns: u64,
    losses: u64,
    lost_batches: i64,
    lost_events: i64,
    /// That of the agent whose clock was furthest out.
    clock_skew_s: i64,
}

impl Coverage {
    pub(super) fn new(observing: Observing) -> Self {
        Self { observing, ..Self::default() }
    }

    /// Adds an instance, as part of `group` if it has one, and shows `visit` each span that counts.
    pub(super) async fn add(
        &mut self,
        scan: &mut Scan<'_>,
        instance: &Instance,
        group: Option<&str>,
        mut visit: impl FnMut(&Span),
    ) -> Result<()> {
        let mut group = group.map(|group| self.groups.entry(group.to_owned()).or_default());
        let span = |span: Span, clock_skew_s: i64| {
            if clock_skew_s.abs() > self.clock_skew_s.abs() {
                self.clock_skew_s = clock_skew_s;
            }
            if self.observing == Observing::Allocations && span.duty_cycle == 0.0 {
                return;
            }
            self.observed.add(span.start_ns, span.end_ns);
            group.iter_mut().for_each(|group| group.add(span.start_ns, span.end_ns));
            self.sampled_ns += (span.end_ns - span.start_ns) as f64 * span.duty_cycle;
            self.lacks_exact_counts |= !span.exact_counts;
            self.pauses_from_cycles |= span.pauses_from_cycles;
            let highest =
                |highest: u64, threshold: Option<u64>| highest.max(threshold.unwrap_or(0));
            self.monitor_threshold_ns =
                highest(self.monitor_threshold_ns, span.monitor_threshold_ns);
            self.park_threshold_ns = highest(self.park_threshold_ns, span.park_threshold_ns);
            visit(&span);
        };
        scan.snapshot.for_each_span(&instance.row, &scan.range, span).await?;
        let loss = |loss: LossRow| {
            self.losses += 1;
            self.lost_batches += loss.batches;
            self.lost_events = self.lost_events.saturating_add(loss.events);
        };
        Ok(scan.snapshot.for_each_loss(&instance.row, &scan.range, loss).await?)
    }

    /// Gives each row's divisors: those of its group, or else those of the whole answer.
    pub(super) fn seconds_by_key(&self) -> impl Fn(&str) -> Seconds {
        let whole = self.observed.seconds();
        move |key| self.groups.get(key).map_or(whole, Observed::seconds)
    }

    /// The share of the observed time in which allocations were sampled.
    pub(super) fn duty_cycle(&self) -> Option<f64> {
        (self.observed.ns > 0).then(|| (self.sampled_ns / self.observed.ns as f64).min(1.0))
    }

    /// Whether true counts cover all of the observed time.
    pub(super) fn has_exact_counts(&self) -> bool {
        self.observed.ns > 0 && !self.lacks_exact_counts
    }

    /// The warnings that weaken every kind of answer.
    pub(super) fn doubts(&self) -> impl Iterator<Item = Warning> {
        self.data_loss().into_iter().chain(self.clock_skew())
    }

    fn clock_skew(&self) -> Option<Warning> {
        let skew =
            humantime::format_duration(Duration::from_secs(self.clock_skew_s.unsigned_abs()));
        let side = if self.clock_skew_s > 0 { "ahead of" } else { "behind" };
        (self.clock_skew_s != 0).then(|| {
            WarningCode::ClockSkew.saying(format!(
                "An agent's clock was about {skew} {side} the server's. Its events keep its own \
                 times, so they may not line up with others, or with this range."
            ))
        })
    }

    fn data_loss(&self) -> Option<Warning> {
        let Self { losses, lost_batches, lost_events, .. } = self;
        let amount = match lost_events {
            0 => String::new(),
            _ => format!(" ({lost_events} events or more, {lost_batches} whole batches)"),
        };
        (*losses > 0).then(|| {
            WarningCode::DataLoss.saying(format!(
                "Data from this range was lost{amount}, so totals may be too low. \
                 /api/v1/events?kind=loss says when and why."
            ))
        })
    }

    pub(super) fn pauses_from_cycles(&self) -> Option<Warning> {
        self.pauses_from_cycles.then(|| {
            WarningCode::PausesFromCycles.saying(
                "Single pauses were not recorded, so each collection's total pause time counts as \
                 one pause. The sum is right; the count may be too low and the maximum too high.",
            )
        })
    }

    pub(super) fn threshold(&self, kinds: &[LockKind]) -> Option<Warning> {
        let of_kind = |kind: &LockKind| match kind {
            LockKind::Monitor => self.monitor_threshold_ns,
            LockKind::Park | LockKind::Idle => self.park_threshold_ns,
            LockKind::Cancellation | LockKind::Pinned => 0,
        };
        let threshold = Duration::from_nanos(kinds.iter().map(of_kind).max().filter(|ns| *ns > 0)?);
        Some(WarningCode::Threshold.saying(format!(
            "Waits shorter than {threshold:?} were not recorded, and nothing says how many there were."
        )))
    }
}
