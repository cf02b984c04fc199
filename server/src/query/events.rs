//! Single events, a page at a time.

mod finder;
mod item;

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use foldhash::HashMap;
use heapgauge_model::{Kind, Recorded, TimedKind};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::finder::{Finder, Found};
pub use self::item::{Details, EventItem};
use super::coverage::Omissions;
use super::page::Page;
use super::scan::Scan;
use super::summary::{Warning, Window};
use super::{Cursor, Filter, Focus, Result, Subject};
use crate::store::{DROPPED, Id, Kinds, Names, Snapshot, Store};

/// The name under which losses are listed beside timed events.
const LOSS: &str = "loss";

/// The kinds of event to list, typed with commas between them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ListedKinds {
    timed: Kinds,
    losses: bool,
}

impl Default for ListedKinds {
    /// Idle parking is left out, because its long sleeps would bury everything else. Sightings of a
    /// lock's holder are left out too, because they only describe other threads' waits.
    fn default() -> Self {
        let timed = Kinds::with(|kind| !matches!(kind, TimedKind::Idle | TimedKind::Hold));
        Self { timed, losses: true }
    }
}

impl ListedKinds {
    fn warnings(self, omissions: &Omissions) -> Vec<Warning> {
        let has_waits = [TimedKind::Monitor, TimedKind::Park, TimedKind::Pool, TimedKind::Idle]
            .iter()
            .any(|kind| self.timed.contains(*kind));
        let is_alone = self.timed.iter().count() == 1;
        // Kinds that would only clutter the warning are left out of it. The rarer waits are missing
        // exactly when monitors and parks are, and an optional kind is nearly always missing, so it
        // is mentioned only if it alone was asked for.
        let says_more = |kind: &TimedKind| match kind.row().kind.recorded {
            Recorded::Unless(flags) if flags.iter().count() > 1 => !has_waits,
            Recorded::IfListed(_) => is_alone,
            _ => true,
        };
        let kinds: Vec<_> = self.timed.iter().filter(says_more).map(Kind::from).collect();
        let virtual_threads = omissions.virtual_threads().filter(|_| has_waits);
        omissions.not_recorded(&kinds).into_iter().chain(virtual_threads).collect()
    }
}

impl FromStr for ListedKinds {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let names: BTreeSet<_> = text.split(',').map(str::trim).collect();
        let (timed, losses) =
            (Kinds::with(|kind| names.contains(kind.as_str())), names.contains(LOSS));
        if timed.iter().count() + usize::from(losses) < names.len() {
            let known: Vec<_> =
                TimedKind::ALL.iter().map(|kind| kind.as_str()).chain([LOSS]).collect();
            return Err(format!("expected one or more of {}", known.join(", ")));
        }
        Ok(Self { timed, losses })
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
    pub kinds: ListedKinds,
    pub min_duration_ns: i64,
    pub sort: Sort,
    pub after: Option<Cursor>,
    pub limit: usize,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Events {
    #[serde(flatten)]
    pub window: Window,
    pub events: Vec<EventItem>,
    /// Pass this as `cursor` for the next page. Null on the last.
    pub next_cursor: Option<String>,
    /// Only `not_recorded` and `virtual_threads`, which say why events may be missing.
    pub warnings: Vec<Warning>,
}

pub(crate) async fn list(store: &Store, filter: &Filter, listing: &Listing) -> Result<Events> {
    let mut scan = Scan::open(store, filter, 1).await?;
    let mut finder = Finder { listing, page: Page::new(listing.after, listing.limit) };
    let (mut omissions, with_losses) =
        (Omissions::default(), listing.kinds.losses && filter.focus == Focus::default());
    filter.focus.widen(Subject::Timed(listing.kinds.timed), scan.granularity)?;
    while let Some(instance) = scan.next().await? {
        scan.snapshot
            .for_each_span(&instance.row, &instance.range, |span, _| {
                omissions.add(&instance, &span)
            })
            .await?;
        finder.search(&mut scan, &instance, with_losses).await?;
    }
    let (found, next_cursor) = finder.page.finish();
    let events = name_events(&mut scan.snapshot, found).await?;
    Ok(Events {
        window: scan.window(),
        events,
        next_cursor,
        warnings: listing.kinds.warnings(&omissions),
    })
}

/// Looks up the names and stacks of the events that reached the page.
async fn name_events(snapshot: &mut Snapshot, found: Vec<Found>) -> Result<Vec<EventItem>> {
    let mut wanted: BTreeMap<Id, (Vec<Id>, BTreeSet<Id>)> = BTreeMap::new();
    for (service_id, event) in found.iter().filter_map(|(_, event)| *event) {
        let (names, stacks) = wanted.entry(service_id).or_default();
        names.extend([event.name, event.cause, event.thread, event.owner]);
        stacks.extend(Some(event.stack).filter(|id| *id != DROPPED));
    }
    let (mut names, mut stacks) = (Names::default(), HashMap::default());
    for (service_id, (name_ids, stack_ids)) in wanted {
        snapshot.load_names(service_id, name_ids, &mut names).await?;
        let keep = |id, stack| drop(stacks.insert(id, stack));
        snapshot.for_each_stack(service_id, &Vec::from_iter(stack_ids), &mut names, keep).await?;
    }
    let named = |(item, event): Found| match event {
        Some((_, event)) => item.with_event(&event, &names, stacks.get(&event.stack)),
        None => Ok(item),
    };
    found.into_iter().map(named).collect()
}
