//! Collects rows by key. Keys stay ids while data is folded, and become text once at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use foldhash::HashMap;
use heapgauge_model::{Frame, SizeBucket, Stack};

use super::scan::Instance;
use super::{QueryError, Result};
use crate::store::{DROPPED, Id, Kind, Level, Names, Needs, Snapshot};

/// The key of a row whose stack, class, thread or cause was not recorded, or is no longer kept.
pub(super) const UNKNOWN: &str = "unknown";

/// What the rows of an answer are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum GroupBy {
    Site,
    Line,
    Class,
    Size,
    Thread,
    Name,
    Cause,
    Service,
    Instance,
    Label(String),
}

const NAMED: [(&str, GroupBy); 9] = [
    ("site", GroupBy::Site),
    ("line", GroupBy::Line),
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

    /// What blocks must still hold for these rows.
    pub(super) fn needs(&self) -> Needs {
        match self {
            Self::Thread => Needs { level: Level::Minute, kind: Kind::Threads },
            Self::Site | Self::Line | Self::Class => {
                Needs { level: Level::Hour, kind: Kind::Allocations }
            }
            _ => Needs { level: Level::Hour, kind: Kind::Totals },
        }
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

/// What a record is filed under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Key {
    Name(Id),
    Stack(Id),
    Size(SizeBucket),
}

/// A value that another of its kind can be added to.
pub(super) trait Merge: Default {
    fn merge(&mut self, other: &Self);
}

/// Rows under construction.
#[derive(Default)]
pub(super) struct Groups<T> {
    by_key: HashMap<Key, Row<T>>,
    by_text: HashMap<String, Row<T>>,
}

/// Sums, with the services that added to them.
#[derive(Default)]
pub(super) struct Row<T> {
    /// In order of id.
    pub services: Vec<Id>,
    pub sums: T,
}

impl<T> Row<T> {
    #[inline]
    fn sums_for(&mut self, service_id: Id) -> &mut T {
        if let Err(place) = self.services.binary_search(&service_id) {
            self.services.insert(place, service_id);
        }
        &mut self.sums
    }
}

impl<T: Merge> Groups<T> {
    #[inline]
    pub(super) fn by_key(&mut self, instance: &Instance, key: Key) -> &mut T {
        self.by_key.entry(key).or_default().sums_for(instance.row.service_id)
    }

    pub(super) fn by_text(&mut self, instance: &Instance, text: &str) -> &mut T {
        self.by_text.entry(text.to_owned()).or_default().sums_for(instance.row.service_id)
    }

    /// The finished rows, in no order. `describe` gives the key of a stack's row.
    pub(super) async fn into_rows(
        mut self,
        snapshot: &mut Snapshot,
        describe: impl Fn(&Stack) -> String,
    ) -> Result<HashMap<String, Row<T>>> {
        for (service_id, keys) in self.keys_by_service() {
            for (key, text) in key_texts(snapshot, service_id, &keys, &describe).await? {
                let (row, part) = (self.by_text.entry(text).or_default(), &self.by_key[&key]);
                part.services.iter().for_each(|service_id| _ = row.sums_for(*service_id));
                row.sums.merge(&part.sums);
            }
        }
        Ok(self.by_text)
    }

    /// Visits the values that are filed under stacks.
    pub(super) async fn for_each_stack(
        &self,
        snapshot: &mut Snapshot,
        mut visit: impl FnMut(&Stack, &T),
    ) -> Result<()> {
        let mut names = Names::default();
        for (service_id, keys) in self.keys_by_service() {
            let stack = |id, stack| visit(&stack, &self.by_key[&Key::Stack(id)].sums);
            snapshot.for_each_stack(service_id, &stack_ids(&keys), &mut names, stack).await?;
        }
        Ok(())
    }

    /// The keys are sorted, so that sums always add up in the same order.
    fn keys_by_service(&self) -> BTreeMap<Id, BTreeSet<Key>> {
        let mut keys: BTreeMap<Id, BTreeSet<Key>> = BTreeMap::new();
        // Ids are hashes of content, so one service that uses an id is enough to look it up in.
        for (key, row) in &self.by_key {
            keys.entry(row.services[0]).or_default().insert(*key);
        }
        keys
    }
}

/// The text of each of one service's keys. `describe` gives that of a stack.
pub(super) async fn key_texts(
    snapshot: &mut Snapshot,
    service_id: Id,
    keys: &BTreeSet<Key>,
    describe: impl Fn(&Stack) -> String,
) -> Result<BTreeMap<Key, String>> {
    let (mut names, mut texts) = (Names::default(), BTreeMap::new());
    let name_ids =
        keys.iter().filter_map(|key| if let Key::Name(id) = key { Some(*id) } else { None });
    snapshot.load_names(service_id, name_ids.collect(), &mut names).await?;
    for &key in keys {
        match key {
            Key::Name(DROPPED) => texts.insert(key, UNKNOWN.to_owned()),
            Key::Name(id) => texts.insert(key, or_unknown(names.get(id)?.as_str()).to_owned()),
            Key::Size(size) => texts.insert(key, size.to_string()),
            Key::Stack(_) => None,
        };
    }
    let stack = |id, stack| drop(texts.insert(Key::Stack(id), describe(&stack)));
    snapshot.for_each_stack(service_id, &stack_ids(keys), &mut names, stack).await?;
    Ok(texts)
}

fn stack_ids(keys: &BTreeSet<Key>) -> Vec<Id> {
    keys.iter().filter_map(|key| if let Key::Stack(id) = key { Some(*id) } else { None }).collect()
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
