//! Shares the spool between the sources' threads and the sending thread, and wakes each side when
//! the other has changed the spool.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;

use crate::spool::Spool;

pub(crate) struct Outbox {
    spool: Mutex<Spool>,
    added: Notify,
    removed: Condvar,
    failure: Mutex<Option<String>>,
}

impl Outbox {
    pub(crate) fn new(spool: Spool) -> Self {
        let (added, removed, failure) = Default::default();
        Self { spool: Mutex::new(spool), added, removed, failure }
    }

    pub(crate) fn spool(&self) -> MutexGuard<'_, Spool> {
        self.spool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the spool in a way that adds a batch, and wakes the sending thread.
    pub(crate) fn add<T>(&self, change: impl FnOnce(&mut Spool) -> T) -> T {
        let result = change(&mut self.spool());
        self.added.notify_one();
        result
    }

    /// Completes after an [`Self::add`], even one made just before the call.
    pub(crate) async fn added(&self) {
        self.added.notified().await;
    }

    /// Changes the spool in a way that may remove a batch, and wakes those in [`Self::wait_until`].
    pub(crate) fn remove<T>(&self, change: impl FnOnce(&mut Spool) -> T) -> T {
        let result = change(&mut self.spool());
        self.removed.notify_all();
        result
    }

    /// Waits until `ready` is true of the spool, and returns false if `timeout` passes first.
    pub(crate) fn wait_until(&self, timeout: Duration, ready: impl Fn(&Spool) -> bool) -> bool {
        let waited = self.removed.wait_timeout_while(self.spool(), timeout, |spool| !ready(spool));
        ready(&waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    /// Why the server cannot be reached at present.
    pub(crate) fn failure(&self) -> Option<String> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Replaces [`Self::failure`], and returns whether the new value differs from the old.
    pub(crate) fn set_failure(&self, failure: Option<&str>) -> bool {
        let mut current = self.failure.lock().unwrap_or_else(PoisonError::into_inner);
        let changed = current.as_deref() != failure;
        *current = failure.map(str::to_owned);
        changed
    }
}
