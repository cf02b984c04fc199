//! A thread that helps a generation's collector thread to mark, on a machine with cores to spare.

use super::marker::Marker;
use crate::context::Context;
use crate::heap::Generation;
use crate::observe::Counter;

/// The body of assistant number `index`. It sleeps until its generation's queue has work.
pub(crate) fn assist_forever(mut context: Context, generation: Generation, index: usize) {
    let shared = context.shared.clone();
    let (queue, mut marker) =
        (&shared.gc.mark_queues[generation], Marker::new(&shared, generation));
    while let Some((batch, busy)) = context.blocking(|| queue.await_batch()) {
        // The marker counts straight into this assistant's totals. Holding their lock across polls
        // cannot deadlock: the collector thread takes the lock only after the mark, and no mark
        // ends while `busy` exists.
        let mut totals = shared.gc.assisted_words[generation][index].lock();
        std::mem::swap(&mut marker.live_words, &mut totals);
        marker.mark_batch(&mut context, &shared, batch);
        std::mem::swap(&mut marker.live_words, &mut totals);
        context.count(Counter::AssistedMarkBatches, 1);
        drop((totals, busy));
    }
}
