//! The load barrier, and the store barrier that feeds the remembered set.
//!
//! The invariant: a reference that a thread holds is known to the marker, and names its object's
//! current address. Nothing in this module polls. If it did, a pause could change the view between
//! a load and its heal, and the slot would be healed to a colour that is out of date.

use super::view::Phase;
use crate::context::Context;
use crate::heap::{Generation, Object, Slot, Stored};
use crate::observe::Counter;

/// How many found objects a thread keeps before it hands them to the marker.
const FOUND_BATCH: usize = 256;

impl Context {
    #[inline(always)]
    pub fn load(&self, slot: Slot<'_>) -> Option<Object> {
        let stored = slot.load()?;
        Some(if self.traps(stored) { self.trap(slot, stored) } else { stored.assume_good() })
    }

    /// Writes reference field number `field` of `holder`, which is at `slot`.
    #[inline(always)]
    pub fn store(&self, holder: Object, field: usize, slot: Slot<'_>, value: Option<Object>) {
        slot.store(value);
        if holder.generation() == Generation::Old
            && value.is_some_and(|value| value.generation() == Generation::Young)
        {
            self.remember(holder.address() + 1 + field);
        }
    }

    /// Reads a weak slot. A read during a mark keeps the object alive. Once the mark has ended, an
    /// unmarked object reads as `None`, because its page is about to be freed.
    pub fn load_weak(&self, slot: Slot<'_>) -> Option<Object> {
        let stored = slot.load()?;
        if !self.traps(stored) {
            return Some(stored.assume_good());
        }
        (!self.is_dead(stored)).then(|| self.trap(slot, stored))
    }

    /// Whether a finished mark did not reach the object of a weak reference.
    pub(super) fn is_dead(&self, stored: Stored) -> bool {
        let generation = stored.generation();
        if self.view.generations[generation].phase != Phase::Marked || !self.is_unmarked(stored) {
            return false;
        }
        // A promoted object is no longer this generation's, so only an old mark can find it dead.
        let object = self.remap(stored);
        object.generation() == generation
            && !self.view.is_marked(self.heap(), generation, object.address())
    }

    /// The barrier's test, in two steps. Nearly every reference passes on its tag alone. For the
    /// rest, the page's flags tell an unsettled reference into a page that stays from one that
    /// needs healing.
    #[inline(always)]
    fn traps(&self, stored: Stored) -> bool {
        if self.good_tags.contains(stored) {
            return false;
        }
        std::hint::cold_path();
        self.page_traps.of(stored) & self.colour_traps[stored.colour().index()] != 0
    }

    /// Whether a reference has not been marked through in its generation's latest mark.
    #[inline]
    pub(super) fn is_unmarked(&self, stored: Stored) -> bool {
        stored.colour() != self.view.good_colour(stored.generation())
    }

    #[cold]
    #[inline(never)]
    fn trap(&self, slot: Slot<'_>, stored: Stored) -> Object {
        let object = self.remap(stored);
        if self.is_unmarked(stored) {
            self.count(Counter::MarkTraps, 1);
            self.tell_marker(object);
        } else {
            self.count(Counter::RelocationTraps, 1);
        }
        self.count(Counter::Heals, slot.heal(stored, Some(object)).into());
        object
    }

    /// The good form of a reference that traps. If its object is due to move, this moves it.
    #[inline(always)]
    pub(super) fn remap(&self, stored: Stored) -> Object {
        let (generation, address) = (stored.generation(), stored.address());
        let (generation, address) = match self.page_traps.has_moved(generation, address) {
            true => self.view.generations[generation].relocation.forward(self, address),
            false => (generation, address),
        };
        Object::new(address, self.view.good_tag(generation))
    }

    /// Queues an object for the marker of the generation that it is in now.
    pub(super) fn tell_marker(&self, object: Object) {
        let (generation, address) = (object.generation(), object.address());
        if self.view.generations[generation].phase == Phase::Mark
            && !self.view.is_marked(self.heap(), generation, address)
        {
            let mut found = self.found[generation].borrow_mut();
            found.push(address);
            if found.len() >= FOUND_BATCH {
                self.shared.gc.mark_queues[generation].flush(&mut found);
            }
        }
    }

    #[inline(never)]
    pub(super) fn remember(&self, field: usize) {
        self.view.remembered(self.heap()).insert(field);
    }

    /// Remembers a field of an old object if it refers to a young one.
    #[inline]
    pub(super) fn remember_if_young(&self, field: usize) {
        let stored = Slot(&self.words[field]).load();
        if stored.is_some_and(|stored| stored.generation() == Generation::Young) {
            self.remember(field);
        }
    }
}
