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
}

impl LockKind {
    /// The kind with this number.
    pub fn from_id(id: u64) -> Option<Self> {
        [Self::Monitor, Self::Park, Self::Cancellation, Self::Idle]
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
        }
    }
}
