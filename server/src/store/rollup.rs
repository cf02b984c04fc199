//! One step of rolling up an hour. It merges slices into minutes or, once no more data is expected,
//! minutes into the hour.
//!
//! The merging is done outside any transaction. Its result is stored only if no other server has
//! rolled up the same blocks in the meantime.

use sqlx::AssertSqlSafe;

use super::block::{Block, BlockBuilder, Cut, Dataset, Stream};
use super::database::{Database, ReaderPool};
use super::hours::Hour;
use super::transaction::{Transaction, Value, values};
use super::{Id, Level, Result, Retention, StoreError, blocks};

/// To bound its memory, a step takes no more batches once it has read this many bytes of blocks, or
/// holds this many merged records.
const MOST_BYTES: i64 = 16 << 20;
const MOST_RECORDS: usize = 100_000;

/// SQL that selects the blocks waiting to be rolled up: those of one hour and level whose batch
/// number is above `$6` and at most `$7`. Only the whole cut is read, since the others are made
/// from it.
fn waiting(columns: &str) -> String {
    // The stream's name comes before the time in the table's key. One `SELECT` for each stream lets
    // the database seek to the hour, instead of reading all of the instance's blocks.
    let of_dataset = |(index, dataset): (usize, Dataset)| {
        format!(
            "SELECT {index} AS dataset, {columns} FROM blocks WHERE service_id = $1 AND instance_id = $2
             AND kind = '{}' AND resolution_ms = $3
             AND start_ns >= $4 AND start_ns < $5 AND block_id > $6 AND block_id <= $7",
            Stream(dataset, Cut::Whole).name()
        )
    };
    Dataset::all().enumerate().map(of_dataset).collect::<Vec<_>>().join(" UNION ALL ")
}

/// The index of a block's dataset in [`Dataset::all`], and the block's id, start and data.
type WaitingBlock = (i32, Id, i64, Vec<u8>);

pub(super) async fn roll_up(
    database: &Database,
    due: &Hour,
    retention: &Retention,
    now_ns: i64,
) -> Result<()> {
    let mut snapshot = database.begin_read(ReaderPool::Quick).await?;
    let hour = due.reread(&mut snapshot).await?;
    let Some(hour) = hour.filter(|hour| hour.waiting_since_ns == due.waiting_since_ns) else {
        return Ok(());
    };
    let silent_ns = now_ns - hour.arrived_ns;
    let quiet = silent_ns >= retention.pace_ns();
    // An hour that has not ended may get more data, so it is not rolled up whole yet. But an agent
    // whose clock is ahead sends hours that end far in the future, so a long silence settles an
    // hour too.
    let settled = quiet && (hour.range().end <= now_ns || silent_ns >= retention.settling_ns());
    let level =
        if settled && hour.in_minutes == hour.last_block { Level::Hour } else { Level::Minute };

    let step = RollupStep { hour, level };
    let (ready, fitting) = step.measure(&mut snapshot, quiet).await?;
    let select = waiting("block_id, start_ns, data");
    let finer = snapshot.fetch_all(AssertSqlSafe(select), &step.up_to(fitting)).await?;
    drop(snapshot);

    let merging = tokio::task::spawn_blocking(move || merge(level, finer, fitting));
    match merging.await.map_err(StoreError::unreadable)? {
        Ok((last, blocks)) => {
            let more_now = last < ready || settled;
            let waiting_since_ns = if more_now { due.waiting_since_ns } else { Some(now_ns) };
            step.store(database, last, &blocks, waiting_since_ns).await
        }
        Err(damage) => {
            // Mark the hour as waiting from now, which puts it at the back of the queue. Otherwise
            // every sweep would retry the damaged hour first, and could starve the others.
            step.store(database, hour.held_by(level), &[], Some(now_ns)).await?;
            Err(damage)
        }
    }
}

