//! Clears the weak references to objects that a finished mark did not reach.

use crate::context::Context;
use crate::heap::{Generation, SlotTable};
use crate::observe::Counter;
use crate::shared::Shared;

pub(super) fn clear_dead(context: &mut Context, shared: &Shared, generation: Generation) {
    let Shared { heap, followed, .. } = shared;
    let mut cleared = 0;
    sweep(context, &heap.weaks, generation, |_| cleared += 1);
    // No handle owns the slot of an object that the `exact` sampler tracks, so the slot is freed
    // here.
    sweep(context, &heap.tracked, generation, |index| {
        heap.tracked.free([index]);
        cleared += 1;
    });
    context.count(Counter::WeakCleared, cleared);
    sweep(context, &followed.slots, generation, |_| ());
    // A thread may have loaded a weak reference just before it was cleared, and not yet have asked
    // whether the object is marked. If the page were reused first, the dead object would count as
    // new, and so as live. The checkpoint waits until no thread is in the middle of such a load.
    context.blocking(|| shared.threads.checkpoint());
}

fn sweep(
    context: &mut Context,
    table: &SlotTable,
    generation: Generation,
    mut cleared: impl FnMut(usize),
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
                cleared(index);
            }
        }
        context.poll();
    });
}
