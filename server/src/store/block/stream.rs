//! The streams of blocks that an instance can have: one for each dataset and cut. Datasets follow
//! from the table of kinds, and every `match` on them is exhaustive, so no kind can be left out of
//! roll-ups, retention or deletion.

use heapgauge_model::{Family, ProfileKind};

use super::Level;

/// The part of an instance's data that shares blocks and is rolled up together: one kind of
/// profile, one family of timed events, or all readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Dataset {
    Profile(ProfileKind),
    Timed(Family),
    Readings,
}

/// Which details a block keeps. The smaller cuts are made from the whole one, so that a query need
/// read no more than its answer uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cut {
    /// Everything that the level keeps. A profile's minutes and hours leave out threads, because
    /// there are nearly as many pairs of thread and stack as samples, and the roll-up would hardly
    /// shrink.
    Whole,
    /// A profile by thread and size.
    Threads,
    /// A profile by size alone, or events by kind alone. Pauses, cycles and safepoints also keep
    /// their names and causes.
    Totals,
    /// A fair sample of a profile's records, from which the largest shares can be estimated.
    Thinned,
}

/// The blocks of one cut of one dataset.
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

    /// The stream to read at a level: this one if the level stores its cut, and otherwise the
    /// nearest that the level has.
    pub(in crate::store) fn at(self, level: Level) -> Self {
        match self {
            Self(dataset, cut) if dataset.cuts(level).contains(&cut) => self,
            Self(dataset, Cut::Threads) if level == Level::Hour => Self(dataset, Cut::Totals),
            Self(dataset, _) => Self(dataset, Cut::Whole),
        }
    }

    /// Whether this stream's blocks stay when the rest of their level expires. Only the minutes of
    /// runtime events do, because they hold every single pause, and those are kept for the whole
    /// retention.
    pub(in crate::store) fn outlasts(self, level: Level) -> bool {
        (self, level) == (Self(Dataset::Timed(Family::Runtime), Cut::Whole), Level::Minute)
    }

    /// The stream's name in the `kind` column of the `blocks` table.
    pub(in crate::store) fn name(self) -> String {
        let dataset = match self.0 {
            Dataset::Profile(kind) => kind.as_str(),
            Dataset::Timed(Family::Runtime) => "events",
            Dataset::Timed(Family::Wait) => "waits",
            Dataset::Readings => "readings",
        };
        match (self.0, self.1) {
            // Stored databases have these three names without a prefix, so they cannot follow the
            // pattern below.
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
