//! The pages that one cycle empties or promotes. `relocate` carries that plan out.

use std::ops::Range;

use super::evacuation::Evacuation;
use crate::heap::{Generation, Heap};

/// What happens to the objects of one page.
pub(crate) enum Move {
    /// They are copied out, and the page is released.
    Evacuate(Evacuation),
    /// They stay where they are, and become old. A reference to one still has the right address,
    /// but says that the object is young.
    Promote(Range<usize>),
}

impl Move {
    pub(super) fn extent(&self) -> Range<usize> {
        match self {
            Self::Evacuate(evacuation) => evacuation.extent.clone(),
            Self::Promote(extent) => extent.clone(),
        }
    }
}

/// One cycle's moves. The barrier consults them from the start of the relocation until the next
/// mark has remapped every reference.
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

    /// Lets the addresses of the evacuated pages be reused. Every reference to them must have been
    /// remapped, or it would lead to whatever is allocated there next.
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
