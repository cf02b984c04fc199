//! Looks into a server's database, which is SQLite or Postgres.

use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Connection, FromRow, PgConnection, SqliteConnection};

/// The rows of one statement, on a connection of its own.
pub async fn rows<Row>(url: &str, statement: &str) -> Vec<Row>
where
    Row: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin,
{
    let sql = AssertSqlSafe(statement);
    let rows = async {
        if url.starts_with("postgres") {
            return sqlx::query_as(sql).fetch_all(&mut PgConnection::connect(url).await?).await;
        }
        sqlx::query_as(sql).fetch_all(&mut SqliteConnection::connect(url).await?).await
    };
    rows.await.unwrap_or_else(|error| panic!("{statement}: {error}"))
}

/// Runs some statements, on a connection of their own.
pub async fn execute(url: &str, statements: &str) {
    let sql = sqlx::raw_sql(AssertSqlSafe(statements));
    let done = async {
        if url.starts_with("postgres") {
            return sql.execute(&mut PgConnection::connect(url).await?).await.map(drop);
        }
        sql.execute(&mut SqliteConnection::connect(url).await?).await.map(drop)
    };
    done.await.unwrap_or_else(|error| panic!("{statements}: {error}"));
}
