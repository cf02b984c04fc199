//! What was being recorded, and when: the recording's own account of its settings.

use foldhash::{HashMap, HashSet};
use heapgauge_model::limits;

use super::{async_profiler, cpu};
use crate::chunk::Event;
use crate::error::Result;
use crate::events::Role;

/// If sampling stops within this time of a recording's end, it was stopped as part of ending it.
const MOMENT_NS: i64 = 1_000_000_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    enabled: HashMap<Role, bool>,
    /// The roles whose events were on at some time in this window, though they are off now.
    turned_off: HashSet<Role>,
    thresholds: HashMap<Role, Threshold>,
    pub(super) profiler: async_profiler::ProfilerOptions,
    pub(super) cpu: cpu::CpuOptions,
    /// The times at which the TLAB events were turned on and off, in turn.
    edges_ns: Vec<i64>,
    /// The end of the last window, and for how long the TLAB events had been on until then.
    closed_ns: (i64, i64),
    /// The sampled time and the whole time of the latest windows, counted from the last one in
    /// which sampling was on.
    recent_ns: (f64, f64),
}

#[derive(Clone, Copy, Debug)]
struct Threshold {
    current_ns: u64,
    /// The highest threshold in this window. Only waits longer than it were all recorded.
    highest_ns: u64,
}

impl Settings {
    /// Records a setting. Returns its time if it turns the TLAB events off.
    pub(super) fn record(&mut self, event: &Event) -> Result<Option<i64>> {
        let [_, type_id] = event.values.numbers();
        let Some(&(role, _)) = event.types.get(type_id) else { return Ok(None) };
        match (&*event.text(2), role) {
            ("enabled", _) => {
                let enabled = event.text(3) == "true";
                let was_enabled = self.enabled.insert(role, enabled).unwrap_or(false);
                if was_enabled && !enabled {
                    self.turned_off.insert(role);
                }
                if role == Role::InNewTlab && enabled != was_enabled {
                    self.edges_ns.push(event.time_ns()?);
                    return Ok(self.edges_ns.last().copied().filter(|_| !enabled));
                }
            }
            ("threshold", _) => self.set_threshold(role, &event.text(3)),
            (name, _) => {
                self.profiler.set(role, name, &event.text(3));
                self.cpu.set(role, name, &event.text(3));
            }
        }
        Ok(None)
    }

    fn set_threshold(&mut self, role: Role, text: &str) {
        if let Some(current_ns) = nanoseconds(text) {
            let highest_ns = self.thresholds.get(&role).map_or(0, |known| known.highest_ns);
            let highest_ns = highest_ns.max(current_ns);
            self.thresholds.insert(role, Threshold { current_ns, highest_ns });
        }
    }

    /// `None` if the recording does not say.
    pub(super) fn is_enabled(&self, role: Role) -> Option<bool> {
        self.enabled.get(&role).copied()
    }

    /// Whether a role's events were on at any time in this window. `None` if the recording does not
    /// say.
    pub(super) fn was_enabled(&self, role: Role) -> Option<bool> {
        self.is_enabled(role).map(|enabled| enabled || self.turned_off.contains(&role))
    }

    pub(super) fn allocations_enabled(&self) -> bool {
        [Role::InNewTlab, Role::AllocationSample]
            .map(|role| self.is_enabled(role))
            .contains(&Some(true))
    }

    pub(super) fn threshold_ns(&self, role: Role) -> Option<u64> {
        let stated = self.thresholds.get(&role).map(|threshold| threshold.highest_ns);
        let threshold_ns = stated.or(self.profiler.lock_threshold_ns());
        threshold_ns.filter(|_| self.was_enabled(role) != Some(false))
    }

    /// When the TLAB events first came on, if no window has been closed since recording began.
    pub(super) fn first_sampled_ns(&self) -> Option<i64> {
        self.edges_ns.first().copied().filter(|_| self.recent_ns.1 == 0.0)
    }

    /// The settings as they are at `end_ns`, for a new series of windows that starts at
    /// `resume_ns`.
    pub(super) fn continued(&self, end_ns: i64, resume_ns: i64) -> Self {
        let sampling = self.is_enabled(Role::InNewTlab) == Some(true);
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
        // Sampling starts a moment after recording does, and stops a moment before recording ends.
        // Those moments are left out, or full-time sampling would be reported as part-time.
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

    /// The duty cycle to report. A window in which sampling was never on shares the duty cycle of
    /// the last sampled one. Its bytes are still given to samples, so it must count as observed.
    pub(super) fn recent_share(&self) -> f64 {
        (self.recent_ns.0 / self.recent_ns.1.max(1.0)).min(1.0)
    }

    /// Starts the next window. After a `gap`, the settings are unknown until a chunk states them.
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
