//! The part of an event that lies in a range or a step.

use std::ops::Range;

use crate::observing::Observing;
use crate::query::time::round_down;
use crate::store::{EventRow, InstanceRow, StoredLock};

/// One event, or like lock waits that were summed.
#[derive(Clone, Copy)]
pub(in crate::query) enum Event<'a> {
    Timed(&'a EventRow),
    Lock(&'a StoredLock),
}

/// An [`Event`] with its place in time.
pub(in crate::query) struct Placed<'a> {
    pub event: Event<'a>,
    pub kind: Observing,
    pub time: Range<i64>,
    /// The waits were somewhere in that time, and are taken to be spread evenly over it.
    /// Otherwise the event filled it.
    pub is_spread: bool,
    pub count: u64,
    pub sum_ns: i64,
    pub max_ns: i64,
}

/// What a range holds of a [`Placed`] event.
#[derive(Clone, Copy)]
pub(in crate::query) struct Part<'a> {
    pub whole: &'a Placed<'a>,
    /// How many overlap the range.
    pub count: u64,
    /// How many began in it. Rates go by this, so that a short range does not inflate them.
    pub began: u64,
    /// The time that they took within it.
    pub sum_ns: i64,
    /// Whether the range cuts through a sum, which makes these figures estimates.
    pub is_estimate: bool,
}

impl<'a> Placed<'a> {
    pub(in crate::query) fn timed(event: &'a EventRow, kind: Observing) -> Self {
        let EventRow { start_ns, duration_ns, .. } = *event;
        Self {
            event: Event::Timed(event),
            kind,
            time: start_ns..start_ns + duration_ns,
            is_spread: false,
            count: 1,
            sum_ns: duration_ns,
            max_ns: duration_ns,
        }
    }

    pub(in crate::query) fn lock(wait: &'a StoredLock, instance: &InstanceRow) -> Self {
        let is_spread = wait.within_ns > 0;
        let time = if is_spread {
            // An instance's first and last blocks are only partly filled.
            let block_ns = round_down(wait.start_ns, wait.within_ns);
            let start_ns = block_ns.max(instance.first_seen_ns);
            let end_ns = block_ns.saturating_add(wait.within_ns).min(instance.last_seen_ns);
            start_ns..end_ns.max(start_ns + 1)
        } else {
            wait.start_ns..wait.end_ns()
        };
        Self {
            event: Event::Lock(wait),
            kind: wait.kind.into(),
            time,
            is_spread,
            count: wait.count,
            sum_ns: wait.sum_ns,
            max_ns: wait.duration_ns,
        }
    }

    pub(in crate::query) fn part_in(&self, range: &Range<i64>) -> Option<Part<'_>> {
        let Range { start, end } = self.time;
        let inside = start.max(range.start)..end.min(range.end);
        let begins = range.contains(&start);
        if begins && end <= range.end {
            let (count, sum_ns) = (self.count, self.sum_ns);
            return Some(Part { whole: self, count, began: count, sum_ns, is_estimate: false });
        }
        if inside.is_empty() {
            return None;
        }
        // Rounding what has built up by each edge makes the parts of neighbouring ranges add up.
        let share = |amount: i128| {
            let by = |time_ns: i64| amount * i128::from(time_ns - start) / i128::from(end - start);
            by(inside.end) - by(inside.start)
        };
        let (count, began) = if self.is_spread {
            let began = share(self.count.into()) as u64;
            (began.max(1), began)
        } else {
            (self.count, if begins { self.count } else { 0 })
        };
        let sum_ns = share(self.sum_ns.into()) as i64;
        Some(Part { whole: self, count, began, sum_ns, is_estimate: self.count > 1 })
    }
}
