//! Collects rows by key. Keys stay ids while data is folded, and become text once at the end.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::str::FromStr;

use foldhash::HashMap;
use heapgauge_model::{Frame, Name, SizeBucket};

use super::metric::Subject;
use super::scan::Instance;
use super::summary::{OTHER, Warning, WarningCode};
use super::{QueryError, Result};
use crate::store::{Cut, DROPPED, Granularity, Id, Level, Names, Snapshot};

/// The key of a row whose stack, class, thread or cause was not recorded, or is no longer kept.
pub(super) const UNKNOWN: &str = "unknown";

/// What the rows of an answer are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum GroupBy {
    Site,
    Line,
    Origin,
    OriginLine,
    Holder,
    Class,
    Size,
    Thread,
    Name,
    Cause,
    Service,
    Instance,
    Label(String),
}

const NAMED: [(&str, GroupBy); 12] = [
    ("site", GroupBy::Site),
    ("line", GroupBy::Line),
    ("origin", GroupBy::Origin),
    ("origin_line", GroupBy::OriginLine),
    ("holder", GroupBy::Holder),
    ("class", GroupBy::Class),
    ("size", GroupBy::Size),
    ("thread", GroupBy::Thread),
    ("name", GroupBy::Name),
    ("cause", GroupBy::Cause),
    ("service", GroupBy::Service),
    ("instance", GroupBy::Instance),
];

impl GroupBy {
    /// Parses one of `own`, or one of the groups of instances that every answer takes.
    pub(crate) fn parse(text: &str, own: &[Self]) -> Result<Self> {
        let allowed = |group: &Self| own.contains(group) || group.is_of_instances();
        text.parse().ok().filter(allowed).ok_or_else(|| {
            let names = NAMED.iter().filter(|(_, group)| allowed(group)).map(|(name, _)| *name);
            let names = names.collect::<Vec<_>>().join(", ");
            QueryError::parameter("group_by", format!("expected {names} or label:NAME"))
        })
    }

    pub(super) fn is_of_instances(&self) -> bool {
        matches!(self, Self::Service | Self::Instance | Self::Label(_))
    }

    /// The coarsest data from which rows of this grouping can be made.
    pub(super) fn granularity(&self, subject: Subject) -> Granularity {
        match (self, subject) {
            (Self::Thread, Subject::Profile(_)) => {
                Granularity { level: Level::Minute, cut: Cut::Threads }
            }
            (Self::Thread, Subject::Timed(_)) if subject.has_stacks() => {
                Granularity { level: Level::Minute, cut: Cut::Whole }
            }
            (Self::Holder, _) => Granularity { level: Level::Slice, cut: Cut::Whole },
            _ if *self == Self::Size || self.is_of_instances() => {
                Granularity { level: Level::Hour, cut: Cut::Totals }
            }
            _ => Granularity { level: Level::Hour, cut: Cut::Whole },
        }
    }

    pub(super) fn is_by_stack(&self) -> bool {
        matches!(self, Self::Site | Self::Line) || self.is_by_origin()
    }

    pub(super) fn is_by_origin(&self) -> bool {
        matches!(self, Self::Origin | Self::OriginLine)
    }

    /// The row that all of an instance's data goes to, if rows are groups of instances.
    pub(super) fn group_of<'a>(&self, instance: &'a Instance) -> Option<&'a str> {
        match self {
            Self::Service => Some(&instance.service),
            Self::Instance => Some(&instance.row.name),
            Self::Label(name) => Some(instance.label(name)),
            _ => None,
        }
    }
}

impl FromStr for GroupBy {
    type Err = ();

    fn from_str(text: &str) -> std::result::Result<Self, ()> {
        match text.strip_prefix("label:").map(str::trim) {
            Some("") => Err(()),
            Some(name) => Ok(Self::Label(name.to_owned())),
            None => NAMED.into_iter().find(|(name, _)| *name == text).map(|(_, by)| by).ok_or(()),
        }
    }
}

/// What decides which row a record goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Key {
    Name(Id),
    Size(SizeBucket),
}

/// A key, and its text if that is already at hand and need not be looked up.
pub(super) type NamedKey<'a> = (Key, Option<&'a Name>);

pub(super) fn named_key(name: &Name) -> NamedKey<'_> {
    (Key::Name(name.id() as Id), Some(name))
}

/// A row's sums.
pub(super) trait Merge: Default {
    /// The most rows of this type that one answer holds in memory: about 40 MiB at worst.
    const MOST_ROWS: usize;

    fn merge(&mut self, other: &Self);

    /// How much the row matters. When there are too many rows, the lightest are merged into
    /// `other`.
    fn weight(&self) -> f64;
}

/// Rows under construction.
#[derive(Default)]
pub(super) struct Groups<T> {
    by_key: HashMap<Key, (Option<Name>, Row<T>)>,
    by_instances: HashMap<String, Row<T>>,
    /// The sum of the rows that were merged away to stay within [`Merge::MOST_ROWS`].
    other: Option<Row<T>>,
}

