//! Coloured references, and the slots that hold them.
//!
//! ```text
//!  63                            3     2       1     0
//! +-------------------------------+---------+-----+-----+
//! | word offset within the heap   | settled | old | NMT |      null is 0
//! +-------------------------------+---------+-----+-----+
//! ```
//!
//! The lowest two bits are the colour, and all three are the tag. A reference is *settled* if it
//! was made after its generation's latest relocation began. It already has its object's address
//! after that relocation, so the barrier need not look up whether the page is moving. The next mark
//! flips the good colour, so a settled bit is never trusted for a later relocation.
//!
//! A slot holds a [`Stored`] reference, which may be stale. Only the barrier turns that into an
//! [`Object`], which is safe to follow until its thread next polls.

use std::num::NonZeroU64;
use std::ops::{Index, IndexMut};

use crate::sync::{AtomicU64, Ordering};

const NMT_BIT: u64 = 1;
const OLD_BIT: u64 = 2;
const SETTLED_BIT: u64 = 4;
const OFFSET_SHIFT: u32 = 3;

/// One of the two parts of the heap that are collected independently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    /// Where objects begin.
    Young,
    /// Where they go once they have survived two young cycles.
    Old,
}

impl Generation {
    pub(crate) const BOTH: [Self; 2] = [Self::Young, Self::Old];
}

/// One value for each generation.
#[derive(Clone, Debug, Default)]
pub(crate) struct PerGeneration<T>([T; 2]);

impl<T> PerGeneration<T> {
    pub fn from_fn(mut make: impl FnMut() -> T) -> Self {
        Self([make(), make()])
    }
}

impl<T> Index<Generation> for PerGeneration<T> {
    type Output = T;

    #[inline]
    fn index(&self, generation: Generation) -> &T {
        &self.0[generation as usize]
    }
}

impl<T> IndexMut<Generation> for PerGeneration<T> {
    #[inline]
    fn index_mut(&mut self, generation: Generation) -> &mut T {
        &mut self.0[generation as usize]
    }
}

/// The generation and not-marked-through bit of a reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Colour(u64);

impl Colour {
    pub const COUNT: usize = 4;

    pub fn new(generation: Generation, nmt: bool) -> Self {
        Self(generation as u64 * OLD_BIT + u64::from(nmt) * NMT_BIT)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub fn generation(self) -> Generation {
        if self.0 & OLD_BIT == 0 { Generation::Young } else { Generation::Old }
    }
}

/// All three bits that a new reference gets: its colour, and whether it is settled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tag(u64);

impl Tag {
    #[inline]
    pub fn new(colour: Colour, is_settled: bool) -> Self {
        Self(colour.0 + u64::from(is_settled) * SETTLED_BIT)
    }
}

/// A set of tags, which one instruction tests a reference against.
#[derive(Clone, Copy, Default)]
pub(crate) struct TagSet(u32);

impl TagSet {
    /// Adds a tag. `contains` shifts by a reference's lowest five bits, of which two belong to the
    /// offset. Repeating the set in each byte makes those two irrelevant, and saves masking them.
    pub fn with(self, tag: Tag) -> Self {
        Self(self.0 | 0x0101_0101 << tag.0)
    }

    #[inline(always)]
    pub fn contains(self, stored: Stored) -> bool {
        self.0.wrapping_shr(stored.0.get() as u32) & 1 != 0
    }
}

/// A reference as it was found in a slot. Its object may have moved, or be unknown to the marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stored(NonZeroU64);

impl Stored {
    #[inline]
    pub fn address(self) -> usize {
        (self.0.get() >> OFFSET_SHIFT) as usize
    }

    /// The object's offset in bytes, with the tag still in its lowest three bits.
    #[inline]
    pub fn byte_offset(self) -> usize {
        self.0.get() as usize
    }

    #[inline]
    pub fn colour(self) -> Colour {
        Colour(self.0.get() & (OLD_BIT | NMT_BIT))
    }

    #[inline]
    pub fn generation(self) -> Generation {
        self.colour().generation()
    }

    /// For a caller that knows that the barrier would not trap on this reference.
    #[inline]
    pub fn assume_good(self) -> Object {
        Object(self)
    }
}

/// A reference that names its object's current address, and that the marker knows of.
#[derive(Clone, Copy, Debug, Eq)]
pub(crate) struct Object(Stored);

/// Only addresses are compared, because two references to one object can differ in whether they are
/// settled.
impl PartialEq for Object {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address()
    }
}

impl Object {
    #[inline]
    pub fn new(address: usize, tag: Tag) -> Self {
        let bits = NonZeroU64::new(((address as u64) << OFFSET_SHIFT) + tag.0);
        Self(Stored(bits.expect("the first page is never allocated")))
    }

    #[inline]
    pub fn address(self) -> usize {
        self.0.address()
    }

    /// See [`Stored::byte_offset`].
    #[inline]
    pub fn byte_offset(self) -> usize {
        self.0.byte_offset()
    }

    #[inline]
    pub fn generation(self) -> Generation {
        self.0.generation()
    }
}

/// A word that holds a reference: a field or a root.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a>(pub &'a AtomicU64);

impl Slot<'_> {
    #[inline]
    pub fn load(self) -> Option<Stored> {
        // Acquire pairs with `store` and `heal`: an object's header is visible before its
        // reference.
        NonZeroU64::new(self.0.load(Ordering::Acquire)).map(Stored)
    }

    #[inline]
    pub fn store(self, value: Option<Object>) {
        self.0.store(bits(value), Ordering::Release);
    }

    /// Replaces `seen` with its corrected form, and returns whether it was still there.
    ///
    /// A plain store would undo a write that another thread made since `seen` was loaded. Failure
    /// needs no retry, because whatever replaced `seen` is good.
    #[inline]
    pub fn heal(self, seen: Stored, healed: Option<Object>) -> bool {
        let (seen, healed) = (seen.0.get(), bits(healed));
        self.0.compare_exchange(seen, healed, Ordering::Release, Ordering::Relaxed).is_ok()
    }
}

#[inline]
fn bits(value: Option<Object>) -> u64 {
    value.map_or(0, |Object(Stored(bits))| bits.get())
}
