//! The streams of blocks that an instance can have. They follow from the table of kinds, and every
//! `match` on them is exhaustive, so no kind can be left out of roll-ups, retention or deletion.

use heapgauge_model::{Family, ProfileKind};

use super::Level;

/// Data of one shape that is stored, and rolled up, together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Dataset {
    Profile(ProfileKind),
    Timed(Family),
    Readings,
}

/// How much detail a block has. Each cut is made from the whole, so that a query reads no more than
/// its answer needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cut {
    /// All that its level keeps. A profile's roll-ups leave out threads, since their pairs with
    /// stacks are nearly as many as the samples.
    Whole,
    /// A profile by thread and size.
    Threads,
    /// A profile by size alone, or events by kind alone. Pauses, cycles and safepoints keep their
    /// names and causes.
    Totals,
    /// A fair sample of a profile's records, from which the largest shares can be estimated.
    Thinned,
}

/// The blocks of one cut of one source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stream(pub Dataset, pub Cut);

impl Dataset {
    pub(in crate::store) fn all() -> impl Iterator<Item = Self> {
        let profiles = ProfileKind::ALL.iter().copied().map(Self::Profile);
        profiles.chain(Family::ALL.map(Self::Timed)).chain([Self::Readings])
    }

    /// The cuts that are stored at a level.
    pub(in crate::store) fn cuts(self, level: Level) -> &'static [Cut] {
        use Cut::*;
        match (self, level) {
            (Self::Profile(_), Level::Minute) => &[Whole, Threads, Totals, Thinned],
            (Self::Profile(_), Level::Slice | Level::Hour) => &[Whole, Totals, Thinned],
            (Self::Timed(Family::Runtime), Level::Slice) | (Self::Readings, _) => &[Whole],
            (Self::Timed(_), _) => &[Whole, Totals],
        }
    }
}

impl Stream {
    /// Every stream that is stored at a level.
    pub(in crate::store) fn all(level: Level) -> impl Iterator<Item = Self> {
        Dataset::all()
            .flat_map(move |dataset| dataset.cuts(level).iter().map(move |&cut| Self(dataset, cut)))
    }

    /// The stream that stands for this one at a level that does not have it.
    pub(in crate::store) fn at(self, level: Level) -> Self {
        match self {
            Self(dataset, cut) if dataset.cuts(level).contains(&cut) => self,
            Self(dataset, Cut::Threads) if level == Level::Hour => Self(dataset, Cut::Totals),
            Self(dataset, _) => Self(dataset, Cut::Whole),
        }
    }

    /// Whether its blocks stay when the rest of their level expires. These hold each single event.
    pub(in crate::store) fn outlasts(self, level: Level) -> bool {
        (self, level) == (Self(Dataset::Timed(Family::Runtime), Cut::Whole), Level::Minute)
    }

    /// Its name in the `kind` column.
    pub(in crate::store) fn name(self) -> String {
        let dataset = match self.0 {
            Dataset::Profile(kind) => kind.as_str(),
            Dataset::Timed(Family::Runtime) => "events",
            Dataset::Timed(Family::Wait) => "waits",
            Dataset::Readings => "readings",
        };
        match (self.0, self.1) {
            // The first profile had the plain names before there was a second.
            (Dataset::Profile(ProfileKind::Allocation), Cut::Whole) => "allocations".into(),
            (Dataset::Profile(ProfileKind::Allocation), Cut::Threads) => "threads".into(),
            (Dataset::Profile(ProfileKind::Allocation), Cut::Totals) => "totals".into(),
            (_, Cut::Whole) => dataset.into(),
            (_, Cut::Threads) => format!("{dataset}:threads"),
            (_, Cut::Totals) => format!("{dataset}:totals"),
            (_, Cut::Thinned) => format!("{dataset}:thinned"),
        }
    }
}
