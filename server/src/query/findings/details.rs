//! The details that name the code to blame. They are costly, so they are read only for the instance
//! that is worst by some rule.

use std::sync::Arc;

use foldhash::HashMap;
use heapgauge_model::{Family, ProfileKind, SizeBucket, TimedKind};

use super::facts::Facts;
use crate::query::blame::{Blame, Blames, allocation_site};
use crate::query::grouping::{Key, UNKNOWN};
use crate::query::live::{Suspect, Suspects};
use crate::query::records::{ProfileReader, SingleReader};
use crate::query::scan::{Instance, Scan};
use crate::query::{GroupBy, Result};
use crate::store::{Cut, DROPPED, Granularity, Id, Kinds, Level, Names, StoredEvent};

/// Once there are this many allocators, new ones are ignored. A heavy allocator appears in nearly
/// every block, so it is already among them.
const MOST_ALLOCATORS: usize = 100_000;

/// How many leak suspects a finding names.
const NAMED_SUSPECTS: usize = 3;

/// How many collections from before a silence the finding shows, and how far back it looks for
/// them.
const LAST_COLLECTIONS: usize = 3;
const LOOK_BACK_NS: i64 = 600_000_000_000;

#[derive(Default)]
pub(super) struct Details {
    pub allocators: Vec<Allocator>,
    pub silence: Option<FirstSilence>,
    pub suspects: Vec<Suspect>,
}

/// What one line allocated of one class and size.
pub(super) struct Allocator {
    pub blame: Arc<Blame>,
    pub class: String,
    pub size: SizeBucket,
    pub objects: f64,
    pub bytes: f64,
}

/// The first time that the process did not answer.
pub(super) struct FirstSilence {
    pub start_ns: i64,
    /// The last collections that began before the silence ended, each with its name.
    pub collections: Vec<(String, StoredEvent)>,
}

impl Details {
    /// Among the allocators that pass `test`, finds the origin with the most bytes. Returns the
    /// origin's bytes and its heaviest allocator.
    pub(super) fn top(&self, test: impl Fn(&Allocator) -> bool) -> Option<(f64, &Allocator)> {
        let mut origins = HashMap::<&str, (f64, &Allocator)>::default();
        for allocator in self.allocators.iter().filter(|allocator| test(allocator)) {
            let top = origins.entry(allocator.blame.key.as_str()).or_insert((0.0, allocator));
            *top = (
                top.0 + allocator.bytes,
                if allocator.bytes > top.1.bytes { allocator } else { top.1 },
            );
        }
        origins.into_values().max_by(|(a, _), (b, _)| a.total_cmp(b))
    }

    pub(super) fn bytes(&self) -> f64 {
        self.allocators.iter().map(|allocator| allocator.bytes).sum()
    }
}

pub(super) async fn read_allocators(
    scan: &mut Scan<'_>,
    instance: &Instance,
    cut: Cut,
    names: &mut Names,
) -> Result<Vec<Allocator>> {
    scan.granularity = Granularity { level: Level::Hour, cut };
    let mut reader = ProfileReader::open(scan, instance, ProfileKind::Allocation).await?;
    let mut blames = Blames::new(allocation_site, &GroupBy::Origin);
    let mut allocators = HashMap::<([u64; 2], Id, SizeBucket), Allocator>::default();
    while let Some((_, profile)) = reader.next(scan).await? {
        let stacks = profile.records.iter().map(|record| record.stack).collect();
        blames.learn(&mut scan.snapshot, instance, stacks).await?;
        // A record without samples holds bytes that only a thread's counter showed. It has no code
        // to blame.
        for record in
            profile.records.iter().filter(|record| record.stack != DROPPED && record.samples > 0)
        {
            let (blame, size) = (blames.of(record.stack), record.size);
            let key = ([blame.line.id(), blame.site.id()], record.class, size);
            if allocators.len() < MOST_ALLOCATORS || allocators.contains_key(&key) {
                let (class, objects, bytes) = Default::default();
                let new = || Allocator { blame: blame.clone(), class, size, objects, bytes };
                let allocator = allocators.entry(key).or_insert_with(new);
                allocator.objects += record.objects.sum;
                allocator.bytes += record.bytes.sum;
            }
        }
    }
    let classes = allocators.keys().map(|(_, class, _)| *class).collect();
    scan.snapshot.load_names(instance.row.service_id, classes, names).await?;
    let named = |((_, class, _), allocator)| {
        Ok(Allocator { class: Key::Name(class).text(names)?, ..allocator })
    };
    allocators.into_iter().map(named).collect()
}

pub(super) async fn read_suspects(
    scan: &mut Scan<'_>,
    instance: &Instance,
) -> Result<Vec<Suspect>> {
    let mut suspects = Suspects::default();
    suspects.add(scan, instance).await?;
    let mut suspects = suspects.finish(scan, NAMED_SUSPECTS).await?;
    suspects.retain(|suspect| suspect.key != UNKNOWN);
    Ok(suspects)
}

pub(super) async fn read_silence(
    scan: &mut Scan<'_>,
    instance: &Instance,
    facts: &Facts,
    names: &mut Names,
) -> Result<Option<FirstSilence>> {
    let silences = facts.events([TimedKind::Unresponsive]).groups;
    let Some(first) = silences.iter().map(|group| &group.first).min_by_key(|time| time.start)
    else {
        return Ok(None);
    };
    let kinds = (Family::Runtime, Kinds::of([TimedKind::Unresponsive, TimedKind::Cycle]));
    let range = (first.start - LOOK_BACK_NS).max(0)..first.end + 1;
    let mut reader = SingleReader::open(scan, instance, kinds, range).await?;
    let (mut silence, mut cycles) = (None::<StoredEvent>, Vec::new());
    while let Some(events) = reader.next(scan).await? {
        for event in events {
            match event.kind {
                TimedKind::Unresponsive if event.end_ns() >= first.start => {
                    silence = silence.or(Some(event))
                }
                TimedKind::Cycle
                    if silence.is_none_or(|silence| event.start_ns < silence.end_ns()) =>
                {
                    cycles.push(event)
                }
                _ => {}
            }
        }
        cycles.drain(..cycles.len().saturating_sub(LAST_COLLECTIONS));
    }
    let ids = cycles.iter().map(|cycle| cycle.name).collect();
    scan.snapshot.load_names(instance.row.service_id, ids, names).await?;
    let named = |cycle: StoredEvent| Ok((Key::Name(cycle.name).text(names)?, cycle));
    let collections = cycles.into_iter().map(named).collect::<Result<_>>()?;
    Ok(Some(FirstSilence {
        start_ns: silence.map_or(first.start, |event| event.start_ns),
        collections,
    }))
}
