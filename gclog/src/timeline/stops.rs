//! Records each stop of the world once. A log shows a GC pause twice: as a pause, and then as the
//! safepoint that contained it. From that safepoint, only the time that threads took to stop is
//! kept.

use heapgauge_model::{TimedEvent, TimedKind, is_collectors_operation};

use crate::entry::Stop;
use crate::text::MILLISECOND;

/// A safepoint's line comes at most this long after the lines of the pauses that it contained.
const LAG_NS: i64 = 100 * MILLISECOND as i64;

/// The pauses since the last safepoint.
#[derive(Debug, Default)]
pub(super) struct Stops {
    /// The index of the first of these pauses among the open batch's events.
    first: Option<usize>,
    sum_ns: u64,
    last_end_ns: Option<i64>,
    /// Whether the log has safepoints.
    has_any: bool,
}

impl Stops {
    pub fn add_pause(&mut self, place: usize, pause: &TimedEvent) {
        if self.last_end_ns.is_none_or(|end_ns| pause.start_ns > end_ns + LAG_NS) {
            (self.first, self.sum_ns) = (Some(place), 0);
        }
        self.sum_ns = self.sum_ns.saturating_add(pause.duration_ns);
        self.last_end_ns = Some(pause.start_ns + pause.duration_ns as i64);
    }

    /// Whether a pause's safepoint is still to come.
    pub fn is_waiting(&self, now_ns: i64) -> bool {
        self.has_any && self.last_end_ns.is_some_and(|end_ns| now_ns < end_ns + LAG_NS)
    }

    pub fn forget_records(&mut self) {
        self.first = None;
    }

    /// Matches a safepoint with the pauses just before it. Returns an event for the safepoint, or
    /// `None` if it was the collector's own and so is already recorded as those pauses.
    pub fn settle(
        &mut self,
        stop: Stop,
        now_ns: i64,
        events: &mut [TimedEvent],
    ) -> Option<TimedEvent> {
        let Self { first, sum_ns, last_end_ns, .. } =
            std::mem::replace(self, Self { has_any: true, ..Self::default() });
        let held_pauses =
            last_end_ns.is_some_and(|end_ns| end_ns > now_ns - stop.duration_ns as i64 - LAG_NS);
        let mut time_to_safepoint_ns = stop.time_to_safepoint_ns;
        if let Some(pause) = first.filter(|_| held_pauses).and_then(|place| events.get_mut(place)) {
            pause.time_to_safepoint_ns = time_to_safepoint_ns.take();
        }
        let name = match &stop.operation {
            Some(name) if is_collectors_operation(name.as_str()) => return None,
            Some(name) => name.clone(),
            None if held_pauses => return None,
            None => "unknown".into(),
        };
        // A heap dump or a histogram begins with a full collection. That is already recorded as a
        // pause, so its time is taken off the safepoint's.
        let duration_ns = stop.duration_ns.saturating_sub(if held_pauses { sum_ns } else { 0 });
        Some(TimedEvent {
            time_to_safepoint_ns,
            ..TimedEvent::new(TimedKind::Safepoint, name, 0, duration_ns)
        })
    }
}
