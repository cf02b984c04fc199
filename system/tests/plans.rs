//! Postgres plans queries from statistics, which know nothing of a service that has just arrived or
//! grown. Even then, the work of a batch, a query or a sweep must not grow with the number of rows
//! that are stored.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as its body does")]

use std::process::Command;
use std::{env, process};

use heapgauge_system::{Server, eventually, http_get, run};
use rustix::process::Signal;

/// How many old rows a service gets in each table.
const PAST: u64 = 20_000;

/// Each table's old rows. `n` counts them, and `i` is an instance that is still in use.
const OLD_ROWS: [(&str, &str); 11] = [
    ("stacks", "n, '', -1"),
    ("names", "n, '', -1"),
    ("receipts", "n, '[]', -1"),
    ("instances", "n, n, 'live', '{}', n, n, n, n, NULL, 0, 0, 0"),
    ("hours", "n, 0, 0, 0, 9e18, NULL, 0"),
    ("series", "n, n, 'old', 'gauge', '{}'"),
    ("readings", "n, 1e18, 0"),
    ("events", "i.instance_id, 'pause', 1e18 + n, n, 0, 'old'"),
    ("spans", "i.instance_id, 1e18, 1e18 + n, n, 1, false, false, 0, 0, 0"),
    ("losses", "i.instance_id, 1e18, 1e18 + n, n, 'old', 0, 0, 0"),
    ("blocks", "i.instance_id, 'allocations', 5000, 1e18 + n, n, ''"),
];

const ROUTES: [&str; 11] = [
    "instances?",
    "flamegraph?",
    "allocations?",
    "locks?",
    "gc/pauses?",
    "gc/mmu?",
    "counters?",
    "series?metric=objects&",
    "events?kind=pause&",
    "findings?",
    "services?",
];

struct Subject {
    database: String,
    server: Server,
}

fn psql(database: &str, statement: &str) -> String {
    let mut psql = Command::new("psql");
    psql.args([database, "--no-align", "--tuples-only", "--quiet", "--command", statement]);
    run(&mut psql).exited(0).stdout.trim().into()
}

impl Subject {
    fn start(name: &str) -> Self {
        let postgres =
            env::var("HEAPGAUGE_TEST_POSTGRES").expect("HEAPGAUGE_TEST_POSTGRES names a server");
        let name = format!("{name}_{}", process::id());
        psql(&format!("{postgres}/postgres"), &format!("CREATE DATABASE {name}"));
        let database = format!("{postgres}/{name}");
        // With so short a period, the server sweeps several times a second.
        let server = Server::start_with(&database, "--raw-retention 2s");
        for (table, _) in OLD_ROWS {
            psql(&database, &format!("ALTER TABLE {table} SET (autovacuum_enabled = off)"));
        }
        Self { database, server }
    }

    /// Sends and asks often enough for Postgres to keep a plan for each statement.
    fn work(&self, service: &str) {
        let mut simulate = self.server.agent("simulate");
        run(simulate.args(["--service", service, "--duration", "1s"])).exited(0);
        for route in ROUTES.repeat(8) {
            self.server.get(&format!("{route}service={service}&from=now-2h"));
        }
        assert_eq!(http_get(&format!("{}/metrics", self.server.url())).0, 200);
    }

    fn add_past(&self, service: &str) {
        let instance = psql(
            &self.database,
            &format!(
                "SELECT format('SELECT %s AS service_id, %s AS instance_id', service_id, instance_id)
                 FROM instances JOIN services s USING (service_id) WHERE s.name = '{service}'"
            ),
        );
        for (table, columns) in OLD_ROWS {
            let rows = format!("({instance}) i, generate_series(1, {PAST}) n");
            let insert = format!("INSERT INTO {table} SELECT service_id, {columns} FROM {rows}");
            psql(&self.database, &insert);
        }
    }

    /// Has the server drop an hour and begin an epoch, which reads each shared row a few times.
    fn expire(&self, service: &str) {
        let id = psql(
            &self.database,
            &format!("SELECT service_id FROM services WHERE name = '{service}'"),
        );
        let old = format!("SELECT {id}, n, 36e11, 0, 0, 0, NULL, 0 FROM generate_series(1, 20) n");
        psql(&self.database, &format!("INSERT INTO hours {old}"));
        psql(
            &self.database,
            &format!("UPDATE epochs SET epoch = 99, began_ns = 0 WHERE service_id = {id}"),
        );
        let deleted = "SELECT n_tup_del FROM pg_stat_user_tables WHERE relname = 'receipts'";
        eventually("old receipts are deleted", || {
            (psql(&self.database, deleted).parse::<u64>().unwrap() >= PAST).then_some(())
        });
    }

    #[track_caller]
    fn assert_little_was_read(mut self) {
        // A Postgres connection may hold back its counts of rows read until it ends, so the server
        // is stopped first.
        self.server.stop(Signal::TERM).exited(0);
        let open = "SELECT count(*) FROM pg_stat_activity
                    WHERE datname = current_database() AND application_name = 'heapgauge'";
        eventually("the server has left", || (psql(&self.database, open) == "0").then_some(()));
        let much = format!(
            "SELECT relname, seq_tup_read, sum(idx_tup_read)
             FROM pg_stat_user_tables JOIN pg_stat_user_indexes USING (relname)
             GROUP BY 1, 2 HAVING seq_tup_read + sum(idx_tup_read) > 4 * {PAST}"
        );
        assert_eq!(psql(&self.database, &much), "");
    }
}

#[test]
fn a_service_that_the_statistics_have_not_seen_is_read_by_its_keys() {
    let subject = Subject::start("unseen");
    subject.work("other");
    subject.add_past("other");
    psql(&subject.database, "ANALYZE");
    subject.work("shop");
    subject.add_past("shop");
    subject.work("shop");
    subject.expire("shop");
    subject.assert_little_was_read();
}

#[test]
fn plans_made_for_small_tables_hold_once_they_are_large() {
    let subject = Subject::start("grown");
    subject.work("other");
    psql(&subject.database, "ANALYZE");
    subject.work("shop");
    subject.add_past("shop");
    subject.work("shop");
    subject.expire("shop");
    subject.assert_little_was_read();
}
