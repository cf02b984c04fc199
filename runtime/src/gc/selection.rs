//! Decides what becomes of each page after a mark.

use super::evacuation::Evacuation;
use super::relocation_set::Move;
use super::verify::poison;
use crate::context::Context;
use crate::heap::{Generation, Page, Space};
use crate::observe::Counter;
use crate::shared::Shared;

/// A marked page.
pub(super) struct Candidate {
    pub page: Page,
    pub live_words: usize,
}

/// Frees the pages with nothing live, and plans the moves of the rest: most garbage first.
pub(super) fn select(
    context: &mut Context,
    shared: &Shared,
    mut candidates: Vec<Candidate>,
    promote_all: bool,
) -> Vec<Move> {
    let heap = &shared.heap;
    // A page is evacuated only if at most three quarters of it are live. Its objects then never
    // need more than one new page, and the size of the reserve depends on that.
    let sparse_words = match shared.config.stress.relocate_all {
        true => heap.page_words(),
        false => heap.page_words() - heap.largest_small_words(),
    };
    candidates.sort_by_key(|candidate| candidate.live_words);
    let mut moves = Vec::new();
    for Candidate { mut page, live_words } in candidates {
        let destination = match page.space {
            Space::Eden if !promote_all => Space::Survivor,
            _ => Space::Old,
        };
        if live_words == 0 {
            free(context, shared, page);
        } else if !page.is_large && live_words <= sparse_words {
            moves.push(Move::Evacuate(Evacuation::new(heap, page, destination)));
        } else {
            if page.space.generation() == destination.generation() {
                page.space = destination;
                heap.marks.clear(heap.extent(&page));
            } else {
                // A running old mark has not seen these objects, so it must take them as live.
                heap.set_birth(&page, context.view.clock);
                heap.pages.promote(&mut page);
                context.count(Counter::PromotedBytes, live_words as u64 * 8);
                context.count(Counter::PagesPromoted, 1);
                moves.push(Move::Promote(heap.extent(&page)));
            }
            heap.members[destination.generation()].lock().push(page);
        }
        context.poll();
    }
    moves
}

fn free(context: &mut Context, shared: &Shared, page: Page) {
    let heap = &shared.heap;
    context.count(Counter::ReleasedBytes, heap.bytes_of_pages(page.count));
    if page.space.generation() == Generation::Old {
        // A scan of the remembered set that had already read one of this page's bits would treat
        // whatever is allocated there next as a reference. So this waits for any scan to end.
        let _no_scan = context.blocking(|| shared.gc.remembered_scan.lock());
        heap.remembered.iter().for_each(|set| set.forget(heap.extent(&page)));
    }
    poison(shared, heap.extent(&page));
    // Unmapping a large object is slow, and no safepoint should wait for it.
    context.blocking(|| heap.pages.free(page));
    shared.gc.control.memory_freed();
}
