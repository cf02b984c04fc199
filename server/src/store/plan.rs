//! Chooses the fewest blocks that hold each record of a range just once.

use std::ops::Range;

use heapgauge_model::{Family, ProfileKind};

use super::block::{Cut, Dataset};
use super::hours::Hour;
use super::kinds::Kinds;
use super::reader::BlockReader;
use super::transaction::values;
use super::{Id, InstanceRow, Level, Result, Snapshot};

/// The coarsest data that an answer can be made from. The coarser it is, the fewer and smaller the
/// blocks to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Granularity {
    /// Blocks of this level or a finer one are read, so that times can be told apart this finely.
    pub level: Level,
    pub cut: Cut,
}

/// One part of a plan: the blocks of one level and cut that start in `range`, and whose batch
/// number is above `after`. Batches up to `after` are read from a coarser level.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct BlockRange {
    pub level: Level,
    pub cut: Cut,
    pub range: Range<i64>,
    pub after: Id,
}

/// The rows of `hours` that were read last. An answer reads several datasets of one instance in
/// turn, and each plan needs the same rows.
#[derive(Default)]
pub(super) struct KnownHours {
    instance: [Id; 2],
    range: Range<i64>,
    hours: Vec<Hour>,
}

impl Granularity {
    /// Keeps every single event, with all that is known of it.
    pub(crate) const FINEST: Self = Self { level: Level::Slice, cut: Cut::Whole };
}

impl Snapshot {
    /// A profile's blocks for a range of whole slices.
    pub(crate) async fn profile_blocks(
        &mut self,
        instance: &InstanceRow,
        kind: ProfileKind,
        range: &Range<i64>,
        granularity: Granularity,
    ) -> Result<BlockReader> {
        let plan =
            |hour: &Hour, block_ranges: &mut _| hour.plan(range.clone(), granularity, block_ranges);
        self.blocks(instance, Dataset::Profile(kind), range, plan).await
    }

    /// The blocks that hold the readings of a range. The first and last blocks can also hold
    /// readings from outside it.
    pub(crate) async fn reading_blocks(
        &mut self,
        instance: &InstanceRow,
        range: &Range<i64>,
        level: Level,
    ) -> Result<BlockReader> {
        let plan = |hour: &Hour, block_ranges: &mut _| {
            hour.plan(range.clone(), Granularity { level, cut: Cut::Whole }, block_ranges)
        };
        self.blocks(instance, Dataset::Readings, range, plan).await
    }

    /// The blocks that hold the events of one family that overlap a range. They can hold other
    /// events too. At the ends of the range the plan reads single events, because a sum that
    /// crosses an end can only be shared out by estimate. The exceptions are sums that the source
    /// made, and times of which retention has left only sums.
    pub(crate) async fn event_blocks(
        &mut self,
        instance: &InstanceRow,
        (family, kinds): (Family, Kinds),
        range: &Range<i64>,
        granularity: Granularity,
    ) -> Result<BlockReader> {
        let dataset = Dataset::Timed(family);
        let Some(longest_ns) = instance.longest.of(kinds) else {
            return Ok(BlockReader::new(instance, dataset, Vec::new()));
        };
        let reach = range.start - longest_ns..range.end;
        let plan = |hour: &Hour, block_ranges: &mut _| match family {
            Family::Runtime => hour.plan_kept_events(reach.start, range, granularity, block_ranges),
            Family::Wait => hour.plan_waits(reach.start, range, granularity, block_ranges),
        };
        self.blocks(instance, dataset, &reach, plan).await
    }

