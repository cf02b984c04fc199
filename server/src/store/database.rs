//! Connections to SQLite or Postgres.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, PgPool, Pool, SqlitePool};

use super::transaction::Transaction;
use super::{Result, StoreError, postgres_tls};

/// How long to wait for a connection, or for another process to release a SQLite file.
const WAIT: Duration = Duration::from_secs(20);

/// How long a Postgres connection that is returned to the pool may take to finish an abandoned
/// statement, before the connection is closed.
const ABANDONED: Duration = Duration::from_secs(1);

/// Servers that start together migrate one at a time, under the advisory lock of this number.
const MIGRATION_LOCK: i64 = i64::from_be_bytes(*b"heapgaug");

/// The SQL that begins a Postgres transaction. `SET LOCAL` ends with the transaction, so the
/// settings work behind a pooler that gives each transaction another connection.
///
/// Every statement is written to read one index in its order. Postgres's statistics know nothing of
/// a service that has just arrived or grown, so the planner could choose to scan or sort a whole
/// table; the settings forbid that. Postgres forbids a plan by giving it a huge cost. Where a sort
/// cannot be avoided, that cost would switch on JIT compilation, which takes far longer than the
/// statement, so JIT is off too.
macro_rules! begin {
    ($rest:literal) => {
        concat!(
            "BEGIN ISOLATION LEVEL ",
            $rest,
            "; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
            SET LOCAL enable_sort = off; SET LOCAL jit = off"
        )
    };
}

// If a server vanishes in the middle of a transaction, these time-outs make Postgres release its
// locks and its snapshot.
const BEGIN_WRITE: &str =
    begin!("READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '30s'");
const BEGIN_READ: &str = begin!(
    "REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = '60s';
    SET LOCAL statement_timeout = '60s'; SET LOCAL client_connection_check_interval = '1s'"
);

/// Where the data lives: a path, `sqlite://PATH` or `postgres://...`. It displays without its password.
#[derive(Clone)]
pub struct DatabaseUrl(Options);

#[derive(Clone)]
enum Options {
    Sqlite(Box<SqliteConnectOptions>),
    Postgres(Box<PgConnectOptions>),
}

impl DatabaseUrl {
    /// The SQLite database in this file.
    pub fn sqlite(path: &Path) -> Self {
        Self(Options::Sqlite(Box::new(SqliteConnectOptions::new().filename(path))))
    }

    /// The file of a SQLite database.
    pub(crate) fn file(&self) -> Option<&Path> {
        match &self.0 {
            Options::Sqlite(options) => Some(options.get_filename()),
            Options::Postgres(_) => None,
        }
    }
}

impl FromStr for DatabaseUrl {
    type Err = String;

    fn from_str(url: &str) -> std::result::Result<Self, String> {
        let url = url.trim();
        let options = match url.split_once(':') {
            Some(("sqlite", path)) if is_in_memory(path) => {
                return Err(
                    "acknowledged events must be on disk; name a file: sqlite://PATH".into()
                );
            }
            Some(("sqlite", _)) => url.parse().map(Box::new).map(Options::Sqlite),
            Some(("postgres" | "postgresql", _)) => {
                url.parse().map(Box::new).map(Options::Postgres)
            }
            // Text with a colon, an @ or an = is refused. It could be a mistyped Postgres address,
            // and taken as a path it would put the password in a file's name and in the log.
            None if !url.is_empty() && !url.contains(['@', '=']) => {
                return Ok(Self::sqlite(Path::new(url)));
            }
            _ => return Err("expected sqlite://PATH or postgres://USER@HOST/DATABASE".into()),
        };
        options.map(Self).map_err(|error| error.to_string())
    }
}

fn is_in_memory(path: &str) -> bool {
    matches!(path.trim_start_matches('/'), "" | ":memory:") || path.contains("mode=memory")
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Options::Sqlite(options) => write!(f, "sqlite://{}", options.get_filename().display()),
            Options::Postgres(options) => {
                let (user, host) = (options.get_username(), options.get_host());
                let (port, name) = (options.get_port(), options.get_database().unwrap_or(""));
                write!(f, "postgres://{user}@{host}:{port}/{name}")
            }
        }
    }
}

/// Writers and readers have pools of their own, so that neither can starve the other.
pub(super) enum Database {
    Sqlite { writer: SqlitePool, readers: [SqlitePool; 2] },
    Postgres { writers: PgPool, readers: [PgPool; 2] },
}

/// Which pool of readers to use.
#[derive(Clone, Copy)]
pub(super) enum ReaderPool {
    Query,
    /// For upkeep and health checks, which must not wait for a connection behind slow queries.
    Quick,
}

/// The number of connections in each [`ReaderPool`].
const READERS: [u32; 2] = [8, 2];

impl Database {
    pub(super) async fn open(url: &DatabaseUrl) -> Result<Self> {
        match url.0.clone() {
            Options::Sqlite(options) => Self::open_sqlite(*options).await,
            Options::Postgres(options) => Self::open_postgres(*options).await,
        }
    }

