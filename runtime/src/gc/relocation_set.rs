//! The pages that one cycle empties or promotes.

use std::ops::Range;

use super::evacuation::Evacuation;
use crate::heap::{Generation, Heap};
use crate::threads::Context;

/// What happens to the objects of one page.
pub(crate) enum Move {
    /// They are copied out, and the page is released.
    Evacuate(Evacuation),
    /// They stay where they are, and become old. References to them are stale only in colour.
    Promote(Range<usize>),
}

impl Move {
    fn extent(&self) -> Range<usize> {
        match self {
            Self::Evacuate(evacuation) => evacuation.extent.clone(),
            Self::Promote(extent) => extent.clone(),
        }
    }
}

/// It is in use from the start of a relocation until the next mark has remapped every reference.
#[derive(Default)]
pub(crate) struct RelocationSet {
    /// In the order that the collector works through them.
    pub moves: Vec<Move>,
    /// The place in `moves` of each page that is in the set.
    places: Vec<u32>,
}

impl RelocationSet {
    /// Flags the pages for the barrier, which ignores the flags until relocation starts.
    pub fn new(heap: &Heap, generation: Generation, moves: Vec<Move>) -> Self {
        let mut places = vec![u32::MAX; heap.page_count()];
        for (place, planned) in moves.iter().enumerate() {
            let start = planned.extent().start;
            places[heap.page_of(start)] = place as u32;
            heap.page_traps.set_moved(generation, start);
        }
        Self { moves, places }
    }

    #[inline]
    pub fn move_of(&self, heap: &Heap, address: usize) -> &Move {
        &self.moves[self.places[heap.page_of(address)] as usize]
    }

    /// The generation and address that an object has after the move.
    #[inline]
    pub fn forward(&self, context: &Context, address: usize) -> (Generation, usize) {
        match self.move_of(context.heap(), address) {
            Move::Evacuate(page) => (page.destination.generation(), page.forward(context, address)),
            Move::Promote(_) => (Generation::Old, address),
        }
    }

    /// The address that a field has after the move, or `None` if its object is dead.
    pub fn forward_field(&self, context: &Context, field: usize) -> Option<usize> {
        let heap = context.heap();
        let holder = heap.marks.last_one(self.move_of(heap, field).extent().start, field)?;
        let (_, moved) = self.forward(context, holder);
        Some(moved + (field - holder)).filter(|field| heap.fields(moved).contains(field))
    }

    /// Does the collector's share of the moves.
    pub fn relocate(&self, context: &mut Context) {
        let shared = context.shared.clone();
        let heap = &shared.heap;
        for planned in &self.moves {
            match planned {
                Move::Evacuate(evacuation) => evacuation.complete(context, &shared),
                Move::Promote(extent) => {
                    for field in heap.marks.ones(extent.clone()).flat_map(|at| heap.fields(at)) {
                        adopt(context, field);
                        context.poll();
                    }
                    heap.marks.clear(extent.clone());
                }
            }
        }
    }

    /// Frees the evacuated addresses. No reference to any of the pages may be stale any more.
    pub fn recycle(&self, heap: &Heap, generation: Generation) {
        for planned in &self.moves {
            let start = planned.extent().start;
            heap.page_traps.clear_moved(generation, start);
            if let Move::Evacuate(evacuation) = planned {
                heap.marks.clear(evacuation.extent.clone());
                heap.pages.recycle_address(heap.page_of(start));
            }
        }
    }
}

/// Prepares a field whose object has become old where it stood. Most of what such a field refers to
/// was promoted with it, and healing it now keeps it out of the remembered set.
#[inline]
fn adopt(context: &Context, field: usize) {
    let slot = context.heap().slot(field);
    if let Some(stored) = slot.load().filter(|stored| stored.generation() == Generation::Young) {
        slot.heal(stored, Some(context.remap(stored)));
        context.remember_if_young(field);
    }
}
