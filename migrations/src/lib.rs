//! The database schema of the heapgauge server.
//!
//! Both databases have the same tables and columns, so that one set of queries serves them.
//! A released migration is never edited: a change is a new file in both folders.

#![forbid(unsafe_code)]

use sqlx::migrate::Migrator;

/// The migrations for SQLite.
pub static SQLITE: Migrator = sqlx::migrate!("./sqlite");

/// The migrations for Postgres. The caller holds a lock for its transaction, since sqlx's own is for
/// the session, and a pooler can strand that.
pub static POSTGRES: Migrator = Migrator { locking: false, ..sqlx::migrate!("./postgres") };
