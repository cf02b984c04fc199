//! What any thread needs in order to touch the heap, be it a mutator or a collector.

use std::cell::RefCell;
use std::sync::Arc;

use crate::gc::View;
use crate::heap::{Colour, Generation, Heap, PageTraps, PerGeneration, TagSet};
use crate::observe::Counter;
use crate::os::MaskedWords;
use crate::shared::Shared;
use crate::threads::{Role, ThreadRecord};
use crate::{Error, Sampler};

/// A thread's membership of the runtime. The thread is running, except within [`Self::blocking`].
pub(crate) struct Context {
    // The barrier's fast path reads these copies rather than chase pointers to the originals.
    pub words: MaskedWords,
    pub good_tags: TagSet,
    pub page_traps: PageTraps,
    pub colour_traps: [u8; Colour::COUNT],

    pub view: Arc<View>,
    /// Objects that this thread's barrier has found, and that the markers have yet to hear of.
    pub found: PerGeneration<RefCell<Vec<usize>>>,
    pub record: Arc<ThreadRecord>,
    pub shared: Arc<Shared>,
}

impl Context {
    pub fn join(shared: &Arc<Shared>, name: &str, role: Role) -> Result<Self, Error> {
        let mut context = Self {
            words: shared.heap.words.clone(),
            page_traps: shared.heap.page_traps.clone(),
            good_tags: TagSet::default(),
            colour_traps: [0; Colour::COUNT],
            view: Arc::default(),
            found: PerGeneration::default(),
            record: shared.threads.join(name, role)?,
            shared: shared.clone(),
        };
        context.resume();
        Ok(context)
    }

    #[inline]
    pub fn heap(&self) -> &Heap {
        &self.shared.heap
    }

    #[inline]
    pub fn count(&self, counter: Counter, amount: u64) {
        self.record.counters.add(counter, amount);
    }

    /// Stops here if another thread wants that. Any object may move.
    #[inline]
    pub fn poll(&mut self) {
        if self.record.gate.is_wanted() {
            self.blocking(|| ());
        }
    }

    /// Runs `wait` in the stopped state, so that no safepoint waits for it. Any object may move.
    pub fn blocking<R>(&mut self, wait: impl FnOnce() -> R) -> R {
        self.stop();
        let result = wait();
        self.resume();
        result
    }

    /// Stops the thread, after handing the markers everything that its barrier has found. A pause
    /// can therefore tell from the queues alone whether a mark is over.
    pub fn stop(&self) {
        for generation in Generation::BOTH {
            self.shared.gc.mark_queues[generation].flush(&mut self.found[generation].borrow_mut());
        }
        self.record.gate.stop();
    }

    pub fn resume(&mut self) {
        self.record.gate.resume();
        self.view = self.shared.gc.view.lock().clone();
        (self.good_tags, self.colour_traps) = (self.view.good_tags(), self.view.colour_traps());
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.stop();
        // Only the `tlab` sampler collects the final byte counts. Under any other sampler they
        // would pile up in the registry for ever.
        let last_bytes = (self.shared.config.sampler == Some(Sampler::Tlab))
            .then(|| self.record.counters.allocated_bytes(&self.heap().sites));
        self.shared.threads.leave(&self.record, last_bytes);
    }
}
