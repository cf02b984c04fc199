//! The sizes of the heap's generations, and whether memory has run out.

use foldhash::HashMap;
use heapgauge_model::{Batcher, HeapLimits, Reading, TimedEvent, TimedKind};

use crate::chunk::Event;
use crate::error::Result;
use crate::events::Role;

/// A process that ends this soon after its memory ran out is taken to have died of it.
const FATAL_WITHIN_NS: i64 = 10_000_000_000;

#[derive(Debug, Default)]
pub(super) struct Generations {
    /// G1 resizes the young generation at every collection. The last size in a window is enough.
    young: Option<Reading>,
    metaspace_full_ns: Option<i64>,
}

/// When memory last ran out.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Exhaustion {
    time_ns: Option<i64>,
    /// Whether no collection has made room since.
    lasts: bool,
}

/// A collection's end, and the heap that it left if it was a full one.
pub(super) struct Outcome {
    pub time_ns: i64,
    pub full_bytes: Option<u64>,
}

impl Generations {
    /// `used_bytes` is from the summary of the whole heap, which comes just before this one.
    pub fn summary(
        &mut self,
        event: &Event,
        used_bytes: Option<u64>,
        batcher: &mut Batcher,
    ) -> Result<()> {
        let [first, second, third] = [3, 4, 5].map(|slot| event.values.quantity(slot));
        let sum = |a: Option<u64>, b: Option<u64>| Some(a? + b?);
        let (old, young) = match event.role {
            _ if !event.text(2).starts_with("After") => return Ok(()),
            Role::G1Summary => {
                let (young_used, young) = (sum(first, third), sum(second, third));
                (used_bytes.zip(young_used).map(|(used, young)| used.saturating_sub(young)), young)
            }
            _ => (first, second),
        };
        let time_ns = event.time_ns()?;
        let gauge = |name, bytes: u64| Reading::gauge(name, time_ns, bytes as f64);
        old.into_iter().for_each(|bytes| batcher.reading(gauge("heap_old_bytes", bytes)));
        self.young = young.map(|bytes| gauge("heap_young_bytes", bytes));
        Ok(())
    }

    pub fn metaspace_ran_out(&mut self, time_ns: i64) {
        self.metaspace_full_ns = Some(time_ns);
    }

    /// Records the young generation's size, and whether memory ran out. A full heap is collected
    /// over and over, so each window reports at most one exhaustion of the heap.
    pub fn close(
        &mut self,
        outcomes: &[Outcome],
        (collector, gauges): (Option<&str>, &HashMap<&'static str, u64>),
        exhaustion: &mut Exhaustion,
        batcher: &mut Batcher,
    ) {
        self.young.take().into_iter().for_each(|reading| batcher.reading(reading));
        let bytes = |name| gauges.get(name).copied().unwrap_or(0);
        let limits = HeapLimits {
            collector,
            max_bytes: bytes("heap_max_bytes"),
            young_max_bytes: bytes("heap_young_max_bytes"),
        };
        let is_exhausted =
            |outcome: &&Outcome| outcome.full_bytes.is_some_and(|used| limits.is_exhausted(used));
        exhaustion.lasts = outcomes.last().map_or(exhaustion.lasts, |last| is_exhausted(&last));
        let heap_full_ns = outcomes.iter().rfind(is_exhausted).map(|outcome| outcome.time_ns);
        for (area, time_ns) in
            [("heap", heap_full_ns), ("metaspace", self.metaspace_full_ns.take())]
        {
            if let Some(time_ns) = time_ns {
                exhaustion.time_ns = exhaustion.time_ns.max(Some(time_ns));
                batcher.timed(TimedEvent::new(TimedKind::Exhaustion, area.into(), time_ns, 0));
            }
        }
    }
}

impl Exhaustion {
    /// Whether a process that ends at this time has ended for lack of memory.
    pub fn explains_end(self, end_ns: i64) -> bool {
        self.lasts || self.time_ns.is_some_and(|time_ns| end_ns - time_ns < FATAL_WITHIN_NS)
    }
}
