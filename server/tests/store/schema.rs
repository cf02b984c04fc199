//! The rules that let Citus distribute every table but `services` and `clock` by `service_id`,
//! and the upgrade from the first schema.

use std::fs;
use std::path::Path;

use serde_json::Value;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection};
use tokio::runtime::Runtime;

use crate::harness::{Harness, MINUTE};

/// Each index and primary key, as its table and first column.
const POSTGRES_KEYS: &str = "SELECT relname || ' ' || attname FROM pg_index
    JOIN pg_class ON pg_class.oid = indrelid AND relnamespace = 'public'::regnamespace
    JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]";
const SQLITE_KEYS: &str = "SELECT t.name || ' ' || c.name
    FROM sqlite_schema t, pragma_index_list(t.name) i, pragma_index_info(i.name) c WHERE seqno = 0
    UNION SELECT t.name || ' ' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE pk = 1";

fn distributed(harness: &Harness) -> Vec<String> {
    harness.tables().into_iter().filter(|table| table != "services").collect()
}

#[test]
fn every_key_begins_with_the_service() {
    let harness = Harness::start();
    let mut keys = harness.sql(if harness.is_postgres() { POSTGRES_KEYS } else { SQLITE_KEYS });
    keys.retain(|key| {
        !["services ", "clock ", "settings ", "_sqlx"].iter().any(|table| key.starts_with(table))
    });
    keys.sort();
    keys.dedup();
    let expected: Vec<_> =
        distributed(&harness).iter().map(|table| format!("{table} service_id")).collect();
    assert_eq!(keys, expected);

    let others = harness.count(match harness.is_postgres() {
        true => "pg_constraint WHERE contype = 'f'",
        false => "sqlite_schema t, pragma_foreign_key_list(t.name)",
    });
    assert_eq!(others, 0, "a foreign key must include service_id; check that here");
    let narrow = harness.count(match harness.is_postgres() {
        true => "information_schema.columns WHERE column_name = 'service_id' AND data_type <> 'bigint'",
        false => "sqlite_schema t, pragma_table_info(t.name) c WHERE c.name = 'service_id' AND c.type <> 'INTEGER'",
    });
    assert_eq!(narrow, 0);
}

#[test]
fn the_citus_script_distributes_every_table() {
    let script =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/citus.sql")).unwrap();
    let calls =
        script.lines().filter_map(|line| line.strip_prefix("SELECT create_distributed_table('"));
    let mut named: Vec<_> =
        calls.map(|call| call.split_once("', 'service_id'").unwrap().0).collect();
    named.sort_unstable();
    assert_eq!(named, distributed(&Harness::start()));
}

#[test]
fn no_statement_is_recursive_or_reads_the_databases_clock() {
    fn check(folder: &Path) -> usize {
        let check_entry = |path: &Path| {
            if path.is_dir() {
                return check(path);
            }
            let text = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
            for banned in ["RECURSIVE", " now()", "CURRENT_TIME"] {
                assert!(!text.contains(banned), "{} has {banned}", path.display());
            }
            text.matches("ON CONFLICT").count()
        };
        fs::read_dir(folder).unwrap().map(|entry| check_entry(&entry.unwrap().path())).sum()
    }
    assert!(check(concat!(env!("CARGO_MANIFEST_DIR"), "/src/store").as_ref()) > 0);
}

#[test]
fn servers_that_start_at_once_on_a_new_database_all_come_up() {
    let database = Harness::new_database();
    let start = || Harness::on(database.0.clone(), |_| {});
    let servers = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(start)).map(|started| started.join().unwrap())
    });
    for server in servers {
        assert_eq!(server.fetch("/readyz").status, 200);
    }
}

/// Makes a database as the first release left it.
async fn fill_at_first_schema(url: &str) -> sqlx::Result<()> {
    let rows = include_str!("schema-1/rows.sql");
    if url.starts_with("postgres") {
        let mut connection = PgConnection::connect(url).await?;
        heapgauge_migrations::POSTGRES.run_to(1, &mut connection).await?;
        let rows = AssertSqlSafe(rows.replace(" X'", r" '\x"));
        return sqlx::raw_sql(rows).execute(&mut connection).await.map(drop);
    }
    let options: SqliteConnectOptions = url.parse()?;
    let mut connection = options.create_if_missing(true).connect().await?;
    heapgauge_migrations::SQLITE.run_to(1, &mut connection).await?;
    sqlx::raw_sql(rows).execute(&mut connection).await?;
    connection.close().await
}

/// Checks an answer against the one that the first release gave. It may have gained fields.
/// Percentiles may differ by 1%, and estimates by 0.1%.
fn assert_keeps(path: &str, answer: &Value, expected: &Value) {
    let is_percentile = ["p50_ns", "p90_ns", "p99_ns"].iter().any(|name| path.ends_with(name));
    match expected {
        // Readings expire with their slices, so a range over them is widened to whole blocks. The
        // first release did not widen it.
        _ if path.starts_with("counters")
            && [".from", ".to", ".resolution_ms"].iter().any(|name| path.ends_with(name)) => {}
        _ if path.ends_with("next_cursor") => assert_eq!(answer.is_null(), expected.is_null()),
        Value::Object(fields) => fields.iter().for_each(|(name, field)| {
            assert_keeps(&format!("{path}.{name}"), &answer[name], field)
        }),
        Value::Array(items) => {
            assert_eq!(answer.as_array().unwrap().len(), items.len(), "{path}");
            items
                .iter()
                .enumerate()
                .for_each(|(at, item)| assert_keeps(&format!("{path}.{at}"), &answer[at], item));
        }
        Value::Number(number) if is_percentile || number.is_f64() => {
            let (value, number) = (answer.as_f64().unwrap(), number.as_f64().unwrap());
            let tolerance = if is_percentile { 0.01 } else { 0.001 };
            assert!((value - number).abs() <= number * tolerance, "{path}: {value}, not {number}");
        }
        _ => assert_eq!(answer, expected, "{path}"),
    }
}

#[test]
fn a_database_of_the_first_release_opens_whole_and_keeps_its_answers() {
    let (database, _folder) = Harness::new_database();
    Runtime::new().unwrap().block_on(fill_at_first_schema(&database)).unwrap();
    // The fixture's rows are old, so they are marked as just arrived. Otherwise retention would
    // delete them during the test.
    let server = Harness::on(database, |_| {});
    server
        .sql(&format!("UPDATE hours SET arrived_ns = {}", jiff::Timestamp::now().as_nanosecond()));
    let answers: Value = serde_json::from_str(include_str!("schema-1/answers.json")).unwrap();
    for _ in 0..2 {
        for (route, expected) in answers.as_object().unwrap() {
            assert_keeps(route, &server.get(route), expected);
        }
        // This rolls up what was converted, and drops the rows of the services that have no slices.
        server.pass(2 * MINUTE);
    }
    assert_eq!(
        [server.count("events WHERE service_id > 1"), server.count("hours WHERE format = 1")],
        [0, 0]
    );
    // A converted wait must be found by a query whose range starts after the wait began.
    let longest = server.get("events?kind=monitor&sort=duration&limit=1")["events"][0].take();
    let began: jiff::Timestamp = longest["time"].as_str().unwrap().parse().unwrap();
    let from = began + jiff::SignedDuration::from_nanos(1);
    let found = server.get(&format!("events?kind=monitor&sort=duration&limit=1&from={from}"));
    assert_eq!(found["events"][0], longest);
}
