//! What a recording held, for the person who imported it.

use std::collections::BTreeMap;

use heapgauge_model::{Kind, Name, ProfileKind, Records, TimedKind};

/// The most unused event types that are told apart. The JDK has about 200 types.
const MOST_TYPES: usize = 1_000;

/// The kinds of event that were found in a recording, those that were off, and those left unused.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    kinds: [Tally; LINES.len()],
    unused: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    events: u64,
    recorded: bool,
}

/// The lines of an inventory: a name, and the kinds that are counted under it.
const LINES: [(&str, &[Kind]); 9] = [
    ("allocation samples", &[Kind::Profile(ProfileKind::Allocation)]),
    ("CPU samples", &[Kind::Profile(ProfileKind::Cpu)]),
    ("GC pauses", &[Kind::Timed(TimedKind::Pause)]),
    ("safepoints", &[Kind::Timed(TimedKind::Safepoint)]),
    ("monitor waits", &[Kind::Timed(TimedKind::Monitor)]),
    (
        "parks",
        &[Kind::Timed(TimedKind::Park), Kind::Timed(TimedKind::Pool), Kind::Timed(TimedKind::Idle)],
    ),
    ("leak suspects", &[Kind::Profile(ProfileKind::Suspect)]),
    ("live objects", &[Kind::Profile(ProfileKind::Live)]),
    ("native blocks", &[Kind::Profile(ProfileKind::Native)]),
];

/// Only this many of the first lines are reported as not recorded. Few recordings have the others.
const USUAL_LINES: usize = 6;

impl Inventory {
    /// Each kind that was being recorded, in words, with the number of its events.
    pub fn found(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.tallies().filter(|(_, tally)| tally.recorded).map(|(name, tally)| (name, tally.events))
    }

    /// Each kind that was never being recorded, in words.
    pub fn not_recorded(&self) -> impl Iterator<Item = &'static str> {
        self.tallies().take(USUAL_LINES).filter(|(_, tally)| !tally.recorded).map(|(name, _)| name)
    }

    /// The event types that are not read, with the number of their events, the commonest first.
    pub fn unused(&self) -> Vec<(&str, u64)> {
        let mut types: Vec<_> = self.unused.iter().map(|(name, &count)| (&**name, count)).collect();
        types.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        types
    }

    fn tallies(&self) -> impl Iterator<Item = (&'static str, Tally)> {
        LINES.into_iter().map(|(name, _)| name).zip(self.kinds)
    }

    pub(super) fn add_records(&mut self, records: &Records) {
        for ((_, kinds), tally) in LINES.into_iter().zip(&mut self.kinds) {
            tally.events = tally.events.saturating_add(events(kinds, records));
            tally.recorded |=
                tally.events > 0 || records.spans.iter().any(|span| kinds[0].is_recorded_in(span));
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

fn events(kinds: &[Kind], records: &Records) -> u64 {
    let samples = records.allocations.iter().map(|record| (record.kind.into(), record.samples));
    let timed = records.timed.iter().map(|event| (event.kind.into(), event.sum().count));
    let own = samples.chain(timed).filter(|(kind, _)| kinds.contains(kind));
    own.map(|(_, count)| count).fold(0, u64::saturating_add)
}
