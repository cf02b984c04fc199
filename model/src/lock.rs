//! Time that threads spent waiting for locks.

use crate::{Name, Stack};

/// One wait by one thread.
#[derive(Clone, Debug, PartialEq)]
pub struct LockWait {
    /// What the thread waited for.
    pub kind: LockKind,
    /// When the wait began.
    pub start_ns: i64,
    /// How long it took.
    pub duration_ns: u64,
    /// The class of the lock object; empty if there was none.
    pub class: Name,
    /// Where the thread waited.
    pub stack: Stack,
    /// The waiting thread.
    pub thread: Name,
    /// The thread that held or had reserved the lock, if known.
    pub owner: Option<Name>,
}

/// Several waits that began in one slice, were alike, and are within 2% of each other in length.
#[derive(Clone, Debug, PartialEq)]
pub struct LockSum {
    /// The longest of them. Where the sum covers several threads, it names none of them.
    pub longest: LockWait,
    /// How many there were, the longest included.
    pub count: u64,
    /// Their lengths, added up.
    pub total_ns: u64,
}

impl LockWait {
    /// Every name in it.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        [&self.class, &self.thread].into_iter().chain(&self.owner)
    }
}

/// The kinds of [`LockWait`]. The numbers are sent and stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LockKind {
    /// An object's monitor, held by another thread.
    Monitor = 1,
    /// A `java.util.concurrent` lock.
    Park = 2,
    /// The cancellation of another thread's reservation.
    Cancellation = 3,
    /// Parking for work, a condition or a timer. It is not contention.
    Idle = 4,
    /// A virtual thread blocked and could not free its carrier. The same time can also be in a
    /// wait of another kind.
    Pinned = 5,
}

impl LockKind {
    /// The kind with this number.
    pub fn from_id(id: u64) -> Option<Self> {
        [Self::Monitor, Self::Park, Self::Cancellation, Self::Idle, Self::Pinned]
            .into_iter()
            .find(|kind| *kind as u64 == id)
    }

    /// The name that answers show.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Monitor => "monitor",
            Self::Park => "park",
            Self::Cancellation => "cancellation",
            Self::Idle => "idle",
            Self::Pinned => "pinned",
        }
    }
}
