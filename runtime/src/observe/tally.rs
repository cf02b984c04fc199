//! What a thread's profiler passes to the observer.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use heapgauge_model::{Name, Stack};

use crate::lock::ThreadId;

/// One thread's samples of one site and stack. They all have the same weight, so they are counted
/// rather than queued, and no rate of sampling can overflow a queue.
pub(crate) struct Tally {
    pub thread_id: ThreadId,
    pub thread: Name,
    pub stack: Stack,
    pub site: usize,
    pub samples: AtomicU64,
}

impl Tally {
    /// Only its own thread counts, so no atomic addition is needed.
    pub fn count(&self) {
        self.samples.store(self.samples.load(Relaxed) + 1, Relaxed);
    }
}

/// What a profiler tells the observer.
pub(crate) enum Sampled {
    /// A tally to watch from now on.
    Tally(Arc<Tally>),
    /// An object did not fit its TLAB. `tlab_bytes` is the size of the new one, if it opened one.
    Overflow { tally: Arc<Tally>, time_ns: i64, tlab_bytes: u32 },
    /// A cycle has taken a thread's TLAB away.
    Retired { time_ns: i64 },
}
