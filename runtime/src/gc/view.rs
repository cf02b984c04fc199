//! The state of both collections, as every running thread sees it.

use std::sync::Arc;

use super::relocation_set::RelocationSet;
use crate::heap::{
    Colour, Generation, Heap, PerGeneration, RememberedSet, TRAP_COLOUR, Tag, TagSet, trap_moved,
};

/// The view changes only at a safepoint, so running threads never disagree about it.
#[derive(Clone, Default)]
pub(crate) struct View {
    /// How many marks have started.
    pub clock: u64,
    /// When the latest mark started.
    pub started_ns: i64,
    pub generations: PerGeneration<GenerationView>,
}

#[derive(Clone, Default)]
pub(crate) struct GenerationView {
    /// The not-marked-through bit of good references. It flips when a mark starts.
    pub nmt: bool,
    pub phase: Phase,
    /// The clock when the latest mark started. Pages born since then count as wholly live.
    pub mark_started: u64,
    pub relocation: Arc<RelocationSet>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Finding live objects, and remapping the references that the last relocation left stale.
    Mark,
    /// Every strong reference is good. Weak ones are being cleared, and pages chosen.
    Marked,
    /// Objects are moving or have moved. This lasts until the next mark.
    #[default]
    Relocate,
}

impl View {
    #[inline]
    pub fn good_colour(&self, generation: Generation) -> Colour {
        Colour::new(generation, self.generations[generation].nmt)
    }

    /// The tag of a reference that is made now. The reference is settled only if the relocation has
    /// begun. Before that, its object's page may still be chosen to move.
    #[inline]
    pub fn good_tag(&self, generation: Generation) -> Tag {
        let is_settled = self.generations[generation].phase == Phase::Relocate;
        Tag::new(self.good_colour(generation), is_settled)
    }

    /// The tags that pass the barrier's first step, with no look at the page. During a relocation
    /// only settled references do. In the other phases the good colour is enough, since a reference
    /// gets that colour only when it is remapped.
    pub fn good_tags(&self) -> TagSet {
        let tags = Generation::BOTH.map(|generation| self.good_tag(generation));
        tags.into_iter().fold(TagSet::default(), TagSet::with)
    }

    /// For each colour, the bits of a page's traps that apply to a reference of that colour.
    pub fn colour_traps(&self) -> [u8; Colour::COUNT] {
        let mut traps = [TRAP_COLOUR; Colour::COUNT];
        for generation in Generation::BOTH {
            // In the phase `Marked` the collector flags the pages that it is about to move. The
            // barrier ignores those flags until the relocation starts, or a thread would look for a
            // forwarding table that its view does not have yet.
            let is_armed = self.generations[generation].phase != Phase::Marked;
            traps[self.good_colour(generation).index()] =
                if is_armed { trap_moved(generation) } else { 0 };
        }
        traps
    }

    /// Whether an object came too late for the latest mark, and so counts as live.
    #[inline]
    pub fn is_new(&self, heap: &Heap, generation: Generation, address: usize) -> bool {
        heap.birth(address) >= self.generations[generation].mark_started
    }

    #[inline]
    pub fn is_marked(&self, heap: &Heap, generation: Generation, address: usize) -> bool {
        self.is_new(heap, generation, address) || heap.marks.get(address)
    }

    /// The remembered set that stores add to.
    #[inline]
    pub fn remembered<'h>(&self, heap: &'h Heap) -> &'h RememberedSet {
        &heap.remembered[usize::from(self.generations[Generation::Young].nmt)]
    }

    /// The remembered set that the young marker empties.
    pub fn remembered_before<'h>(&self, heap: &'h Heap) -> &'h RememberedSet {
        &heap.remembered[usize::from(!self.generations[Generation::Young].nmt)]
    }
}
