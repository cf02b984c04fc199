//! Reads one instance's profiles and timed events, a block at a time. Every answer's records come
//! through here, so this is where merge rules and filters apply.

use std::ops::Range;

use foldhash::HashMap;
use heapgauge_model::{Family, MergeRule, ProfileKind, SLICE_NS};

use super::Result;
use super::scan::{Instance, Scan};
use crate::store::{BlockReader, Cut, EventBlock, Granularity, Kinds, Level, Profile, StoredEvent};

pub(super) struct ProfileReader<'a> {
    instance: &'a Instance,
    blocks: BlockReader,
    /// For a profile of held memory: the time of the latest view in each step, by the step's
    /// number. All other views are skipped.
    latest_ns: Option<HashMap<i64, i64>>,
    step_ns: i64,
}

impl<'a> ProfileReader<'a> {
    pub(super) async fn open(
        scan: &mut Scan<'_>,
        instance: &'a Instance,
        kind: ProfileKind,
    ) -> Result<Self> {
        Self::open_at(scan, instance, kind, scan.granularity, scan.step_ns).await
    }

    /// Like [`Self::open`], with another granularity and step than the scan's own.
    pub(super) async fn open_at(
        scan: &mut Scan<'_>,
        instance: &'a Instance,
        kind: ProfileKind,
        granularity: Granularity,
        step_ns: i64,
    ) -> Result<Self> {
        let latest_ns = match kind.row().merge {
            MergeRule::Sum => None,
            MergeRule::Latest => {
                Some(Self::view_times(scan, instance, kind, granularity.level, step_ns).await?)
            }
        };
        let Instance { row, range, .. } = instance;
        let blocks = scan.snapshot.profile_blocks(row, kind, range, granularity).await?;
        Ok(Self { instance, blocks, latest_ns, step_ns })
    }

    /// For a profile of held memory: the time of the latest view in each step, by the step's
    /// number.
    pub(super) async fn view_times(
        scan: &mut Scan<'_>,
        Instance { row, range, .. }: &Instance,
        kind: ProfileKind,
        level: Level,
        step_ns: i64,
    ) -> Result<HashMap<i64, i64>> {
        let (mut latest_ns, totals) = (HashMap::default(), Granularity { level, cut: Cut::Totals });
        let mut blocks = scan.snapshot.profile_blocks(row, kind, range, totals).await?;
        while let Some(block) = blocks.next(&mut scan.snapshot).await? {
            let time_ns = block.profile()?.time_ns;
            let latest = latest_ns.entry(time_ns / step_ns).or_insert(time_ns);
            *latest = time_ns.max(*latest);
        }
        Ok(latest_ns)
    }

    /// For a profile of held memory: the times of the views that will be read, earliest first.
    pub(super) fn times_ns(&self) -> Vec<i64> {
        let mut times_ns = Vec::from_iter(self.latest_ns.iter().flat_map(HashMap::values).copied());
        times_ns.sort_unstable();
        times_ns
    }

    /// The next block's matching records, and the time that they are from.
    pub(super) async fn next(
        &mut self,
        scan: &mut Scan<'_>,
    ) -> Result<Option<(Range<i64>, Profile)>> {
        while let Some(block) = self.blocks.next(&mut scan.snapshot).await? {
            let mut profile = block.profile()?;
            let time_ns = profile.time_ns;
            let length_ns = match &self.latest_ns {
                None => block.level.ns(),
                Some(latest_ns) if latest_ns.get(&(time_ns / self.step_ns)) == Some(&time_ns) => {
                    SLICE_NS
                }
                Some(_) => continue,
            };
            scan.focus_filter.sift_profile(&mut scan.snapshot, self.instance, &mut profile).await?;
            return Ok(Some((time_ns..time_ns + length_ns, profile)));
        }
        Ok(None)
    }
}

pub(super) struct EventReader<'a> {
    instance: &'a Instance,
    kinds: Kinds,
    families: Vec<(Family, BlockReader)>,
}

impl<'a> EventReader<'a> {
    /// Opens a reader of the events that overlap the instance's range. It can also give some that
    /// lie outside the range.
    pub(super) async fn open(
        scan: &mut Scan<'_>,
        instance: &'a Instance,
        kinds: Kinds,
    ) -> Result<Self> {
        let mut families = Vec::new();
        for own in kinds.by_family().collect::<Vec<_>>() {
            let blocks = scan
                .snapshot
                .event_blocks(&instance.row, own, &instance.range, scan.granularity)
                .await?;
            families.push((own.0, blocks));
        }
        Ok(Self { instance, kinds, families })
    }

    /// The next block's matching events.
    pub(super) async fn next(&mut self, scan: &mut Scan<'_>) -> Result<Option<EventBlock>> {
        while let Some((family, blocks)) = self.families.last_mut() {
            let Some(block) = blocks.next(&mut scan.snapshot).await? else {
                self.families.pop();
                continue;
            };
            let mut block = block.events(*family)?;
            block.events.retain(|event| self.kinds.contains(event.kind));
            scan.focus_filter
                .sift_events(&mut scan.snapshot, self.instance, &mut block.events)
                .await?;
            return Ok(Some(block));
        }
        Ok(None)
    }
}

/// Reads one family's single events in order of time. Waits whose slices have expired are left out,
/// since only sums of them remain.
pub(super) struct SingleReader<'a> {
    instance: &'a Instance,
    kinds: (Family, Kinds),
    range: Range<i64>,
    blocks: BlockReader,
    /// The first block of the next minute, with that minute's number. It had to be read to learn
    /// that the previous minute was complete.
    ahead: Option<(i64, EventBlock)>,
}

impl<'a> SingleReader<'a> {
    pub(super) async fn open(
        scan: &mut Scan<'_>,
        instance: &'a Instance,
        kinds: (Family, Kinds),
        range: Range<i64>,
    ) -> Result<Self> {
        let blocks =
            scan.snapshot.event_blocks(&instance.row, kinds, &range, Granularity::FINEST).await?;
        Ok(Self { instance, kinds, range, blocks: blocks.of_single_events(), ahead: None })
    }

    /// The matching events of the next minute, sorted. Waits that the source summed come as one
    /// event, at the time of the longest.
    pub(super) async fn next(&mut self, scan: &mut Scan<'_>) -> Result<Option<Vec<StoredEvent>>> {
        let ((family, kinds), mut minute) = (self.kinds, self.ahead.take());
        while let Some(block) = self.blocks.next(&mut scan.snapshot).await? {
            let next = (block.start_ns / Level::Minute.ns(), block.events(family)?);
            match &mut minute {
                None => minute = Some(next),
                Some((number, own)) if *number == next.0 => own.events.extend(next.1.events),
                Some(_) => {
                    self.ahead = Some(next);
                    break;
                }
            }
        }
        let Some((_, EventBlock { mut events, .. })) = minute else { return Ok(None) };
        let Range { start, end } = self.range;
        events.retain(|event| {
            kinds.contains(event.kind)
                && event.start_ns < end
                && (event.start_ns >= start || event.end_ns() > start)
        });
        scan.focus_filter.sift_events(&mut scan.snapshot, self.instance, &mut events).await?;
        events.sort();
        Ok(Some(events))
    }
}
