//! Shenandoah. No line stands for a whole concurrent cycle, so one is put together from its steps.

use heapgauge_model::{TimedEvent, TimedKind};

use super::timed::TimedLine;
use crate::entry::{Entry, Heap, SizeChange};
use crate::journal::Journal;
use crate::text;

#[derive(Default)]
pub(super) struct Shenandoah {
    /// Why the next cycle starts, in JFR's words.
    trigger: Option<&'static str>,
    cycle: Option<Cycle>,
    /// The garbage in the regions that this cycle will evacuate. It is logged only with the tags
    /// `gc+ergo`.
    chosen_garbage: Option<u64>,
    /// Whether the log gives `chosen_garbage`. Without it, the collector's copies cannot be told
    /// from new objects, so no allocation is reported.
    shows_allocation: bool,
}

struct Cycle {
    id: u64,
    cause: Option<&'static str>,
    start_ns: i64,
    duration_ns: u64,
    heap: Option<SizeChange>,
    has_evacuated: bool,
    has_ended: bool,
}

impl Shenandoah {
    pub fn read(&mut self, message: &str, journal: &mut Journal) {
        if let Some(rest) =
            message.strip_prefix("Trigger").filter(|rest| rest.starts_with([':', ' ']))
        {
            let causes = [
                "System.gc()",
                "Allocation Failure",
                "Metadata GC Threshold",
                "Diagnostic Command",
            ];
            self.trigger =
                causes.into_iter().find(|cause| rest.contains(cause)).or(Some("Concurrent GC"));
            self.end_cycle(journal);
        } else if let Some(rest) = message.strip_prefix("Collectable Garbage: ") {
            let size = rest.split_once("CSet: ").and_then(|(_, size)| text::size(size));
            self.chosen_garbage = size.map(|(bytes, _)| bytes);
            self.shows_allocation |= size.is_some();
        }
    }

    pub fn read_timed(&mut self, timed: &TimedLine, journal: &mut Journal) {
        let Some(duration_ns) = timed.duration_ns else { return };
        if self.cycle.as_ref().is_some_and(|cycle| cycle.id != timed.id) {
            self.end_cycle(journal);
            self.cycle = None;
        }
        if matches!(timed.name, "Pause Full" | "Pause Degenerated GC") {
            self.end_cycle(journal);
            let stated = timed.remarks[0].filter(|_| timed.name == "Pause Full");
            if let Some(pause) = timed.as_pause(stated.or(self.trigger)) {
                journal.collection(&pause);
            }
            return timed.heap.into_iter().for_each(|heap| self.freed(heap, 0, journal));
        }
        let cycle = self.cycle.get_or_insert(Cycle {
            id: timed.id,
            cause: self.trigger,
            start_ns: journal.clock_ns() - duration_ns as i64,
            duration_ns,
            heap: None,
            has_evacuated: false,
            has_ended: false,
        });
        cycle.duration_ns = journal.since(cycle.start_ns);
        cycle.has_evacuated |=
            matches!(timed.name, "Concurrent evacuation" | "Pause Final Update Refs");
        timed.as_pause(cycle.cause).iter().for_each(|pause| journal.pause(pause));
        timed.as_phase(&journal.names).into_iter().for_each(|phase| journal.event(phase));

        // A cycle has up to two cleanups. The first, after marking, frees regions that hold nothing
        // live. The second frees the evacuated regions: whatever it frees beyond their garbage was
        // copied, and must not count as allocated.
        let mut is_last_step = timed.name.ends_with("Final Roots");
        if let Some(heap) = timed.heap.filter(|_| timed.name == "Concurrent cleanup") {
            cycle.heap = Some(SizeChange { before: cycle.heap.unwrap_or(heap).before, ..heap });
            is_last_step = cycle.has_evacuated;
            let garbage = self.chosen_garbage.take_if(|_| is_last_step);
            let copied =
                garbage.map_or(0, |garbage| heap.before.saturating_sub(heap.after + garbage));
            self.freed(heap, copied, journal);
        }
        if is_last_step {
            self.end_cycle(journal);
        }
    }

    fn freed(&self, heap: SizeChange, copied: u64, journal: &mut Journal) {
        if self.shows_allocation {
            journal.heap_changed(heap, None, -(copied as i64));
        }
    }

    fn end_cycle(&mut self, journal: &mut Journal) {
        let Some(cycle) = self.cycle.as_mut().filter(|cycle| !cycle.has_ended) else { return };
        cycle.has_ended = true;
        let Cycle { id, cause, duration_ns, heap, .. } = *cycle;
        let ended =
            journal.names.event(TimedKind::Cycle, "Shenandoah", cause, Some(id), duration_ns);
        journal.event(TimedEvent { memory: heap.map(Into::into), ..ended });
        if let Some(whole) = heap {
            journal.push(Entry::Heap(Heap { whole, duration_ns, ..Heap::default() }));
        }
    }
}
