//! One collection. Both generations run the same phases, each on a thread of its own.

use std::mem;
use std::sync::Arc;
use std::time::Instant;

use heapgauge_model::{MemoryChange, TimedEvent, TimedKind};

use super::control::{Cause, Order};
use super::mark_queue::{Marking, mark_to_completion};
use super::marker::Marker;
use super::relocation_set::RelocationSet;
use super::selection::{Candidate, select};
use super::view::{Phase, View};
use super::{verify, weak};
use crate::context::Context;
use crate::heap::Generation::{self, Old, Young};
use crate::heap::{Bump, Page, Space};
use crate::observe::Counter;
use crate::shared::Shared;

/// The body of a generation's collector thread.
pub(crate) fn collect_forever(mut context: Context, generation: Generation) {
    let shared = context.shared.clone();
    while let Some(order) = context.blocking(|| shared.gc.control.next_order(generation)) {
        let marker = Marker::new(&shared, generation);
        Cycle { context: &mut context, shared: &shared, generation, order, marker }.run();
    }
    shared.gc.mark_queues[generation].close();
}

struct Cycle<'a> {
    context: &'a mut Context,
    shared: &'a Shared,
    generation: Generation,
    order: Order,
    marker: Marker,
}

impl Cycle<'_> {
    fn run(mut self) {
        let (start, before_bytes) = (Instant::now(), self.shared.heap.used_bytes());
        let pages = match self.generation {
            Young => self.pause_mark_start(),
            Old => mem::take(&mut self.order.pages),
        };
        self.concurrently("Mark", Self::mark);
        self.concurrently("Clear Weak", Self::clear_weak);
        let survivor_bytes = self.survivor_bytes(&pages);
        let set = self.concurrently("Select", |cycle| cycle.select(pages));
        self.pause_relocate_start(&set);
        self.concurrently("Relocate", |cycle| set.relocate(cycle.context));
        self.finish(start, before_bytes, survivor_bytes);
    }

    /// Starts the young mark, and the old one with it if that is due. Returns the young pages.
    fn pause_mark_start(&mut self) -> Vec<Page> {
        let (shared, with_old) = (self.shared, self.order.with_old);
        let (young, old) = self.pause("Mark Start", |view| {
            view.clock += 1;
            view.started_ns = shared.events.now_ns();
            *shared.heap.eden.lock() = Bump::default();
            let young = start_mark(shared, view, Young);
            (young, with_old.map(|cause| (cause, start_mark(shared, view, Old))))
        });
        if let Some((cause, pages)) = old {
            shared.gc.control.start_old(cause, pages);
        }
        young
    }

    fn mark(&mut self) {
        let shared = self.shared;
        if self.generation == Young {
            self.marker.scan_roots(self.context, shared);
            self.marker.scan_remembered(self.context, shared);
        } else {
            self.drain();
            self.context.blocking(|| shared.gc.control.await_old_roots());
        }
        mark_to_completion(self);
        self.marker.add_assisted_words(shared);
    }

    fn clear_weak(&mut self) {
        weak::clear_dead(self.context, self.shared, self.generation);
        let marked_bytes = self.marker.live_words.iter().sum::<usize>() as u64 * 8;
        let Shared { followed, events, .. } = self.shared;
        let old_mark = self.order.with_old.map(|_| (self.context.view.started_ns, marked_bytes));
        let generation = self.generation;
        self.context.blocking(|| match generation {
            Young => followed.young_swept(old_mark),
            Old => followed.old_swept(events.now_ns(), marked_bytes),
        });
        if self.order.with_old.is_some() {
            self.shared.gc.control.hand_over_old_roots();
        }
    }

    fn select(&mut self, pages: Vec<Page>) -> Arc<RelocationSet> {
        let (heap, generation) = (&self.shared.heap, self.generation);
        // The mark has remapped every reference that the last relocation left stale, so the
        // addresses of that relocation's pages can be reused.
        let remapped = self.context.view.generations[generation].relocation.clone();
        self.context.blocking(|| remapped.recycle(heap, generation));

        let live_words = &self.marker.live_words;
        let candidates =
            pages.into_iter().map(|page| Candidate { live_words: live_words[page.index], page });
        let promote_all = self.promotes_all();
        let moves = select(self.context, self.shared, candidates.collect(), promote_all);
        Arc::new(RelocationSet::new(heap, generation, moves))
    }

    fn promotes_all(&self) -> bool {
        self.order.with_old.is_some_and(Cause::is_urgent)
    }

    /// The size of the marked objects that will still be young after this cycle.
    fn survivor_bytes(&self, pages: &[Page]) -> u64 {
        let staying = pages.iter().filter(|page| page.space == Space::Eden && !self.promotes_all());
        staying.map(|page| self.marker.live_words[page.index] as u64 * 8).sum()
    }

    fn pause_relocate_start(&mut self, set: &Arc<RelocationSet>) {
        let generation = self.generation;
        self.pause("Relocate Start", |view| {
            view.generations[generation].phase = Phase::Relocate;
            view.generations[generation].relocation = set.clone();
        });
    }

    fn finish(self, start: Instant, before_bytes: u64, survivor_bytes: u64) {
        let Shared { heap, gc, events, .. } = self.shared;
        let memory = Some(MemoryChange { before_bytes, after_bytes: heap.used_bytes() });
        let event = events.since(TimedKind::Cycle, &format!("{:?}", self.generation), start);
        events.timed(TimedEvent { memory, ..self.describe(event) });
        let counter = [Counter::YoungCycles, Counter::OldCycles][self.generation as usize];
        self.context.count(counter, 1);
        let overlapped = gc.control.finish(self.generation, start.elapsed(), survivor_bytes, heap);
        self.context.count(Counter::OverlappedCycles, overlapped.into());
    }

    /// Changes the view while every thread is stopped. `change` must do no work for each object or
    /// page, or pauses would grow with the heap.
    fn pause<R>(&mut self, name: &str, change: impl FnOnce(&mut View) -> R) -> R {
        let (shared, generation, id) = (self.shared, self.generation, self.order.id);
        let name = format!("{generation:?} Pause {name}");
        let (result, event) = self.context.blocking(|| {
            shared.safepoint(TimedKind::Pause, &name, || {
                let mut view = View::clone(&shared.gc.view.lock());
                let result = change(&mut view);
                if shared.config.stress.verify {
                    let is_marked = view.generations[generation].phase == Phase::Marked;
                    verify::check(
                        shared,
                        &view,
                        is_marked.then_some(generation),
                        &format!("{name} of cycle {id}"),
                    );
                }
                *shared.gc.view.lock() = Arc::new(view);
                result
            })
        });
        self.context.count(Counter::Pauses, 1);
        shared.events.timed(self.describe(event));
        result
    }

    fn concurrently<R>(&mut self, name: &str, phase: impl FnOnce(&mut Self) -> R) -> R {
        let (start, events) = (Instant::now(), &self.shared.events);
        let result = phase(self);
        let name = format!("{:?} Concurrent {name}", self.generation);
        events.timed(self.describe(events.since(TimedKind::Phase, &name, start)));
        result
    }

    fn describe(&self, event: TimedEvent) -> TimedEvent {
        let Order { id, cause, .. } = self.order;
        TimedEvent { cycle_id: Some(id), cause: Some(cause.as_str().into()), ..event }
    }
}

impl Marking for Cycle<'_> {
    fn drain(&mut self) -> bool {
        self.marker.drain(self.context, self.shared)
    }

    fn checkpoint(&mut self) {
        if !self.shared.config.stress.skip_checkpoints {
            self.context.blocking(|| self.shared.threads.checkpoint());
        }
    }

    fn try_end(&mut self) -> bool {
        let (queue, generation) = (&self.shared.gc.mark_queues[self.generation], self.generation);
        let ended = self.pause("Mark End", |view| {
            let ended = queue.is_empty();
            if ended {
                view.generations[generation].phase = Phase::Marked;
            }
            ended
        });
        self.context.count(Counter::MarkRestarts, (!ended).into());
        ended
    }
}

/// Makes every reference into a generation unmarked, and takes the generation's pages. The cycle
/// may free or evacuate only those; pages that are added later count as wholly live.
fn start_mark(shared: &Shared, view: &mut View, generation: Generation) -> Vec<Page> {
    let state = &mut view.generations[generation];
    state.nmt = !state.nmt;
    state.phase = Phase::Mark;
    state.mark_started = view.clock;
    shared.gc.destinations.retire(generation);
    mem::take(&mut shared.heap.members[generation].lock())
}
