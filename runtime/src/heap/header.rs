//! The first word of an object. Its reference fields follow, then its data words.
//!
//! ```text
//!  63          48 47          32 31                      0
//! +--------------+--------------+-------------------------+
//! | references   | site         | lock word               |
//! +--------------+--------------+-------------------------+
//! ```
//!
//! The upper half never changes. The site gives the class and size; the count of references is
//! repeated here, up to 65,535, so that a bounds check needs no table. A filler, which covers the
//! unused tail of a buffer, has site 0 and its length in place of the lock word.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header(pub u64);

impl Header {
    /// The largest count that a header can hold. An object with more references holds this count.
    pub const MOST_REFERENCES: usize = u16::MAX as usize;

    pub fn new(site: u16, references: usize) -> Self {
        Self((references.min(Self::MOST_REFERENCES) as u64) << 48 | u64::from(site) << 32)
    }

    pub fn filler(words: usize) -> Self {
        Self(words as u64)
    }

    #[inline]
    pub fn site(self) -> usize {
        usize::from((self.0 >> 32) as u16)
    }

    /// A lower bound on the number of reference fields, exact for all but huge arrays.
    #[inline]
    pub fn references_at_least(self) -> usize {
        (self.0 >> 48) as usize
    }

    pub fn filler_words(self) -> Option<usize> {
        (self.site() == 0).then_some(self.0 as usize)
    }
}
