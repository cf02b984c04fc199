//! Pauses, cycles, stalls and other safepoints, with each stop of the world recorded once.
//!
//! HotSpot reports a GC pause twice: as a pause, and as the VM operation that held it. We keep the
//! pause, and take from the operation only how long threads took to stop.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use heapgauge_model::{Batcher, MemoryChange, Name, TimedEvent, TimedKind, limits};

use super::settings::Settings;
use crate::chunk::Event;
use crate::error::Result;
use crate::events::Kind;

/// How many loose ends are kept for a cycle that has not finished.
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
}

impl Collections {
    /// Returns the time, if the event is one at which threads give up their TLABs.
    pub fn record(&mut self, event: &Event, batcher: &mut Batcher) -> Result<Option<i64>> {
        let (start_ns, duration_ns) = event.lasting()?;
        let [_, _, third, safepoint_id, caller, pause_ticks] = event.values.numbers();
        let timed = |kind, name: &str| TimedEvent::new(kind, name.into(), start_ns, duration_ns);
        let in_cycle =
            |kind| TimedEvent { cycle_id: Some(cycle_id(third)), ..timed(kind, &event.text(3)) };
        match event.kind {
            Kind::Pause => self.pauses.push(in_cycle(TimedKind::Pause)),
            Kind::Cycle => {
                let cycle =
                    TimedEvent { cause: name(&event.text(4)), ..in_cycle(TimedKind::Cycle) };
                let paused_ns = event.header.duration_ns(pause_ticks).min(limits::DURATION_NS);
                self.cycles.push((cycle, paused_ns));
            }
            Kind::Phase => batcher.timed(in_cycle(TimedKind::Phase)),
            Kind::Stall => batcher.timed(TimedEvent {
                cause: name(&event.text(3)),
                thread: event.pools.thread(third),
                ..timed(TimedKind::Stall, "Allocation Stall")
            }),
            Kind::SafepointBegin => drop(self.times_to_safepoint_ns.insert(third, duration_ns)),
            Kind::Operation if third != 0 => {
                let operation = event.text(5);
                let thread = event.pools.thread(caller);
                let stop = TimedEvent { thread, ..timed(TimedKind::Safepoint, &operation) };
                self.operations.push((stop, safepoint_id));
                return Ok(is_collection(&operation).then_some(start_ns));
            }
            _ => {}
        }
        Ok(matches!(event.kind, Kind::Pause | Kind::Cycle).then_some(start_ns))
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

    /// If cycles were recorded and pauses were not, makes one pause of each cycle's total.
    pub fn replace_pauses(&mut self, settings: &Settings) -> bool {
        // With pauses on, a lone cycle is one whose pauses are at the end of the last chunk.
        let stray = settings.is_enabled(Kind::Pause) == Some(true) && self.cycles.len() == 1;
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

    /// Records the window's events. `cut_off` says that an unfinished cycle never will be.
    pub fn close(&mut self, start_ns: i64, cut_off: bool, batcher: &mut Batcher) {
        self.pauses.sort_by_key(|pause| pause.start_ns);
        self.settle_operations(cut_off, batcher);
        let causes: HashMap<_, _> =
            self.cycles.iter().map(|(cycle, _)| (cycle.cycle_id, cycle.cause.clone())).collect();
        for pause in self.pauses.drain(..) {
            let cause = causes.get(&pause.cycle_id).cloned().flatten();
            batcher.timed(TimedEvent { cause, ..pause });
        }
        for (mut cycle, _) in self.cycles.drain(..) {
            if let Some([Some(before_bytes), Some(after_bytes)]) =
                cycle.cycle_id.and_then(|id| self.heap.remove(&id))
            {
                cycle.memory = Some(MemoryChange { before_bytes, after_bytes });
            }
            batcher.timed(cycle);
        }
        self.own_ns.retain(|times| times.end >= start_ns);
        while self.heap.len() > UNFINISHED {
            self.heap.pop_first();
        }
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
            if !is_collection(name) {
                // A heap dump or a histogram begins with a full collection, which is a pause.
                let paused = held.iter().map(|pause| pause.duration_ns);
                operation.duration_ns = paused.fold(operation.duration_ns, u64::saturating_sub);
                let by_command = |times: &Range<i64>| times.contains(&operation.start_ns);
                if is_the_recorders(name) && self.own_ns.iter().any(by_command) {
                    operation.name = Name::new(&format!("{name} (heapgauge)"));
                    operation.cause = Some("heapgauge".into());
                }
                batcher.timed(operation);
            } else if held.is_empty() && is_part_of_a_cycle(name) {
                // A concurrent collector reports its pauses only when the cycle ends.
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

fn cycle_id(gc_id: u64) -> u64 {
    (gc_id as u32).into()
}

fn name(text: &str) -> Option<Name> {
    (!text.is_empty()).then(|| text.into())
}

/// Whether a VM operation is the collector's own.
fn is_collection(operation: &str) -> bool {
    let prefixes = ["G1", "Parallel", "Serial", "GenCollect", "CollectFor", "Epsilon"];
    is_part_of_a_cycle(operation) || prefixes.iter().any(|prefix| operation.starts_with(prefix))
}

/// Whether the Flight Recorder runs this operation, to start a chunk or to instrument its classes.
fn is_the_recorders(operation: &str) -> bool {
    operation.starts_with("JFR") || operation == "RedefineClasses"
}

fn is_part_of_a_cycle(operation: &str) -> bool {
    // JDK 21 has both generations of ZGC, and spells the older one with an X.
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
