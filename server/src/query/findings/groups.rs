//! An instance's timed events, summed into groups that rules pick from.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use heapgauge_model::{Extent, Name, TimedKind};

use crate::query::blame::{Blame, Blames, lock_site};
use crate::query::durations::{DurationSums, Durations, EventPart, for_each_part};
use crate::query::grouping::Merge;
use crate::query::observed::Seconds;
use crate::query::records::EventReader;
use crate::query::scan::{Instance, Scan};
use crate::query::{GroupBy, Result};
use crate::store::{Cut, DROPPED, Granularity, Id, Kinds, Level, Names};

/// Past so many groups, further events are told apart only by their kind.
const MOST_GROUPS: usize = 10_000;

/// The sums of events that have the same kind, name, cause and blamed code. A name that the events
/// lack, or that the cut does not keep, is empty.
pub(super) struct Group {
    pub kind: TimedKind,
    pub name: String,
    pub cause: String,
    /// Set only for deadlocks and cycles that have a stack. Waits are not told apart by thread.
    pub thread: String,
    pub blame: Option<Arc<Blame>>,
    pub sums: DurationSums,
    /// When the first event ran. If only a sum of it is left, the time that the sum covers.
    pub first: Range<i64>,
    /// When the last event began. If only a sum of it is left, the start of that sum.
    pub last_ns: i64,
}

impl Group {
    pub(super) fn new(kind: TimedKind) -> Self {
        let (name, cause, thread, blame, sums) = Default::default();
        Self { kind, name, cause, thread, blame, sums, first: i64::MAX..i64::MAX, last_ns: 0 }
    }

    pub(super) fn add(&mut self, part: EventPart<'_>) {
        let time = &part.whole.time;
        self.sums.add(part);
        self.last_ns = self.last_ns.max(time.start);
        if time.start < self.first.start {
            self.first = time.clone();
        }
    }

    pub(super) fn extent(&self) -> Option<Extent> {
        Extent::of(&self.name)
    }
}

/// Reads an instance's events into groups. With `Cut::Totals`, no group has code to blame, and
/// waits have no names.
pub(super) async fn read(
    scan: &mut Scan<'_>,
    instance: &Instance,
    (kinds, cut): (Kinds, Cut),
    names: &mut Names,
) -> Result<Vec<Group>> {
    use TimedKind::{Cycle, Deadlock};
    scan.granularity = Granularity { level: Level::Hour, cut };
    let mut reader = EventReader::open(scan, instance, kinds).await?;
    let mut blames = Blames::new(lock_site, &GroupBy::Origin);
    let mut groups = HashMap::<(TimedKind, [Id; 3], Option<[u64; 2]>), Group>::default();
    while let Some(block) = reader.next(scan).await? {
        if cut == Cut::Whole {
            let stacks = block.events.iter().map(|event| event.stack).collect();
            blames.learn(&mut scan.snapshot, instance, stacks).await?;
        }
        for_each_part(&block, instance, |part| {
            let event = part.whole.event;
            let blame =
                (cut == Cut::Whole && event.stack != DROPPED).then(|| blames.of(event.stack));
            let has_thread = blame.is_some() && matches!(event.kind, Deadlock | Cycle);
            let thread = if has_thread { event.thread } else { DROPPED };
            let code = blame.map(|blame| [&blame.line, &blame.site].map(Name::id));
            let mut key = (event.kind, [event.name, event.cause, thread], code);
            if groups.len() >= MOST_GROUPS && !groups.contains_key(&key) {
                key = (event.kind, [DROPPED; 3], None);
            }
            let new = || Group { blame: key.2.and(blame.cloned()), ..Group::new(event.kind) };
            groups.entry(key).or_insert_with(new).add(part);
        });
    }

    let ids = groups.keys().flat_map(|(_, ids, _)| *ids).collect();
    scan.snapshot.load_names(instance.row.service_id, ids, names).await?;
    let text = |id| names.get(id).map(Name::to_string).unwrap_or_default();
    let named = groups.into_iter().collect::<BTreeMap<_, _>>().into_iter().map(|(key, group)| {
        let [name, cause, thread] = key.1.map(text);
        Group { name, cause, thread, ..group }
    });
    Ok(named.collect())
}

/// Some of an instance's groups.
#[derive(Clone)]
pub(super) struct PickedGroups<'a> {
    pub groups: Vec<&'a Group>,
    pub kinds: Kinds,
    pub seconds: Seconds,
}

impl<'a> PickedGroups<'a> {
    pub(super) fn only(&self, test: impl Fn(&Group) -> bool) -> Self {
        Self { groups: self.groups.iter().copied().filter(|group| test(group)).collect(), ..*self }
    }

    pub(super) fn count(&self) -> u64 {
        self.groups.iter().map(|group| group.sums.count).fold(0, u64::saturating_add)
    }

    pub(super) fn sum_ns(&self) -> f64 {
        self.groups.iter().fold(0.0, |sum, group| sum + group.sums.sum_ns() as f64)
    }

    pub(super) fn durations(&self) -> Durations {
        let mut sums = DurationSums::default();
        self.groups.iter().for_each(|group| sums.merge(&group.sums));
        sums.finish(self.kinds, self.seconds)
    }

    /// The group that has the longest event.
    pub(super) fn longest(&self) -> Option<&'a Group> {
        self.groups.iter().copied().max_by_key(|group| group.sums.max_ns)
    }

    /// Splits the groups by `key`, and returns the part that took the most time, with its key. Of
    /// parts with equal times, the one with the most events wins.
    pub(super) fn heaviest_by<Key: Ord>(
        &self,
        key: impl Fn(&'a Group) -> Option<Key>,
    ) -> Option<(Key, Self)> {
        let mut parts = BTreeMap::<Key, Self>::new();
        for (key, group) in self.groups.iter().filter_map(|group| Some((key(group)?, *group))) {
            parts.entry(key).or_insert(Self { groups: Vec::new(), ..*self }).groups.push(group);
        }
        parts.into_iter().max_by_key(|(_, part)| (part.sum_ns().to_bits(), part.count()))
    }

    /// Finds the origin whose events took the most time. Returns its groups, the heaviest of them,
    /// and that group's blame.
    pub(super) fn culprit(&self) -> Option<(Self, &'a Group, &'a Blame)> {
        let blame = |group: &'a Group| group.blame.as_deref();
        let (_, origin) = self.heaviest_by(|group| Some(blame(group)?.key.as_str()))?;
        let weight = |group: &&Group| (group.sums.sum_ns(), group.sums.count);
        let group = origin.groups.iter().copied().max_by_key(weight)?;
        Some((origin, group, blame(group)?))
    }
}