    async fn blocks(
        &mut self,
        instance: &InstanceRow,
        dataset: Dataset,
        range: &Range<i64>,
        plan: impl Fn(&Hour, &mut Vec<BlockRange>),
    ) -> Result<BlockReader> {
        let (key, range) = ([instance.service_id, instance.instance_id], Level::Hour.around(range));
        let known = &self.known_hours;
        if known.instance != key || known.range.start > range.start || known.range.end < range.end {
            // The hour before the range is read too. A plan for events that reach into the range
            // usually comes next, and would otherwise need a second statement.
            let range = range.start - Level::Hour.ns()..range.end;
            let select = "SELECT * FROM hours WHERE service_id = $1 AND instance_id = $2
                          AND hour_ns >= $3 AND hour_ns < $4 ORDER BY hour_ns";
            let hours =
                self.tx.fetch_all(select, &values![key[0], key[1], range.start, range.end]).await?;
            self.known_hours = KnownHours { instance: key, range, hours };
        }
        let mut block_ranges = Vec::new();
        self.known_hours.hours.iter().for_each(|hour| plan(hour, &mut block_ranges));
        Ok(BlockReader::new(instance, dataset, block_ranges))
    }
}

impl Hour {
    /// Adds this hour's blocks for a range: the coarsest that `granularity` allows in the middle,
    /// and finer ones at the ends. If the finer levels have expired, the blocks that overlap the
    /// ends are added whole.
    fn plan(
        &self,
        range: Range<i64>,
        granularity: Granularity,
        block_ranges: &mut Vec<BlockRange>,
    ) {
        let (range, level) = (self.clip(range), granularity.level);
        if range.is_empty() {
            return;
        }
        if level <= self.finest() {
            let level = self.finest();
            return self.whole(
                level.around(&range),
                Granularity { level, ..granularity },
                block_ranges,
            );
        }
        let (inside, finer) =
            (level.inside(&range), Granularity { level: level.finer(), ..granularity });
        if inside.is_empty() {
            return self.plan(range, finer, block_ranges);
        }
        self.plan(range.start..inside.start, finer, block_ranges);
        self.whole(inside.clone(), granularity, block_ranges);
        self.plan(inside.end..range.end, finer, block_ranges);
    }

    /// Plans the blocks of lock waits. Sums are read for the slices that lie wholly inside the
    /// range, and for the time from `reach_ns` up to the range. A slice that an end of the range
    /// cuts through is read as single waits.
    fn plan_waits(
        &self,
        reach_ns: i64,
        range: &Range<i64>,
        granularity: Granularity,
        block_ranges: &mut Vec<BlockRange>,
    ) {
        let (step, singly) = (self.finest(), Granularity { level: Level::Slice, cut: Cut::Whole });
        let (around, inside) = (step.around(range), step.inside(range));
        self.plan(reach_ns..around.start, granularity, block_ranges);
        if inside.is_empty() {
            return self.plan(around, singly, block_ranges);
        }
        self.plan(around.start..inside.start, singly, block_ranges);
        self.plan(inside.clone(), granularity, block_ranges);
        self.plan(inside.end..around.end, singly, block_ranges);
    }

    /// Plans the blocks of runtime events. The minute level keeps each of these events singly for
    /// as long as the hour exists, so it is read wherever a sum would cross an end of the range.
    fn plan_kept_events(
        &self,
        reach_ns: i64,
        range: &Range<i64>,
        granularity: Granularity,
        block_ranges: &mut Vec<BlockRange>,
    ) {
        let singly = |range: Range<i64>, block_ranges: &mut Vec<BlockRange>| {
            if !range.is_empty() {
                let granularity = Granularity { level: Level::Minute, cut: Cut::Whole };
                self.whole(Level::Minute.around(&range), granularity, block_ranges);
            }
        };
        let (step, reach) = (self.finest().max(Level::Minute), self.clip(reach_ns..range.end));
        let inside = self.clip(step.inside(range));
        if inside.is_empty() || granularity.level < step {
            return singly(reach, block_ranges);
        }
        singly(reach.start..inside.start, block_ranges);
        self.plan(inside.clone(), granularity, block_ranges);
        singly(inside.end..reach.end, block_ranges);
    }

