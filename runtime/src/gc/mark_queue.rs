//! Objects on their way to a generation's markers, and the rule for when a mark is over.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::sync::{Condvar, Mutex};

/// Batches of addresses: from the barriers of other threads, and from markers with work to spare.
#[derive(Default)]
pub(crate) struct MarkQueue {
    state: Mutex<State>,
    changed: Condvar,
    /// Whether a marker is waiting and there is no batch for it. Relaxed is enough, since a stale
    /// value only makes a marker share its work a little early or late.
    is_wanted: AtomicBool,
}

#[derive(Default)]
struct State {
    batches: Vec<Vec<usize>>,
    /// The assistants that have taken a batch, and may still hold unmarked objects.
    busy: usize,
    /// The markers that are waiting for a batch, the collector thread included.
    waiting: usize,
    /// Whether an assistant has finished a batch since the collector thread last asked.
    was_assisted: bool,
    is_closed: bool,
}

/// An assistant holds this while it has work. The mark cannot end meanwhile.
pub(crate) struct Busy<'a>(&'a MarkQueue);

impl MarkQueue {
    /// Hands over what a thread has found. Every thread does this before it stops.
    pub fn flush(&self, found: &mut Vec<usize>) {
        if !found.is_empty() {
            self.change(|state| state.batches.push(std::mem::take(found)));
        }
    }

    /// Whether a marker with work to spare should share it.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.is_wanted.load(Ordering::Relaxed)
    }

    /// For the collector thread: the next batch. With the queue empty this waits for the busy
    /// assistants, which may still share work, and gives `None` once they are all idle.
    pub fn next_batch(&self) -> Option<Vec<usize>> {
        self.wait(|state| state.busy == 0, |state| state.batches.pop())
    }

    /// For an assistant: waits for a batch, and gives `None` when the runtime ends.
    pub fn await_batch(&self) -> Option<(Vec<usize>, Busy<'_>)> {
        let take = |state: &mut State| state.batches.pop().inspect(|_| state.busy += 1);
        self.wait(|state| state.is_closed, take).map(|batch| (batch, Busy(self)))
    }

    /// Whether no batch is queued, and no assistant is working on one.
    pub fn is_empty(&self) -> bool {
        let state = self.state.lock();
        state.batches.is_empty() && state.busy == 0
    }

    /// Whether an assistant has finished a batch since the last call.
    pub fn take_was_assisted(&self) -> bool {
        std::mem::take(&mut self.state.lock().was_assisted)
    }

    /// Lets the assistants end.
    pub fn close(&self) {
        self.change(|state| state.is_closed = true);
    }

    fn wait<R>(&self, gives_up: impl Fn(&State) -> bool, take: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        state.waiting += 1;
        self.update_hint(&state);
        state =
            self.changed.wait_until(state, |state| !state.batches.is_empty() || gives_up(state));
        state.waiting -= 1;
        let taken = take(&mut state);
        self.update_hint(&state);
        taken
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        self.update_hint(&state);
        if state.waiting > 0 {
            self.changed.notify_all();
        }
    }

    fn update_hint(&self, state: &State) {
        self.is_wanted.store(state.waiting > state.batches.len(), Ordering::Relaxed);
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.change(|state| {
            state.busy -= 1;
            state.was_assisted = true;
        });
    }
}

/// The steps of a mark, which [`mark_to_completion`] puts in order.
pub(crate) trait Marking {
    /// Marks everything that is queued or reachable from it, and returns whether there was any.
    fn drain(&mut self) -> bool;

    /// Makes every thread flush, without stopping them together.
    fn checkpoint(&mut self);

    /// Stops every thread, and ends the mark if the queue is still empty.
    fn try_end(&mut self) -> bool;
}

/// Marks until nothing is left.
///
/// An empty queue does not mean that the mark is over. A thread may have healed a slot, which the
/// marker then skips, and still hold the object in its own buffer. Only a safepoint can rule that
/// out. A checkpoint first empties the buffers, so that the safepoint seldom finds work. If the
/// safepoint does find some, the pause ends and marking goes on concurrently.
pub(crate) fn mark_to_completion(marking: &mut impl Marking) {
    loop {
        marking.drain();
        marking.checkpoint();
        if !marking.drain() && marking.try_end() {
            return;
        }
    }
}
