//! The transactions that delete.

use sqlx::AssertSqlSafe;

use super::Retention;
use crate::store::block::Stream;
use crate::store::database::{Database, ReaderPool};
use crate::store::hours::Hour;
use crate::store::transaction::{Row, Transaction, Value, values};
use crate::store::{Id, Level, Result, blocks, rows};

/// The most names, stacks or receipts that one transaction deletes.
const PAGE: usize = 1000;

/// One time for each level. An hour loses that level if its last data arrived before this time.
#[derive(Clone, Copy)]
pub(super) struct Cutoffs([i64; 3]);

impl Cutoffs {
    pub(super) const EVERYTHING: Self = Self([i64::MAX; 3]);

    pub(super) fn at(now_ns: i64, retention: &Retention) -> Self {
        Self(Level::ALL.map(|level| now_ns - retention.keeps_ns(level)))
    }

    pub(super) fn of(self, level: Level) -> i64 {
        self.0[level as usize]
    }
}

/// Drops an hour's finest level, or the whole hour. Does nothing if new data has arrived since the
/// hour was found to be due.
pub(super) async fn expire(database: &Database, due: &Hour, cutoffs: Cutoffs) -> Result<()> {
    let mut tx = database.begin_write().await?;
    // The instance's row is locked before the hour's, in the same order as in ingest, so the two
    // cannot deadlock. The lock on the hour keeps a roll-up from adding blocks while they are being
    // deleted.
    let lock = "UPDATE instances SET batches = batches WHERE service_id = $1 AND instance_id = $2";
    tx.execute(lock, &due.key()[..2]).await?;
    let lock = "UPDATE hours SET epoch = epoch
                WHERE service_id = $1 AND instance_id = $2 AND hour_ns = $3 RETURNING *";
    let Some(hour) = tx.fetch_optional::<Hour>(lock, &due.key()).await? else { return Ok(()) };
    if hour.arrived_ns < cutoffs.of(Level::Hour) {
        drop_hour(&mut tx, &hour).await?;
    } else if hour.arrived_ns < cutoffs.of(hour.finest()) && hour.waiting_since_ns.is_none() {
        drop_finest(&mut tx, &hour).await?;
    }
    tx.commit().await
}

async fn drop_finest(tx: &mut Transaction, hour: &Hour) -> Result<()> {
    blocks::expire(tx, hour, hour.finest(), Id::MAX).await?;
    let (next, mark) = match hour.finest() {
        Level::Slice => (
            Level::Minute,
            "UPDATE instances SET no_slices_ns = $3
             WHERE service_id = $1 AND instance_id = $2 AND no_slices_ns < $3",
        ),
        _ => (
            Level::Hour,
            "UPDATE instances SET no_minutes_ns = $3
             WHERE service_id = $1 AND instance_id = $2 AND no_minutes_ns < $3",
        ),
    };
    let Hour { service_id, instance_id, hour_ns, .. } = *hour;
    tx.execute(mark, &values![service_id, instance_id, hour.range().end]).await?;
    let coarsen = "UPDATE hours SET finest_ms = $4
                   WHERE service_id = $1 AND instance_id = $2 AND hour_ns = $3";
    tx.execute(coarsen, &values![service_id, instance_id, hour_ns, next.ms()]).await
}

async fn drop_hour(tx: &mut Transaction, hour: &Hour) -> Result<()> {
    for level in Level::ALL {
        blocks::delete(tx, hour, (level, Stream::all(level)), Id::MAX).await?;
    }
    rows::delete(tx, hour).await?;
    let (Hour { service_id, instance_id, .. }, range) = (*hour, hour.range());
    let instance = values![service_id, instance_id];
    uncount_dropped(tx, hour).await?;
    for delete in [
        "DELETE FROM spans WHERE service_id = $1 AND instance_id = $2
         AND end_ns > $3 AND end_ns <= $4",
        "DELETE FROM losses WHERE service_id = $1 AND instance_id = $2
         AND end_ns >= $3 AND end_ns < $4",
        "DELETE FROM hours WHERE service_id = $1 AND instance_id = $2
         AND hour_ns >= $3 AND hour_ns < $4",
    ] {
        tx.execute(delete, &values![service_id, instance_id, range.start, range.end]).await?;
    }

    let select = "SELECT min(hour_ns) FROM hours WHERE service_id = $1 AND instance_id = $2";
    if let (Some(first_ns),) = tx.fetch_one::<(Option<i64>,)>(select, &instance).await? {
        let update = "UPDATE instances SET first_seen_ns = $3
                      WHERE service_id = $1 AND instance_id = $2
                      AND first_seen_ns < $3 AND last_seen_ns >= $3";
        return tx.execute(update, &values![service_id, instance_id, first_ns]).await;
    }
    for table in ["series", "totals", "instances"] {
        let delete = format!("DELETE FROM {table} WHERE service_id = $1 AND instance_id = $2");
        tx.execute(AssertSqlSafe(delete), &instance).await?;
    }
    Ok(())
}

