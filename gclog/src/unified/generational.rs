//! Serial, Parallel, CMS and G1, whose young collections are each one pause.

use heapgauge_model::{MemoryChange, TimedEvent, TimedKind};

use super::timed::TimedLine;
use crate::entry::{Entry, Generations, Pause, SizeChange};
use crate::journal::Journal;
use crate::text::{self, MILLISECOND};

#[derive(Default)]
pub(super) struct Generational {
    region_bytes: Option<u64>,
    /// The generations' sizes, from the lines that come just before the line that ends a pause.
    generations: Generations,
    /// The number and the length of the last pause, if it was a full collection.
    last_full: Option<(u64, u64)>,
    heap_left: Option<u64>,
    /// The cause of the pause that started G1's concurrent cycle, and the heap that it left.
    g1_cycle: Option<(Option<String>, Option<u64>)>,
    /// The number of CMS's concurrent cycle, and when it began.
    cms_cycle: Option<(u64, i64)>,
}

impl Generational {
    pub fn read_region_size(&mut self, message: &str, journal: &mut Journal) {
        let size = ["Heap Region Size: ", "Heap region size: "]
            .iter()
            .find_map(|label| message.strip_prefix(label));
        if let Some((bytes, _)) = size.and_then(text::size)
            && journal.collector() != Some("Shenandoah")
        {
            self.region_bytes = Some(bytes);
            journal.push(Entry::Limit("heap_region_bytes", bytes));
        }
    }

    /// Reads the sizes of the generations.
    pub fn read(&mut self, message: &str, journal: &mut Journal) {
        let Some((area, figures)) = message.split_once(':') else { return };
        let (figures, Generations { young, old }) = (figures.trim_start(), &mut self.generations);
        let (collector, generation) = match area {
            "DefNew" => ("Serial", young),
            "PSYoungGen" => ("Parallel", young),
            "ParNew" => ("CMS", young),
            "Tenured" => ("Serial", old),
            "ParOldGen" | "PSOldGen" => ("Parallel", old),
            "CMS" => ("CMS", old),
            "Eden regions" | "Survivor regions" => {
                journal.collector_is("G1");
                let part = self.region_bytes.and_then(|bytes| regions(figures, bytes));
                *young = match (area, *young, part) {
                    ("Eden regions", ..) => part,
                    (_, Some(eden), Some(survivors)) => Some(SizeChange {
                        before: eden.before + survivors.before,
                        after: eden.after + survivors.after,
                        capacity: eden.capacity.map(|bytes| bytes + survivors.after),
                    }),
                    _ => None,
                };
                return;
            }
            _ => return,
        };
        journal.collector_is(collector);
        *generation = text::change(figures);
    }

    pub fn read_timed(&mut self, timed: &TimedLine, journal: &mut Journal) {
        if let Some(pause) = timed.as_pause(None) {
            return self.pause(pause, timed.remarks, journal);
        }
        let Some(phase) = timed.as_phase(&journal.names) else { return };
        match (journal.collector(), timed.name) {
            (_, "Concurrent Cycle" | "Concurrent Mark Cycle" | "Concurrent Undo Cycle") => {
                let (cause, before) = self.g1_cycle.take().unwrap_or_default();
                let memory = (before.zip(self.heap_left))
                    .map(|(before_bytes, after_bytes)| MemoryChange { before_bytes, after_bytes });
                let cycle = journal.names.event(
                    TimedKind::Cycle,
                    "G1Old",
                    cause.as_deref(),
                    phase.cycle_id,
                    phase.duration_ns,
                );
                journal.event(TimedEvent { memory, ..cycle });
            }
            // G1's "Concurrent Mark" covers phases and a pause that have lines of their own.
            // Recording it too would count their time twice.
            (Some("G1"), "Concurrent Mark") => {}
            (_, name) => {
                journal.event(phase);
                if name == "Concurrent Reset" {
                    self.end_cms_cycle(journal);
                }
            }
        }
    }