/// Merges blocks into the given level. Also returns the number of the last batch that was merged,
/// which is below `last` if [`MOST_RECORDS`] was reached.
fn merge(level: Level, mut waiting: Vec<WaitingBlock>, last: Id) -> Result<(Id, Vec<Block>)> {
    waiting.sort_by_key(|(_, id, start_ns, _)| (*id, *start_ns));
    let (mut builder, datasets) = (BlockBuilder::new(level), Vec::from_iter(Dataset::all()));
    for batch in waiting.chunk_by(|a, b| a.1 == b.1) {
        if builder.records() > MOST_RECORDS {
            return Ok((batch[0].1 - 1, builder.into_blocks()));
        }
        for (dataset, _, start_ns, data) in batch {
            builder.add_block(datasets[*dataset as usize], *start_ns, data)?;
        }
    }
    Ok((last, builder.into_blocks()))
}

struct RollupStep {
    hour: Hour,
    /// The level that is written.
    level: Level,
}

impl RollupStep {
    /// The parameters for the SQL of [`waiting`], to select the batches up to and including `last`.
    fn up_to(&self, last: Id) -> [Value<'static>; 7] {
        let Self { hour, level } = self;
        let (range, first) = (hour.range(), hour.held_by(*level));
        let finer_ms = level.finer().ms();
        values![hour.service_id, hour.instance_id, finer_ms, range.start, range.end, first, last]
    }

    /// Returns two batch numbers: the last that is ready to be rolled up, and the last that this
    /// step can take within [`MOST_BYTES`].
    async fn measure(&self, snapshot: &mut Transaction, quiet: bool) -> Result<(Id, Id)> {
        let last = self.hour.held_by(self.level.finer());
        // This finds each batch's latest block, and ignores readings if it has any other. Readings
        // are taken just after a slice ends, so they would put a minute's last batch in the next
        // minute.
        let select = format!(
            "SELECT block_id, coalesce(max(CASE WHEN kind <> '{}' THEN start_ns END), max(start_ns)),
             sum(bytes) FROM ({}) AS waiting GROUP BY block_id ORDER BY block_id",
            Stream(Dataset::Readings, Cut::Whole).name(),
            waiting("block_id, kind, start_ns, length(data) AS bytes")
        );
        let batches: Vec<(Id, i64, i64)> =
            snapshot.fetch_all(AssertSqlSafe(select), &self.up_to(last)).await?;

        // While data is arriving, the newest minute is left for a later step. Rolling it up half
        // full would store every minute as two blocks.
        let minute = |(_, start_ns, _): &(Id, i64, i64)| Level::Minute.start_of(*start_ns);
        let filling = batches.iter().map(minute).max().filter(|_| !quiet);
        let unready = batches.iter().find(|batch| Some(minute(batch)) == filling);
        let ready = unready.map_or(last, |(id, ..)| id - 1);

        let mut bytes = 0;
        let too_many = batches.iter().find(|(.., more)| {
            let full = bytes > MOST_BYTES;
            bytes += more;
            full
        });
        Ok((ready, too_many.map_or(ready, |(id, ..)| ready.min(id - 1))))
    }

    async fn store(
        &self,
        database: &Database,
        last: Id,
        blocks: &[Block],
        waiting_since_ns: Option<i64>,
    ) -> Result<()> {
        let Self { hour, level } = *self;
        let (in_minutes, in_hours) =
            if level == Level::Hour { (hour.in_minutes, last) } else { (last, hour.in_hours) };
        let advance = "UPDATE hours SET in_minutes = $7, in_hours = $8,
                           waiting_since_ns = CASE WHEN last_block > $8 THEN $9 END
                       WHERE service_id = $1 AND instance_id = $2 AND hour_ns = $3
                       AND created_ns = $4 AND in_minutes = $5 AND in_hours = $6";
        let before = values![hour.created_ns, hour.in_minutes, hour.in_hours];
        let values = [hour.key(), before, values![in_minutes, in_hours, waiting_since_ns]];
        let mut tx = database.begin_write().await?;
        if tx.change(advance, values.as_flattened()).await? == 0 {
            return Ok(());
        }
        blocks::insert(&mut tx, [hour.service_id, hour.instance_id], level, last, blocks).await?;
        if level <= hour.finest() {
            // This data arrived after the hour's finer level had expired. Nothing else will delete
            // its finer blocks, so they go now that they are rolled up.
            blocks::expire(&mut tx, &hour, level.finer(), last).await?;
        }
        tx.commit().await
    }
}
