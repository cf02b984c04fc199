//! What other events say of a collection: its type, and who called `System.gc()`.

use std::ops::Range;

use foldhash::HashMap;
use heapgauge_model::{Extent, Name, Stack, TimedEvent};

#[derive(Debug, Default)]
pub(super) struct Explanations {
    /// The cycles that G1 says were mixed, or started a concurrent one.
    g1_names: HashMap<u64, &'static str>,
    calls: Vec<(Range<i64>, Name, Stack)>,
}

impl Explanations {
    pub fn g1_type(&mut self, cycle_id: u64, g1_type: &str) {
        let name = match g1_type {
            "Mixed" => "Pause Mixed",
            "Concurrent Start" | "Initial Mark" => "Pause Young (Concurrent Start)",
            _ => return,
        };
        self.g1_names.insert(cycle_id, name);
    }

    pub fn system_gc(&mut self, time_ns: Range<i64>, thread: Name, stack: Stack) {
        let place = self.calls.partition_point(|(other, ..)| other.start <= time_ns.start);
        self.calls.insert(place, (time_ns, thread, stack));
    }

    /// HotSpot calls most pauses "GC Pause". They get the names that its logs use.
    pub fn name(&self, pause: &TimedEvent, cycle: &TimedEvent) -> Name {
        let is_plain =
            pause.name.as_str().eq_ignore_ascii_case("GC Pause") || pause.name == cycle.name;
        let g1_name = || self.g1_names.get(&cycle.cycle_id?).copied();
        match Extent::of(cycle.name.as_str()).filter(|_| is_plain) {
            Some(Extent::Young) if cycle.name.as_str() != "ZGC Minor" => {
                g1_name().unwrap_or("Pause Young").into()
            }
            Some(Extent::Full) => "Pause Full".into(),
            _ => pause.name.clone(),
        }
    }

    /// Gives an explicit collection, or one of its pauses, the thread and stack that asked for it.
    pub fn with_caller(&self, event: TimedEvent) -> TimedEvent {
        let is_explicit = event.cause.as_ref().is_some_and(|cause| cause.as_str() == "System.gc()");
        let begun =
            &self.calls[..self.calls.partition_point(|(time, ..)| time.start <= event.start_ns)];
        match begun.last().filter(|(time, ..)| is_explicit && time.contains(&event.start_ns)) {
            Some((_, thread, stack)) => {
                TimedEvent { thread: Some(thread.clone()), stack: Some(stack.clone()), ..event }
            }
            None => event,
        }
    }
}
