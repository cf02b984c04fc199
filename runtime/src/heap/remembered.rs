//! The slots of old objects that may refer to young ones.
//!
//! Clearing a bit would race with a store that sets it, so there are two sets, which swap at the
//! start of each young mark. Stores fill one while the marker empties the other, and the marker
//! adds back the slots that still refer to young objects.

use std::io;
use std::ops::Range;

use super::bitmap::Bitmap;

/// The heap words that one summary bit covers.
const CARD_WORDS: usize = 512;

pub(crate) struct RememberedSet {
    slots: Bitmap,
    /// The cards that hold any remembered slot, so that a scan skips the rest.
    cards: Bitmap,
    card_count: usize,
}

impl RememberedSet {
    pub fn new(heap_words: usize) -> io::Result<Self> {
        let card_count = heap_words.div_ceil(CARD_WORDS).next_multiple_of(64);
        Ok(Self { slots: Bitmap::new(heap_words)?, cards: Bitmap::new(card_count)?, card_count })
    }

    #[inline]
    pub fn insert(&self, slot: usize) {
        self.slots.set(slot);
        self.cards.set(slot / CARD_WORDS);
    }

    pub fn contains(&self, slot: usize) -> bool {
        self.slots.get(slot) && self.cards.get(slot / CARD_WORDS)
    }

    /// Forgets the slots of a page that is being freed.
    pub fn forget(&self, page: Range<usize>) {
        self.slots.clear(page);
    }

    /// Empties the set, which nobody else may be using.
    pub fn drain(&self, mut visit: impl FnMut(usize)) {
        for card in self.cards.ones(0..self.card_count) {
            let slots = card * CARD_WORDS..(card + 1) * CARD_WORDS;
            self.slots.ones(slots.clone()).for_each(&mut visit);
            self.slots.clear(slots);
        }
        self.cards.clear(0..self.card_count);
    }
}
