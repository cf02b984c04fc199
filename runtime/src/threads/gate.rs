//! Stops one thread at a point where it holds no direct reference.
//!
//! A thread is *running* or *stopped*. It stops when it blocks, and when a poll finds that it is
//! wanted. While anybody holds its gate it cannot run again. Safepoints, checkpoints and the
//! cancellation of a lock reservation are all built from this.
//!
//! The gate's mutex gives the memory ordering. A holder sees everything that the thread wrote
//! before it stopped, and the thread sees everything that the holder wrote once it resumes.

use crate::sync::{AtomicBool, Condvar, Mutex, Ordering};

/// A new gate's thread is stopped.
#[derive(Default)]
pub(crate) struct Gate {
    /// Written under the mutex. Relaxed is enough for polls, which only need to see it soon.
    wanted: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    running: bool,
    holds: u32,
    stops: u64,
}

impl Gate {
    /// The poll: whether the thread should [`stop`](Self::stop) and [`resume`](Self::resume).
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.wanted.load(Ordering::Relaxed)
    }

    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.running = false;
        state.stops += 1;
        drop(state);
        if self.is_wanted() {
            self.changed.notify_all();
        }
    }

    /// Waits until nobody holds the gate.
    pub fn resume(&self) {
        let mut state = self.changed.spin_then_wait(&self.state, |state| state.holds == 0);
        state.running = true;
        self.wanted.store(false, Ordering::Relaxed);
    }

    /// Asks the thread to stop, and keeps it stopped until the hold is dropped.
    pub fn hold(&self) -> Hold<'_> {
        let mut state = self.state.lock();
        state.holds += 1;
        self.wanted.store(true, Ordering::Relaxed);
        Hold(self)
    }

    /// Asks the thread to stop once, and carry on.
    pub fn ask_to_pass(&self) -> Pass<'_> {
        let state = self.state.lock();
        self.wanted.store(true, Ordering::Relaxed);
        Pass { gate: self, stops: state.stops + u64::from(state.running) }
    }
}

pub(crate) struct Hold<'a>(&'a Gate);

impl Hold<'_> {
    /// Waits until the thread has stopped.
    pub fn wait(&self) {
        drop(self.0.changed.spin_then_wait(&self.0.state, |state| !state.running));
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.state.lock().holds -= 1;
        self.0.changed.notify_all();
    }
}

pub(crate) struct Pass<'a> {
    gate: &'a Gate,
    stops: u64,
}

impl Pass<'_> {
    /// Waits until the thread has been stopped at some moment since it was asked.
    pub fn wait(self) {
        let Self { gate, stops } = self;
        drop(gate.changed.spin_then_wait(&gate.state, |state| state.stops >= stops));
    }
}
