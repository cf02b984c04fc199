//! The names by which a series or a flame graph asks for a kind. They come from the table of kinds.

use heapgauge_model::{Kind, MergeRule, ProfileKind, TimedKind};

use crate::store::Kinds;

/// The data that an answer is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    Profile(ProfileKind),
    Timed(Kinds),
}

/// One of the two weights that every subject has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Weight {
    /// Objects whose size is known, or events.
    Count,
    /// Bytes, or nanoseconds.
    Amount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Metric {
    pub name: &'static str,
    pub subject: Subject,
    pub weight: Weight,
}

impl Weight {
    pub(crate) const BOTH: [Self; 2] = [Self::Count, Self::Amount];
}

impl Subject {
    pub(crate) const ALLOCATIONS: Self = Self::Profile(ProfileKind::Allocation);

    /// The kinds of lock event that are contention.
    pub(crate) fn lock_waits() -> Kinds {
        Kinds::with(|kind| kind.row().metric == Some("lock_wait"))
    }

    pub(crate) fn kinds(self) -> Vec<Kind> {
        match self {
            Self::Profile(kind) => vec![kind.into()],
            Self::Timed(kinds) => kinds.iter().map(Kind::from).collect(),
        }
    }

    /// Whether the subject is a profile of what was held at a moment, such as live objects. Its
    /// slices are not added up over time; the latest stands.
    pub(crate) fn is_held_memory(self) -> bool {
        matches!(self, Self::Profile(kind) if kind.row().merge == MergeRule::Latest)
    }

    pub(crate) fn has_stacks(self) -> bool {
        match self {
            Self::Profile(_) => true,
            Self::Timed(kinds) => kinds.iter().any(TimedKind::has_stacks),
        }
    }

    /// Pyroscope's profile type for each weight. If the subject has several kinds, the first that
    /// has profile types gives them.
    pub(crate) fn profile_types(self) -> Option<[&'static str; 2]> {
        match self {
            Self::Profile(kind) => kind.row().profile_types,
            Self::Timed(kinds) => kinds.iter().find_map(|kind| kind.row().profile_types),
        }
    }
}

impl Metric {
    pub(crate) fn all() -> Vec<Self> {
        let profiles = ProfileKind::ALL
            .iter()
            .flat_map(|&kind| Weight::BOTH.map(|weight| Self::of_profile(kind, weight)))
            .flatten();
        let mut metrics: Vec<_> = profiles.collect();
        for name in TimedKind::ALL.iter().filter_map(|kind| kind.row().metric) {
            let subject = Subject::Timed(Kinds::with(|kind| kind.row().metric == Some(name)));
            let metric = Self { name, subject, weight: Weight::Amount };
            metrics.extend((!metrics.contains(&metric)).then_some(metric));
        }
        metrics
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::all().into_iter().find(|metric| metric.name == name)
    }

    pub(crate) fn of_profile(kind: ProfileKind, weight: Weight) -> Option<Self> {
        let name = kind.row().metrics?[weight as usize];
        Some(Self { name, subject: Subject::Profile(kind), weight })
    }
}
