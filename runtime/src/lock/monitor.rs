//! Inflated locks, on which threads can sleep.
//!
//! A monitor is found by the index in its object's header, never by the object's address, which
//! changes. Indices are reused after a deflation, so a slow thread can fetch another object's
//! monitor. To rule that out, the thread takes the monitor's mutex, and then checks that the
//! monitor is not deflated and that the header still has its index.

use std::sync::Arc;

use super::word::{LockWord, MAX_MONITORS, State, ThreadId};
use crate::mutator::Global;
use crate::sync::{Condvar, Mutex};

#[derive(Default)]
pub(crate) struct Monitors(Mutex<Indices>);

#[derive(Default)]
struct Indices {
    monitors: Vec<Option<Arc<Monitor>>>,
    free: Vec<usize>,
}

pub(super) struct Monitor {
    /// Keeps the object alive, and tracks its address, so that deflation can write its header.
    pub object: Global,
    ownership: Mutex<Ownership>,
    released: Condvar,
}

pub(super) enum Attempt {
    Taken,
    MustPark {
        owner: ThreadId,
    },
    /// This is not the object's monitor any more.
    Stale,
}

struct Ownership {
    owner: Option<ThreadId>,
    depth: u64,
    /// Threads that are waiting for the lock. They do not look at the header again, so the monitor
    /// must not be deflated while there are any.
    waiters: u32,
    /// Whether anybody has entered since the last round of deflation.
    is_in_use: bool,
    is_deflated: bool,
}

impl Monitors {
    /// Moves a held thin lock into a monitor, and returns false if `word` has changed meanwhile.
    /// The lock's owner finds out when its own compare-and-swap fails.
    pub(super) fn inflate(
        &self,
        object: Global,
        word: LockWord<'_>,
        owner: ThreadId,
        depth: u32,
    ) -> bool {
        let monitor = Arc::new(Monitor {
            object,
            ownership: Mutex::new(Ownership {
                owner: Some(owner),
                depth: depth.into(),
                waiters: 0,
                is_in_use: true,
                is_deflated: false,
            }),
            released: Condvar::default(),
        });
        let mut indices = self.0.lock();
        let index = indices.free.last().copied().unwrap_or(indices.monitors.len());
        assert!(index < MAX_MONITORS, "more than {MAX_MONITORS} locks are inflated at once");
        let is_inflated =
            word.change(State::Thin { owner, depth }, State::Inflated { monitor: index });
        if is_inflated {
            match indices.free.pop() {
                Some(_) => indices.monitors[index] = Some(monitor),
                None => indices.monitors.push(Some(monitor)),
            }
        }
        is_inflated
    }

    pub(super) fn get(&self, index: usize) -> Option<Arc<Monitor>> {
        self.0.lock().monitors[index].clone()
    }

    /// How many threads are waiting for a monitor that is held, all at one moment.
    pub fn blocked_threads(&self) -> usize {
        let monitors: Vec<_> = self.0.lock().monitors.iter().flatten().cloned().collect();
        let ownerships: Vec<_> = monitors.iter().map(|monitor| monitor.ownership.lock()).collect();
        ownerships
            .iter()
            .filter(|ownership| ownership.owner.is_some())
            .map(|ownership| ownership.waiters as usize)
            .sum()
    }

    /// One more than the highest index that has been used.
    pub(super) fn index_limit(&self) -> usize {
        self.0.lock().monitors.len()
    }

    /// Makes the index of a deflated monitor available again.
    pub(super) fn free(&self, index: usize) {
        let mut indices = self.0.lock();
        indices.monitors[index] = None;
        indices.free.push(index);
    }
}

impl Monitor {
    /// Tries to take the lock, given that this monitor was found at `index` after reading `word`.
    pub fn enter(&self, me: ThreadId, word: LockWord<'_>, index: usize) -> Attempt {
        let mut ownership = self.ownership.lock();
        if ownership.is_deflated || word.state() != (State::Inflated { monitor: index }) {
            return Attempt::Stale;
        }
        ownership.is_in_use = true;
        if let Some(owner) = ownership.owner.filter(|&owner| owner != me) {
            ownership.waiters += 1;
            return Attempt::MustPark { owner };
        }
        (ownership.owner, ownership.depth) = (Some(me), ownership.depth + 1);
        Attempt::Taken
    }

    /// Spins and then sleeps until the lock is free, and takes it. The thread must be stopped.
    pub fn park(&self, me: ThreadId) {
        let mut ownership =
            self.released.spin_then_wait(&self.ownership, |ownership| ownership.owner.is_none());
        (ownership.owner, ownership.depth) = (Some(me), 1);
        ownership.waiters -= 1;
    }

    pub fn exit(&self) {
        let mut ownership = self.ownership.lock();
        ownership.depth -= 1;
        if ownership.depth == 0 {
            ownership.owner = None;
            if ownership.waiters > 0 {
                drop(ownership);
                self.released.notify_one();
            }
        }
    }

    /// Makes the lock thin again, unless somebody has used it since the last call.
    pub fn deflate(&self, word: LockWord<'_>, index: usize) -> bool {
        let mut ownership = self.ownership.lock();
        let was_in_use = std::mem::take(&mut ownership.is_in_use);
        let is_idle = !was_in_use && ownership.owner.is_none() && ownership.waiters == 0;
        ownership.is_deflated =
            is_idle && word.change(State::Inflated { monitor: index }, State::Free);
        ownership.is_deflated
    }
}
