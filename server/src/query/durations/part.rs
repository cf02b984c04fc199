//! The part of an event that lies in a range or a step.

use std::ops::Range;

use crate::query::time::round_down;
use crate::store::{Bin, InstanceRow, StoredEvent};

/// An event, or a sum of like ones, with its place in time.
pub(in crate::query) struct PlacedEvent<'a> {
    pub event: &'a StoredEvent,
    /// The histogram bins of the block that the event came from.
    pub bins: &'a [Bin],
    pub time: Range<i64>,
    /// If true, this is a sum whose events happened somewhere in `time`, and they are taken to be
    /// spread evenly over it. If false, the event ran for the whole of `time`.
    pub is_spread: bool,
}

/// The part of a [`PlacedEvent`] that lies within a range.
#[derive(Clone, Copy)]
pub(in crate::query) struct EventPart<'a> {
    pub whole: &'a PlacedEvent<'a>,
    /// How many of its events overlap the range.
    pub count: u64,
    /// How many of its events began in the range. Rates use this count, because a long event
    /// overlaps many short ranges and would be counted in each.
    pub began: u64,
    /// The time that the events took within the range.
    pub sum_ns: i64,
    /// Whether the range cuts through a sum, which makes these figures estimates.
    pub is_estimate: bool,
}

impl<'a> PlacedEvent<'a> {
    #[inline]
    pub(in crate::query) fn new(
        event: &'a StoredEvent,
        bins: &'a [Bin],
        instance: &InstanceRow,
    ) -> Self {
        let is_spread = event.within_ns > 0;
        let time = if is_spread {
            // A sum is spread only over the time in which the instance was seen, since its first
            // and last blocks are only partly filled.
            let block_ns = round_down(event.start_ns, event.within_ns);
            let start_ns = block_ns.max(instance.first_seen_ns);
            let end_ns = block_ns.saturating_add(event.within_ns).min(instance.last_seen_ns);
            start_ns..end_ns.max(start_ns + 1)
        } else {
            event.start_ns..event.end_ns()
        };
        Self { event, bins, time, is_spread }
    }

    #[inline]
    pub(in crate::query) fn part_in(&self, range: &Range<i64>) -> Option<EventPart<'_>> {
        let Range { start, end } = self.time;
        let inside = start.max(range.start)..end.min(range.end);
        let begins = range.contains(&start);
        if begins && end <= range.end {
            let (count, sum_ns) = (self.event.count, self.event.sum_ns);
            return Some(EventPart {
                whole: self,
                count,
                began: count,
                sum_ns,
                is_estimate: false,
            });
        }
        if inside.is_empty() {
            return None;
        }
        // The share is the difference of two rounded running totals, one at each edge. Rounding
        // each share by itself would keep the parts in neighbouring ranges from adding up to the
        // whole.
        let share = |amount: i128| {
            let by = |time_ns: i64| amount * i128::from(time_ns - start) / i128::from(end - start);
            by(inside.end) - by(inside.start)
        };
        let (count, began) = if self.is_spread {
            let began = share(self.event.count.into()) as u64;
            (began.max(1), began)
        } else {
            (self.event.count, if begins { self.event.count } else { 0 })
        };
        let sum_ns = share(self.event.sum_ns.into()) as i64;
        Some(EventPart { whole: self, count, began, sum_ns, is_estimate: self.event.count > 1 })
    }
}
