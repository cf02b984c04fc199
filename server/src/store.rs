//! The only code that speaks SQL.
//!
//! - One batch is one transaction on one service, committed with its receipt or not at all.
//! - One answer is read from one [`Snapshot`].
//! - Every statement is written once, in SQL that SQLite and Postgres share. Their differences stay
//!   in [`database`] and [`transaction`].

mod block;
mod blocks;
mod clock;
mod convert;
mod database;
mod dictionary;
mod hours;
mod ingest;
mod instances;
mod kinds;
mod level;
mod logs;
mod longest;
mod losses;
mod plan;
mod postgres_tls;
mod reader;
mod receipts;
mod retention;
mod rollup;
mod rows;
mod series;
mod services;
mod settings;
mod spans;
mod totals;
mod transaction;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{SystemTime, UNIX_EPOCH};

use heapgauge_model::Batch;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

#[cfg(feature = "fuzzing")]
pub(crate) use self::block::fuzzing::fuzz_block;
pub(crate) use self::block::{
    Bin, Cut, DROPPED, EventBlock, Lengths, Point, Profile, StoredAllocation, StoredEvent,
    StoredExact, StoredReading, middle_of,
};
use self::clock::Clock;
pub use self::database::DatabaseUrl;
use self::database::{Database, ReaderPool};
use self::dictionary::KnownIds;
pub(crate) use self::dictionary::Names;
pub(crate) use self::instances::{InstanceRow, UPLOADER_LABEL};
pub(crate) use self::kinds::Kinds;
pub(crate) use self::level::Level;
pub(crate) use self::losses::LossRow;
pub(crate) use self::plan::Granularity;
use self::plan::KnownHours;
pub(crate) use self::reader::BlockReader;
pub use self::retention::Retention;
pub(crate) use self::series::SeriesRow;
use self::services::ServiceCache;
pub(crate) use self::totals::{BOUNDS_NS, Histogram, Totals};
use self::transaction::Transaction;
use crate::health::Health;

/// A content hash, as SQL's signed integers hold it.
pub(crate) type Id = i64;

/// How many answers that hold many stacks, such as flame graphs, may be made at once. Two of them
/// together fit in 512 MiB.
const TURNS_WITH_STACKS: usize = 2;

pub(crate) struct Store {
    database: Database,
    services: ServiceCache,
    known_ids: KnownIds,
    clock: Clock,
    turns_with_stacks: Arc<Semaphore>,
    /// Set when a batch fails in the database, and cleared when the health check's trial write
    /// succeeds. The flag guards no other data, so relaxed ordering is enough.
    writes_fail: AtomicBool,
    pub health: Health,
}

/// The store as it was at one moment, unchanged by batches that arrive later. Dropping a snapshot
/// cancels the statement that it is running.
pub(crate) struct Snapshot {
    tx: Transaction,
    known_hours: KnownHours,
    _wanted: Arc<()>,
}

/// How a batch reached the server.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Arrival {
    /// Whether the batch comes from a running process. Only live batches add to the running totals,
    /// because importing an old recording would show there as a sudden spike.
    pub live: bool,
    /// How far the sending agent's clock is ahead of the server's, or 0 if the two are close.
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
    /// Connects, and brings the schema and the data up to date.
    pub(crate) async fn open(url: &DatabaseUrl) -> Result<Self> {
        let database = Database::open(url).await?;
        let store = Self {
            clock: Clock::load(&database).await?,
            database,
            services: ServiceCache::default(),
            known_ids: KnownIds::default(),
            turns_with_stacks: Arc::new(Semaphore::new(TURNS_WITH_STACKS)),
            writes_fail: AtomicBool::new(false),
            health: Health::default(),
        };
        convert::convert_all(&store).await?;
        Ok(store)
    }

    /// Stores a batch, unless a batch with the same name was stored before. The batch is durable
    /// when this returns.
    pub(crate) async fn ingest(&self, batch: &Batch, arrival: Arrival) -> Result<Ingested> {
        let ingested = ingest::ingest(self, batch, arrival).await;
        if let Err(StoreError::Database(_)) = ingested {
            self.writes_fail.store(true, Relaxed);
        }
        ingested
    }

    pub(crate) async fn snapshot(&self) -> Result<Snapshot> {
        let mut tx = self.database.begin_read(ReaderPool::Query).await?;
        Ok(Snapshot { _wanted: tx.while_wanted().await?, known_hours: KnownHours::default(), tx })
    }

    /// Waits until there is room for one more answer that holds many stacks.
    pub(crate) async fn turn_with_stacks(&self) -> OwnedSemaphorePermit {
        self.turns_with_stacks.clone().acquire_owned().await.expect("it is never closed")
    }

    /// Checks that the database answers. If a batch has failed since the last check, also checks
    /// that the database can be written.
    pub(crate) async fn ping(&self) -> Result<()> {
        let mut snapshot = self.database.begin_read(ReaderPool::Quick).await?;
        snapshot.execute("SELECT 1 FROM services LIMIT 1", &[]).await?;
        drop(snapshot);
        if self.writes_fail.load(Relaxed) {
            blocks::try_writing(&self.database).await?;
            self.writes_fail.store(false, Relaxed);
        }
        Ok(())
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
