//! The sweep: rolls up what is due, and deletes what has expired.
//!
//! Each step is a short transaction on one hour of one instance, or on one page of a service's
//! names, stacks or receipts. A step checks under its lock that its work is still due, so any
//! number of servers can sweep at once.

mod expiry;

use std::time::Duration;

use foldhash::HashSet;

use self::expiry::Cutoffs;
use super::database::ReaderPool;
use super::hours::Hour;
use super::services::{self, Service};
use super::transaction::{Row, Value, values};
use super::{Id, Level, Result, Store, StoreError, rollup};

const DAY: Duration = Duration::from_secs(86_400);

/// How many epochs there are in a retention period.
const EPOCHS: i64 = 8;

/// The most hours of one service that one sweep rolls up, and the most that it expires at each
/// level. Without a limit, one service's backlog would hold up all the others.
const PAGE: i64 = 64;

/// How long data is kept, counted for each hour of an instance from when its last data arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// How long hour roll-ups and single events other than lock waits are kept. Nothing is kept for
    /// longer.
    pub all: Duration,
    /// How long minute roll-ups are kept. Slices are not kept for longer than this either.
    pub minutes: Duration,
    /// How long five-second slices, single lock waits and single readings are kept.
    pub slices: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self { all: 14 * DAY, minutes: 7 * DAY, slices: DAY }
    }
}

impl Retention {
    /// How long to rest after a sweep that found nothing to do.
    pub(crate) fn rest(&self) -> Duration {
        Duration::from_nanos(self.pace_ns().unsigned_abs() / 6).max(Duration::from_millis(10))
    }

    fn keeps_ns(&self, level: Level) -> i64 {
        let periods = [self.slices, self.minutes, self.all].into_iter().skip(level as usize);
        periods.min().map_or(0, |period| period.as_nanos().try_into().unwrap_or(i64::MAX))
    }

    /// How long new data waits to be rolled up.
    pub(super) fn pace_ns(&self) -> i64 {
        Level::Minute.ns().min(self.keeps_ns(Level::Slice) / 2)
    }

    /// An hour that has not ended by the server's clock is still rolled up to the hour level, once
    /// no data has arrived for this long.
    pub(super) fn settling_ns(&self) -> i64 {
        Level::Hour.ns().min(self.keeps_ns(Level::Slice) / 2)
    }
}

impl Store {
    /// Does a bounded amount of upkeep for each service, and returns whether any had work to do.
    pub(crate) async fn sweep(&self, retention: &Retention) -> Result<bool> {
        let select = "SELECT service_id, epoch, began_ns, name IS NULL
                      FROM epochs LEFT JOIN services USING (service_id)";
        let (mut worked, now_ns) = (false, self.clock.now().earliest_ns);
        for (id, epoch, began_ns, deleted) in self.look_up::<(_, _, i64, _)>(select, &[]).await? {
            if deleted {
                worked |= self.purge(id).await?;
                continue;
            }
            worked |= self.expire(id, Cutoffs::at(now_ns, retention)).await?;
            worked |= self.roll_up(id, retention).await?;
            if now_ns - began_ns >= retention.keeps_ns(Level::Hour) / EPOCHS {
                self.begin_epoch(Service { id, epoch }).await?;
            }
        }
        self.clock.save(&self.database).await?;
        Ok(worked)
    }

    /// Deletes a service and forgets its batches. False if there is none of that name.
    pub(crate) async fn delete_service(&self, name: &str) -> Result<bool> {
        let Some(id) = services::mark_deleted(&self.database, name).await? else {
            return Ok(false);
        };
        while self.purge(id).await? {}
        Ok(true)
    }

    async fn roll_up(&self, service_id: Id, retention: &Retention) -> Result<bool> {
        let select = "SELECT * FROM hours WHERE service_id = $1 AND waiting_since_ns <= $2
                      ORDER BY waiting_since_ns LIMIT $3";
        let now_ns = self.clock.now().earliest_ns;
        let values = values![service_id, now_ns - retention.pace_ns(), PAGE];
        // A hash set iterates in a random order, so servers that sweep together seldom roll up the
        // same hour at the same time.
        let due = HashSet::<Hour>::from_iter(self.look_up(select, &values).await?);
        for hour in &due {
            match rollup::roll_up(&self.database, hour, retention, now_ns).await {
                Err(error @ StoreError::Unreadable(_)) => {
                    tracing::error!(%error, service_id, hour.hour_ns, "cannot roll up an hour");
                }
                other => other?,
            }
        }
        Ok(!due.is_empty())
    }

    async fn expire(&self, service_id: Id, cutoffs: Cutoffs) -> Result<bool> {
        // `epoch >= 0` is always true. The index `hours_to_expire` is declared with that condition,
        // and a database uses such a partial index only for a statement that repeats it.
        let select = "SELECT * FROM hours WHERE service_id = $1 AND epoch >= 0 AND finest_ms = $2
                      AND arrived_ns < $3 AND (waiting_since_ns IS NULL OR arrived_ns < $4)
                      ORDER BY arrived_ns LIMIT $5";
        let mut worked = false;
        for level in Level::ALL {
            let (own, last) = (cutoffs.of(level), cutoffs.of(Level::Hour));
            let values = values![service_id, level.ms(), own, last, PAGE];
            for hour in HashSet::<Hour>::from_iter(self.look_up(select, &values).await?) {
                expiry::expire(&self.database, &hour, cutoffs).await?;
                worked = true;
            }
        }
        Ok(worked)
    }

    async fn begin_epoch(&self, service: Service) -> Result<()> {
        let Some(service) = service.next_epoch(&self.database).await? else { return Ok(()) };
        // A batch commits only while its epoch is current. So no hour of an earlier epoch can
        // appear after this point, and names from before the oldest hour's epoch are safe to
        // delete.
        let select = "SELECT coalesce(min(epoch), $2) FROM hours WHERE service_id = $1";
        for (oldest,) in self.look_up::<(i64,)>(select, &values![service.id, service.epoch]).await?
        {
            let oldest = oldest.min(service.epoch);
            // Receipts are kept for at least two retention periods. If they expired with their
            // data, an agent started on an old copy of its spool would store those batches a second
            // time.
            let receipts = oldest.min(service.epoch - 2 * EPOCHS);
            expiry::forget(&self.database, service.id, oldest, receipts).await?;
        }
        Ok(())
    }

    /// Removes one page of a deleted service's rows, and returns whether it must be called again.
    async fn purge(&self, service_id: Id) -> Result<bool> {
        let more = self.expire(service_id, Cutoffs::EVERYTHING).await?;
        if !more {
            expiry::forget(&self.database, service_id, i64::MAX, i64::MAX).await?;
            expiry::remove_service(&self.database, service_id).await?;
        }
        Ok(more)
    }

    async fn look_up<R: Row>(&self, select: &'static str, values: &[Value<'_>]) -> Result<Vec<R>> {
        self.database.begin_read(ReaderPool::Quick).await?.fetch_all(select, values).await
    }
}
