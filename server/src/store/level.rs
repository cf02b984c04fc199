//! The resolutions at which blocks are kept.

use std::ops::Range;

use heapgauge_model::SLICE_NS;

/// How much time one block covers. A slice, minute or hour that starts at a multiple of its length
/// is called a *step* of its level, and each step lies within one step of the next level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Slice,
    Minute,
    Hour,
}

impl Level {
    pub(super) const ALL: [Self; 3] = [Self::Slice, Self::Minute, Self::Hour];

    /// The coarsest level for whose length in nanoseconds `suits` is true, or the finest if there
    /// is none.
    pub(crate) fn coarsest(suits: impl Fn(i64) -> bool) -> Self {
        Self::ALL.into_iter().rfind(|level| suits(level.ns())).unwrap_or(Self::Slice)
    }

    pub(crate) fn ns(self) -> i64 {
        match self {
            Self::Slice => SLICE_NS,
            Self::Minute => 60_000_000_000,
            Self::Hour => 3_600_000_000_000,
        }
    }

    pub(super) fn ms(self) -> i64 {
        self.ns() / 1_000_000
    }

    /// The level that this one is rolled up from.
    pub(super) fn finer(self) -> Self {
        if self == Self::Hour { Self::Minute } else { Self::Slice }
    }

    /// The start of the step that holds a time.
    pub(crate) fn start_of(self, time_ns: i64) -> i64 {
        time_ns - time_ns.rem_euclid(self.ns())
    }

    /// The range made up of the steps that lie wholly inside `range`. It is empty if there are
    /// none.
    pub(super) fn inside(self, range: &Range<i64>) -> Range<i64> {
        self.start_of(range.start.saturating_add(self.ns() - 1))..self.start_of(range.end)
    }

    /// The range made up of the steps that overlap `range`.
    pub(super) fn around(self, range: &Range<i64>) -> Range<i64> {
        self.start_of(range.start)..self.start_of(range.end.saturating_add(self.ns() - 1))
    }
}
