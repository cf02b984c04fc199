//! The unused part of a page.

use std::ops::Range;

#[derive(Debug, Default)]
pub(crate) struct Bump(pub Range<usize>);

impl Bump {
    /// Takes `wanted` words, or what is left if that is at least `needed`.
    #[inline]
    pub fn take(&mut self, needed: usize, wanted: usize) -> Option<Range<usize>> {
        let taken = self.0.start..self.0.end.min(self.0.start + wanted);
        (taken.len() >= needed).then(|| {
            self.0.start = taken.end;
            taken
        })
    }

    /// Gives back the words that were taken last.
    pub fn undo(&mut self, words: usize) {
        self.0.start -= words;
    }
}
