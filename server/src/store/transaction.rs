//! Runs the same SQL on SQLite or on Postgres.

use std::fmt::Write;
use std::sync::Arc;

use futures_util::TryStreamExt;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, FromRow, Postgres, SqlSafeStr, Sqlite};

use super::{Id, Result};

/// The most rows in one `INSERT`: well inside both databases' limits.
const PAGE: usize = 256;

/// The most ids in one look-up.
const IDS_PAGE: usize = 1024;

/// An open transaction. Dropping it rolls it back.
pub(super) enum Transaction {
    Sqlite(sqlx::Transaction<'static, Sqlite>),
    Postgres(sqlx::Transaction<'static, Postgres>),
}

/// A bound parameter. A null has a type, since Postgres needs one.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Integer(Option<i64>),
    Text(Option<&'a str>),
    Real(f64),
    Boolean(bool),
    Bytes(&'a [u8]),
}

macro_rules! values_from {
    ($($type:ty => |$value:ident| $conversion:expr,)*) => {
        $(impl<'a> From<$type> for Value<'a> {
            fn from($value: $type) -> Self {
                $conversion
            }
        })*
    };
}

// The casts from `u64` cannot wrap, because the protocol refuses counts anywhere near `i64::MAX`.
values_from! {
    i64 => |value| Self::Integer(Some(value)),
    &'a i64 => |value| Self::Integer(Some(*value)),
    Option<i64> => |value| Self::Integer(value),
    u64 => |value| Self::Integer(Some(value as i64)),
    Option<u64> => |value| Self::Integer(value.map(|value| value as i64)),
    &'a str => |value| Self::Text(Some(value)),
    &'a String => |value| Self::Text(Some(value)),
    Option<&'a str> => |value| Self::Text(value),
    f64 => |value| Self::Real(value),
    bool => |value| Self::Boolean(value),
    &'a [u8] => |value| Self::Bytes(value),
}

/// An array of [`Value`]s from plain values.
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::store::transaction::Value::from($value)),*] };
}
pub(super) use values;

/// What both databases can decode a row into.
pub(super) trait Row:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin
{
}

impl<R: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Row for R {}

/// Compiles `$body` once for each database.
macro_rules! on_either {
    ($transaction:expr, |$connection:ident| $body:expr) => {
        match $transaction {
            Transaction::Sqlite($connection) => $body,
            Transaction::Postgres($connection) => $body,
        }
    };
}

macro_rules! bind {
    ($query:expr, $values:expr) => {
        $values.iter().fold($query, |query, value| match *value {
            Value::Integer(value) => query.bind(value),
            Value::Text(value) => query.bind(value),
            Value::Real(value) => query.bind(value),
            Value::Boolean(value) => query.bind(value),
            Value::Bytes(value) => query.bind(value),
        })
    };
}