/// Subtracts an expiring hour's losses from the counts of an instance that came from a recording.
/// Importing the recording again adds those losses again, and they would be counted twice.
async fn uncount_dropped(tx: &mut Transaction, hour: &Hour) -> Result<()> {
    let (Hour { service_id, instance_id, .. }, range) = (*hour, hour.range());
    let select = "SELECT events, bytes FROM losses WHERE service_id = $1 AND instance_id = $2
                  AND end_ns >= $3 AND end_ns < $4";
    let losses: Vec<(i64, i64)> =
        tx.fetch_all(select, &values![service_id, instance_id, range.start, range.end]).await?;
    let add = |a: (i64, i64), b: (i64, i64)| (a.0.saturating_add(b.0), a.1.saturating_add(b.1));
    let Some((events, bytes)) = losses.into_iter().reduce(add) else { return Ok(()) };
    let update = "UPDATE instances
                  SET dropped_events = dropped_events - $3, dropped_bytes = dropped_bytes - $4
                  WHERE service_id = $1 AND instance_id = $2 AND source = 'recording'
                  AND dropped_events >= $3 AND dropped_bytes >= $4";
    tx.execute(update, &values![service_id, instance_id, events, bytes]).await
}

/// Deletes the stacks and names that were last used before the epoch `names_before`, and the
/// receipts last used before `receipts_before`.
pub(super) async fn forget(
    database: &Database,
    service_id: Id,
    names_before: i64,
    receipts_before: i64,
) -> Result<()> {
    forget_rows(database, service_id, ("stacks", "stack_id"), Id::MIN, names_before).await?;
    forget_rows(database, service_id, ("names", "name_id"), Id::MIN, names_before).await?;
    forget_rows(database, service_id, ("receipts", "origin"), String::new(), receipts_before).await
}

/// Deletes a service's rows from before an epoch, by walking all its rows in order of key. An index
/// on `epoch` would avoid the walk, but this runs only once an epoch, and the index would slow
/// every batch.
async fn forget_rows<K: Send + Sync>(
    database: &Database,
    service_id: Id,
    (table, key): (&str, &str),
    mut from: K,
    before: i64,
) -> Result<()>
where
    (K, i64): Row,
    for<'a> Value<'a>: From<&'a K> + From<i64>,
{
    let rows = format!("FROM {table} WHERE service_id = $1 AND {key} >= $2");
    let select = format!("SELECT {key}, epoch {rows} ORDER BY {key} LIMIT {PAGE}");
    // Deleting a range of keys locks the rows in order of key. Ingest locks them in the same order,
    // so the two cannot deadlock.
    let delete = format!("DELETE {rows} AND {key} <= $3 AND epoch < $4");
    loop {
        let mut snapshot = database.begin_read(ReaderPool::Quick).await?;
        let mut page: Vec<(K, i64)> =
            snapshot.fetch_all(AssertSqlSafe(&*select), &values![service_id, &from]).await?;
        drop(snapshot);
        let (more, due) = (page.len() == PAGE, page.iter().any(|(_, epoch)| *epoch < before));
        let Some((last, _)) = page.pop() else { return Ok(()) };
        if due {
            let mut tx = database.begin_write().await?;
            tx.execute(AssertSqlSafe(&*delete), &values![service_id, &from, &last, before]).await?;
            tx.commit().await?;
        }
        if !more {
            return Ok(());
        }
        from = last;
    }
}

/// Removes the last traces of a deleted service that has no hours left.
pub(super) async fn remove_service(database: &Database, service_id: Id) -> Result<()> {
    for table in ["receipts", "names", "stacks", "totals", "epochs"] {
        let mut tx = database.begin_write().await?;
        let delete = format!("DELETE FROM {table} WHERE service_id = $1");
        tx.execute(AssertSqlSafe(delete), &values![service_id]).await?;
        tx.commit().await?;
    }
    Ok(())
}
