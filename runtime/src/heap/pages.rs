//! Hands out pages, and keeps the heap within its limit.
//!
//! Memory and addresses are freed separately. An evacuated page gives up its memory at once, but
//! stale references name its address until the next mark has remapped them. The address space is
//! therefore several times the heap.

use std::collections::BTreeSet;
use std::ops::Range;

use super::reference::{Generation, PerGeneration};
use crate::os::Words;
use crate::sync::Mutex;

/// The address space, as a multiple of the heap. One heap's worth is for the pages in use, one for
/// each generation's evacuated pages that await their remap, and one so that large objects find
/// unbroken runs.
pub(crate) const ADDRESS_SPACE_HEAPS: usize = 4;

/// Pages that only evacuation may take. Evacuating a page never fills more than one new page. At
/// most three destination pages are being filled at once, and at most four pages are half evacuated
/// and so not yet released, which bounds the need.
const RESERVE_PAGES: usize = 8;

/// A page in use, or a run of pages that holds one large object. Freeing consumes this value, so a
/// page cannot be freed twice.
#[derive(Debug)]
pub(crate) struct Page {
    pub index: usize,
    pub count: usize,
    pub space: Space,
    pub is_large: bool,
}

/// How long the objects of a page have lived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Eden,
    Survivor,
    Old,
}

impl Space {
    pub fn generation(self) -> Generation {
        if self == Self::Old { Generation::Old } else { Generation::Young }
    }
}

/// Whether a request for pages may use the reserve. Such a request is never refused for the heap's
/// limit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Budget {
    Ordinary,
    Reserve,
}

/// Counts of pages.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage {
    pub used: PerGeneration<usize>,
    /// Free pages that still have memory behind them.
    pub spare: usize,
    pub peak: usize,
}

impl Usage {
    pub fn total(&self) -> usize {
        self.used[Generation::Young] + self.used[Generation::Old]
    }
}

pub(crate) struct Pages {
    memory: Words,
    page_words: usize,
    capacity: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Free addresses with no memory behind them. They read as zero.
    unbacked: BTreeSet<usize>,
    spare: Vec<usize>,
    spare_wanted: usize,
    is_pretouched: bool,
    usage: Usage,
}

impl Pages {
    pub fn new(memory: Words, page_words: usize, capacity: usize) -> Self {
        // Page 0 stays out of use, so that no object is at the address of null.
        let unbacked = (1..memory.len() / page_words).collect();
        Self {
            memory,
            page_words,
            capacity,
            state: Mutex::new(State { unbacked, ..State::default() }),
        }
    }

    /// The number of pages that allocation may use.
    pub fn allocatable(&self) -> usize {
        self.capacity - RESERVE_PAGES
    }

    pub fn usage(&self) -> Usage {
        let state = self.state.lock();
        Usage { spare: state.spare.len(), ..state.usage.clone() }
    }

    /// Takes `count` adjacent pages and returns the first. A run of several is zeroed.
    pub fn take(&self, count: usize, generation: Generation, budget: Budget) -> Option<usize> {
        let mut state = self.state.lock();
        let total = state.usage.total() + count;
        if budget == Budget::Ordinary && total > self.allocatable() {
            return None;
        }
        let index = match count {
            1 => state.spare.pop().or_else(|| state.unbacked.pop_first())?,
            _ => state.take_run(count)?,
        };
        state.usage.used[generation] += count;
        state.usage.peak = state.usage.peak.max(total);
        drop(state);
        if count > 1 {
            self.shed_spares();
        }
        Some(index)
    }

    /// Frees a page that no reference names: both its memory and its address.
    pub fn free(&self, page: Page) {
        let mut state = self.state.lock();
        if page.count == 1 && state.spare.len() < state.spare_wanted {
            state.spare.push(page.index);
        } else {
            drop(state);
            self.memory.discard(self.words(page.index, page.count));
            state = self.state.lock();
            state.unbacked.extend(page.index..page.index + page.count);
        }
        state.usage.used[page.space.generation()] -= page.count;
    }

    /// Frees the memory of an evacuated page, but not its address. If allocation will soon want the
    /// memory, the memory is moved to a free address. Otherwise it goes back to the operating
    /// system.
    pub fn release_memory(&self, index: usize, generation: Generation) {
        let target = {
            let mut state = self.state.lock();
            (state.spare.len() < state.spare_wanted).then(|| state.unbacked.pop_first()).flatten()
        };
        let words = self.words(index, 1);
        let moved = target.filter(|to| self.memory.transplant(words.clone(), to * self.page_words));
        if moved.is_none() {
            self.memory.discard(words);
        }
        let mut state = self.state.lock();
        match moved {
            Some(target) => state.spare.push(target),
            None => state.unbacked.extend(target),
        }
        state.usage.used[generation] -= 1;
    }

    /// Frees the address of an evacuated page, once no reference names it.
    pub fn recycle_address(&self, index: usize) {
        self.state.lock().unbacked.insert(index);
    }

    pub fn promote(&self, page: &mut Page) {
        let used = &mut self.state.lock().usage.used;
        used[Generation::Young] -= page.count;
        used[Generation::Old] += page.count;
        page.space = Space::Old;
    }

    /// Whether the next page to be taken has no memory behind it yet, although there is room for
    /// it.
    pub fn lacks_spare(&self) -> bool {
        let state = self.state.lock();
        state.spare.is_empty() && state.usage.total() < self.allocatable()
    }

    /// Puts memory behind one more free page. The kernel can take milliseconds to find and clear a
    /// huge page. A thread therefore calls this while stopped, because a page fault in a running
    /// thread would hold up any safepoint.
    pub fn add_spare(&self) {
        let Some(index) = self.state.lock().unbacked.pop_first() else { return };
        self.memory.touch(self.words(index, 1));
        self.state.lock().spare.push(index);
    }

    /// Puts memory behind the whole heap, and keeps it there.
    pub fn pretouch(&self) {
        (0..self.capacity).for_each(|_| self.add_spare());
        let mut state = self.state.lock();
        (state.spare_wanted, state.is_pretouched) = (self.capacity, true);
    }

    /// Sets how many free pages keep their memory.
    pub fn want_spares(&self, count: usize) {
        let mut state = self.state.lock();
        if !state.is_pretouched {
            state.spare_wanted = count;
        }
    }

    /// Gives back the memory of the spare pages that are not wanted, or that the limit has no room
    /// for.
    pub fn shed_spares(&self) {
        let excess = {
            let mut state = self.state.lock();
            let room = self.capacity.saturating_sub(state.usage.total());
            let keep = state.spare.len().min(state.spare_wanted).min(room);
            state.spare.split_off(keep)
        };
        for index in excess {
            self.memory.discard(self.words(index, 1));
            self.recycle_address(index);
        }
    }

    fn words(&self, index: usize, count: usize) -> Range<usize> {
        index * self.page_words..(index + count) * self.page_words
    }
}

impl State {
    /// Runs come from the top of the address space and single pages from the bottom, so that single
    /// pages do not break up the runs that large objects need.
    fn take_run(&mut self, count: usize) -> Option<usize> {
        let mut run = 0..0;
        let first = self.unbacked.iter().rev().copied().find(|&index| {
            run = index..if index + 1 == run.start { run.end } else { index + 1 };
            run.len() == count
        })?;
        run.for_each(|index| _ = self.unbacked.remove(&index));
        Some(first)
    }
}
