//! Chooses the moments for a *view*: a record of the sampled objects that are alive.
//!
//! A view is taken only after a collection of the whole heap. After a young collection, the dead
//! objects of the old generation are still held, and a healthy cache would look like a leak.

use std::collections::VecDeque;

use heapgauge_model::{Extent, Records, TimedEvent, TimedKind, ViewGate, slice_start};

use crate::jvm::Jvm;

/// If the probe's first tick after a collection comes later than this, no view is taken, because
/// the held samples no longer show what the collection found.
const STALE_NS: i64 = 2_000_000_000;

#[derive(Default)]
pub(super) struct ViewSchedule {
    /// Whether to use only explicit collections. Generational Shenandoah gives its young cycles the
    /// same name as those of the whole heap, and only an explicit one is sure to cover the whole
    /// heap.
    only_explicit: bool,
    /// The cycles that the replay has not reached yet, in order of their ends.
    cycles: VecDeque<Cycle>,
    /// The id of G1's latest cycle that reached its Remark pause. A cycle that is aborted before
    /// that pause has not finished marking, and gives no view.
    remarked: Option<u64>,
    gate: ViewGate,
}

/// A collection of the whole heap.
#[derive(Clone, Copy)]
pub(super) struct Cycle {
    pub start_ns: i64,
    end_ns: i64,
    /// Whether the cycle's cause makes generational ZGC promote every object first, so that the
    /// cycle checks the young objects too.
    pub is_thorough: bool,
}

impl ViewSchedule {
    pub fn new(jvm: &Jvm, resumed_ns: Option<i64>) -> Self {
        let mut gate = ViewGate::default();
        if let Some(resumed_ns) = resumed_ns {
            gate.admit(resumed_ns - 1);
        }
        let mode = jvm.option("-XX:ShenandoahGCMode=");
        Self { only_explicit: mode.as_deref() == Some("generational"), gate, ..Self::default() }
    }

    /// Takes note of the cycles in some records.
    pub fn note(&mut self, records: &Records) {
        let is_remark = |event: &&TimedEvent| {
            event.kind == TimedKind::Pause && event.name.as_str() == "Pause Remark"
        };
        let mut remarked = Vec::from_iter(self.remarked);
        remarked.extend(records.timed.iter().filter(is_remark).filter_map(|pause| pause.cycle_id));
        self.remarked = remarked.last().copied();
        for cycle in records.timed.iter().filter(|event| event.kind == TimedKind::Cycle) {
            let cause = cycle.cause.as_ref().map_or("", |cause| cause.as_str());
            let is_explicit = matches!(cause, "System.gc()" | "Diagnostic Command");
            let covers_all = match cycle.name.as_str() {
                "G1Old" => cycle.cycle_id.is_some_and(|id| remarked.contains(&id)),
                "Shenandoah" if self.only_explicit => is_explicit,
                name => matches!(Extent::of(name), Some(Extent::Concurrent | Extent::Full)),
            };
            if covers_all {
                let end_ns = cycle.start_ns.saturating_add_unsigned(cycle.duration_ns);
                let is_thorough = is_explicit || cause == "Allocation Stall";
                let place = self.cycles.partition_point(|other| other.end_ns <= end_ns);
                self.cycles.insert(place, Cycle { start_ns: cycle.start_ns, end_ns, is_thorough });
            }
        }
    }

    /// Returns the cycle that has just ended at `time_ns`. A slice can hold only one view, so a
    /// cycle is skipped if a later one starts in the same slice.
    pub fn due(&mut self, time_ns: i64) -> Option<Cycle> {
        let ended = std::iter::from_fn(|| self.cycles.pop_front_if(|it| it.end_ns <= time_ns));
        let cycle = ended.last().filter(|cycle| time_ns - cycle.end_ns < STALE_NS)?;
        let next_slice_ns = self.cycles.front().map(|next| slice_start(next.start_ns));
        (next_slice_ns != Some(slice_start(cycle.start_ns))).then_some(cycle)
    }

    /// Whether the slice of this time has no view yet. If so, it is now marked as having one.
    pub fn admit(&mut self, seen_ns: i64) -> bool {
        self.gate.admit(seen_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND_NS: i64 = 1_000_000_000;

    /// The seconds of the cycles that give views. Each event has its second as its cycle's id.
    fn seconds_viewed(events: &[(TimedKind, &str, i64)]) -> Vec<i64> {
        let event = |&(kind, name, second): &(_, &str, i64)| TimedEvent {
            cycle_id: Some(second as u64),
            ..TimedEvent::new(kind, name.into(), second * SECOND_NS, 1000)
        };
        let mut views = ViewSchedule::default();
        views.note(&Records { timed: events.iter().map(event).collect(), ..Records::default() });
        (0..200)
            .filter_map(|tick| Some(views.due(tick * SECOND_NS / 5)?.start_ns / SECOND_NS))
            .collect()
    }

    #[test]
    fn only_the_last_finished_cycle_of_the_whole_heap_in_each_slice_gives_a_view() {
        use TimedKind::{Cycle, Pause};
        let events = [
            (Cycle, "G1New", 1),
            (Cycle, "ZGC Minor", 6),
            (Cycle, "G1Old", 11),
            (Pause, "Pause Remark", 16),
            (Cycle, "G1Old", 16),
            (Cycle, "ParallelOld", 21),
            (Cycle, "ParallelOld", 23),
            (Cycle, "ZGC Major", 26),
        ];
        assert_eq!(seconds_viewed(&events), [16, 23, 26]);
    }
}
