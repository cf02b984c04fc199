//! Brings the hours that the first release stored up to the present format, as a server starts.
//!
//! Each hour is one transaction, so a start that is interrupted goes on where it stopped, and
//! servers that start together share the work. An hour's rows of events and readings are written to
//! blocks as if they were one more batch. The sweep then rolls those up like any batch that came
//! late.

use std::time::{Duration, Instant};

use heapgauge_model::{Family, MemoryChange, Name, ProfileKind, Records, TimedEvent, TimedKind};

use super::block::{self, BlockBuilder, Cut, EventBlock, Point, StoredReading};
use super::database::ReaderPool;
use super::hours::{FORMAT, Hour};
use super::services::Service;
use super::transaction::{Transaction, values};
use super::{Id, InstanceRow, Level, Result, Store, blocks, series};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

pub(super) async fn convert_all(store: &Store) -> Result<()> {
    let select = "SELECT * FROM hours WHERE format = 1 LIMIT 256";
    let (mut converted, mut told) = (0, None::<Instant>);
    loop {
        let due: Vec<Hour> =
            store.database.begin_read(ReaderPool::Quick).await?.fetch_all(select, &[]).await?;
        if due.is_empty() {
            told.inspect(|_| tracing::info!(hours = converted, "converted the stored data"));
            return Ok(());
        }
        // A hash set iterates in a random order, so servers that start together seldom convert the
        // same hour at the same time.
        for hour in foldhash::HashSet::from_iter(due) {
            if told.is_none_or(|at| at.elapsed() > PROGRESS_INTERVAL) {
                tracing::info!(
                    hours = converted,
                    "converting stored data; the port answers once that is done"
                );
                told = Some(Instant::now());
            }
            convert(store, &hour).await?;
            converted += 1;
        }
    }
}

async fn convert(store: &Store, due: &Hour) -> Result<()> {
    let mut tx = store.database.begin_write().await?;
    let count = "UPDATE instances SET batches = batches + 1
                 WHERE service_id = $1 AND instance_id = $2 RETURNING *";
    let mut instance: InstanceRow = tx.fetch_one(count, &due.key()[..2]).await?;
    let claim = "UPDATE hours SET format = $4, last_block = $5, waiting_since_ns = 0
                 WHERE service_id = $1 AND instance_id = $2 AND hour_ns = $3 AND format = 1";
    if tx.change(claim, &[&due.key()[..], &values![FORMAT, instance.batches]].concat()).await? == 0
    {
        return Ok(());
    }
    for level in Level::ALL {
        add_cuts(&mut tx, due, level).await?;
        rewrite_waits(&mut tx, due, level, &mut instance).await?;
    }

    let (key, mut builder) = ([due.service_id, due.instance_id], BlockBuilder::new(Level::Slice));
    let records = Records { timed: events(&mut tx, due).await?, ..Records::default() };
    records
        .timed
        .iter()
        .for_each(|event| instance.longest.add(event.kind, event.duration_ns as i64));
    builder.add_events(&EventBlock {
        events: records.timed.iter().map(Into::into).collect(),
        bins: Vec::new(),
    });
    for series_id in series::ids(&mut tx, key).await? {
        builder.add_readings(readings(&mut tx, due, series_id).await?);
    }
    blocks::insert(&mut tx, key, Level::Slice, instance.batches, &builder.into_blocks()).await?;

    let select = "SELECT epoch FROM epochs WHERE service_id = $1";
    let (epoch,) = tx.fetch_one(select, &values![due.service_id]).await?;
    store
        .known_ids
        .new_entries_in(Service { id: due.service_id, epoch }, &records)
        .insert(&mut tx)
        .await?;
    let update = "UPDATE instances SET longest = $3 WHERE service_id = $1 AND instance_id = $2";
    tx.execute(update, &values![key[0], key[1], &instance.longest.to_json()]).await?;
    tx.commit().await
}

/// The start, id and data of each of an hour's blocks that has this stream name and level.
async fn stored(
    tx: &mut Transaction,
    hour: &Hour,
    name: &str,
    level: Level,
) -> Result<Vec<(i64, Id, Vec<u8>)>> {
    let select =
        "SELECT start_ns, block_id, data FROM blocks WHERE service_id = $1 AND instance_id = $2
                  AND kind = $3 AND resolution_ms = $4 AND start_ns >= $5 AND start_ns < $6";
    let (Hour { service_id, instance_id, .. }, range) = (*hour, hour.range());
    tx.fetch_all(
        select,
        &values![service_id, instance_id, name, level.ms(), range.start, range.end],
    )
    .await
}

/// Logs a block that cannot be decoded, and skips it. Returning the error would keep the server
/// from ever starting on this database.
fn unless_damaged<T>(read: Result<T>, hour: &Hour) -> Option<T> {
    let Hour { service_id, hour_ns, .. } = *hour;
    read.inspect_err(|error| tracing::error!(%error, service_id, hour_ns, "cannot convert a block"))
        .ok()
}

