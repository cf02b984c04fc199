//! Pauses, cycles, stalls and other safepoints, with each stop of the world recorded once.
//!
//! HotSpot reports a GC pause twice: as a pause, and as the VM operation that held it. We keep the
//! pause, and take from the operation only how long threads took to stop.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use heapgauge_model::{
    Batcher, Extent, MemoryChange, Name, OWN_CAUSE, TimedEvent, TimedKind, is_collectors_operation,
    limits,
};

use super::explanations::Explanations;
use super::generations::Outcome;
use super::settings::Settings;
use crate::chunk::Event;
use crate::error::Result;
use crate::events::Role;

/// The most heap summaries, and the most VM operations, that are kept for cycles that have not
/// finished.
const UNFINISHED: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Collections {
    pauses: Vec<TimedEvent>,
    /// Each cycle, with the sum of its pauses.
    cycles: Vec<(TimedEvent, u64)>,
    /// Each VM operation that stopped the world, with its safepoint's id.
    operations: Vec<(TimedEvent, u64)>,
    times_to_safepoint_ns: HashMap<u64, u64>,
    /// The heap in use before and after each cycle.
    heap: BTreeMap<u64, [Option<u64>; 2]>,
    /// When the agent's commands were under way.
    pub own_ns: Vec<Range<i64>>,
    pub explanations: Explanations,
    /// The last cycle of the previous window. A flush can come between a cycle and its pauses,
    /// which would then lack their name and cause.
    last_cycle: Option<TimedEvent>,
}

impl Collections {
    /// Records an event. Returns its start if it is a collection, at which threads give up their
    /// TLABs.
    pub fn record(&mut self, event: &Event, batcher: &mut Batcher) -> Result<Option<i64>> {
        let (start_ns, duration_ns) = event.lasting()?;
        let [_, _, third, safepoint_id, caller, pause_ticks] = event.values.numbers();
        let timed = |kind, name: &str| TimedEvent::new(kind, name.into(), start_ns, duration_ns);
        let in_cycle =
            |kind| TimedEvent { cycle_id: Some(cycle_id(third)), ..timed(kind, &event.text(3)) };
        match event.role {
            Role::Pause => self.pauses.push(in_cycle(TimedKind::Pause)),
            Role::Cycle => {
                let cycle =
                    TimedEvent { cause: name(&event.text(4)), ..in_cycle(TimedKind::Cycle) };
                let paused_ns = event.header.duration_ns(pause_ticks).min(limits::DURATION_NS);
                self.cycles.push((cycle, paused_ns));
            }
            Role::Phase => batcher.timed(in_cycle(TimedKind::Phase)),
            Role::Stall => batcher.timed(TimedEvent {
                cause: name(&event.text(3)),
                thread: event.pools.thread(third),
                ..timed(TimedKind::Stall, "Allocation Stall")
            }),
            Role::SafepointBegin => drop(self.times_to_safepoint_ns.insert(third, duration_ns)),
            Role::Operation if third != 0 => {
                let operation = event.text(5);
                let thread = event.pools.thread(caller);
                let stop = TimedEvent { thread, ..timed(TimedKind::Safepoint, &operation) };
                self.operations.push((stop, safepoint_id));
                return Ok(is_collectors_operation(&operation).then_some(start_ns));
            }
            _ => {}
        }
        Ok(matches!(event.role, Role::Pause | Role::Cycle).then_some(start_ns))
    }

    /// Returns the gauges that the summary gives.
    pub fn heap_summary(
        &mut self,
        event: &Event,
    ) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let [_, id] = event.values.numbers();
        let (after, used) = (event.text(2).starts_with("After"), event.values.quantity(3));
        self.heap.entry(cycle_id(id)).or_default()[usize::from(after)] = used;
        let gauges = [
            ("heap_used_bytes", used),
            ("heap_live_bytes", used.filter(|_| after)),
            ("heap_committed_bytes", event.values.quantity(4).filter(|_| after)),
        ];
        gauges.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    /// The heap in use after the cycle that an event is about.
    pub fn used_after(&self, event: &Event) -> Option<u64> {
        let [_, id] = event.values.numbers();
        self.heap.get(&cycle_id(id))?[1]
    }

    /// If cycles were recorded and pauses were not, makes one pause of each cycle's total.
    pub fn replace_pauses(&mut self, settings: &Settings) -> bool {
        // If pauses are being recorded, a single cycle without any had its pauses at the end of the
        // previous chunk. Making up another would count them twice.
        let stray = settings.is_enabled(Role::Pause) == Some(true) && self.cycles.len() == 1;
        if !self.pauses.is_empty() || self.cycles.is_empty() || stray {
            return false;
        }
        let pause = |(cycle, paused_ns): &(TimedEvent, u64)| TimedEvent {
            kind: TimedKind::Pause,
            duration_ns: *paused_ns,
            ..cycle.clone()
        };
        self.pauses = self.cycles.iter().map(pause).collect();
        true
    }

