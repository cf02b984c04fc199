//! Clears the weak references to objects that a finished mark did not reach.

use crate::heap::{Generation, SlotTable};
use crate::observe::Counter;
use crate::runtime::Shared;
use crate::threads::Context;

pub(super) fn clear_dead(context: &mut Context, shared: &Shared, generation: Generation) {
    sweep(context, &shared.heap.weaks, generation, |_| ());
    // A tracked object has no handle, so its slot is free as soon as it is cleared.
    sweep(context, &shared.heap.tracked, generation, |index| shared.heap.tracked.free([index]));
    // A thread may have loaded a weak reference before it was cleared, and not yet have asked
    // whether the object is marked. If the page were reused first, the answer would be yes.
    context.blocking(|| shared.threads.checkpoint());
}

fn sweep(
    context: &mut Context,
    table: &SlotTable,
    generation: Generation,
    cleared: impl Fn(usize),
) {
    table.for_each(|index, slot| {
        if let Some(stored) = slot.load()
            && stored.generation() == generation
            && context.is_unmarked(stored)
        {
            if !context.is_dead(stored) {
                let object = context.remap(stored);
                context.tell_marker(object);
                slot.heal(stored, Some(object));
            } else if slot.heal(stored, None) {
                context.count(Counter::WeakCleared, 1);
                cleared(index);
            }
        }
        context.poll();
    });
}
