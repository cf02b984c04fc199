//! The only code that speaks SQL.
//!
//! - One batch is one transaction on one service, committed with its receipt or not at all.
//! - One answer is read from one [`Snapshot`].
//! - Every statement is written once, in SQL that SQLite and Postgres share. Their differences stay
//!   in [`database`] and [`transaction`].

mod block;
mod database;
mod dictionary;
mod ingest;
mod instances;
mod read;
mod receipts;
mod series;
mod totals;
mod transaction;

use heapgauge_model::Batch;

pub(crate) use self::block::{StoredAllocation, StoredExact, StoredLock};
pub use self::database::DatabaseUrl;
use self::database::{Database, Reading};
use self::dictionary::Known;
pub(crate) use self::dictionary::Names;
pub(crate) use self::instances::InstanceRow;
pub(crate) use self::read::{EventRow, LossRow};
pub(crate) use self::series::SeriesRow;
pub(crate) use self::totals::{BOUNDS_NS, Histogram, Totals};
use self::transaction::Transaction;
use crate::health::Health;

/// A content hash, as SQL's signed integers hold it.
pub(crate) type Id = i64;

pub(crate) struct Store {
    database: Database,
    known: Known,
    pub health: Health,
}

/// A view of the store that ingest does not change.
pub(crate) struct Snapshot(Transaction);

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
    /// The batch is past a limit, and trying again will not help.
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
        Ok(Self {
            database: Database::open(url).await?,
            known: Known::default(),
            health: Health::default(),
        })
    }

    /// Stores a batch unless one of its name was stored before. It is durable when this returns.
    ///
    /// Only a `live` batch adds to the running totals, where an old recording would look like a spike.
    pub(crate) async fn ingest(&self, batch: &Batch, live: bool) -> Result<Ingested> {
        ingest::ingest(&self.database, &self.known, batch, live).await
    }

    pub(crate) async fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot(self.database.begin_read(Reading::Query).await?))
    }

    /// Checks that the database answers.
    pub(crate) async fn ping(&self) -> Result<()> {
        self.database
            .begin_read(Reading::Quick)
            .await?
            .execute("SELECT 1 FROM services LIMIT 1", &[])
            .await
    }

    pub(crate) async fn close(&self) {
        self.database.close().await;
    }
}
