//! Rules about the code whose objects stay, from full views of the heap.

use std::sync::Arc;

use heapgauge_model::human::{Bytes, Lapse};
use heapgauge_model::{Estimate, ProfileKind, SLICE_NS};

use super::facts::Facts;
use super::wording::place;
use super::{Code, Observation, Severity};
use crate::query::blame::Blame;
use crate::query::grouping::Key;
use crate::query::live::{Change, History, Holding};
use crate::query::scan::{Instance, Scan};
use crate::query::time::round_down;
use crate::query::{GroupBy, Result};
use crate::store::{Cut, Granularity, Level, Names};

/// Besides every origin that leaks, this many of the heaviest origins are kept.
const HEAVIEST: usize = 20;

/// How many leaking origins the advice names after the worst one.
const ALSO_NAMED: usize = 4;

const HOUR_SECONDS: f64 = 3600.0;

/// What one origin's objects held at the latest view of the heap.
pub(super) struct Held {
    pub blame: Arc<Blame>,
    pub class: String,
    pub bytes: Estimate,
    pub oldest_ns: u64,
    pub leak: Option<Change>,
}

#[derive(Default)]
pub(super) struct HeldByOrigin {
    /// The origins that leak come first, fastest first. The others follow, heaviest first.
    pub origins: Vec<Held>,
    pub bytes: f64,
    pub views: usize,
}

impl HeldByOrigin {
    /// Reads the views from `from_ns` on.
    pub(super) async fn read(
        scan: &mut Scan<'_>,
        instance: &Instance,
        from_ns: i64,
        names: &mut Names,
    ) -> Result<Self> {
        let range = round_down(from_ns.max(instance.range.start), SLICE_NS)..instance.range.end;
        let instance = Instance { range, ..instance.clone() };
        let granularity = Granularity { level: Level::Hour, cut: Cut::Whole };
        let History { times_ns, total, rows, .. } =
            History::read(scan, &instance, (ProfileKind::Live, &GroupBy::Origin), granularity)
                .await?;

        let mut rows = Vec::from_iter(rows.values().map(|row| (row.leak(&times_ns), row)));
        let rank = |(leak, row): &(Option<Change>, &Holding)| {
            (leak.map(|leak| leak.per_second.to_bits()), row.latest().sum.to_bits())
        };
        rows.sort_by_key(|row| std::cmp::Reverse(rank(row)));
        rows.truncate(HEAVIEST + rows.iter().filter(|(leak, _)| leak.is_some()).count());
        let classes = rows.iter().filter_map(|(_, row)| row.main_class()).collect();
        scan.snapshot.load_names(instance.row.service_id, classes, names).await?;
        let held = |(leak, row): (Option<Change>, &Holding)| {
            Some(Held {
                blame: row.main_line()?.clone(),
                class: Key::Name(row.main_class()?).text(names).ok()?,
                bytes: row.latest(),
                oldest_ns: row.oldest_ns().unwrap_or(0),
                leak,
            })
        };
        let origins = rows.into_iter().filter_map(held).collect();
        Ok(Self { origins, bytes: total.latest().sum, views: times_ns.len() })
    }

    pub(super) fn leaks(&self) -> impl Iterator<Item = (&Held, Change)> {
        self.origins.iter().filter_map(|held| Some((held, held.leak?)))
    }

    /// The origin that is most to blame for premature promotion. Of those whose objects live longer
    /// than `young_ns` but do not leak, it is the one with the most bytes dying each second.
    pub(super) fn dying_old(&self, young_ns: f64) -> Option<&Held> {
        let turnover = |held: &&Held| held.bytes.sum / held.oldest_ns as f64;
        let dying = self.origins.iter().filter(|held| held.leak.is_none());
        let old = dying.filter(|held| held.oldest_ns as f64 > young_ns && held.is_well_sampled());
        old.max_by(|a, b| turnover(a).total_cmp(&turnover(b)))
    }
}

