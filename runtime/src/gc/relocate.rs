//! Carries out the moves of a relocation set. The collector does them all in turn, and a barrier
//! moves a single object when its thread needs that object first.

use super::relocation_set::{Move, RelocationSet};
use crate::context::Context;
use crate::heap::Generation;

impl RelocationSet {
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
                        heal_promoted_field(context, field);
                        context.poll();
                    }
                    heap.marks.clear(extent.clone());
                }
            }
        }
    }
}

/// Remembers a field of an object that was promoted in place, if the field refers to a young
/// object. The field is healed first: most such fields refer to objects that were promoted too, and
/// those need no place in the remembered set.
#[inline]
fn heal_promoted_field(context: &Context, field: usize) {
    let slot = context.heap().slot(field);
    if let Some(stored) = slot.load().filter(|stored| stored.generation() == Generation::Young) {
        slot.heal(stored, Some(context.remap(stored)));
        context.remember_if_young(field);
    }
}
