//! How much time an answer rests on, and what is known to be missing from it.

mod omissions;

use std::time::Duration;

use foldhash::HashMap;
use heapgauge_model::{Kind, Span, TimedKind};

pub(super) use self::omissions::Omissions;
use super::Result;
use super::observed::{Observed, Seconds};
use super::scan::{Instance, Scan};
use super::summary::{Warning, WarningCode};
use crate::store::{Id, Kinds, LossRow};

/// What the spans and losses of the matching instances say.
#[derive(Debug, Default)]
pub(super) struct Coverage {
    /// A span counts as observed time if it recorded any of these kinds. If the list is empty,
    /// every span counts.
    kinds: Vec<Kind>,
    detail_expired: Option<Warning>,
    pub observed: Observed,
    pub omissions: Omissions,
    /// The time of each group, where rows are groups of instances.
    groups: HashMap<String, Observed>,
    services: HashMap<Id, Observed>,
    sampled_ns: f64,
    lacks_exact_counts: bool,
    pauses_from_cycles: bool,
    waits_sampled: bool,
    monitor_threshold_ns: u64,
    park_threshold_ns: u64,
    losses: u64,
    lost_batches: i64,
    lost_events: i64,
    /// The clock skew of the agent whose clock was furthest out.
    clock_skew_s: i64,
}

impl Coverage {
    pub(super) fn new(kinds: Vec<Kind>) -> Self {
        Self { kinds, ..Self::default() }
    }

    /// Adds an instance's spans and losses, also to `group` if there is one. Calls `visit` with
    /// each span that counts as observed time.
    pub(super) async fn add(
        &mut self,
        scan: &mut Scan<'_>,
        instance: &Instance,
        group: Option<&str>,
        mut visit: impl FnMut(&Span),
    ) -> Result<()> {
        let (spans, losses) = read(scan, instance).await?;
        self.detail_expired = scan.detail_expired();
        self.fold(instance, (&spans, &losses), group, &mut visit);
        Ok(())
    }

    /// Like [`Self::add`] on each of two coverages, but reads the store only once.
    pub(super) async fn add_to_both(
        both: [&mut Self; 2],
        scan: &mut Scan<'_>,
        instance: &Instance,
    ) -> Result<()> {
        let (spans, losses) = read(scan, instance).await?;
        both.into_iter().for_each(|own| own.fold(instance, (&spans, &losses), None, &mut |_| {}));
        Ok(())
    }

    fn fold(
        &mut self,
        instance: &Instance,
        (spans, losses): (&[(Span, i64)], &[LossRow]),
        group: Option<&str>,
        visit: &mut impl FnMut(&Span),
    ) {
        let mut group = group.map(|group| self.groups.entry(group.to_owned()).or_default());
        let service = self.services.entry(instance.row.service_id).or_default();
        for (span, clock_skew_s) in spans {
            if clock_skew_s.abs() > self.clock_skew_s.abs() {
                self.clock_skew_s = *clock_skew_s;
            }
            self.omissions.add(instance, span);
            if !self.kinds.is_empty() && !self.kinds.iter().any(|kind| kind.is_recorded_in(span)) {
                continue;
            }
            self.observed.add(span);
            service.add(span);
            group.iter_mut().for_each(|group| group.add(span));
            self.sampled_ns += (span.end_ns - span.start_ns) as f64 * span.duty_cycle;
            self.lacks_exact_counts |= !span.exact_counts;
            self.pauses_from_cycles |= span.pauses_from_cycles;
            self.waits_sampled |= span.waits_sampled;
            let highest =
                |highest: u64, threshold: Option<u64>| highest.max(threshold.unwrap_or(0));
            self.monitor_threshold_ns =
                highest(self.monitor_threshold_ns, span.monitor_threshold_ns);
            self.park_threshold_ns = highest(self.park_threshold_ns, span.park_threshold_ns);
            visit(span);
        }
        for loss in losses {
            self.losses += 1;
            self.lost_batches += loss.batches;
            self.lost_events = self.lost_events.saturating_add(loss.events);
        }
    }

    pub(super) fn divisors(&self) -> Divisors<'_> {
        Divisors { coverage: self, known: HashMap::default() }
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
        [
            self.omissions.not_recorded(&self.kinds),
            self.detail_expired.clone(),
            self.data_loss(),
            self.clock_skew(),
        ]
        .into_iter()
        .flatten()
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

    pub(super) fn sampled_waits(&self) -> Option<Warning> {
        self.waits_sampled.then(|| {
            WarningCode::SampledWaits.saying(
                "The profiler sampled short waits, and each sample stands for several. Counts and \
                 sums are estimates. async-profiler's `--lock 0` records every wait.",
            )
        })
    }

    pub(super) fn threshold(&self, kinds: Kinds) -> Option<Warning> {
        let of_kind = |kind| match kind {
            TimedKind::Monitor => self.monitor_threshold_ns,
            TimedKind::Park | TimedKind::Pool | TimedKind::Idle => self.park_threshold_ns,
            _ => 0,
        };
        let threshold = Duration::from_nanos(kinds.iter().map(of_kind).max().filter(|ns| *ns > 0)?);
        Some(WarningCode::Threshold.saying(format!(
            "Waits shorter than {threshold:?} were not recorded, and nothing says how many there were."
        )))
    }
}

/// An instance's spans, each with its agent's clock skew, and its losses.
async fn read(
    scan: &mut Scan<'_>,
    Instance { row, range, .. }: &Instance,
) -> Result<(Vec<(Span, i64)>, Vec<LossRow>)> {
    let (mut spans, mut losses) = (Vec::new(), Vec::new());
    if !range.is_empty() {
        scan.snapshot.for_each_span(row, range, |span, skew_s| spans.push((span, skew_s))).await?;
        scan.snapshot.for_each_loss(row, range, |loss| losses.push(loss)).await?;
    }
    Ok((spans, losses))
}

/// Gives each row the observed time that its rates divide by.
pub(super) struct Divisors<'a> {
    coverage: &'a Coverage,
    /// The divisors worked out so far, by set of services. Most rows have one of a few such sets.
    known: HashMap<Vec<Id>, Seconds>,
}

impl Divisors<'_> {
    /// The time to divide a row by: that of its group of instances, or else that of the `services`
    /// in which the row occurs. Other services never run the row's code, so including their time
    /// would understate its rate. An empty list stands for all services.
    pub(super) fn of_row(&mut self, key: &str, services: &[Id]) -> Seconds {
        let Coverage { groups, services: by_service, observed, .. } = self.coverage;
        if let Some(group) = groups.get(key) {
            return group.seconds();
        }
        *self.known.entry(services.to_vec()).or_insert_with(|| {
            let mut own = Observed::default();
            services.iter().filter_map(|id| by_service.get(id)).for_each(|more| own.merge(more));
            if services.is_empty() { observed.seconds() } else { own.seconds() }
        })
    }
}