impl Transaction {
    pub(super) async fn execute(
        &mut self,
        sql: impl SqlSafeStr,
        values: &[Value<'_>],
    ) -> Result<()> {
        self.change(sql, values).await.map(drop)
    }

    /// Returns a guard. Once the guard is dropped, SQLite interrupts any statement that this
    /// transaction is running. On Postgres the guard does nothing, because the pool closes a
    /// connection that comes back busy.
    pub(super) async fn while_wanted(&mut self) -> Result<Arc<()>> {
        let wanted = Arc::new(());
        if let Self::Sqlite(tx) = self {
            let watched = Arc::downgrade(&wanted);
            tx.lock_handle()
                .await?
                .set_progress_handler(10_000, move || watched.strong_count() > 0);
        }
        Ok(wanted)
    }

    /// Runs a statement, and counts the rows that it changed.
    pub(super) async fn change(
        &mut self,
        sql: impl SqlSafeStr,
        values: &[Value<'_>],
    ) -> Result<u64> {
        Ok(on_either!(self, |tx| {
            bind!(sqlx::query(sql), values).execute(&mut **tx).await?.rows_affected()
        }))
    }

    /// Gives `visit` one row at a time, so that many rows take no more memory than one.
    pub(super) async fn for_each<R: Row>(
        &mut self,
        sql: impl SqlSafeStr,
        values: &[Value<'_>],
        mut visit: impl FnMut(R),
    ) -> Result<()> {
        let mut rows = on_either!(self, |tx| bind!(sqlx::query_as(sql), values).fetch(&mut **tx));
        while let Some(row) = rows.try_next().await? {
            visit(row);
        }
        Ok(())
    }

    pub(super) async fn fetch_all<R: Row>(
        &mut self,
        sql: impl SqlSafeStr,
        values: &[Value<'_>],
    ) -> Result<Vec<R>> {
        Ok(on_either!(self, |tx| bind!(sqlx::query_as(sql), values).fetch_all(&mut **tx).await?))
    }

    pub(super) async fn fetch_one<R: Row>(
        &mut self,
        sql: impl SqlSafeStr,
        values: &[Value<'_>],
    ) -> Result<R> {
        Ok(self.fetch_optional(sql, values).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    pub(super) async fn fetch_optional<R: Row>(
        &mut self,
        sql: impl SqlSafeStr,
        values: &[Value<'_>],
    ) -> Result<Option<R>> {
        Ok(self.fetch_all(sql, values).await?.pop())
    }

    /// Looks up one value for each id, and leaves out the ids that have none. `select` is a
    /// statement that ends in the id's column, and `= id` is appended to it. Its `$1` is the
    /// service.
    pub(super) async fn fetch_by_id<V>(
        &mut self,
        select: &'static str,
        service_id: Id,
        ids: &[Id],
    ) -> Result<Vec<(Id, V)>>
    where
        V: Send,
        (Id, Option<V>): Row,
    {
        // With `IN (ids)`, Postgres may read all of the service's rows and filter them. A subquery
        // for each id forces a look-up by key. The ids are sent as one text, because binding a
        // parameter costs more than looking up its row.
        let (list, [open, close]) = match self {
            Self::Sqlite(_) => ("json_each($2) AS ids", ['[', ']']),
            Self::Postgres(_) => ("unnest(CAST($2 AS BIGINT[])) AS ids (value)", ['{', '}']),
        };
        let sql = format!("SELECT ids.value, ({select} = ids.value) FROM {list}");
        let mut found = Vec::with_capacity(ids.len());
        for page in ids.chunks(IDS_PAGE) {
            let ids = page.iter().map(Id::to_string).collect::<Vec<_>>().join(",");
            let ids = format!("{open}{ids}{close}");
            let rows: Vec<(Id, Option<V>)> =
                self.fetch_all(AssertSqlSafe(sql.as_str()), &values![service_id, &ids]).await?;
            found.extend(rows.into_iter().filter_map(|(id, value)| Some((id, value?))));
        }
        Ok(found)
    }

    /// Runs `{insert} VALUES (rows)`, skips rows whose key exists, and counts the others.
    pub(super) async fn insert<const COLUMNS: usize>(
        &mut self,
        insert: &'static str,
        rows: &[[Value<'_>; COLUMNS]],
    ) -> Result<u64> {
        self.upsert(insert, rows, "DO NOTHING").await
    }

    /// Runs `{insert} VALUES (rows) ON CONFLICT {conflict}`, and counts the rows that changed.
    pub(super) async fn upsert<const COLUMNS: usize>(
        &mut self,
        insert: &'static str,
        mut rows: &[[Value<'_>; COLUMNS]],
        conflict: &'static str,
    ) -> Result<u64> {
        let mut inserted = 0;
        while !rows.is_empty() {
            // Each number of rows makes a different statement. Inserting in powers of two keeps the
            // number of statements to prepare small.
            let page;
            (page, rows) = rows.split_at(PAGE.min(1 << rows.len().ilog2()));
            let list = self.placeholders(page.len(), COLUMNS);
            let sql = AssertSqlSafe(format!("{insert} VALUES {list} ON CONFLICT {conflict}"));
            inserted += self.change(sql, page.as_flattened()).await?;
        }
        Ok(inserted)
    }

    fn placeholders(&self, rows: usize, columns: usize) -> String {
        let mut list = String::from("(");
        for index in 0..rows * columns {
            list += match index {
                0 => "",
                _ if index % columns == 0 => "),(",
                _ => ",",
            };
            // SQLite takes quadratic time to look up numbered parameters, so it gets plain question
            // marks.
            let _ = match self {
                Self::Sqlite(_) => write!(list, "?"),
                Self::Postgres(_) => write!(list, "${}", index + 1),
            };
        }
        list + ")"
    }

    pub(super) async fn commit(self) -> Result<()> {
        Ok(on_either!(self, |tx| tx.commit().await)?)
    }
}
