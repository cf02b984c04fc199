//! What a recording held, for the person who imported it.

use std::collections::BTreeMap;

use heapgauge_model::{LockKind, Name, Records, TimedKind, Unrecorded};

/// The most unused event types that are told apart. The JDK has about 200 types.
const MOST_TYPES: usize = 1_000;

/// The kinds of event that were found in a recording, those that were off, and those left unused.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    kinds: [Tally; KINDS.len()],
    unused: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    events: u64,
    recorded: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Allocations,
    Timed(TimedKind, Unrecorded),
    Waits(&'static [LockKind], Unrecorded),
}

const KINDS: [(&str, Kind); 5] = [
    ("allocation samples", Kind::Allocations),
    ("GC pauses", Kind::Timed(TimedKind::Pause, Unrecorded::PAUSES)),
    ("safepoints", Kind::Timed(TimedKind::Safepoint, Unrecorded::SAFEPOINTS)),
    ("monitor waits", Kind::Waits(&[LockKind::Monitor], Unrecorded::MONITORS)),
    ("parks", Kind::Waits(&[LockKind::Park, LockKind::Idle], Unrecorded::PARKS)),
];

impl Inventory {
    /// Each kind that was being recorded, in words, with the number of its events.
    pub fn found(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.tallies().filter(|(_, tally)| tally.recorded).map(|(name, tally)| (name, tally.events))
    }

    /// Each kind that was never being recorded, in words.
    pub fn not_recorded(&self) -> impl Iterator<Item = &'static str> {
        self.tallies().filter(|(_, tally)| !tally.recorded).map(|(name, _)| name)
    }

    /// The event types that are not read, with the number of their events, the commonest first.
    pub fn unused(&self) -> Vec<(&str, u64)> {
        let mut types: Vec<_> = self.unused.iter().map(|(name, &count)| (&**name, count)).collect();
        types.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        types
    }

    fn tallies(&self) -> impl Iterator<Item = (&'static str, Tally)> {
        KINDS.into_iter().map(|(name, _)| name).zip(self.kinds)
    }

    pub(super) fn add_records(&mut self, records: &Records) {
        for ((_, kind), tally) in KINDS.into_iter().zip(&mut self.kinds) {
            tally.events = tally.events.saturating_add(kind.events(records));
            tally.recorded |= tally.events > 0 || kind.was_recorded(records);
        }
    }

    pub(super) fn add_unused(&mut self, event_type: &str, count: u64) {
        if count == 0 {
            return;
        }
        let name = Name::new(event_type).to_string();
        if self.unused.len() < MOST_TYPES || self.unused.contains_key(&name) {
            *self.unused.entry(name).or_default() += count;
        }
    }
}

impl Kind {
    fn events(self, records: &Records) -> u64 {
        match self {
            Self::Allocations => records.allocations.iter().map(|record| record.samples).sum(),
            Self::Timed(kind, _) => {
                records.timed.iter().filter(|event| event.kind == kind).count() as u64
            }
            Self::Waits(kinds, _) => {
                let single = records.locks.iter().map(|wait| (wait.kind, 1));
                let summed = records.lock_sums.iter().map(|sum| (sum.longest.kind, sum.count));
                let waits = single.chain(summed).filter(|(kind, _)| kinds.contains(kind));
                waits.map(|(_, count)| count).fold(0, u64::saturating_add)
            }
        }
    }

    fn was_recorded(self, records: &Records) -> bool {
        records.spans.iter().any(|span| match self {
            Self::Allocations => span.duty_cycle > 0.0,
            Self::Timed(_, flag) | Self::Waits(_, flag) => !span.unrecorded.contains(flag),
        })
    }
}