    fn clip(&self, range: Range<i64>) -> Range<i64> {
        range.start.max(self.hour_ns)..range.end.min(self.range().end)
    }

    /// Adds whole steps of a level. Batches that have not been rolled up to that level yet are
    /// added from the finer levels.
    fn whole(
        &self,
        range: Range<i64>,
        Granularity { level: top, cut }: Granularity,
        block_ranges: &mut Vec<BlockRange>,
    ) {
        let mut after = 0;
        for level in Level::ALL.into_iter().filter(|level| *level <= top).rev() {
            let carries_on = |last: &&mut BlockRange| {
                (last.cut, last.range.end, last.after) == (cut, range.start, after)
            };
            match block_ranges
                .iter_mut()
                .rfind(|block_range| block_range.level == level)
                .filter(carries_on)
            {
                Some(last) => last.range.end = range.end,
                None if self.held_by(level) > after => {
                    block_ranges.push(BlockRange { level, cut, range: range.clone(), after })
                }
                None => {}
            }
            after = self.held_by(level);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SECOND: i64 = 1_000_000_000;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn a_plan_reads_each_batch_of_its_range_once(
            seconds in prop::collection::vec(0i64..3600, 1..40),
            marks: [prop::sample::Index; 2],
            mut ends in [-9i64..=3609, -9i64..=3609, -9i64..=3609],
            [finest, coarsest, shape] in [0usize..3, 0usize..3, 0usize..3],
        ) {
            let [finest, level] = [finest, coarsest].map(|index| Level::ALL[index]);
            let [a, b] = marks.map(|mark| mark.index(seconds.len() + 1) as Id);
            let hour = Hour {
                service_id: 1, instance_id: 1, hour_ns: 0, created_ns: 0, arrived_ns: 0,
                waiting_since_ns: None, last_block: seconds.len() as Id,
                in_minutes: a.max(b), in_hours: a.min(b), finest_ms: finest.ms(),
            };
            ends.sort_unstable();
            let [reach_ns, start_ns, end_ns] = ends.map(|second| second * SECOND);
            let (range, granularity, mut block_ranges) = (start_ns..end_ns, Granularity { level, cut: Cut::Totals }, Vec::new());
            let (wanted, is_kept) = (if shape == 0 { range.clone() } else { reach_ns..end_ns }, shape == 2);
            match shape {
                0 => hour.plan(range.clone(), granularity, &mut block_ranges),
                1 => hour.plan_waits(reach_ns, &range, granularity, &mut block_ranges),
                _ => hour.plan_kept_events(reach_ns, &range, granularity, &mut block_ranges),
            }

            for (second, id) in seconds.into_iter().zip(1..) {
                let reads: Vec<_> = block_ranges.iter().filter(|BlockRange { level, cut, range, after }| {
                    let outlasts = is_kept && (*level, *cut) == (Level::Minute, Cut::Whole);
                    let expired = *level < finest && id <= hour.held_by(Level::ALL[*level as usize + 1]);
                    let stored = id <= hour.held_by(*level) && (outlasts || !expired);
                    stored && id > *after && range.contains(&level.start_of(second * SECOND))
                }).collect();
                prop_assert!(reads.len() == 1 || reads.is_empty() && !wanted.contains(&(second * SECOND)));
                // Where events are kept singly, no sum may cross an end of the range.
                for BlockRange { level, cut, .. } in reads.into_iter().filter(|_| is_kept || shape == 1 && finest == Level::Slice) {
                    let block_ns = level.start_of(second * SECOND);
                    let crosses = [start_ns, end_ns].iter().any(|ns| (block_ns + 1..block_ns + level.ns()).contains(ns));
                    prop_assert!(!crosses || *cut == Cut::Whole);
                }
            }
            prop_assert!(is_kept || block_ranges.iter().all(|block_range| block_range.level <= level.max(finest)));
        }
    }
}
