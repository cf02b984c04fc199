//! Objects on their way from other threads to a marker, and the rule for when a mark is over.

use crate::sync::Mutex;

#[derive(Default)]
pub(crate) struct MarkQueue(Mutex<Vec<Vec<usize>>>);

impl MarkQueue {
    /// Hands over what a thread has found. Every thread does this before it stops.
    pub fn flush(&self, found: &mut Vec<usize>) {
        if !found.is_empty() {
            self.0.lock().push(std::mem::take(found));
        }
    }

    pub fn pop(&self) -> Option<Vec<usize>> {
        self.0.lock().pop()
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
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

/// An empty queue does not mean that the mark is over: a thread may have healed a slot, so that the
/// marker skips it, and still hold the object in its buffer. Only a safepoint can rule that out.
/// Checkpoints make it likely to succeed, and if it fails the work is done outside it.
pub(crate) fn mark_to_completion(marking: &mut impl Marking) {
    loop {
        marking.drain();
        marking.checkpoint();
        if !marking.drain() && marking.try_end() {
            return;
        }
    }
}
