//! Finds the live objects of one generation, in one pass, and remaps stale references on the way.
//!
//! Each generation has one marker, which alone writes the mark bits of its pages. A reference of
//! the good colour is skipped: whoever gave it that colour has told the marker of its object.
//!
//! Only the young marker scans roots. An old mark starts together with a young one, which passes it
//! every old object that a root or a young object refers to.

use super::view::Phase;
use crate::heap::{Generation, Heap, Slot};
use crate::runtime::Shared;
use crate::threads::Context;

pub(super) struct Marker {
    generation: Generation,
    stack: Vec<usize>,
    /// The live words of each page.
    pub live_words: Vec<usize>,
}

impl Marker {
    pub fn new(heap: &Heap, generation: Generation) -> Self {
        Self { generation, stack: Vec::new(), live_words: vec![0; heap.page_count()] }
    }

    pub fn scan_roots(&mut self, context: &mut Context, shared: &Shared) {
        for thread in shared.threads.all() {
            thread.roots().for_each(|slot| self.visit(context, slot));
        }
        shared.heap.globals.for_each(|_, slot| self.visit(context, slot));
    }

    /// Visits every old slot that may refer to a young object.
    ///
    /// The old generation may be relocating. Remembered bits do not move with their objects;
    /// instead this follows each bit to the copy, making the copy if need be, and remembers that.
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
            // The holder may be dead, in which case only its young references are still valid.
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
        let (heap, mut worked) = (&shared.heap, false);
        loop {
            while let Some(address) = self.stack.pop() {
                self.mark(context, heap, address);
            }
            let Some(batch) = shared.gc.mark_queues[self.generation].pop() else { return worked };
            self.stack.extend(batch);
            worked = true;
        }
    }

    #[inline]
    fn mark(&mut self, context: &mut Context, heap: &Heap, address: usize) {
        if context.view.is_new(heap, self.generation, address) || !heap.marks.set_alone(address) {
            return;
        }
        let layout = heap.layout(address);
        self.live_words[heap.page_of(address)] += layout.words();
        // Last field first, so that the stack gives them back in the order they were allocated in.
        for word in heap.words[address + 1..][..layout.references].iter().rev() {
            self.visit(context, Slot(word));
        }
        context.poll();
    }

    /// Polling is safe even within an object, since this generation does not move while it is marked.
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
