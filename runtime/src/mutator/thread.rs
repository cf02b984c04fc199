//! A mutator's private state, and what it does around a stop.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::handles::Global;
use super::tlab::Tlab;
use crate::context::Context;
use crate::heap::{Generation, Object, RuntimeId, Slot, Tag};
use crate::lock::ThreadId;
use crate::observe::Profiler;

pub(crate) struct Thread {
    pub context: Context,
    pub id: ThreadId,
    pub(super) tlab: Tlab,
    /// The tag of references to new objects.
    pub(super) tag: Tag,
    pub(super) runtime: RuntimeId,
    /// How many local handles are in use. It is current only after `Mutator::stoppable` has set it.
    pub(super) local_count: usize,
    pub profiler: Profiler,
}

impl Thread {
    pub fn new(context: Context) -> Self {
        Self {
            id: context.record.id,
            tlab: Tlab::new(context.heap()),
            tag: context.view.good_tag(Generation::Young),
            runtime: context.heap().sites.runtime,
            local_count: 0,
            profiler: Profiler::new(&context),
            context,
        }
    }

    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.context.record.gate.is_wanted()
    }

    pub fn poll(&mut self) {
        if self.is_wanted() {
            self.blocking(|| ());
        }
    }

    /// Runs `wait` in the stopped state. Any object may move.
    #[inline(never)]
    pub fn blocking<R>(&mut self, wait: impl FnOnce() -> R) -> R {
        /// Resumes even if `wait` panics, since unwinding releases locks and so touches the heap.
        struct Stopped<'a>(&'a mut Thread);
        impl Drop for Stopped<'_> {
            fn drop(&mut self) {
                self.0.resume();
            }
        }
        self.context.heap().seal(self.tlab.unused());
        // Release pairs with `ThreadRecord::roots`.
        self.context.record.locals_in_use.store(self.local_count, Ordering::Release);
        self.context.stop();
        let _stopped = Stopped(self);
        wait()
    }

    /// Runs again, and catches up with any pause that has happened. Each thread retires its own
    /// TLAB and heals its own locals here, so that a pause does not grow with the number of
    /// threads' roots.
    fn resume(&mut self) {
        let before = self.context.view.clone();
        self.context.resume();
        let view = &self.context.view;
        if Arc::ptr_eq(&before, view) {
            return;
        }
        self.tag = view.good_tag(Generation::Young);
        if view.clock != before.clock {
            // A mark has started, and may free the TLAB's page. It would take any object that is
            // allocated there from now on for garbage, so the thread needs a new TLAB.
            let cycles = view.clock - before.clock;
            self.retire_tlab();
            self.tlab.resize(self.context.heap(), cycles);
            self.profiler.tlab_retired(&self.context);
        }
        for word in &self.context.record.locals[..self.local_count] {
            self.context.load(Slot(word));
        }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.context.heap().seal(self.tlab.unused());
        self.context.record.locals_in_use.store(0, Ordering::Release);
        self.retire_tlab();
    }
}

impl Context {
    #[inline]
    pub fn load_global(&self, global: &Global) -> Object {
        self.load(global.0.slot(&self.heap().globals)).expect("a global handle is never null")
    }
}
