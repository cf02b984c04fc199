//! The rules that let Citus distribute every table but `services` by `service_id`.

use std::fs;
use std::path::Path;

use crate::harness::Harness;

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
    keys.retain(|key| !key.starts_with("services ") && !key.starts_with("_sqlx"));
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
