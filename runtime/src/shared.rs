//! The state that a runtime's threads have in common.
//!
//! Imports run one way. The types that `Shared` holds know nothing of it or of a `Context`. A
//! `Context` gives one thread its access to them, and the code that works on the heap takes that.

use heapgauge_model::{TimedEvent, TimedKind};

use crate::gc::Collector;
use crate::heap::Heap;
use crate::lock::Monitors;
use crate::observe::{Events, Followed};
use crate::sync::{Mutex, StopSignal};
use crate::threads::Registry;
use crate::trimmer::Trimmer;
use crate::{Config, Error};

pub(crate) struct Shared {
    pub config: Config,
    pub heap: Heap,
    pub gc: Collector,
    pub threads: Registry,
    pub monitors: Monitors,
    /// Held by the one thread that is cancelling a lock reservation.
    pub cancellation: Mutex<()>,
    pub followed: Followed,
    pub trimmer: Trimmer,
    pub events: Events,
    pub stop: StopSignal,
}

impl Shared {
    pub fn new(config: Config, events: Events) -> Result<Self, Error> {
        let heap =
            Heap::new(config.heap_bytes as usize, config.page_bytes()).map_err(Error::Memory)?;
        if config.pretouch {
            heap.pages.pretouch();
        }
        Ok(Self {
            gc: Collector::new(&heap, &config),
            threads: Registry::default(),
            monitors: Monitors::default(),
            cancellation: Mutex::default(),
            followed: Followed::default(),
            trimmer: Trimmer::default(),
            stop: StopSignal::default(),
            config,
            heap,
            events,
        })
    }

    /// Runs `operation` with every thread stopped, and describes the stop. The caller must be
    /// stopped itself.
    pub fn safepoint<R>(
        &self,
        kind: TimedKind,
        name: &str,
        operation: impl FnOnce() -> R,
    ) -> (R, TimedEvent) {
        let _no_trim = self.trimmer.suspend("safepoint");
        let (result, times) = self.threads.safepoint(operation);
        let time_to_safepoint_ns = Some((times.reached - times.requested).as_nanos() as u64);
        let event = self.events.between(kind, name, times.reached, times.ended);
        (result, TimedEvent { time_to_safepoint_ns, ..event })
    }
}