/// Sums, with the services that added to them.
#[derive(Default)]
pub(super) struct Row<T> {
    /// In order of id.
    pub services: Vec<Id>,
    pub sums: T,
}

impl<T: Merge> Row<T> {
    #[inline]
    fn sums_for(&mut self, service_id: Id) -> &mut T {
        if let Err(place) = self.services.binary_search(&service_id) {
            self.services.insert(place, service_id);
        }
        &mut self.sums
    }

    fn merge(&mut self, other: &Self) {
        other.services.iter().for_each(|service_id| _ = self.sums_for(*service_id));
        self.sums.merge(&other.sums);
    }
}

impl<T: Merge> Groups<T> {
    #[inline]
    pub(super) fn by_key(&mut self, instance: &Instance, (key, text): NamedKey<'_>) -> &mut T {
        if self.by_key.len() >= T::MOST_ROWS && !self.by_key.contains_key(&key) {
            self.make_room();
        }
        let (_, row) = self.by_key.entry(key).or_insert_with(|| (text.cloned(), Row::default()));
        row.sums_for(instance.row.service_id)
    }

    /// The row of a group of instances.
    pub(super) fn by_group(&mut self, instance: &Instance, group: &str) -> &mut T {
        if !self.by_instances.contains_key(group) {
            self.by_instances.insert(group.to_owned(), Row::default());
        }
        self.by_instances
            .get_mut(group)
            .expect("it was just added")
            .sums_for(instance.row.service_id)
    }

    /// Merges the lighter half of the rows into one.
    #[cold]
    fn make_room(&mut self) {
        let weigh = |(key, (_, row)): (&Key, &(_, Row<T>))| (row.sums.weight().to_bits(), *key);
        let mut keys: Vec<_> = self.by_key.iter().map(weigh).collect();
        keys.sort_unstable();
        for (_, row) in keys[..keys.len() / 2].iter().filter_map(|(_, key)| self.by_key.remove(key))
        {
            self.other.get_or_insert_default().merge(&row);
        }
    }

    pub(super) fn over_budget(&self) -> Option<Warning> {
        self.other.as_ref().map(|_| {
            WarningCode::OverBudget.saying(format!(
                "There are over {} rows, so the lightest were merged into `{OTHER}` as they were read. \
                 The total is whole, but part of a light row can be in there. A filter or a shorter \
                 range gives them all.",
                T::MOST_ROWS
            ))
        })
    }

    /// The finished rows, in no order.
    pub(super) async fn into_rows(
        self,
        snapshot: &mut Snapshot,
    ) -> Result<HashMap<String, Row<T>>> {
        let Self { by_key, by_instances: mut rows, other } = self;
        // Names are stored for each service, but an id is a hash of the name. So it is enough to
        // look an id up in any one service that uses it.
        let (mut unnamed, mut names) = (BTreeMap::<Id, Vec<Id>>::new(), Names::default());
        for (key, (text, row)) in &by_key {
            match (key, text) {
                (_, Some(text)) => names.insert(text),
                (Key::Name(id), None) => unnamed.entry(row.services[0]).or_default().push(*id),
                (Key::Size(_), None) => {}
            }
        }
        for (service_id, ids) in unnamed {
            snapshot.load_names(service_id, ids, &mut names).await?;
        }
        let mut add = |text, row: Row<T>| match rows.entry(text) {
            Entry::Occupied(mut own) => own.get_mut().merge(&row),
            Entry::Vacant(own) => drop(own.insert(row)),
        };
        for (key, (_, row)) in by_key {
            add(key.text(&names)?, row);
        }
        other.into_iter().for_each(|row| add(OTHER.into(), row));
        Ok(rows)
    }
}

impl Key {
    /// The key as a row shows it. If the key is a name, `names` must already hold that name.
    pub(super) fn text(self, names: &Names) -> Result<String> {
        Ok(match self {
            Self::Name(DROPPED) => UNKNOWN.to_owned(),
            Self::Name(id) => or_unknown(names.get(id)?.as_str()).to_owned(),
            Self::Size(size) => size.to_string(),
        })
    }
}

pub(super) fn or_unknown(text: &str) -> &str {
    if text.is_empty() { UNKNOWN } else { text }
}

/// A frame as a row's key: its function, with its line if that was asked for and is known.
pub(super) struct Site<'a> {
    pub frame: Option<&'a Frame>,
    pub with_line: bool,
}

impl fmt::Display for Site<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.frame {
            None => f.write_str(UNKNOWN),
            Some(Frame { function, line }) if self.with_line && *line > 0 => {
                write!(f, "{function}:{line}")
            }
            Some(Frame { function, .. }) => write!(f, "{function}"),
        }
    }
}
