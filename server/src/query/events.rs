//! Single events, a page at a time.

mod item;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{ControlFlow, Range};
use std::str::FromStr;

use foldhash::HashMap;
use heapgauge_model::{LockKind, SLICE_NS, TimedKind};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use self::item::EventItem;
use super::coverage::Omissions;
use super::durations::lock_site;
use super::grouping::{Site, or_unknown};
use super::page::Page;
use super::scan::{Instance, Scan};
use super::summary::{Warning, Window};
use super::{Cursor, Filter, Result};
use crate::observing::Observing;
use crate::store::{EventRow, Id, LossRow, Names, Snapshot, Store, StoredLock};

const FRAMES_SHOWN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Timed(TimedKind),
    Lock(LockKind),
    Loss,
}

const KINDS: [Kind; 13] = [
    Kind::Timed(TimedKind::Pause),
    Kind::Timed(TimedKind::Safepoint),
    Kind::Timed(TimedKind::Cycle),
    Kind::Timed(TimedKind::Phase),
    Kind::Timed(TimedKind::Stall),
    Kind::Timed(TimedKind::Trim),
    Kind::Timed(TimedKind::Attach),
    Kind::Lock(LockKind::Monitor),
    Kind::Lock(LockKind::Park),
    Kind::Lock(LockKind::Cancellation),
    Kind::Lock(LockKind::Idle),
    Kind::Lock(LockKind::Pinned),
    Kind::Loss,
];

impl Kind {
    fn as_str(self) -> &'static str {
        match self {
            Self::Timed(kind) => kind.as_str(),
            Self::Lock(kind) => kind.as_str(),
            Self::Loss => "loss",
        }
    }
}

/// The kinds of event to list, typed with commas between them.
#[derive(Clone, Debug)]
pub(crate) struct Kinds(Vec<Kind>);

impl Default for Kinds {
    /// Idle parking is left out, since its long sleeps would bury everything else.
    fn default() -> Self {
        Self(KINDS.into_iter().filter(|kind| *kind != Kind::Lock(LockKind::Idle)).collect())
    }
}

impl Kinds {
    fn warnings(&self, omissions: &Omissions) -> Vec<Warning> {
        let observing = |kind: &Kind| match *kind {
            Kind::Timed(kind) => kind.into(),
            Kind::Lock(kind) => kind.into(),
            Kind::Loss => Observing::Anything,
        };
        let mut kinds: BTreeSet<_> = self.0.iter().map(observing).collect();
        let has_waits = kinds.contains(&Observing::Monitors) || kinds.contains(&Observing::Parks);
        // These are missing only where waits are, so naming them too would say nothing more.
        kinds.retain(|kind| {
            !(has_waits && [Observing::Cancellations, Observing::Pins].contains(kind))
        });
        let virtual_threads = omissions.virtual_threads().filter(|_| has_waits);
        omissions.not_recorded(&Vec::from_iter(kinds)).into_iter().chain(virtual_threads).collect()
    }
}

impl FromStr for Kinds {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let names: BTreeSet<_> = text.split(',').map(str::trim).collect();
        let kinds: Vec<_> =
            KINDS.into_iter().filter(|kind| names.contains(kind.as_str())).collect();
        if kinds.len() < names.len() {
            return Err(format!("expected one or more of {}", KINDS.map(Kind::as_str).join(", ")));
        }
        Ok(Self(kinds))
    }
}

/// `time` is earliest first; `duration` is longest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sort {
    #[default]
    Time,
    Duration,
}

/// Which events to list, and from where.
pub(crate) struct Listing {
    pub kinds: Kinds,
    pub min_duration_ns: i64,
    pub sort: Sort,
    pub after: Option<Cursor>,
    pub limit: usize,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Events {
    #[serde(flatten)]
    pub window: Window,
    pub events: Vec<EventItem>,
    /// Pass this as `cursor` for the next page. Null on the last.
    pub next_cursor: Option<String>,
    /// Only `not_recorded` and `virtual_threads`, which say why events may be missing.
    pub warnings: Vec<Warning>,
}

/// An event, and for a lock wait the service and ids that its text must still be looked up by.
type Found = (EventItem, Option<(Id, StoredLock)>);

pub(crate) async fn list(store: &Store, filter: &Filter, listing: &Listing) -> Result<Events> {
    let mut scan = Scan::open(store, filter, 1).await?;
    let mut finder = Finder { listing, page: Page::new(listing.after, listing.limit) };
    let mut omissions = Omissions::default();
    while let Some(instance) = scan.next().await? {
        scan.snapshot
            .for_each_span(&instance.row, &scan.range, |span, _| omissions.add(&span))
            .await?;
        finder.search(&mut scan, &instance).await?;
    }
    let (found, next_cursor) = finder.page.finish();
    let events = name_locks(&mut scan.snapshot, found).await?;
    Ok(Events {
        window: scan.window(),
        events,
        next_cursor,
        warnings: listing.kinds.warnings(&omissions),
    })
}

struct Finder<'a> {
    listing: &'a Listing,
    page: Page<Found>,
}

