//! Returns free native memory to the operating system, at moments when that gets in nobody's way.
//!
//! glibc keeps the holes that a spike of `malloc` leaves behind. A trim locks each arena in turn
//! and cannot be interrupted, so it has a thread of its own and does not start while suspended.

use std::time::{Duration, Instant};

use heapgauge_model::{MemoryChange, TimedEvent, TimedKind};

use crate::observe::Events;
use crate::os::{malloc, process};
use crate::sync::{AtomicU64, Condvar, Mutex, Ordering, StopSignal};

#[derive(Default)]
pub(crate) struct Trimmer {
    /// The reason for each suspension in force.
    suspensions: Mutex<Vec<&'static str>>,
    resumed: Condvar,
    pub trims: AtomicU64,
    /// Trims that fell due during a suspension.
    pub deferrals: AtomicU64,
}

impl Trimmer {
    /// Keeps any trim from starting until the guard is dropped. It never waits for a running one.
    pub fn suspend(&self, reason: &'static str) -> Suspension<'_> {
        self.suspensions.lock().push(reason);
        Suspension { trimmer: self, reason }
    }

    /// The body of the trimmer's thread.
    pub fn run(&self, interval: Duration, stop: &StopSignal, events: &Events) {
        while stop.sleep(interval) {
            // The footprint is read before the check for suspensions. Reading it is slow, and
            // between the check and the trim it would give a safepoint time to begin.
            let before = footprint();
            let (cause, before) = match self.await_turn() {
                Some(reason) => (format!("Interval, deferred by {reason}"), footprint()),
                None => ("Interval".into(), before),
            };
            let start = Instant::now();
            malloc::trim();
            let event = events.since(TimedKind::Trim, "malloc_trim", start);
            let memory = (before.zip(footprint()))
                .map(|(before_bytes, after_bytes)| MemoryChange { before_bytes, after_bytes });
            self.trims.fetch_add(1, Ordering::Relaxed);
            events.timed(TimedEvent { memory, cause: Some(cause.as_str().into()), ..event });
        }
    }

    /// Waits until nothing suspends trimming, and returns what did.
    fn await_turn(&self) -> Option<&'static str> {
        let suspensions = self.suspensions.lock();
        let reason = *suspensions.first()?;
        self.deferrals.fetch_add(1, Ordering::Relaxed);
        drop(self.resumed.wait_until(suspensions, Vec::is_empty));
        Some(reason)
    }
}

pub(crate) struct Suspension<'a> {
    trimmer: &'a Trimmer,
    reason: &'static str,
}

impl Drop for Suspension<'_> {
    fn drop(&mut self) {
        let mut suspensions = self.trimmer.suspensions.lock();
        if let Some(place) = suspensions.iter().rposition(|&reason| reason == self.reason) {
            suspensions.remove(place);
        }
        self.trimmer.resumed.notify_one();
    }
}

/// The process's RSS plus swap. Without swap, a trim of swapped-out holes would seem to have done
/// nothing.
fn footprint() -> Option<u64> {
    process::memory().map(|memory| memory.resident_bytes + memory.swapped_bytes)
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_due_trim_waits_for_the_last_of_nested_suspensions_and_names_the_first() {
        let (trimmer, stop, (events, inbox)) =
            (Trimmer::default(), StopSignal::default(), Events::new());
        let (outer, inner) = (trimmer.suspend("safepoint"), trimmer.suspend("monitor deflation"));
        let resumed_ns = thread::scope(|scope| {
            scope.spawn(|| trimmer.run(Duration::ZERO, &stop, &events));
            while trimmer.deferrals.load(Ordering::Relaxed) + trimmer.trims.load(Ordering::Relaxed)
                == 0
            {
                thread::yield_now();
            }
            stop.raise();
            drop(outer);
            (0..1000).for_each(|_| thread::yield_now());
            let resumed_ns = events.now_ns();
            drop(inner);
            resumed_ns
        });
        let trims: Vec<_> = inbox.timed.take().collect();
        assert_eq!(trims.len(), 1);
        assert!(trims[0].start_ns >= resumed_ns);
        assert_eq!(trims[0].cause, Some("Interval, deferred by safepoint".into()));
    }
}
