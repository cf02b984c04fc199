//! Things that the runtime did for a measured time: pauses, cycles, stalls and trims.

use crate::Name;

/// One event of a [`TimedKind`].
#[derive(Clone, Debug, PartialEq)]
pub struct TimedEvent {
    /// Which of them it is. A stop of the world is recorded once, as one kind.
    pub kind: TimedKind,
    /// What answers group by: the pause, VM operation, collector or phase.
    pub name: Name,
    /// When it began.
    pub start_ns: i64,
    /// How long it took.
    pub duration_ns: u64,
    /// Why it happened, in the runtime's words.
    pub cause: Option<Name>,
    /// The thread that stalled, or that asked for the safepoint.
    pub thread: Option<Name>,
    /// The collection that it is part of.
    pub cycle_id: Option<u64>,
    /// How long threads took to stop before it began. This is not part of the duration.
    pub time_to_safepoint_ns: Option<u64>,
    /// The heap in use around a cycle, or RSS plus swap around a trim.
    pub memory: Option<MemoryChange>,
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
        }
    }

    /// Every name in it.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        [&self.name].into_iter().chain(&self.cause).chain(&self.thread)
    }
}

/// The kinds of [`TimedEvent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TimedKind {
    /// The collector stopped every thread.
    Pause,
    /// Something other than the collector stopped every thread.
    Safepoint,
    /// One collection from start to end. It contains its pauses, so it is never added to them.
    Cycle,
    /// A part of a cycle that ran beside the application.
    Phase,
    /// One thread waited for the collector to free memory.
    Stall,
    /// Freed native memory was returned to the operating system.
    Trim,
    /// The agent began to watch the process, which can disturb it for a moment.
    Attach,
}

impl TimedKind {
    /// The name that is stored and shown.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pause => "pause",
            Self::Safepoint => "safepoint",
            Self::Cycle => "cycle",
            Self::Phase => "phase",
            Self::Stall => "stall",
            Self::Trim => "trim",
            Self::Attach => "attach",
        }
    }
}

/// A level of memory before and after an event. It can rise, since the application keeps running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryChange {
    /// The level at the start.
    pub before_bytes: u64,
    /// The level at the end.
    pub after_bytes: u64,
}
