//! The timed events of one family in one slice, minute or hour.

use foldhash::HashMap;
use heapgauge_model::{Family, TimedKind};

use crate::store::block::{Bin, Cut, DROPPED, EventBlock, Lengths, StoredEvent, encode_events};
use crate::store::{Id, Level};

#[derive(Default)]
pub(super) struct EventStep {
    whole: Sums,
    totals: Sums,
}

/// The contents of one block: events that are kept singly, and sums of similar events.
#[derive(Default)]
struct Sums {
    singles: Vec<StoredEvent>,
    /// The sums, keyed by kind and by the ids of the name, cause, thread and stack.
    like: HashMap<(TimedKind, [Id; 4]), (StoredEvent, Lengths)>,
}

impl EventStep {
    /// Adds an event to the whole cut and to the totals. `bins` must be the bins of the block that
    /// the event came from.
    pub(super) fn add(&mut self, event: &StoredEvent, bins: &[Bin], level: Level) {
        match (event.kind.family(), level) {
            (_, Level::Slice) | (Family::Runtime, Level::Minute) => self.whole.keep(*event),
            (Family::Wait, Level::Hour) => {
                self.whole.add(StoredEvent { thread: DROPPED, ..*event }, bins, level)
            }
            (Family::Wait, Level::Minute) | (Family::Runtime, Level::Hour) => {
                self.whole.add(*event, bins, level)
            }
        }
        // The totals keep the names and causes of these kinds, because findings must tell a full
        // collection from a young one. There are few such names, so the totals stay small.
        let is_told_apart =
            matches!(event.kind, TimedKind::Pause | TimedKind::Cycle | TimedKind::Safepoint);
        let [name, cause] = if is_told_apart { [event.name, event.cause] } else { [DROPPED; 2] };
        let total = StoredEvent { name, cause, thread: DROPPED, stack: DROPPED, ..*event };
        self.totals.add(total, bins, level);
    }

    pub(super) fn len(&self) -> usize {
        [&self.whole, &self.totals].map(|sums| sums.singles.len() + sums.like.len()).iter().sum()
    }

    pub(super) fn encode(&self, cut: Cut, start_ns: i64) -> Vec<u8> {
        let Sums { singles, like } = if cut == Cut::Whole { &self.whole } else { &self.totals };
        let mut block = EventBlock { events: singles.clone(), bins: Vec::new() };
        for (sum, lengths) in like.values() {
            let bins = if sum.least_ns == sum.duration_ns { Vec::new() } else { lengths.bins() };
            let place = [block.bins.len() as u32, bins.len() as u32];
            block.events.push(StoredEvent { bins: place, ..*sum });
            block.bins.extend(bins);
        }
        encode_events(block, start_ns)
    }
}

impl Sums {
    fn keep(&mut self, event: StoredEvent) {
        self.singles.push(StoredEvent { bins: [0; 2], ..event });
    }

    fn add(&mut self, event: StoredEvent, bins: &[Bin], level: Level) {
        let (start_ns, within_ns) = (level.start_of(event.start_ns), level.ns());
        let event = StoredEvent { owner: DROPPED, cycle_id: None, ..event };
        // An event that runs on into the next minute or hour is kept singly, with its true start.
        // In a sum, all of its time would be charged to the step in which it began. Each thread has
        // at most one such event in a step, so there are few.
        if event.within_ns == 0 && event.end_ns() - start_ns > within_ns {
            return self.keep(event);
        }
        let key = (event.kind, [event.name, event.cause, event.thread, event.stack]);
        let (sum, lengths) = self.like.entry(key).or_insert_with(|| {
            let empty = StoredEvent { count: 0, sum_ns: 0, memory_bytes: None, ..event };
            (StoredEvent { start_ns, within_ns, ..empty }, Lengths::default())
        });
        sum.count = sum.count.saturating_add(event.count).min(i64::MAX as u64);
        sum.sum_ns = sum.sum_ns.saturating_add(event.sum_ns);
        sum.duration_ns = sum.duration_ns.max(event.duration_ns);
        sum.least_ns = sum.least_ns.min(event.least_ns);
        sum.time_to_safepoint_ns = sum.time_to_safepoint_ns.max(event.time_to_safepoint_ns);
        if let Some(bytes) = event.released_bytes() {
            sum.memory_bytes = Some([sum.released_bytes().unwrap_or(0).saturating_add(bytes), 0]);
        }
        event.for_each_bin(bins, |bin| lengths.add(bin));
    }
}