    async fn open_sqlite(options: SqliteConnectOptions) -> Result<Self> {
        let options = options
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(WAIT)
            // The write-ahead log grows while a long query runs. Without this limit SQLite would
            // never shrink the file again.
            .pragma("journal_size_limit", (64 << 20).to_string())
            .disable_statement_logging();
        let pool = |size| SqlitePoolOptions::new().max_connections(size).acquire_timeout(WAIT);
        // SQLite allows one writer at a time. With a single connection, writers wait in the pool's
        // fair queue. With several they would poll in SQLite's busy handler, where one can starve.
        let writer = connect_when_free(pool(1), &options).await?;
        // sqlx takes no migration lock on SQLite. Taking the write lock here keeps two processes
        // that start together from applying the same migration.
        let mut tx = writer.begin_with("BEGIN IMMEDIATE").await?;
        heapgauge_migrations::SQLITE.run(&mut *tx).await?;
        tx.commit().await?;
        let options = options.pragma("query_only", "on");
        let readers = READERS.map(|size| pool(size).connect_lazy_with(options.clone()));
        Ok(Self::Sqlite { writer, readers })
    }

    async fn open_postgres(options: PgConnectOptions) -> Result<Self> {
        // A pooler such as PgBouncer refuses start-up parameters that it does not know, so
        // `extra_float_digits` is not sent. It can also give each transaction another connection,
        // so nothing may outlast a transaction: no named statement and no session lock.
        let options = options.application_name("heapgauge").disable_statement_logging();
        let options = options.extra_float_digits(None).statement_cache_capacity(0);
        // The first connection is made without a pool. A pool would keep retrying and then report
        // only a time-out, which hides the cause.
        let (options, mut connection) = postgres_tls::connect(options).await?;
        let mut tx = connection.begin().await?;
        sqlx::query("SELECT pg_advisory_xact_lock($1)")
            .bind(MIGRATION_LOCK)
            .execute(&mut *tx)
            .await?;
        heapgauge_migrations::POSTGRES.run(&mut *tx).await?;
        tx.commit().await?;
        connection.close().await?;
        let pool = |size| {
            PgPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(WAIT)
                // A connection can come back while still running the statement of a cancelled
                // query. The ping then times out, the pool closes the connection, and Postgres
                // cancels the statement.
                .after_release(|connection, _| {
                    Box::pin(async {
                        let answer = tokio::time::timeout(ABANDONED, connection.ping()).await;
                        answer.map_err(std::io::Error::from)?.map(|()| true)
                    })
                })
                .connect_lazy_with(options.clone())
        };
        Ok(Self::Postgres { writers: pool(8), readers: READERS.map(pool) })
    }

    pub(super) async fn begin_write(&self) -> Result<Transaction> {
        Ok(match self {
            Self::Sqlite { writer, .. } => {
                Transaction::Sqlite(writer.begin_with("BEGIN IMMEDIATE").await?)
            }
            Self::Postgres { writers, .. } => {
                Transaction::Postgres(writers.begin_with(BEGIN_WRITE).await?)
            }
        })
    }

    pub(super) async fn begin_read(&self, pool: ReaderPool) -> Result<Transaction> {
        Ok(match self {
            Self::Sqlite { readers, .. } => {
                Transaction::Sqlite(readers[pool as usize].begin().await?)
            }
            Self::Postgres { readers, .. } => {
                Transaction::Postgres(readers[pool as usize].begin_with(BEGIN_READ).await?)
            }
        })
    }

    pub(super) async fn back_up(&self, path: &Path) -> Result<()> {
        let Self::Sqlite { writer, .. } = self else {
            return Err(StoreError::Refused("back up Postgres with pg_dump".into()));
        };
        let path = path.to_str().ok_or(StoreError::Refused("the path is not UTF-8".into()))?;
        // `VACUUM INTO` only reads the database, so a server in another process can go on writing
        // to it.
        sqlx::query("VACUUM INTO ?").bind(path).execute(writer).await?;
        Ok(())
    }

    pub(super) async fn close(&self) {
        match self {
            Self::Sqlite { writer, readers } => {
                drop(join_all(readers.iter().chain([writer]).map(Pool::close)).await)
            }
            Self::Postgres { writers, readers } => {
                drop(join_all(readers.iter().chain([writers]).map(Pool::close)).await)
            }
        }
    }
}

/// The first connection to a new file switches it to a write-ahead log. If another process is doing
/// the same, SQLite fails at once and ignores the busy time-out, so the waiting is done here.
async fn connect_when_free(
    pool: SqlitePoolOptions,
    options: &SqliteConnectOptions,
) -> sqlx::Result<SqlitePool> {
    const SQLITE_BUSY: &str = "5";
    let deadline = Instant::now() + WAIT;
    loop {
        match pool.clone().connect_with(options.clone()).await {
            Err(sqlx::Error::Database(error))
                if error.code().as_deref() == Some(SQLITE_BUSY) && Instant::now() < deadline =>
            {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            connected => return connected,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_displays_without_its_password() {
        let url: DatabaseUrl = "postgresql://me:secret@localhost:5/gauge".parse().unwrap();
        assert_eq!(url.to_string(), "postgres://me@localhost:5/gauge");
    }

    #[tokio::test]
    async fn a_new_file_is_waited_for_while_another_process_sets_it_up() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new.db");
        let options = SqliteConnectOptions::new().filename(&path).create_if_missing(true);
        let mut other = options.connect().await.unwrap();
        let lock = other.begin_with("BEGIN IMMEDIATE").await.unwrap();
        let release = async {
            tokio::time::sleep(Duration::from_millis(300)).await;
            lock.commit().await.unwrap();
        };
        let url = DatabaseUrl::sqlite(&path);
        tokio::join!(Database::open(&url), release).0.unwrap().close().await;
    }

    #[test]
    fn only_durable_databases_are_accepted() {
        for url in ["sqlite::memory:", "sqlite://", "sqlite://x?mode=memory", "me@db", "mysql://x"]
        {
            assert!(url.parse::<DatabaseUrl>().err().unwrap().contains("sqlite://PATH"), "{url}");
        }
    }
}
