//! What was being recorded, and when: the recording's own account of its settings.

use foldhash::{HashMap, HashSet};
use heapgauge_model::limits;

use super::{async_profiler, cpu};
use crate::chunk::Event;
use crate::error::Result;
use crate::events::Kind;

const MOMENT_NS: i64 = 1_000_000_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    enabled: HashMap<Kind, bool>,
    /// The kinds that were on at some time in this window, though they are off now.
    turned_off: HashSet<Kind>,
    thresholds: HashMap<Kind, Threshold>,
    pub(super) profiler: async_profiler::Options,
    pub(super) cpu: cpu::Options,
    /// The times at which the TLAB events were turned on and off, in turn.
    edges_ns: Vec<i64>,
    /// The end of the last window, and for how long they were on until then.
    closed_ns: (i64, i64),
    /// The time of the last windows that was sampled, and all of it, back to one with samples.
    recent_ns: (f64, f64),
}

#[derive(Clone, Copy, Debug)]
struct Threshold {
    current_ns: u64,
    /// The highest in this window. Only above it is every wait there.
    highest_ns: u64,
}

impl Settings {
    /// Returns the time, if this turns the TLAB events off.
    pub(super) fn record(&mut self, event: &Event) -> Result<Option<i64>> {
        let [_, type_id] = event.values.numbers();
        let Some(&(kind, _)) = event.types.get(type_id) else { return Ok(None) };
        match (&*event.text(2), kind) {
            ("enabled", _) => {
                let enabled = event.text(3) == "true";
                let was_enabled = self.enabled.insert(kind, enabled).unwrap_or(false);
                if was_enabled && !enabled {
                    self.turned_off.insert(kind);
                }
                if kind == Kind::InNewTlab && enabled != was_enabled {
                    self.edges_ns.push(event.time_ns()?);
                    return Ok(self.edges_ns.last().copied().filter(|_| !enabled));
                }
            }
            ("threshold", _) => self.set_threshold(kind, &event.text(3)),
            (name, _) => {
                self.profiler.set(kind, name, &event.text(3));
                self.cpu.set(kind, name, &event.text(3));
            }
        }
        Ok(None)
    }

    fn set_threshold(&mut self, kind: Kind, text: &str) {
        if let Some(current_ns) = nanoseconds(text) {
            let highest_ns = self.thresholds.get(&kind).map_or(0, |known| known.highest_ns);
            let highest_ns = highest_ns.max(current_ns);
            self.thresholds.insert(kind, Threshold { current_ns, highest_ns });
        }
    }

    /// `None` if the recording does not say.
    pub(super) fn is_enabled(&self, kind: Kind) -> Option<bool> {
        self.enabled.get(&kind).copied()
    }

    /// Whether a kind was on at any time in this window; `None` if the recording does not say.
    pub(super) fn was_enabled(&self, kind: Kind) -> Option<bool> {
        self.is_enabled(kind).map(|enabled| enabled || self.turned_off.contains(&kind))
    }

    pub(super) fn allocations_enabled(&self) -> bool {
        [Kind::InNewTlab, Kind::AllocationSample]
            .map(|kind| self.is_enabled(kind))
            .contains(&Some(true))
    }

    pub(super) fn threshold_ns(&self, kind: Kind) -> Option<u64> {
        let stated = self.thresholds.get(&kind).map(|threshold| threshold.highest_ns);
        let threshold_ns = stated.or(self.profiler.lock_threshold_ns());
        threshold_ns.filter(|_| self.was_enabled(kind) != Some(false))
    }

    /// When the TLAB events first came on, if no window has been closed since recording began.
    pub(super) fn first_sampled_ns(&self) -> Option<i64> {
        self.edges_ns.first().copied().filter(|_| self.recent_ns.1 == 0.0)
    }

    /// The settings at `end_ns`, for a window that starts at `resume_ns` and follows no other.
    pub(super) fn continued(&self, end_ns: i64, resume_ns: i64) -> Self {
        let sampling = self.is_enabled(Kind::InNewTlab) == Some(true);
        let edges_ns = sampling.then_some(resume_ns).into_iter().collect();
        let closed_ns = (resume_ns, self.sampled_ns_until(end_ns));
        let turned_off = HashSet::default();
        Self { edges_ns, closed_ns, recent_ns: (0.0, 0.0), turned_off, ..self.clone() }
    }

    /// For how long the TLAB events have been on, up to a time in the open window.
    pub fn sampled_ns_until(&self, time_ns: i64) -> i64 {
        self.closed_ns.1.saturating_add(self.sampled_ns(self.closed_ns.0, time_ns))
    }

    fn sampled_ns(&self, start_ns: i64, end_ns: i64) -> i64 {
        let stretch = |edges: &[i64]| {
            let off_ns = edges.get(1).copied().unwrap_or(i64::MAX);
            (off_ns.min(end_ns) - edges[0].max(start_ns)).max(0)
        };
        self.edges_ns.chunks(2).map(stretch).fold(0, i64::saturating_add)
    }

    /// The share of a window in which the TLAB events were on.
    pub(super) fn sampled_share(&mut self, start_ns: i64, end_ns: i64, last: bool) -> f64 {
        // Sampling starts a moment after recording does, and stops a moment before it ends. That is
        // no part-time sampling.
        let started_ns = self.edges_ns.first().filter(|_| self.recent_ns.0 == 0.0);
        let stopped = last && self.recent_share() == 1.0 && self.edges_ns.len().is_multiple_of(2);
        let stopped_ns = self.edges_ns.last().filter(|&&ns| stopped && end_ns - ns < MOMENT_NS);
        let start_ns = started_ns.map_or(start_ns, |&ns| ns.max(start_ns));
        let end_ns = stopped_ns.map_or(end_ns, |&ns| ns.min(end_ns)).max(start_ns);
        let (sampled, whole) =
            (self.sampled_ns(start_ns, end_ns) as f64, (end_ns - start_ns) as f64);
        if whole == 0.0 {
            // An empty window changes nothing.
            return self.recent_share();
        }
        let (earlier, earlier_whole) = if sampled > 0.0 { (0.0, 0.0) } else { self.recent_ns };
        self.recent_ns = (earlier + sampled, earlier_whole + whole);
        (sampled / whole).min(1.0)
    }

    /// The duty cycle to report. The bytes of a window with no samples go to the next samples, so
    /// it counts as observed too.
    pub(super) fn recent_share(&self) -> f64 {
        (self.recent_ns.0 / self.recent_ns.1.max(1.0)).min(1.0)
    }

    /// After a `gap`, the settings are unknown until the next chunk states them.
    pub(super) fn next_window(&mut self, end_ns: i64, gap: bool) {
        self.closed_ns = (end_ns, self.sampled_ns_until(end_ns));
        if gap {
            *self = Self { closed_ns: self.closed_ns, ..Self::default() };
        }
        self.turned_off.clear();
        let over = self.edges_ns.partition_point(|&edge_ns| edge_ns <= end_ns);
        self.edges_ns.drain(..over & !1);
        for threshold in self.thresholds.values_mut() {
            threshold.highest_ns = threshold.current_ns;
        }
    }
}

/// Reads a time span as JFR writes it: `20 ms`, `1ms` or `0`.
pub(super) fn nanoseconds(text: &str) -> Option<u64> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit_ns: u64 = match unit.trim() {
        "" | "ns" => 1,
        "us" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        "d" => 86_400_000_000_000,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(unit_ns).filter(|&ns| ns <= limits::DURATION_NS)
}
