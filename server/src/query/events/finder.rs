//! Finds the events of one page of a listing, and skips blocks whose events cannot be on that page.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::FixedState;
use heapgauge_model::Family;

use super::{EventItem, LOSS, Listing, Sort};
use crate::query::page::Page;
use crate::query::records::SingleReader;
use crate::query::scan::{Instance, Scan};
use crate::query::{Cursor, Result};
use crate::store::{Cut, Granularity, Id, Kinds, Level, LossRow, StoredEvent};

/// An item whose names are not filled in yet. Unless it is a loss, it comes with its service and
/// stored event, by which the names are looked up.
pub(super) type Found = (EventItem, Option<(Id, StoredEvent)>);

pub(super) struct Finder<'a> {
    pub listing: &'a Listing,
    pub page: Page<Found>,
}

impl Finder<'_> {
    pub(super) async fn search(
        &mut self,
        scan: &mut Scan<'_>,
        instance: &Instance,
        with_losses: bool,
    ) -> Result<()> {
        for kinds in self.listing.kinds.timed.by_family().collect::<Vec<_>>() {
            let Listing { min_duration_ns, sort, .. } = *self.listing;
            if sort == Sort::Time && min_duration_ns == 0 {
                self.read(scan, instance, kinds, 0..i64::MAX).await?;
                continue;
            }
            self.read_longest_first(scan, instance, kinds).await?;
        }
        if with_losses {
            let loss = |loss: LossRow| {
                let place = [loss.loss_id, loss.start_ns, loss.end_ns - loss.start_ns];
                self.offer(LOSS, instance, place, |item| (item.with_loss(loss), None));
            };
            scan.snapshot.for_each_loss(&instance.row, &instance.range, loss).await?;
        }
        Ok(())
    }

    /// Searches hours and then minutes, the most promising first. The totals cut gives the longest
    /// event of each, so a minute whose longest event cannot get onto the page is never read.
    async fn read_longest_first(
        &mut self,
        scan: &mut Scan<'_>,
        instance: &Instance,
        kinds: (Family, Kinds),
    ) -> Result<()> {
        let sort = self.listing.sort;
        // Steps are queued by the best place on the page that any of their events could take.
        let entry = |level: Level| {
            move |(start_ns, longest_ns): (i64, i64)| {
                let best = place(sort, [Id::MIN, start_ns, longest_ns]);
                Reverse((best, level, start_ns, longest_ns))
            }
        };
        let hours = longest_by_step(scan, instance, kinds, &instance.range, Level::Hour).await?;
        let mut steps: BinaryHeap<_> = hours.into_iter().map(entry(Level::Hour)).collect();
        while let Some(Reverse((best, level, start_ns, longest_ns))) = steps.pop() {
            if self.page.cutoff().is_some_and(|cutoff| best > cutoff) {
                break;
            }
            let began = start_ns..start_ns + level.ns();
            if longest_ns < self.listing.min_duration_ns || began.end <= self.starts_wanted().start
            {
                continue;
            }
            if level == Level::Minute {
                self.read(scan, instance, kinds, began).await?;
                continue;
            }
            let range = overlapped(&began, &instance.range);
            let minutes = longest_by_step(scan, instance, kinds, &range, Level::Minute).await?;
            let own = minutes.into_iter().filter(|(start_ns, _)| began.contains(start_ns));
            steps.extend(own.map(entry(Level::Minute)));
        }
        Ok(())
    }

    /// Offers the page each event that began within `began` and overlaps the instance's range.
    async fn read(
        &mut self,
        scan: &mut Scan<'_>,
        instance: &Instance,
        kinds: (Family, Kinds),
        began: Range<i64>,
    ) -> Result<()> {
        let wanted = self.starts_wanted();
        let began = began.start.max(wanted.start)..began.end.min(wanted.end);
        if began.is_empty() {
            return Ok(());
        }
        let range = overlapped(&began, &instance.range);
        let mut reader = SingleReader::open(scan, instance, kinds, range).await?;
        while let Some(events) = reader.next(scan).await? {
            let shortest_ns = self.shortest_wanted_ns();
            let is_wanted = |event: &StoredEvent| {
                began.contains(&event.start_ns) && event.duration_ns >= shortest_ns
            };
            for alike in events.chunk_by(|a, b| a == b).filter(|alike| is_wanted(&alike[0])) {
                // An event's id is a hash of its content and not its position in a block, so a
                // cursor stays valid when the block is rolled up. Identical events get consecutive
                // ids.
                let event = alike[0];
                let first_id =
                    FixedState::default().hash_one((event, instance.row.instance_id)) as Id;
                for id in (0..alike.len() as Id).map(|copy| first_id.wrapping_add(copy)) {
                    let found = |item| (item, Some((instance.row.service_id, event)));
                    self.offer(
                        event.kind.as_str(),
                        instance,
                        [id, event.start_ns, event.duration_ns],
                        found,
                    );
                }
            }
            if events.last().is_some_and(|event| event.start_ns >= self.starts_wanted().end) {
                break;
            }
        }
        Ok(())
    }

    /// The start times that an event can have and still get onto the page.
    fn starts_wanted(&self) -> Range<i64> {
        let [after, cutoff] = [self.listing.after, self.page.cutoff()]
            .map(|cursor| cursor.map(|Cursor([first, ..])| first));
        match self.listing.sort {
            Sort::Time => {
                after.unwrap_or(0)..cutoff.map_or(i64::MAX, |last| last.saturating_add(1))
            }
            Sort::Duration => 0..i64::MAX,
        }
    }

    fn shortest_wanted_ns(&self) -> i64 {
        let cutoff = self.page.cutoff().filter(|_| self.listing.sort == Sort::Duration);
        self.listing.min_duration_ns.max(cutoff.map_or(0, |Cursor([first, ..])| -first))
    }

    fn offer(
        &mut self,
        kind: &'static str,
        instance: &Instance,
        [id, start_ns, duration_ns]: [i64; 3],
        complete: impl FnOnce(EventItem) -> Found,
    ) {
        // One recording can be imported into two services, and its events then have the same ids in
        // both. Mixing in the service keeps their places on the page distinct.
        let id = id.wrapping_add(instance.row.service_id << 32);
        let place = place(self.listing.sort, [id, start_ns, duration_ns]);
        if duration_ns >= self.listing.min_duration_ns {
            self.page
                .offer(place, || complete(EventItem::new(kind, instance, start_ns, duration_ns)));
        }
    }
}

