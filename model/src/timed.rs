//! Things that took a measured time: pauses, cycles, stalls, trims and lock waits.

use crate::{Name, Stack, TimedKind};

/// The cause of the safepoints that the agent's own commands bring about.
pub const OWN_CAUSE: &str = "heapgauge";

/// One event of a [`TimedKind`].
#[derive(Clone, Debug, PartialEq)]
pub struct TimedEvent {
    /// The event's kind. A stop of the world is recorded only once, as a pause or as a safepoint.
    pub kind: TimedKind,
    /// What answers group by: the pause, VM operation, collector or phase, or the class of a lock.
    pub name: Name,
    /// When it began.
    pub start_ns: i64,
    /// How long it took.
    pub duration_ns: u64,
    /// Why it happened, in the runtime's words.
    pub cause: Option<Name>,
    /// The thread that waited or stalled, or that asked for the safepoint.
    pub thread: Option<Name>,
    /// The collection that it is part of.
    pub cycle_id: Option<u64>,
    /// How long threads took to stop before it began. This is not part of the duration.
    pub time_to_safepoint_ns: Option<u64>,
    /// The heap in use around a cycle, or RSS plus swap around a trim.
    pub memory: Option<MemoryChange>,
    /// Where its thread was.
    pub stack: Option<Stack>,
    /// The thread that held or had reserved the lock.
    pub owner: Option<Name>,
    /// Set on a wait that is the longest of several, and stands for them all. The batcher makes these.
    pub summed: Option<Summed>,
}

impl TimedEvent {
    /// An event with none of the optional details.
    pub fn new(kind: TimedKind, name: Name, start_ns: i64, duration_ns: u64) -> Self {
        Self {
            kind,
            name,
            start_ns,
            duration_ns,
            cause: None,
            thread: None,
            cycle_id: None,
            time_to_safepoint_ns: None,
            memory: None,
            stack: None,
            owner: None,
            summed: None,
        }
    }

    /// How many events it stands for, and the time that they took.
    pub fn sum(&self) -> Summed {
        self.summed.unwrap_or(Summed { count: 1, total_ns: self.duration_ns })
    }

    /// Every name in it.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        [&self.name].into_iter().chain(&self.cause).chain(&self.thread).chain(&self.owner)
    }
}

/// Several waits that began in one slice, were alike, and are within 2% of each other in length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summed {
    /// How many there were, the longest included.
    pub count: u64,
    /// Their lengths, added up.
    pub total_ns: u64,
}

/// A level of memory before and after an event. It can rise, since the application keeps running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryChange {
    /// The level at the start.
    pub before_bytes: u64,
    /// The level at the end.
    pub after_bytes: u64,
}

/// Why a process did not answer, as far as can be told from outside. It is the name of a
/// [`TimedKind::Unresponsive`] event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Silence {
    /// A signal or a debugger had stopped it.
    Stopped,
    /// It spent most of the time in collections.
    Collecting,
    /// Neither of those.
    Unexplained,
}

impl Silence {
    /// The name that is stored and shown.
    pub fn as_str(self) -> &'static str {
        ["stopped", "collecting", "no answer"][self as usize]
    }

    /// The reason with this name.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Stopped, Self::Collecting, Self::Unexplained]
            .into_iter()
            .find(|why| why.as_str() == name)
    }
}
