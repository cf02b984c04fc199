//! Copies the live objects out of one page. The collector copies each in turn, but a thread whose
//! barrier meets an object that has no copy yet makes that copy itself.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use heapgauge_model::{TimedEvent, TimedKind};

use super::evacuation::Evacuation;
use super::verify::poison;
use crate::context::Context;
use crate::heap::{Budget, Bump, PerGeneration};
use crate::observe::Counter;
use crate::shared::Shared;

/// The collector polls after this many words of a page.
const STRIDE_WORDS: usize = 2048;

impl Evacuation {
    /// The new address of an object, which the calling thread copies if nobody has.
    #[inline]
    pub fn forward(&self, context: &Context, address: usize) -> usize {
        let rank = self.rank(context.heap(), address);
        self.table.get(rank).unwrap_or_else(|| self.copy_in_barrier(context, address, rank))
    }

    /// The collector's part: copies whatever is left, and releases the page.
    pub fn complete(&self, context: &mut Context, shared: &Shared) {
        if shared.heap.pages.lacks_spare() {
            context.blocking(|| shared.heap.pages.add_spare());
        }
        let evacuators = &shared.gc.destinations.evacuators[self.from];
        for start in self.extent.clone().step_by(STRIDE_WORDS) {
            context.poll();
            self.evacuate(
                context,
                &mut evacuators.lock(),
                start..self.extent.end.min(start + STRIDE_WORDS),
            );
        }
        let is_last = {
            let _no_evacuator_is_reading = evacuators.lock();
            self.table.close()
        };
        if is_last {
            context.count(Counter::ReleasedBytes, shared.heap.bytes_of_pages(1));
            context.blocking(|| self.release(shared));
        }
    }

    fn release(&self, shared: &Shared) {
        poison(shared, self.extent.clone());
        shared.heap.pages.release_memory(shared.heap.page_of(self.extent.start), self.from);
        shared.gc.control.memory_freed();
    }

    #[cold]
    fn copy_in_barrier(&self, context: &Context, address: usize, rank: usize) -> usize {
        if let Some(_page) = self.table.retain()
            && let words = context.heap().layout(address).words()
            && let Some(copy) = self.barrier_space(context, words)
        {
            context.count(Counter::BarrierCopiedObjects, 1);
            return self.copy(context, address, rank, copy);
        }
        self.table.get(rank).unwrap_or_else(|| {
            self.stall(context);
            self.table.get(rank).expect("an evacuated page has forwarded every live object")
        })
    }

    fn barrier_space(&self, context: &Context, words: usize) -> Option<Range<usize>> {
        if context.shared.config.stress.fail_copies {
            return None;
        }
        let barrier_copies =
            &context.shared.gc.destinations.barrier_copies[self.destination.generation()];
        self.space(context, &mut barrier_copies.lock(), words, Budget::Ordinary)
    }

    /// A thread with no room for its one copy evacuates the whole page, which may use the reserve.
    /// The thread cannot wait for the collector to do so: the collector may be stopped at a
    /// safepoint, which in turn is waiting for this thread.
    fn stall(&self, context: &Context) {
        let start = Instant::now();
        let mut bumps = context.shared.gc.destinations.evacuators[self.from].lock();
        self.evacuate(context, &mut bumps, self.extent.clone());
        if self.table.close() {
            context.count(Counter::ReleasedBytes, context.heap().bytes_of_pages(1));
            self.release(&context.shared);
        }
        drop(bumps);
        context.count(Counter::RelocationStalls, 1);
        let events = &context.shared.events;
        events.timed(TimedEvent {
            thread: Some(context.record.name.clone()),
            ..events.since(TimedKind::Stall, "Relocation Stall", start)
        });
    }

    /// Copies the objects that start in `part`. There is no need to retain the page. The page is
    /// closed only under the lock on `bumps`, which the caller holds, and once it is closed every
    /// object has a copy, so the loop reads nothing from it.
    fn evacuate(&self, context: &Context, bumps: &mut PerGeneration<Bump>, part: Range<usize>) {
        let (heap, bump) = (context.heap(), &mut bumps[self.destination.generation()]);
        let first = self.ranks[(part.start - self.extent.start) / 64] as usize;
        for (rank, address) in (first..).zip(heap.marks.ones(part.clone())) {
            if self.table.get(rank).is_none() {
                let words = heap.layout(address).words();
                let copy = self.space(context, bump, words, Budget::Reserve);
                let copy = copy.expect("the address space has room for the reserve");
                if self.copy(context, address, rank, copy.clone()) != copy.start {
                    bump.undo(words);
                }
            }
        }
    }

    #[inline]
    fn space(
        &self,
        context: &Context,
        bump: &mut Bump,
        words: usize,
        budget: Budget,
    ) -> Option<Range<usize>> {
        bump.take(words, words).or_else(|| {
            *bump =
                Bump(context.heap().grow(words, self.destination, budget, context.view.clock)?);
            bump.take(words, words)
        })
    }

    #[inline]
    fn copy(&self, context: &Context, address: usize, rank: usize, copy: Range<usize>) -> usize {
        // Relaxed: the original has not changed since a safepoint, and `publish` releases the copy.
        let original = &context.words[address..address + copy.len()];
        for (from, to) in original.iter().zip(&context.words[copy.clone()]) {
            to.store(from.load(Relaxed), Relaxed);
        }
        let winner = self.table.publish(rank, copy.start);
        if winner == copy.start {
            let bytes = copy.len() as u64 * 8;
            context.count(Counter::RelocatedBytes, bytes);
            if self.from != self.destination.generation() {
                context.count(Counter::PromotedBytes, bytes);
                context.heap().fields(winner).for_each(|field| context.remember_if_young(field));
            }
        }
        winner
    }
}
