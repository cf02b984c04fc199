//! The runtime's own account of a run.

use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use super::counters::Counter::*;
use crate::shared::Shared;

/// Counters that are kept apart from the events, and so can be used to check them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// Objects allocated in the heap.
    pub objects_allocated: u64,
    /// Their size, headers included.
    pub bytes_allocated: u64,
    /// Objects that escape analysis kept out of the heap.
    pub objects_scalar_replaced: u64,
    /// Times that a collector stopped every thread.
    pub gc_pauses: u64,
    /// Young cycles.
    pub young_cycles: u64,
    /// Old cycles.
    pub old_cycles: u64,
    /// Times that a thread waited for memory, to allocate or to move an object.
    pub stalls: u64,
    /// Allocations that failed.
    pub heap_full_errors: u64,
    /// The most memory that the heap's pages took at once.
    pub peak_heap_bytes: u64,
    /// Times that a thread found a lock held by another.
    pub lock_waits: u64,
    /// Lock reservations that were cancelled.
    pub lock_cancellations: u64,
    /// Threads that are waiting for a lock. At the end of a run, they are deadlocked.
    pub blocked_threads: u64,
    /// Trims of the native heap.
    pub trims: u64,
    /// Events that were dropped because nobody drained them in time.
    pub dropped_events: u64,
}

impl Totals {
    pub(crate) fn of(shared: &Shared) -> Self {
        let (counts, heap) = (shared.threads.counts(), &shared.heap);
        let bytes =
            heap.sites.iter().map(|(site, info)| counts.objects[site] * info.layout.bytes());
        Self {
            objects_allocated: counts.objects.iter().sum(),
            bytes_allocated: bytes.sum(),
            objects_scalar_replaced: counts.replaced.iter().sum(),
            gc_pauses: counts[Pauses],
            young_cycles: counts[YoungCycles],
            old_cycles: counts[OldCycles],
            stalls: counts[AllocationStalls] + counts[RelocationStalls],
            heap_full_errors: counts[HeapFullErrors],
            peak_heap_bytes: heap.bytes_of_pages(heap.pages.usage().peak),
            lock_waits: counts[LockWaits],
            lock_cancellations: counts[Cancellations],
            blocked_threads: shared.monitors.blocked_threads() as u64,
            trims: shared.trimmer.trims.load(Relaxed),
            dropped_events: shared.events.dropped(),
        }
    }
}
