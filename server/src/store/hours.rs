//! What is known of each hour of each instance: how far it is rolled up, and what has expired.
//!
//! Blocks are never changed. A slice's `block_id` is the number of its batch within the instance,
//! and a roll-up takes that of the last batch in it. So one number for each level says which finer
//! blocks it holds, and whatever arrives late is simply not rolled up yet.

use std::collections::BTreeSet;
use std::ops::Range;

use heapgauge_model::{Batch, Records, Span};

use super::clock::Now;
use super::transaction::{Transaction, Value, values};
use super::{Id, InstanceRow, Level, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, sqlx::FromRow)]
pub(super) struct Hour {
    pub service_id: Id,
    pub instance_id: Id,
    pub hour_ns: i64,
    pub created_ns: i64,
    pub arrived_ns: i64,
    pub waiting_since_ns: Option<i64>,
    pub last_block: Id,
    pub in_minutes: Id,
    pub in_hours: Id,
    pub finest_ms: i64,
}

/// The blocks of one level that start in a range and whose id is above `after`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub level: Level,
    pub range: Range<i64>,
    pub after: Id,
}

impl Hour {
    /// The row as it is now.
    pub(super) async fn reread(&self, tx: &mut Transaction) -> Result<Option<Self>> {
        let select =
            "SELECT * FROM hours WHERE service_id = $1 AND instance_id = $2 AND hour_ns = $3";
        tx.fetch_optional(select, &self.key()).await
    }

    pub(super) fn key(&self) -> [Value<'static>; 3] {
        values![self.service_id, self.instance_id, self.hour_ns]
    }

    pub(super) fn range(&self) -> Range<i64> {
        self.hour_ns..self.hour_ns + Level::Hour.ns()
    }

    pub(super) fn finest(&self) -> Level {
        Level::coarsest(|ns| ns / 1_000_000 <= self.finest_ms)
    }

    /// The last batch that a level holds.
    pub(super) fn held_by(&self, level: Level) -> Id {
        [self.last_block, self.in_minutes, self.in_hours][level as usize]
    }

    /// Adds the fewest blocks, none above `level`, that hold each record of a range just once.
    /// Where the finer levels have expired, they are those that overlap it.
    pub(super) fn plan(&self, range: Range<i64>, level: Level, pieces: &mut Vec<Piece>) {
        let range = range.start.max(self.hour_ns)..range.end.min(self.range().end);
        if range.is_empty() {
            return;
        }
        if level <= self.finest() {
            return self.whole(self.finest().around(&range), self.finest(), pieces);
        }
        let inside = level.inside(&range);
        if inside.is_empty() {
            return self.plan(range, level.finer(), pieces);
        }
        self.plan(range.start..inside.start, level.finer(), pieces);
        self.whole(inside.clone(), level, pieces);
        self.plan(inside.end..range.end, level.finer(), pieces);
    }

    /// Adds whole steps of a level, and the finer blocks that it does not hold yet.
    fn whole(&self, range: Range<i64>, top: Level, pieces: &mut Vec<Piece>) {
        let mut after = 0;
        for level in Level::ALL.into_iter().filter(|level| *level <= top).rev() {
            let piece = Piece { level, range: range.clone(), after };
            let carries_on = |last: &&mut Piece| {
                (last.level, last.range.end, last.after) == (level, range.start, after)
            };
            match pieces.last_mut().filter(carries_on) {
                Some(last) => last.range.end = range.end,
                None => pieces.extend((self.held_by(level) > after).then_some(piece)),
            }
            after = self.held_by(level);
        }
    }
}

/// The hours that a batch's rows go to. Even an empty batch has one, so that its instance expires.
pub(super) fn touched_by(batch: &Batch, spans: &[Span]) -> BTreeSet<i64> {
    let (records, instance) = (&batch.records, &batch.instance);
    let times = (spans.iter().map(|span| span.start_ns))
        .chain(records.losses.iter().map(|loss| loss.end_ns))
        .chain(records.timed.iter().map(|event| event.start_ns))
        .chain(records.readings.iter().map(|reading| reading.time_ns))
        .chain(records.locks.iter().map(|wait| wait.start_ns))
        .chain(records.lock_sums.iter().map(|sum| sum.longest.start_ns))
        .chain(records.exact.iter().map(|count| count.time_ns))
        .chain(records.allocations.iter().map(|record| record.slice_ns));
    let mut hours = BTreeSet::new();
    hours.extend(times.map(|time_ns| Level::Hour.start_of(time_ns)));
    if hours.is_empty() {
        let moment = instance.end.map_or(instance.started_ns, |end| end.time_ns);
        hours.insert(Level::Hour.start_of(moment));
    }
    hours
}

