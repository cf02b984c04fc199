//! The primitives that threads coordinate with.
//!
//! `tests/loom` compiles the protocol modules against its own copy of this module, so what it
//! explores is the code that ships.

pub(crate) use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
pub(crate) use std::thread::yield_now;

use std::sync::{self, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const LONGEST_SPIN: Duration = Duration::from_micros(50);

/// A mutex that ignores poisoning: no code of the runtime's users runs while one is held.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Condvar(sync::Condvar);

impl Condvar {
    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    /// For a wait that usually ends in microseconds. A thread that sleeps through it may lose its
    /// processor, and not get one back for milliseconds.
    pub fn spin_then_wait<'a, T>(
        &self,
        mutex: &'a Mutex<T>,
        mut ready: impl FnMut(&T) -> bool,
    ) -> MutexGuard<'a, T> {
        let mut start = None;
        loop {
            let guard = mutex.lock();
            if ready(&guard) || start.get_or_insert_with(Instant::now).elapsed() > LONGEST_SPIN {
                return self.wait_until(guard, ready);
            }
            drop(guard);
            (0..16).for_each(|_| std::hint::spin_loop());
        }
    }

    pub fn wait_until<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        mut ready: impl FnMut(&T) -> bool,
    ) -> MutexGuard<'a, T> {
        self.0.wait_while(guard, |state| !ready(state)).unwrap_or_else(PoisonError::into_inner)
    }
}

/// Tells threads that sleep between rounds of work to stop.
#[derive(Debug, Default)]
pub(crate) struct StopSignal {
    raised: AtomicBool,
    sleepers: Mutex<()>,
    wake: Condvar,
}

impl StopSignal {
    pub fn raise(&self) {
        // Relaxed: the flag carries no data, and the mutex keeps a sleeper from missing it.
        self.raised.store(true, Ordering::Relaxed);
        let _sleepers = self.sleepers.lock();
        self.wake.notify_all();
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.raised.load(Ordering::Relaxed)
    }

    /// Sleeps, and returns whether to carry on.
    pub fn sleep(&self, duration: Duration) -> bool {
        drop(self.wake.0.wait_timeout_while(self.sleepers.lock(), duration, |_| !self.is_raised()));
        !self.is_raised()
    }
}

/// Busy-waits for a few microseconds at most, which is cheaper than a sleep that ends at once.
pub(crate) fn spin_until(mut ready: impl FnMut() -> bool) -> bool {
    (0..200).any(|_| {
        std::hint::spin_loop();
        ready()
    })
}
