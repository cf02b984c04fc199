//! A set of kinds of timed event.

use heapgauge_model::{Family, TimedKind};

/// One bit for each kind. The bits can change between releases, so a set is never stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Kinds(u64);

const _: () = assert!(TimedKind::ALL.len() <= u64::BITS as usize);

impl Kinds {
    pub(crate) fn of(kinds: impl IntoIterator<Item = TimedKind>) -> Self {
        Self(kinds.into_iter().fold(0, |bits, kind| bits | 1 << kind as u32))
    }

    /// The kinds for which `test` is true.
    pub(crate) fn with(test: impl Fn(TimedKind) -> bool) -> Self {
        Self::of(TimedKind::ALL.iter().copied().filter(|kind| test(*kind)))
    }

    #[inline]
    pub(crate) fn contains(self, kind: TimedKind) -> bool {
        self.0 & 1 << kind as u32 != 0
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = TimedKind> + Clone {
        TimedKind::ALL.iter().copied().filter(move |kind| self.contains(*kind))
    }

    /// Splits the set by family, and leaves out families that have no kind in it.
    pub(crate) fn by_family(self) -> impl Iterator<Item = (Family, Self)> {
        let own = move |family| {
            (family, Self::with(|kind| self.contains(kind) && kind.family() == family))
        };
        Family::ALL.into_iter().map(own).filter(|(_, kinds)| !kinds.is_empty())
    }
}

impl From<TimedKind> for Kinds {
    fn from(kind: TimedKind) -> Self {
        Self::of([kind])
    }
}