impl Finder<'_> {
    async fn search(&mut self, scan: &mut Scan<'_>, instance: &Instance) -> Result<()> {
        let (kinds, snapshot, row) = (&self.listing.kinds.0, &mut scan.snapshot, &instance.row);
        for &kind in kinds {
            let Kind::Timed(timed) = kind else { continue };
            let (range, min_duration_ns) = self.still_wanted(&scan.range);
            let event = |event: EventRow| {
                let (id, start_ns, duration_ns) =
                    (event.event_id, event.start_ns, event.duration_ns);
                self.offer(kind, instance, [id, start_ns, duration_ns], |item| {
                    (item.with_event(event), None)
                })
            };
            snapshot.for_each_event(row, timed, &range, min_duration_ns, event).await?;
        }
        let lock = |kind: &Kind| if let Kind::Lock(lock) = kind { Some(*lock) } else { None };
        let locks: Vec<_> = kinds.iter().filter_map(lock).collect();
        if !locks.is_empty() {
            let (range, _) = self.still_wanted(&scan.range);
            let wait = |id, wait: &StoredLock| {
                let found = |item| (item, Some((row.service_id, *wait)));
                self.offer(
                    Kind::Lock(wait.kind),
                    instance,
                    [id, wait.start_ns, wait.duration_ns],
                    found,
                )
            };
            snapshot.for_each_single_lock(row, &locks, &range, wait).await?;
        }
        if kinds.contains(&Kind::Loss) {
            let loss = |loss: LossRow| {
                let place = [loss.loss_id, loss.start_ns, loss.end_ns - loss.start_ns];
                let _ =
                    self.offer(Kind::Loss, instance, place, |item| (item.with_loss(loss), None));
            };
            snapshot.for_each_loss(row, &scan.range, loss).await?;
        }
        Ok(())
    }

    /// The range and shortest duration that can still reach the page.
    fn still_wanted(&self, range: &Range<i64>) -> (Range<i64>, i64) {
        let Listing { min_duration_ns, sort, after, .. } = *self.listing;
        let first_part = |cursor: Option<Cursor>| cursor.map(|Cursor([part, ..])| part);
        let (after, cutoff) = (first_part(after), first_part(self.page.cutoff()));
        match sort {
            Sort::Time => {
                // Events that began before the range are found only from within it.
                let end = cutoff.map_or(range.end, |last| range.end.min(last.max(range.start) + 1));
                (range.start.max(after.unwrap_or(0))..end, min_duration_ns)
            }
            Sort::Duration => (range.clone(), min_duration_ns.max(-cutoff.unwrap_or(0))),
        }
    }

    /// Offers an event to the page, and says whether later ones from its source are worth reading.
    fn offer(
        &mut self,
        kind: Kind,
        instance: &Instance,
        [id, start_ns, duration_ns]: [i64; 3],
        complete: impl FnOnce(EventItem) -> Found,
    ) -> ControlFlow<()> {
        let Listing { min_duration_ns, sort, .. } = *self.listing;
        // One recording can be in two services, with the same ids in both.
        let id = id.wrapping_add(instance.row.service_id << 32);
        let place = match sort {
            Sort::Time => Cursor([start_ns, -duration_ns, id]),
            Sort::Duration => Cursor([-duration_ns, start_ns, id]),
        };
        if duration_ns >= min_duration_ns {
            let item = || complete(EventItem::new(kind.as_str(), instance, start_ns, duration_ns));
            self.page.offer(place, item);
        }
        // Lock waits are in order only from one slice to the next.
        match self.page.cutoff() {
            Some(Cursor([last, ..])) if sort == Sort::Time && start_ns > last + SLICE_NS => {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        }
    }
}

/// Looks up the names and stacks of the lock waits that reached the page.
async fn name_locks(snapshot: &mut Snapshot, found: Vec<Found>) -> Result<Vec<EventItem>> {
    let mut wanted: BTreeMap<Id, (Vec<Id>, BTreeSet<Id>)> = BTreeMap::new();
    for (service_id, wait) in found.iter().filter_map(|(_, wait)| *wait) {
        let (names, stacks) = wanted.entry(service_id).or_default();
        names.extend([wait.class, wait.thread].into_iter().chain(wait.owner));
        stacks.insert(wait.stack);
    }
    let (mut names, mut stacks) = (Names::default(), HashMap::default());
    for (service_id, (name_ids, stack_ids)) in wanted {
        snapshot.load_names(service_id, name_ids, &mut names).await?;
        let keep = |id, stack| drop(stacks.insert(id, stack));
        snapshot.for_each_stack(service_id, &Vec::from_iter(stack_ids), &mut names, keep).await?;
    }

    let text = |id| names.get(id).map(|name| or_unknown(name.as_str()).to_owned());
    let named = |(mut item, wait): Found| {
        let Some((_, wait)) = wait else { return Ok(item) };
        let stack = &stacks[&wait.stack];
        let frames = stack.frames().iter().take(FRAMES_SHOWN);
        item.name = text(wait.class)?;
        item.details.thread = Some(text(wait.thread)?);
        (item.details.count, item.details.sum_ns) =
            (wait.count > 1).then_some((wait.count, wait.sum_ns)).unzip();
        item.details.owner = wait.owner.map(text).transpose()?;
        item.details.site = Some(Site { frame: lock_site(stack), with_line: false }.to_string());
        item.details.stack = Some(
            frames.map(|frame| Site { frame: Some(frame), with_line: true }.to_string()).collect(),
        );
        Ok(item)
    };
    found.into_iter().map(named).collect()
}
