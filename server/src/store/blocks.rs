//! Writes and deletes blocks.

use std::ops::Range;

use heapgauge_model::{ProfileKind, Records};
use xxhash_rust::xxh3::xxh3_64;

use super::block::{Block, BlockBuilder, Cut, Dataset, EventBlock, Profile, Stream};
use super::database::Database;
use super::hours::Hour;
use super::transaction::{Transaction, values};
use super::{Id, Level, Result, series};

/// Encodes a batch's records as blocks of the slice level.
pub(super) fn of_batch(instance_id: Id, records: &Records) -> Vec<Block> {
    let mut builder = BlockBuilder::new(Level::Slice);
    for run in records.allocations.chunk_by(|a, b| (a.kind, a.slice_ns) == (b.kind, b.slice_ns)) {
        let (time_ns, records) = (run[0].slice_ns, run.iter().map(Into::into).collect());
        builder.add_profile(run[0].kind, Profile { time_ns, records, exact: Vec::new() });
    }
    for run in records.exact.chunk_by(|a, b| a.time_ns == b.time_ns) {
        let (time_ns, exact) = (run[0].time_ns, run.iter().map(Into::into).collect());
        builder
            .add_profile(ProfileKind::Allocation, Profile { time_ns, records: Vec::new(), exact });
    }
    let events = records.timed.iter().map(Into::into).collect();
    builder.add_events(&EventBlock { events, bins: Vec::new() });
    builder
        .add_readings(records.readings.iter().map(|reading| series::stored(instance_id, reading)));
    builder.into_blocks()
}

pub(super) async fn insert(
    tx: &mut Transaction,
    [service_id, instance_id]: [Id; 2],
    level: Level,
    block_id: Id,
    blocks: &[Block],
) -> Result<()> {
    let insert = "INSERT INTO blocks
                  (service_id, instance_id, kind, resolution_ms, start_ns, block_id, data)";
    let names: Vec<_> = blocks.iter().map(|block| block.stream.name()).collect();
    let rows = blocks.iter().zip(&names).map(|(Block { start_ns, data, .. }, name)| {
        values![service_id, instance_id, name, level.ms(), *start_ns, block_id, &**data]
    });
    tx.insert(insert, &rows.collect::<Vec<_>>()).await.map(drop)
}

/// Deletes an hour's blocks of the given streams and level, if their batch number is at most
/// `last`.
pub(super) async fn delete(
    tx: &mut Transaction,
    hour: &Hour,
    (level, streams): (Level, impl Iterator<Item = Stream>),
    last: Id,
) -> Result<()> {
    // The stream's name comes before the time in the table's key. Deleting one stream at a time
    // lets the database seek to the hour, instead of reading all of the instance's blocks.
    let delete = "DELETE FROM blocks WHERE service_id = $1 AND instance_id = $2 AND kind = $3
                  AND resolution_ms = $4 AND start_ns >= $5 AND start_ns < $6 AND block_id <= $7";
    let (Hour { service_id, instance_id, .. }, Range { start, end }) = (*hour, hour.range());
    for name in streams.map(Stream::name).collect::<Vec<_>>() {
        tx.execute(delete, &values![service_id, instance_id, &name, level.ms(), start, end, last])
            .await?;
    }
    Ok(())
}

/// Deletes an expired level of an hour, up to and including batch `last`. Streams that outlast
/// their level stay.
pub(super) async fn expire(
    tx: &mut Transaction,
    hour: &Hour,
    level: Level,
    last: Id,
) -> Result<()> {
    let streams = Stream::all(level).filter(|stream| !stream.outlasts(level));
    delete(tx, hour, (level, streams), last).await?;
    if level == Level::Slice {
        super::rows::delete(tx, hour).await?;
    }
    Ok(())
}

/// Tests that the database can be written, by storing as much as a large batch does and deleting it
/// again. A small write would prove nothing: on a full disk it can still fit into free space within
/// the database's files.
pub(super) async fn try_writing(database: &Database) -> Result<()> {
    // No service has the id 0, so no query sees this block. Its bytes are random, because a
    // database that compressed them would write too little.
    let data: Vec<u8> =
        (0u32..1 << 17).flat_map(|index| xxh3_64(&index.to_le_bytes()).to_le_bytes()).collect();
    let block = Block { stream: Stream(Dataset::Readings, Cut::Whole), start_ns: 0, data };
    for blocks in [&[block][..], &[]] {
        let mut tx = database.begin_write().await?;
        tx.execute("DELETE FROM blocks WHERE service_id = 0", &[]).await?;
        insert(&mut tx, [0, 0], Level::Slice, 0, blocks).await?;
        tx.commit().await?;
    }
    Ok(())
}