impl Held {
    fn is_well_sampled(&self) -> bool {
        self.bytes.sum >= 2.0 * self.bytes.variance.sqrt()
    }
}

pub(super) fn heap_leak(facts: &Facts) -> Option<Observation> {
    let (worst, change) = facts.held.leaks().next()?;
    let per_second: f64 = facts.held.leaks().map(|(_, change)| change.per_second).sum();
    let room = facts.last("heap_max_bytes").map(|max| (max - facts.held.bytes).max(0.0));
    let seconds_left = room.map(|room| room / per_second);
    let severity = match seconds_left {
        Some(seconds) if seconds < HOUR_SECONDS => Severity::Critical,
        Some(seconds) if seconds > 30.0 * 24.0 * HOUR_SECONDS => Severity::Info,
        _ => Severity::Warning,
    };
    let until_full = seconds_left.map_or(String::new(), |seconds| {
        format!(", and the heap will be full within about {}", Lapse(seconds.max(1.0) * 1e9))
    });
    let others = facts.held.leaks().skip(1).take(ALSO_NAMED).map(|(held, change)| {
        format!("{} ({}, {} a second)", place(&held.blame), held.class, Bytes(change.per_second))
    });
    let others = Some(Vec::from_iter(others).join("; ")).filter(|others| !others.is_empty());
    let others = others.map_or(String::new(), |others| format!(" These grow too: {others}."));
    let held = worst.bytes.interval(0.0);
    let figures = [
        ("live_bytes", held.estimate),
        ("live_low_bytes", held.low),
        ("live_high_bytes", held.high),
        ("bytes_per_second", change.per_second),
        ("views", facts.held.views as f64),
    ];
    Some(Observation {
        title: format!(
            "{} leaks {} at about {} a second{until_full}",
            worst.blame.line,
            worst.class,
            Bytes(change.per_second)
        ),
        evidence: figures
            .into_iter()
            .chain(seconds_left.map(|left| ("seconds_until_full", left)))
            .collect(),
        advice: format!(
            "Its objects now hold {} to {}, and have risen through {} full views of the heap without \
             levelling off. Follow them to the map, list or listener that keeps them, and remove or bound \
             that. A larger heap only puts this off, unless it is a cache that has yet to fill.{others}",
            Bytes(held.low),
            Bytes(held.high),
            facts.held.views
        ),
        origin: Some(worst.blame.line.to_string()),
        // The figures are those of the whole method. Its heaviest line would show smaller ones.
        linked_origin: Some(worst.blame.key.to_string()),
        ..Observation::new(Code::HeapLeak, severity, per_second)
    })
}

/// A sentence on the code that fills the heap. Also returns that code's line, but only if a leak
/// was measured there.
pub(super) fn what_fills_the_heap(facts: &Facts) -> (String, Option<String>) {
    let named = |held: &Held| Some(held.blame.line.to_string());
    if let Some((held, _)) = facts.held.leaks().next() {
        return (format!("{} leaks: see the finding heap_leak.", held.blame.line), named(held));
    }
    if let Some(held) = facts.held.origins.first() {
        let text = format!(
            "At the last full view the most, about {}, was {} from {}.",
            Bytes(held.bytes.sum),
            held.class,
            place(&held.blame)
        );
        return (text, None);
    }
    let suspects = facts.details.suspects.iter().map(|suspect| match &suspect.held_by {
        Some(holder) => format!("{} (held by {holder})", suspect.line),
        None => suspect.line.clone(),
    });
    let suspects = Some(Vec::from_iter(suspects).join(", ")).filter(|list| !list.is_empty());
    let suspects = suspects.map_or(String::new(), |list| {
        format!("The JVM's samples of old objects point to {list}. ")
    });
    let measure = match facts.seconds.of(ProfileKind::Live) {
        0.0 => facts.advice(
            "The probe measures what each line holds: see `heapgauge-agent probe --help`.",
            "--sampler poisson measures what each line holds.",
        ),
        _ => "No collection has given a full view of the heap yet.".into(),
    };
    (suspects + &measure, None)
}
