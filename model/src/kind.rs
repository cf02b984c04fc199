//! The table of kinds: everything that heapgauge knows of a kind of data, in one row.
//!
//! Data has three shapes. A *profile* is weighted stacks for each slice, a *timed event* has a
//! start and a length, and a *reading* is the value of a gauge or counter. The wire, the store and
//! the queries are written once for each shape and never name a kind, so a new kind needs only a
//! new row.

mod profile;
mod timed;

pub use self::profile::{MergeRule, ProfileKind, ProfileRow};
pub use self::timed::{Family, TimedKind, TimedRow};
use crate::{Span, Unrecorded};

/// A kind of profile or of timed event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// Weighted stacks for each slice.
    Profile(ProfileKind),
    /// Things with a start and a length.
    Timed(TimedKind),
}

/// The part of a row that profiles and timed events have in common.
#[derive(Debug)]
pub struct KindRow {
    /// The name that is stored and shown.
    pub name: &'static str,
    /// What people call it, as in "GC pauses were not recorded".
    pub plural: &'static str,
    /// How to tell from a span whether this kind was being recorded.
    pub recorded: Recorded,
    /// The JFR events that hold it.
    pub jfr_events: &'static [&'static str],
}

/// When a kind counts as recorded in a [`Span`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recorded {
    /// In every span: the agent itself makes these events.
    Always,
    /// While the span's duty cycle is above 0.
    WhileSampling,
    /// Unless the span has all of these flags.
    Unless(Unrecorded),
    /// Only if [`Span::also_recorded`] has this bit. A new kind must use this rule. Under any
    /// other, spans that were stored before the kind existed would claim to have recorded it.
    IfListed(u32),
}

/// Declares an enum of kinds, with a row for each.
macro_rules! table_of_kinds {
    (
        $(#[$about:meta])* $kind:ident: $row:ident;
        $($(#[doc = $doc:literal])+ $(#[cfg($when:meta)])? $variant:ident => $value:expr,)+
    ) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $kind {
            $($(#[doc = $doc])+ $(#[cfg($when)])? $variant,)+
        }

        impl $kind {
            /// Every kind of this shape, in the order of the table.
            pub const ALL: &[Self] = &[$($(#[cfg($when)])? Self::$variant,)+];

            /// Its row.
            #[inline]
            pub const fn row(self) -> &'static $row {
                match self {
                    $($(#[cfg($when)])? Self::$variant => const { &$value },)+
                }
            }

            /// The name that is stored and shown.
            pub const fn as_str(self) -> &'static str {
                self.row().kind.name
            }
        }
    };
}
use table_of_kinds;

impl Kind {
    /// How many kinds there are.
    pub const COUNT: usize = ProfileKind::ALL.len() + TimedKind::ALL.len();

    /// Every kind, in the order of [`Self::index`].
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        let timed = TimedKind::ALL.iter().copied().map(Self::Timed);
        ProfileKind::ALL.iter().copied().map(Self::Profile).chain(timed)
    }

    /// Its place among all kinds. It can change from one release to the next, so it is never stored.
    #[inline]
    pub const fn index(self) -> usize {
        match self {
            Self::Profile(kind) => kind as usize,
            Self::Timed(kind) => ProfileKind::ALL.len() + kind as usize,
        }
    }

    /// Its row.
    pub const fn row(self) -> &'static KindRow {
        match self {
            Self::Profile(kind) => &kind.row().kind,
            Self::Timed(kind) => &kind.row().kind,
        }
    }

    /// Whether events of this kind were being recorded in the span, so that having none means that
    /// none happened.
    pub fn is_recorded_in(self, span: &Span) -> bool {
        match self.row().recorded {
            Recorded::Always => true,
            Recorded::WhileSampling => span.duty_cycle > 0.0,
            Recorded::Unless(flags) => !span.unrecorded.contains(flags),
            Recorded::IfListed(bit) => span.also_recorded & bit != 0,
        }
    }

    /// All the bits of [`Span::also_recorded`] that belong to a kind.
    pub fn listed_bits() -> u32 {
        Self::all().fold(0, |bits, kind| match kind.row().recorded {
            Recorded::IfListed(bit) => bits | bit,
            _ => bits,
        })
    }
}

impl From<ProfileKind> for Kind {
    fn from(kind: ProfileKind) -> Self {
        Self::Profile(kind)
    }
}

impl From<TimedKind> for Kind {
    fn from(kind: TimedKind) -> Self {
        Self::Timed(kind)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn no_two_rows_share_a_name_or_a_number() {
        let names: BTreeSet<_> = Kind::all().map(|kind| kind.row().name).collect();
        assert_eq!(names.len(), Kind::COUNT);
        assert!(Kind::all().map(Kind::index).eq(0..Kind::COUNT));
        for &kind in TimedKind::ALL {
            let TimedRow { family, number, .. } = *kind.row();
            assert_eq!(TimedKind::from_number(family, number.into()), Some(kind));
        }
        for &kind in ProfileKind::ALL {
            assert_eq!(ProfileKind::from_number(kind.row().number.into()), Some(kind));
        }
    }
}
