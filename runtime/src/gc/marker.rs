//! Finds the live objects of one generation, in one pass, and remaps stale references on the way.
//!
//! Each generation's collector thread is a marker, and may have assistants. Whichever marker sets
//! an object's mark bit scans it. A reference of the good colour is skipped: whoever gave it that
//! colour has told a marker of its object.
//!
//! Only the young collector thread scans roots. An old mark starts together with a young mark,
//! whose markers pass on every old object that a root or a young object refers to.

use super::view::Phase;
use crate::context::Context;
use crate::heap::{Generation, Heap, Slot};
use crate::shared::Shared;

/// A marker offers work after this many objects, so that waking another is worth its cost.
const OBJECTS_PER_OFFER: usize = 1024;

pub(super) struct Marker {
    generation: Generation,
    /// Whether it is the generation's only marker, and so needs no atomic instruction to mark.
    is_alone: bool,
    stack: Vec<usize>,
    /// The live words of each page.
    pub live_words: Vec<usize>,
}

impl Marker {
    pub fn new(shared: &Shared, generation: Generation) -> Self {
        let (is_alone, live_words) =
            (shared.config.markers == 1, vec![0; shared.heap.page_count()]);
        Self { generation, is_alone, stack: Vec::new(), live_words }
    }

    pub fn scan_roots(&mut self, context: &mut Context, shared: &Shared) {
        for thread in shared.threads.all() {
            thread.roots().for_each(|slot| self.visit(context, slot));
        }
        shared.heap.globals.for_each(|_, slot| self.visit(context, slot));
    }

    /// Visits every old slot that may refer to a young object.
    ///
    /// The old generation may be relocating, and a remembered bit does not move with its object. So
    /// the scan follows each bit to the object's copy, making the copy if need be, and remembers
    /// the copy's slot. Healing the original would be lost on a copy that already exists.
    pub fn scan_remembered(&mut self, context: &mut Context, shared: &Shared) {
        let heap = &shared.heap;
        let _no_old_page_is_freed = context.blocking(|| shared.gc.remembered_scan.lock());
        context.view.remembered_before(heap).drain(|field| {
            let old = &context.view.generations[Generation::Old];
            let field = match old.phase != Phase::Marked
                && context.page_traps.has_moved(Generation::Old, field)
            {
                true => old.relocation.forward_field(context, field),
                false => Some(field),
            };
            // The object that holds the field may be dead. Its old references may then lead to
            // freed memory, so only young ones are followed: every young mark has kept those valid.
            if let Some(field) = field
                && let Some(stored) = heap.slot(field).load()
                && stored.generation() == Generation::Young
            {
                self.mark_through(context, heap.slot(field));
                context.remember_if_young(field);
            }
            context.poll();
        });
    }

    /// Marks everything that is queued or reachable from it, and returns whether there was any.
    pub fn drain(&mut self, context: &mut Context, shared: &Shared) -> bool {
        let (queue, mut worked) = (&shared.gc.mark_queues[self.generation], false);
        self.mark_batch(context, shared, Vec::new());
        while let Some(batch) = context.blocking(|| queue.next_batch()) {
            self.mark_batch(context, shared, batch);
            worked = true;
        }
        // Idle assistants usually take what a checkpoint flushes before this thread can. Were their
        // work not counted, the collector would go on to a pause that is likely to fail.
        queue.take_was_assisted() || worked
    }

    /// Marks what is reachable from a batch, except for any work that it passes to idle markers.
    pub fn mark_batch(&mut self, context: &mut Context, shared: &Shared, batch: Vec<usize>) {
        let queue = &shared.gc.mark_queues[self.generation];
        self.stack.extend(batch);
        loop {
            for _ in 0..OBJECTS_PER_OFFER {
                let Some(address) = self.stack.pop() else { return };
                self.mark(context, &shared.heap, address);
            }
            if queue.is_wanted() {
                // The bottom half of the stack is given away. Those objects are nearest to the
                // roots, so they are likely to lead to the most work.
                queue.flush(&mut self.stack.drain(..self.stack.len() / 2).collect());
            }
        }
    }

    /// Adds the assistants' live words to this marker's, and resets theirs. The mark must have
    /// ended: a busy assistant holds its lock while it polls, so waiting for it could deadlock with
    /// a safepoint.
    pub fn add_assisted_words(&mut self, shared: &Shared) {
        for totals in &shared.gc.assisted_words[self.generation] {
            for (sum, words) in self.live_words.iter_mut().zip(totals.lock().iter_mut()) {
                *sum += std::mem::take(words);
            }
        }
    }

    #[inline]
    fn mark(&mut self, context: &mut Context, heap: &Heap, address: usize) {
        let claim = || match self.is_alone {
            true => heap.marks.set_alone(address),
            false => heap.marks.set(address),
        };
        if context.view.is_new(heap, self.generation, address) || !claim() {
            return;
        }
        let layout = heap.layout(address);
        self.live_words[heap.page_of(address)] += layout.words();
        // The last field is pushed first, so objects come off the stack in the order of their
        // fields. That is usually their order in memory too.
        for word in heap.words[address + 1..][..layout.references].iter().rev() {
            self.visit(context, Slot(word));
        }
        context.poll();
    }

    /// Polling between two fields of an object is safe, because a generation's objects do not move
    /// while it is being marked.
    #[inline(always)]
    fn visit(&mut self, context: &mut Context, slot: Slot<'_>) {
        self.mark_through(context, slot);
        context.poll();
    }

    #[inline(always)]
    fn mark_through(&mut self, context: &Context, slot: Slot<'_>) {
        let Some(stored) = slot.load().filter(|&stored| context.is_unmarked(stored)) else {
            return;
        };
        if self.generation == Generation::Old && stored.generation() == Generation::Young {
            return;
        }
        let object = context.remap(stored);
        slot.heal(stored, Some(object));
        if object.generation() == self.generation {
            self.stack.push(object.address());
        } else {
            context.tell_marker(object);
        }
    }
}
