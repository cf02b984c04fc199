//! A mutator's private state, and what it does around a stop.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::handles::{Global, Local};
use super::tlab::Tlab;
use crate::heap::{Colour, Generation, Object, Slot, Stored};
use crate::observe::Profiler;
use crate::os::Words;
use crate::threads::{Context, MAX_LOCALS};

pub(crate) struct Thread {
    pub context: Context,
    pub(super) tlab: Tlab,
    /// The colour of new objects.
    pub(super) colour: Colour,
    pub(super) runtime: u32,
    /// While the thread runs these are all good, so reading one needs no barrier.
    locals: Words,
    pub(super) local_count: Cell<usize>,
    pub profiler: Profiler,
}

impl Thread {
    pub fn new(context: Context) -> Self {
        Self {
            tlab: Tlab::new(context.heap()),
            colour: context.view.good_colour(Generation::Young),
            runtime: context.heap().sites.runtime,
            locals: context.record.locals.clone(),
            local_count: Cell::new(0),
            profiler: Profiler::new(&context),
            context,
        }
    }

    #[inline]
    pub fn push_local(&self, object: Option<Object>) -> usize {
        let index = self.local_count.get();
        let Some(word) = self.locals.get(index) else {
            panic!("a thread can have {MAX_LOCALS} local handles; drop some with an inner scope");
        };
        Slot(word).store(object);
        self.local_count.set(index + 1);
        index
    }

    #[inline]
    pub fn local(&self, index: usize) -> Option<Object> {
        Slot(&self.locals[index]).load().map(Stored::assume_good)
    }

    #[inline]
    pub fn set_local(&self, index: usize, object: Option<Object>) {
        Slot(&self.locals[index]).store(object);
    }

    #[inline]
    pub fn object(&self, local: Local<'_>) -> Object {
        self.local(local.0).expect("a local handle is never null")
    }

    #[inline]
    pub fn poll(&mut self) {
        if self.context.record.gate.is_wanted() {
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
        self.context.record.locals_in_use.store(self.local_count.get(), Ordering::Release);
        self.context.stop();
        let _stopped = Stopped(self);
        wait()
    }

    /// A safepoint does no work for any one thread. Each catches up here, in its own time.
    fn resume(&mut self) {
        let before = self.context.view.clone();
        self.context.resume();
        let view = &self.context.view;
        if Arc::ptr_eq(&before, view) {
            return;
        }
        self.colour = view.good_colour(Generation::Young);
        if view.clock != before.clock {
            // The mark would not see objects put in a page from before it began.
            let cycles = view.clock - before.clock;
            self.retire_tlab();
            self.tlab.resize(self.context.heap(), cycles);
            self.profiler.tlab_retired(&self.context);
        }
        for word in &self.locals[..self.local_count.get()] {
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