    /// Records the window's events, and returns the outcome of each pause. `cut_off` says that no
    /// more events will come, so a cycle that is unfinished now will never be reported.
    pub fn close(&mut self, start_ns: i64, cut_off: bool, batcher: &mut Batcher) -> Vec<Outcome> {
        self.pauses.sort_by_key(|pause| pause.start_ns);
        self.settle_operations(cut_off, batcher);
        let (explanations, mut outcomes) = (std::mem::take(&mut self.explanations), Vec::new());
        let cycles = self.last_cycle.iter().chain(self.cycles.iter().map(|(cycle, _)| cycle));
        let cycles: HashMap<_, _> = cycles.map(|cycle| (cycle.cycle_id, cycle)).collect();
        for mut pause in self.pauses.drain(..) {
            if let Some(cycle) = cycles.get(&pause.cycle_id) {
                (pause.name, pause.cause) = (explanations.name(&pause, cycle), cycle.cause.clone());
            }
            let left = pause.cycle_id.and_then(|id| self.heap.get(&id)?[1]);
            let is_full = Extent::of(pause.name.as_str()) == Some(Extent::Full);
            let time_ns = pause.start_ns.saturating_add_unsigned(pause.duration_ns);
            outcomes.push(Outcome { time_ns, full_bytes: left.filter(|_| is_full) });
            batcher.timed(explanations.with_caller(pause));
        }
        self.last_cycle = self.cycles.last().map(|(cycle, _)| cycle.clone());
        for (mut cycle, _) in self.cycles.drain(..) {
            if let Some([Some(before_bytes), Some(after_bytes)]) =
                cycle.cycle_id.and_then(|id| self.heap.remove(&id))
            {
                cycle.memory = Some(MemoryChange { before_bytes, after_bytes });
            }
            batcher.timed(explanations.with_caller(cycle));
        }
        self.own_ns.retain(|times| times.end >= start_ns);
        while self.heap.len() > UNFINISHED {
            self.heap.pop_first();
        }
        outcomes
    }

    fn settle_operations(&mut self, cut_off: bool, batcher: &mut Batcher) {
        let mut operations = std::mem::take(&mut self.operations);
        operations.sort_by_key(|(operation, _)| operation.start_ns);
        let mut pauses = &mut self.pauses[..];
        for (mut operation, id) in operations {
            let waited_ns =
                self.times_to_safepoint_ns.remove(&id).or(operation.time_to_safepoint_ns);
            operation.time_to_safepoint_ns = waited_ns;
            let end_ns = operation.start_ns.saturating_add_unsigned(operation.duration_ns);
            let [before, within] =
                [operation.start_ns, end_ns].map(|ns| pauses.partition_point(|p| p.start_ns < ns));
            let (held, later) = pauses[before..].split_at_mut(within - before);
            if let Some(first) = held.first_mut() {
                first.time_to_safepoint_ns = operation.time_to_safepoint_ns.take();
            }
            let name = operation.name.as_str();
            if !is_collectors_operation(name) {
                // A heap dump or a histogram begins with a full collection. That is recorded as a
                // pause, so its time is taken off the operation's.
                let paused = held.iter().map(|pause| pause.duration_ns);
                operation.duration_ns = paused.fold(operation.duration_ns, u64::saturating_sub);
                let by_command = |times: &Range<i64>| times.contains(&operation.start_ns);
                if may_be_ours(name) && self.own_ns.iter().any(by_command) {
                    operation.name = Name::new(&format!("{name} (heapgauge)"));
                    operation.cause = Some(OWN_CAUSE.into());
                }
                batcher.timed(operation);
            } else if held.is_empty() && is_part_of_a_cycle(name) {
                // A concurrent collector reports its pauses only when the cycle ends, so the
                // operation waits for them. If they will never come, it is recorded as the pause.
                match cut_off {
                    true => batcher.timed(TimedEvent {
                        kind: TimedKind::Pause,
                        thread: None,
                        ..operation
                    }),
                    false => self.operations.push((operation, id)),
                }
            }
            pauses = later;
        }
        self.operations.drain(..self.operations.len().saturating_sub(UNFINISHED));
        self.times_to_safepoint_ns.clear();
    }
}

pub(super) fn cycle_id(gc_id: u64) -> u64 {
    (gc_id as u32).into()
}

fn name(text: &str) -> Option<Name> {
    (!text.is_empty()).then(|| text.into())
}

/// Whether the agent's commands cause this operation: to start a chunk, to instrument the Flight
/// Recorder's classes, or for a thread dump.
fn may_be_ours(operation: &str) -> bool {
    let others = ["RedefineClasses", "PrintThreads", "PrintJNI", "FindDeadlocks"];
    operation.starts_with("JFR") || others.contains(&operation)
}

fn is_part_of_a_cycle(operation: &str) -> bool {
    // JDK 21 has both the generational ZGC and the older one, whose operations start with an X.
    let prefixes = ["ZMark", "ZRelocate", "XMark", "XRelocate", "Shenandoah", "G1Pause"];
    let older = ["G1Concurrent", "CGC_Operation", "CMS_", "ZOperation"];
    prefixes.iter().chain(&older).any(|prefix| operation.starts_with(prefix))
}

/// The `collector` label for a JVM's old-generation collector.
pub(super) fn collector(old: &str) -> Option<&'static str> {
    [
        ("G1", "G1"),
        ("Z", "ZGC"),
        ("Shenandoah", "Shenandoah"),
        ("Parallel", "Parallel"),
        ("Serial", "Serial"),
        ("ConcurrentMarkSweep", "CMS"),
    ]
    .into_iter()
    .find_map(|(prefix, label)| old.starts_with(prefix).then_some(label))
}
