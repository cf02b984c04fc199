//! Time that threads spent waiting for locks.

use crate::{Name, Stack, TimedEvent, TimedKind};

/// One wait by one thread: the [`TimedEvent`] of a lock, with only the fields that it needs.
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

impl From<LockWait> for TimedEvent {
    fn from(wait: LockWait) -> Self {
        let LockWait { kind, start_ns, duration_ns, class, stack, thread, owner } = wait;
        let event = Self::new(kind.into(), class, start_ns, duration_ns);
        Self { stack: Some(stack), thread: Some(thread), owner, ..event }
    }
}

/// The kinds of [`LockWait`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LockKind {
    /// An object's monitor, held by another thread.
    Monitor,
    /// A `java.util.concurrent` lock.
    Park,
    /// The cancellation of another thread's reservation.
    Cancellation,
    /// Parking for work, a condition or a timer. It is not contention.
    Idle,
    /// A virtual thread blocked and could not free its carrier. The same time can also be in a
    /// wait of another kind.
    Pinned,
    /// A semaphore, or a pooled resource such as a connection.
    Pool,
}

impl From<LockKind> for TimedKind {
    fn from(kind: LockKind) -> Self {
        match kind {
            LockKind::Monitor => Self::Monitor,
            LockKind::Park => Self::Park,
            LockKind::Cancellation => Self::Cancellation,
            LockKind::Idle => Self::Idle,
            LockKind::Pinned => Self::Pinned,
            LockKind::Pool => Self::Pool,
        }
    }
}
