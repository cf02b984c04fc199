//! The only code that speaks SQL.
//!
//! - One batch is one transaction on one service, committed with its receipt or not at all.
//! - One answer is read from one [`Snapshot`].
//! - Every statement is written once, in SQL that SQLite and Postgres share. Their differences stay
//!   in [`database`] and [`transaction`].

mod block;
mod blocks;
mod clock;
mod database;
mod dictionary;
mod hours;
mod ingest;
mod instances;
mod level;
mod longest;
mod read;
mod receipts;
mod retention;
mod rollup;
mod series;
mod services;
mod spans;
mod totals;
mod transaction;

use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use heapgauge_model::Batch;

#[cfg(feature = "fuzzing")]
pub(crate) use self::block::fuzzing::fuzz_block;
pub(crate) use self::block::{DROPPED, Kind, StoredAllocation, StoredExact, StoredLock};
pub(crate) use self::blocks::Needs;
use self::clock::Clock;
pub use self::database::DatabaseUrl;
use self::database::{Database, Reading};
use self::dictionary::Known;
pub(crate) use self::dictionary::Names;
pub(crate) use self::instances::InstanceRow;
pub(crate) use self::level::Level;
pub(crate) use self::read::{EventRow, LossRow};
pub use self::retention::Retention;
pub(crate) use self::series::SeriesRow;
use self::services::Services;
pub(crate) use self::totals::{BOUNDS_NS, Histogram, Totals};
use self::transaction::Transaction;
use crate::health::Health;

/// A content hash, as SQL's signed integers hold it.
pub(crate) type Id = i64;

pub(crate) struct Store {
    database: Database,
    services: Services,
    known: Known,
    clock: Clock,
    pub health: Health,
}

/// A view of the store that ingest does not change. Dropping it cancels what it is reading.
pub(crate) struct Snapshot {
    tx: Transaction,
    _wanted: Arc<()>,
}

/// How a batch reached the server.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Arrival {
    /// Only a live batch adds to the running totals, where an old recording would look like a spike.
    pub live: bool,
    /// How far its agent's clock is ahead of ours, or 0 if it is close.
    pub clock_skew_s: i64,
}

/// What [`Store::ingest`] did with a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ingested {
    Stored,
    Duplicate,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error(transparent)]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error("stored data cannot be read: {0}")]
    Unreadable(String),
    /// The request is past a limit, and trying again will not help.
    #[error("{0}")]
    Refused(String),
}

impl StoreError {
    fn unreadable(cause: impl ToString) -> Self {
        Self::Unreadable(cause.to_string())
    }
}

type Result<T> = std::result::Result<T, StoreError>;

impl Store {
    /// Connects, and brings the schema up to date.
    pub(crate) async fn open(url: &DatabaseUrl) -> Result<Self> {
        let database = Database::open(url).await?;
        Ok(Self {
            clock: Clock::load(&database).await?,
            database,
            services: Services::default(),
            known: Known::default(),
            health: Health::default(),
        })
    }

    /// Stores a batch unless one of its name was stored before. It is durable when this returns.
    pub(crate) async fn ingest(&self, batch: &Batch, arrival: Arrival) -> Result<Ingested> {
        ingest::ingest(self, batch, arrival).await
    }

    pub(crate) async fn snapshot(&self) -> Result<Snapshot> {
        let mut tx = self.database.begin_read(Reading::Query).await?;
        Ok(Snapshot { _wanted: tx.while_wanted().await?, tx })
    }

    /// Checks that the database answers.
    pub(crate) async fn ping(&self) -> Result<()> {
        self.database
            .begin_read(Reading::Quick)
            .await?
            .execute("SELECT 1 FROM services LIMIT 1", &[])
            .await
    }

    /// Copies a SQLite database, as it is at one moment, to a new file.
    pub(crate) async fn back_up(&self, path: &Path) -> Result<()> {
        self.database.back_up(path).await
    }

    pub(crate) async fn close(&self) {
        self.database.close().await;
    }
}

/// The server's clock, in Unix nanoseconds.
pub(crate) fn now_ns() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |now| now.as_nanos() as i64)
}
