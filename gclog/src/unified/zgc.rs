//! ZGC, with one generation or two.

use std::collections::VecDeque;

use heapgauge_model::{TimedEvent, TimedKind};

use super::timed::TimedLine;
use crate::entry::{Entry, Heap, SizeChange};
use crate::journal::Journal;
use crate::text::{self, MILLISECOND};

#[derive(Default)]
pub(super) struct Zgc {
    /// The cycles that are under way. A JVM has at most a major one and a minor one.
    started: VecDeque<OpenCycle>,
    /// The figures of the latest rows in the heap statistics that ZGC prints at the end of a cycle.
    used: Option<SizeChange>,
    committed: Option<u64>,
    allocated: Option<u64>,
    /// The bytes in JDK 11's `Relocation: Successful, 9M relocated`. That release counts the copies
    /// as allocated, so they are taken off.
    relocated: u64,
}

struct OpenCycle {
    id: u64,
    start_ns: i64,
    cause: Option<String>,
}

impl Zgc {
    pub fn read(&mut self, id: u64, generation: &str, message: &str, journal: &mut Journal) {
        let names = [
            ("Garbage Collection (", "Z"),
            ("Major Collection (", "ZGC Major"),
            ("Minor Collection (", "ZGC Minor"),
        ];
        if let Some((_, name)) = names.iter().find(|(start, _)| message.starts_with(start)) {
            journal.collector_is("ZGC");
            return self.cycle(name, &TimedLine::read(id, message), journal);
        }
        if journal.collector() != Some("ZGC") {
            return;
        }
        read_stall(message, journal);
        let Some((row, cells)) = message.trim_start().split_once(':') else { return };
        // The first four columns are the start of marking, the end of marking, the start of
        // relocation and the end of relocation.
        let column = |index| {
            let mut cells = cells.split_ascii_whitespace().filter(|cell| !cell.starts_with('('));
            Some(text::size(cells.nth(index)?)?.0)
        };
        match row {
            "Max Capacity" => column(0)
                .into_iter()
                .for_each(|max| journal.push(Entry::Limit("heap_max_bytes", max))),
            "Capacity" => self.committed = column(3),
            "Used" => {
                self.used = column(0).zip(column(3)).map(|(before, after)| SizeChange {
                    before,
                    after,
                    capacity: None,
                });
            }
            "Allocated" if generation.is_empty() => {
                let copied = std::mem::take(&mut self.relocated);
                self.count(column(3), copied, journal);
            }
            "Relocation" => {
                let size = cells.split_once(", ").and_then(|(_, size)| text::size(size));
                self.relocated = size.map_or(0, |(bytes, _)| bytes);
                journal.push(Entry::MixesCopies);
            }
            "Allocated" => self.allocated = column(3),
            // With generations, "Allocated" includes the copies that compaction made in new pages.
            // "Compacted" does not tell those from objects that were moved within their page, so
            // half of it is taken off as the least wrong guess. The old generation's row is
            // skipped, because its objects were counted when they were allocated in the young one.
            "Compacted" if generation != "O: " => {
                journal.push(Entry::MixesCopies);
                self.count(self.allocated, column(3).unwrap_or(0) / 2, journal)
            }
            _ => {}
        }
    }

    fn count(&mut self, allocated: Option<u64>, copied: u64, journal: &mut Journal) {
        if let Some((used, allocated)) = self.used.take().zip(allocated) {
            journal.heap_changed(used, None, allocated as i64 - copied as i64);
        }
    }

    pub fn read_timed(&mut self, timed: &TimedLine, journal: &mut Journal) {
        let cycle = self.started.iter().find(|cycle| cycle.id == timed.id);
        if let Some(pause) = timed.as_pause(cycle.and_then(|cycle| cycle.cause.as_deref())) {
            journal.pause(&pause);
        }
        timed.as_phase(&journal.names).into_iter().for_each(|phase| journal.event(phase));
    }

    fn cycle(&mut self, name: &str, timed: &TimedLine, journal: &mut Journal) {
        let (id, cause) = (timed.id, timed.remarks[0]);
        if !timed.has_figures {
            self.started.truncate(3);
            let started =
                OpenCycle { id, start_ns: journal.clock_ns(), cause: cause.map(str::to_owned) };
            return self.started.push_front(started);
        }
        let place = self.started.iter().position(|cycle| cycle.id == id);
        let started = place.and_then(|place| self.started.remove(place));
        // A cycle that was aborted has no figures for the heap, and a line that was cut off has no
        // duration. Both are skipped. ZGC without generations never logs a duration, so its cycles
        // are kept.
        let Some(heap) = timed.heap.filter(|_| name == "Z" || timed.duration_ns.is_some()) else {
            return;
        };
        let duration_ns = timed.duration_ns.or(started.map(|cycle| journal.since(cycle.start_ns)));
        journal.unmeasured_cycles += u64::from(duration_ns.is_none());
        let duration_ns = duration_ns.unwrap_or(0);
        let cycle = journal.names.event(TimedKind::Cycle, name, cause, Some(id), duration_ns);
        journal.event(TimedEvent { memory: Some(heap.into()), ..cycle });
        let whole = SizeChange { capacity: self.committed, ..heap };
        journal.push(Entry::Heap(Heap { whole, duration_ns, ..Heap::default() }));
    }
}

/// `Allocation Stall (main) 32.001ms`, and `Out Of Memory (main)` for a stall that ended in an error.
pub(super) fn read_stall(message: &str, journal: &mut Journal) {
    if let Some(rest) = message.strip_prefix("Allocation Stall (")
        && let Some((thread, length)) = rest.rsplit_once(") ")
        && let Some((duration_ns, "ms")) = text::duration(length.trim_end(), MILLISECOND)
    {
        journal.collector_is("ZGC");
        let stall =
            journal.names.event(TimedKind::Stall, "Allocation Stall", None, None, duration_ns);
        journal.event(TimedEvent { thread: Some(thread.into()), ..stall });
    } else if message.starts_with("Out Of Memory (") {
        journal.ran_out("heap");
    }
}

/// Whether a line is one GC thread's part of a pause or phase. At the level `debug` each thread
/// logs its part in the same words as the whole, and would be counted as another pause.
pub(super) fn is_step_of_a_worker(message: &str) -> bool {
    let Some((_, thread)) = message.split_once('(') else { return false };
    ["ZWorker", "XWorker", "ZDriver", "XDriver", "VM Thread"]
        .iter()
        .any(|name| thread.starts_with(name))
}