    fn pause(&mut self, pause: Pause, remarks: [Option<&str>; 2], journal: &mut Journal) {
        const STARTS_CYCLE: &str = "Pause Young (Concurrent Start)";
        let (name, cause) = match (pause.name, remarks) {
            ("Pause Young", [Some("Mixed"), cause]) => ("Pause Mixed", cause),
            ("Pause Young", [Some("Concurrent Start"), cause]) => (STARTS_CYCLE, cause),
            ("Pause Young", [Some("Normal" | "Prepare Mixed" | "Concurrent End"), cause]) => {
                (pause.name, cause)
            }
            ("Pause Initial Mark", [cause @ Some(_), _]) => (STARTS_CYCLE, cause),
            ("Pause Young" | "Pause Mixed" | "Pause Full", [cause, _]) => (pause.name, cause),
            _ => return self.step_of_cycle(pause, journal),
        };
        let generations = std::mem::take(&mut self.generations);
        let mut pause = Pause { name, cause, generations, ..pause };
        let id = pause.id.unwrap_or(0);
        // Up to JDK 12, a young collection that turns into a full one is logged after the full one,
        // and its time includes it. That time is taken off, so that it counts once.
        if let Some((full_id, full_ns)) = self.last_full.take()
            && full_id == id + 1
        {
            (pause.duration_ns, pause.heap) = (pause.duration_ns.saturating_sub(full_ns), None);
        }
        if name == "Pause Full" {
            self.last_full = Some((id, pause.duration_ns));
            self.end_cms_cycle(journal);
        }
        // Up to JDK 21, Serial logs a young collection even if it gives that up at once in favour
        // of a full one. It collected nothing, so it is recorded as a pause but not as a cycle.
        let freed_nothing = pause.heap.is_none_or(|heap| heap.before == heap.after);
        let is_given_up = name == "Pause Young" && freed_nothing && pause.duration_ns < MILLISECOND;
        match is_given_up && journal.collector() != Some("G1") && generations.young.is_none() {
            true => journal.pause(&pause),
            false => journal.collection(&pause),
        }
        if let Some(heap) = pause.heap {
            // Only CMS needs the young generation's sizes here. G1 logs those in whole regions,
            // which is less exact than its figures for the whole heap.
            let young = generations.young.filter(|_| journal.collector() == Some("CMS"));
            journal.heap_changed(heap, young, 0);
            self.heap_left = Some(heap.after);
        }
        if name == STARTS_CYCLE {
            self.g1_cycle = Some((cause.map(str::to_owned), self.heap_left));
        }
    }

    fn step_of_cycle(&mut self, pause: Pause, journal: &mut Journal) {
        if pause.name == "Pause Initial Mark" {
            self.cms_cycle = pause.id.map(|id| (id, journal.clock_ns() - pause.duration_ns as i64));
        }
        let is_cms = journal.collector() == Some("CMS");
        let g1_cause = self.g1_cycle.as_ref().and_then(|(cause, _)| cause.as_deref());
        journal.marking_pause(&Pause { cause: g1_cause, ..pause });
        if let Some(heap) = pause.heap.filter(|_| !is_cms) {
            journal.heap_changed(heap, None, 0);
            self.heap_left = Some(heap.after);
        }
    }

    fn end_cms_cycle(&mut self, journal: &mut Journal) {
        if let Some((id, start_ns)) = self.cms_cycle.take() {
            let duration_ns = journal.since(start_ns);
            journal.event(journal.names.event(
                TimedKind::Cycle,
                "ConcurrentMarkSweep",
                None,
                Some(id),
                duration_ns,
            ));
        }
    }
}

/// `51->0(44)`, in regions.
fn regions(figures: &str, region_bytes: u64) -> Option<SizeChange> {
    let bytes = |text| {
        let (count, rest) = text::integer(text)?;
        Some((text::plausible_bytes(count.checked_mul(region_bytes)?)?, rest))
    };
    let (before, rest) = bytes(figures)?;
    let (after, rest) = bytes(rest.strip_prefix("->")?)?;
    Some(SizeChange { before, after, capacity: Some(bytes(rest.strip_prefix('(')?)?.0) })
}