/// The part of a batch that goes to these hours. `spans` are its own, cut at each hour.
pub(super) fn part_in(batch: &Batch, spans: &[Span], hours: &BTreeSet<i64>) -> Batch {
    let wanted = |time_ns| hours.contains(&Level::Hour.start_of(time_ns));
    let mut part = batch.clone();
    let Records { spans: cut, losses, timed, readings, locks, lock_sums, exact, allocations } =
        &mut part.records;
    *cut = spans.iter().filter(|span| wanted(span.start_ns)).copied().collect();
    losses.retain(|loss| wanted(loss.end_ns));
    timed.retain(|event| wanted(event.start_ns));
    readings.retain(|reading| wanted(reading.time_ns));
    locks.retain(|wait| wanted(wait.start_ns));
    lock_sums.retain(|sum| wanted(sum.longest.start_ns));
    exact.retain(|count| wanted(count.time_ns));
    allocations.retain(|record| wanted(record.slice_ns));
    part
}

/// Notes that the instance's latest batch has added to these hours.
pub(super) async fn record_arrival(
    tx: &mut Transaction,
    instance: &InstanceRow,
    epoch: i64,
    hours: &BTreeSet<i64>,
    Now { earliest_ns, latest_ns }: Now,
) -> Result<()> {
    let InstanceRow { service_id, instance_id, batches, .. } = *instance;
    // If the clock is in doubt, it is safe to expire late and to roll up early.
    let row = |&hour_ns| {
        values![service_id, instance_id, hour_ns, epoch, latest_ns, latest_ns, earliest_ns, batches]
    };
    let insert = "INSERT INTO hours (service_id, instance_id, hour_ns, epoch, created_ns,
                  arrived_ns, waiting_since_ns, last_block)";
    let update = "(service_id, instance_id, hour_ns) DO UPDATE SET
                  arrived_ns = excluded.arrived_ns, last_block = excluded.last_block,
                  waiting_since_ns = coalesce(hours.waiting_since_ns, excluded.waiting_since_ns)";
    tx.upsert(insert, &hours.iter().map(row).collect::<Vec<_>>(), update).await.map(drop)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_plan_reads_each_batch_of_its_range_once(
            slices in prop::collection::vec(0i64..720, 1..40),
            marks: [prop::sample::Index; 2],
            ends in [0i64..=720, 0i64..=720],
            [finest, coarsest] in [0usize..3, 0usize..3],
        ) {
            let [finest, coarsest] = [finest, coarsest].map(|index| Level::ALL[index]);
            let [a, b] = marks.map(|mark| mark.index(slices.len() + 1) as Id);
            let hour = Hour {
                service_id: 1, instance_id: 1, hour_ns: 0, created_ns: 0, arrived_ns: 0,
                waiting_since_ns: None, last_block: slices.len() as Id,
                in_minutes: a.max(b), in_hours: a.min(b), finest_ms: finest.ms(),
            };
            let range = finest.around(&(ends[0] * Level::Slice.ns()..ends[1] * Level::Slice.ns()));
            let mut pieces = Vec::new();
            hour.plan(range.clone(), coarsest, &mut pieces);

            for (slice, id) in slices.into_iter().zip(1..) {
                let time_ns = slice * Level::Slice.ns();
                let reads = pieces.iter().filter(|Piece { level, range, after }| {
                    let expired = *level < finest && id <= hour.held_by(Level::ALL[*level as usize + 1]);
                    let stored = id <= hour.held_by(*level) && !expired;
                    stored && id > *after && range.contains(&level.start_of(time_ns))
                });
                prop_assert_eq!(reads.count(), usize::from(range.contains(&time_ns)));
            }
            prop_assert!(pieces.iter().all(|piece| piece.level <= coarsest.max(finest)));
        }
    }
}
