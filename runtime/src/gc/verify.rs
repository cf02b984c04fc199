//! Checks the heap's invariants at a safepoint, by a walk of its own that changes nothing.

use std::ops::Range;

use foldhash::HashSet;

use super::relocation_set::Move;
use super::view::{Phase, View};
use crate::heap::Generation::{self, Old, Young};
use crate::heap::{Heap, Slot, Stored};
use crate::shared::Shared;

/// What freed memory is filled with. Read as a header it names no site, and read as a reference it
/// is outside the heap.
const POISON: u64 = 0xdead_dead_dead_dead;

/// Under verification, makes any later use of freed memory fail at once.
pub(super) fn poison(shared: &Shared, extent: Range<usize>) {
    if shared.config.stress.verify {
        shared.heap.words.fill(extent, POISON);
    }
}

/// Panics, naming `moment`, if any reachable reference breaks an invariant of `view`.
///
/// `just_marked` is the generation whose mark this safepoint ends.
pub(super) fn check(shared: &Shared, view: &View, just_marked: Option<Generation>, moment: &str) {
    let heap = &shared.heap;
    let mut walk = Walk { heap, view, moment, seen: HashSet::default(), pending: Vec::new() };
    for thread in shared.threads.all() {
        thread.roots().for_each(|slot| walk.follow(slot));
    }
    heap.globals.for_each(|_, slot| walk.follow(slot));
    while let Some((generation, address)) = walk.pending.pop() {
        if just_marked == Some(generation) {
            let is_marked = view.is_marked(heap, generation, address);
            walk.require(is_marked, address, "a reachable object is not marked");
        }
        for field in heap.fields(address) {
            walk.follow(heap.slot(field));
            if generation == Old {
                walk.check_remembered(field);
            }
        }
    }
    Generation::BOTH.into_iter().for_each(|generation| walk.check_forwarding(generation));
}

struct Walk<'a> {
    heap: &'a Heap,
    view: &'a View,
    moment: &'a str,
    seen: HashSet<usize>,
    pending: Vec<(Generation, usize)>,
}

impl Walk<'_> {
    fn follow(&mut self, slot: Slot<'_>) {
        let Some(stored) = slot.load() else { return };
        let (heap, view, generation) = (self.heap, self.view, stored.generation());
        self.require(stored.address() < heap.words.len(), 0, "a reference is outside the heap");
        let phase = view.generations[generation].phase;
        let is_good = stored.colour() == view.good_colour(generation);
        self.require(
            is_good || phase == Phase::Mark,
            stored.address(),
            "a reference was not marked through",
        );
        // In the phase `Marked` the flags are those of a relocation that is over or has not begun.
        let is_stale =
            phase != Phase::Marked && heap.page_traps.has_moved(generation, stored.address());
        self.require(
            !(is_stale && view.good_tags().contains(stored)),
            stored.address(),
            "a reference into a moving page would pass the barrier",
        );

        let (now_in, address) = if phase == Phase::Marked {
            (generation, stored.address())
        } else {
            self.locate(stored)
        };
        let is_object = heap.sites.get(heap.header(address).site()).is_some();
        self.require(is_object, address, "a reference leads to freed memory");
        if self.seen.insert(address) {
            self.pending.push((now_in, address));
        }
    }

    /// Where an object is now. One that is waiting to be copied is still where it was.
    fn locate(&self, stored: Stored) -> (Generation, usize) {
        let (heap, generation, address) = (self.heap, stored.generation(), stored.address());
        if !heap.page_traps.has_moved(generation, address) {
            return (generation, address);
        }
        match self.view.generations[generation].relocation.move_of(heap, address) {
            Move::Promote(_) => (Old, address),
            Move::Evacuate(page) => match page.lookup(heap, address) {
                Some(copy) => (page.destination.generation(), copy),
                None => (generation, address),
            },
        }
    }

    /// Checks that an old field which refers to a young object is remembered. That holds only once
    /// the young mark has ended, since the mark rebuilds the set.
    fn check_remembered(&self, field: usize) {
        let (heap, view) = (self.heap, self.view);
        let refers_to_young = heap.slot(field).load().is_some_and(|to| to.generation() == Young);
        // The bit of an object that the old generation has just moved is still at its old address.
        let may_have_moved = view.is_new(heap, Old, field);
        if refers_to_young && view.generations[Young].phase == Phase::Marked && !may_have_moved {
            self.require(view.remembered(heap).contains(field), field, "a slot is not remembered");
        }
    }

    /// While a generation is being marked, its last relocation must be complete and one-to-one.
    fn check_forwarding(&self, generation: Generation) {
        let state = &self.view.generations[generation];
        let mut copies = HashSet::default();
        for planned in state.relocation.moves.iter().filter(|_| state.phase == Phase::Mark) {
            let Move::Evacuate(page) = planned else { continue };
            for address in self.heap.marks.ones(page.extent.clone()) {
                let is_unique = page.lookup(self.heap, address).is_some_and(|to| copies.insert(to));
                self.require(is_unique, address, "a live object has no copy of its own");
            }
        }
    }

    fn require(&self, holds: bool, address: usize, fault: &str) {
        let page = self.heap.page_of(address);
        assert!(holds, "{fault}: word {address:#x} of page {page}, at {}", self.moment);
    }
}
