//! For each page, the reasons that the load barrier may have to trap on a reference into it.
//!
//! Accesses are Relaxed. The barrier ignores a page's flag until the pause that starts the
//! relocation, and that pause makes the flag visible to every thread.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::reference::{Generation, Stored};

/// Set for every page, so that a reference of the wrong colour traps wherever it leads.
pub(crate) const TRAP_COLOUR: u8 = 1;

/// Set for the pages that a generation's objects are leaving, or have left.
pub(crate) fn trap_moved(generation: Generation) -> u8 {
    2 << generation as u8
}

/// No heap has more pages than this. With a table of this fixed size, the barrier masks its index
/// and needs no bounds check.
const MOST_PAGES: usize = 1 << 16;

#[derive(Clone)]
pub(crate) struct PageTraps {
    flags: Arc<[AtomicU8; MOST_PAGES]>,
    /// The base-2 logarithm of the bytes in a page.
    byte_shift: u32,
}

impl PageTraps {
    pub fn new(pages: usize, page_bytes: usize) -> Self {
        assert!(pages <= MOST_PAGES, "{pages} pages are too many for the barrier");
        let flags = Arc::new([const { AtomicU8::new(TRAP_COLOUR) }; MOST_PAGES]);
        Self { flags, byte_shift: page_bytes.ilog2() }
    }

    /// The flags of the page that a reference leads into.
    #[inline(always)]
    pub fn of(&self, stored: Stored) -> u8 {
        self.at(stored.byte_offset()).load(Relaxed)
    }

    #[inline]
    pub fn has_moved(&self, generation: Generation, address: usize) -> bool {
        self.at(address * 8).load(Relaxed) & trap_moved(generation) != 0
    }

    pub fn set_moved(&self, generation: Generation, address: usize) {
        self.at(address * 8).fetch_or(trap_moved(generation), Relaxed);
    }

    pub fn clear_moved(&self, generation: Generation, address: usize) {
        self.at(address * 8).fetch_and(!trap_moved(generation), Relaxed);
    }

    #[inline(always)]
    fn at(&self, byte_offset: usize) -> &AtomicU8 {
        &self.flags[(byte_offset >> self.byte_shift) % MOST_PAGES]
    }
}