/// Adds the cuts of allocations that the first release did not store. The cuts that it did store
/// stay as they are.
async fn add_cuts(tx: &mut Transaction, hour: &Hour, level: Level) -> Result<()> {
    for (start_ns, id, data) in stored(tx, hour, "allocations", level).await? {
        let Some(profile) = unless_damaged(block::decode_profile(&data, level, start_ns), hour)
        else {
            continue;
        };
        let mut builder = BlockBuilder::new(level);
        builder.add_profile(ProfileKind::Allocation, profile);
        let is_new = |cut| cut == Cut::Thinned || (cut, level) == (Cut::Totals, Level::Slice);
        blocks::insert(
            tx,
            [hour.service_id, hour.instance_id],
            level,
            id,
            &builder.into_cuts(is_new),
        )
        .await?;
    }
    Ok(())
}

async fn rewrite_waits(
    tx: &mut Transaction,
    hour: &Hour,
    level: Level,
    instance: &mut InstanceRow,
) -> Result<()> {
    let (Hour { service_id, instance_id, .. }, range) = (*hour, hour.range());
    for (_, id, data) in stored(tx, hour, "locks", level).await? {
        let Some(events) = unless_damaged(block::decode_first_locks(&data, level), hour) else {
            continue;
        };
        events.iter().for_each(|wait| instance.longest.add(wait.kind, wait.duration_ns));
        let mut builder = BlockBuilder::new(level);
        builder.add_events(&EventBlock { events, bins: Vec::new() });
        blocks::insert(tx, [service_id, instance_id], level, id, &builder.into_blocks()).await?;
    }
    let delete = "DELETE FROM blocks WHERE service_id = $1 AND instance_id = $2 AND kind = 'locks'
                  AND resolution_ms = $3 AND start_ns >= $4 AND start_ns < $5";
    tx.execute(delete, &values![service_id, instance_id, level.ms(), range.start, range.end]).await
}

#[derive(sqlx::FromRow)]
struct EventRow {
    start_ns: i64,
    duration_ns: i64,
    name: String,
    cause: Option<String>,
    thread: Option<String>,
    cycle_id: Option<i64>,
    time_to_safepoint_ns: Option<i64>,
    before_bytes: Option<i64>,
    after_bytes: Option<i64>,
}

async fn events(tx: &mut Transaction, hour: &Hour) -> Result<Vec<TimedEvent>> {
    let select = "SELECT * FROM events WHERE service_id = $1 AND instance_id = $2 AND kind = $3
                  AND start_ns >= $4 AND start_ns < $5";
    let (Hour { service_id, instance_id, .. }, range, mut events) =
        (*hour, hour.range(), Vec::new());
    for kind in TimedKind::of(Family::Runtime).collect::<Vec<_>>() {
        let values = values![service_id, instance_id, kind.as_str(), range.start, range.end];
        let rows: Vec<EventRow> = tx.fetch_all(select, &values).await?;
        events.extend(rows.into_iter().map(|row| {
            let memory = row.before_bytes.zip(row.after_bytes).map(|(before, after)| {
                MemoryChange { before_bytes: before as u64, after_bytes: after as u64 }
            });
            TimedEvent {
                cause: row.cause.map(Name::from),
                thread: row.thread.map(Name::from),
                cycle_id: row.cycle_id.map(i64::unsigned_abs),
                time_to_safepoint_ns: row.time_to_safepoint_ns.map(i64::unsigned_abs),
                memory,
                ..TimedEvent::new(kind, row.name.into(), row.start_ns, row.duration_ns as u64)
            }
        }));
    }
    Ok(events)
}

/// Reads one series' readings in an hour. Also brings the first time, last time and last value in
/// the series' own row up to date.
async fn readings(tx: &mut Transaction, hour: &Hour, series_id: Id) -> Result<Vec<StoredReading>> {
    let select = "SELECT time_ns, value FROM readings WHERE service_id = $1 AND series_id = $2
                  AND time_ns >= $3 AND time_ns < $4 ORDER BY time_ns";
    let (Hour { service_id, instance_id, .. }, range) = (*hour, hour.range());
    let rows: Vec<(i64, f64)> =
        tx.fetch_all(select, &values![service_id, series_id, range.start, range.end]).await?;
    if let Some((&(first_ns, _), &(last_ns, last_value))) = rows.first().zip(rows.last()) {
        let update =
            "UPDATE series SET first_ns = CASE WHEN $4 < first_ns THEN $4 ELSE first_ns END,
                          last_ns = CASE WHEN $5 > last_ns THEN $5 ELSE last_ns END,
                          last_value = CASE WHEN $5 > last_ns THEN $6 ELSE last_value END
                      WHERE service_id = $1 AND instance_id = $2 AND series_id = $3";
        tx.execute(
            update,
            &values![service_id, instance_id, series_id, first_ns, last_ns, last_value],
        )
        .await?;
    }
    Ok(rows
        .into_iter()
        .map(|(time_ns, value)| StoredReading::single(series_id, Point { time_ns, value }))
        .collect())
}