fn place(sort: Sort, [id, start_ns, duration_ns]: [i64; 3]) -> Cursor {
    match sort {
        Sort::Time => Cursor([start_ns, -duration_ns, id]),
        Sort::Duration => Cursor([-duration_ns, start_ns, id]),
    }
}

/// The part of `range` to read in order to find the events that began within `began`. A reader
/// gives the events that overlap what it reads, so those that began before `range` are found by
/// reading its first nanosecond.
fn overlapped(began: &Range<i64>, range: &Range<i64>) -> Range<i64> {
    range.start.max(began.start)..range.end.min(began.end.max(range.start + 1))
}

/// For each minute or hour, the duration of the longest event that began in it. Only the totals cut
/// is read.
async fn longest_by_step(
    scan: &mut Scan<'_>,
    instance: &Instance,
    kinds: (Family, Kinds),
    range: &Range<i64>,
    level: Level,
) -> Result<BTreeMap<i64, i64>> {
    let (granularity, mut steps) = (Granularity { level, cut: Cut::Totals }, BTreeMap::new());
    let mut blocks = scan.snapshot.event_blocks(&instance.row, kinds, range, granularity).await?;
    while let Some(block) = blocks.next(&mut scan.snapshot).await? {
        for event in
            block.events(kinds.0)?.events.iter().filter(|event| kinds.1.contains(event.kind))
        {
            let longest_ns = steps.entry(level.start_of(event.start_ns)).or_default();
            *longest_ns = event.duration_ns.max(*longest_ns);
        }
    }
    Ok(steps)
}
