//! Slow databases, heavy queries, clients that leave, and wrong clocks.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use heapgauge_model::{BatchName, Origin, Reading, Span, limits};
use heapgauge_proto::v1::ingest_service_client::IngestServiceClient;
use heapgauge_proto::v1::{Outcome, SendRequest};
use serde_json::json;
use sqlx::{Connection, PgConnection, SqliteConnection};
use tokio_stream::StreamExt;

use crate::batches::*;
use crate::harness::{Harness, pick};

/// Locks the database against every writer until the result is dropped. On Postgres it also blocks
/// readers of `events`.
fn block_the_database(harness: &Harness) -> Box<dyn Send> {
    let blocked = harness.runtime.block_on(async {
        if harness.is_postgres() {
            let mut connection = PgConnection::connect(&harness.database).await?;
            sqlx::raw_sql("BEGIN; LOCK receipts, events").execute(&mut connection).await?;
            return sqlx::Result::<Box<dyn Send>>::Ok(Box::new(connection));
        }
        let mut connection = SqliteConnection::connect(&harness.database).await?;
        sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut connection).await?;
        Ok(Box::new(connection))
    });
    blocked.unwrap()
}

fn wait_until(mut done: impl FnMut() -> bool) {
    let polls = (0..2000).map(|_| thread::sleep(Duration::from_millis(10)));
    assert!(polls.into_iter().any(|()| done()), "it never happened");
}

#[test]
fn a_slow_database_pushes_back_and_a_flood_leaves_room_for_others() {
    let harness = Harness::with([batch("eu-1", 0..5, |_| {})]);
    let blocked = block_the_database(&harness);
    let taken = Arc::new(AtomicUsize::new(0));
    let (counter, name) = (taken.clone(), "x".repeat(1000));
    // An endless stream of batches of 100 kB.
    let flood = tokio_stream::iter(1..).map(move |second| {
        counter.fetch_add(1, Ordering::Relaxed);
        let class = |index| allocation(second, "main", &format!("{index}{name}"), 24, 1);
        let batch = batch("eu-flood", second..second + 1, |records| {
            records.allocations.extend((0..100).map(class))
        });
        SendRequest { batch: Some(heapgauge_proto::encode(&batch)), ..Default::default() }
    });
    let mut client = IngestServiceClient::new(harness.runtime.block_on(harness.channel()));
    harness.runtime.spawn(async move {
        let mut answers = client.send(flood).await.unwrap().into_inner();
        while answers.next().await.is_some() {}
    });

    let mut seen = 0;
    wait_until(|| {
        assert_eq!(harness.fetch("/readyz").status, 200);
        thread::sleep(Duration::from_millis(200));
        let before = std::mem::replace(&mut seen, taken.load(Ordering::Relaxed));
        seen > 0 && seen == before
    });
    assert!(seen < 20, "the server took {seen} batches that it could not store");

    drop(blocked);
    wait_until(|| taken.load(Ordering::Relaxed) > 20);
    assert_eq!(harness.send(&batch("eu-1", 5..10, |_| {})), Outcome::Stored);
    assert_eq!(harness.get("gc/pauses?instance=eu-1")["observed_ns"], 10_000 * MS);
}

#[test]
fn clients_that_leave_give_their_connections_back() {
    let reading = Reading::gauge("rss_bytes", at(1), 1.0);
    let harness = Harness::with([batch("eu-1", 0..5, |records| records.readings.push(reading))]);
    // An SQL view that never finishes stands in for a query that is too heavy.
    harness.sql("ALTER TABLE series RENAME TO kept");
    harness.sql(
        "CREATE VIEW series AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
         SELECT kept.* FROM n CROSS JOIN kept WHERE i + last_ns < 0",
    );
    for _ in 0..3 {
        let ask = |_| {
            let mut client = TcpStream::connect(harness.address).unwrap();
            client.write_all(b"GET /api/v1/counters HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
            client
        };
        let clients: Vec<_> = (0..4).map(ask).collect();
        // Four heavy queries run at once. The three rounds make twelve, which is more than the pool
        // has connections, so this fails unless abandoned queries give theirs back.
        for _ in 0..3 {
            assert_eq!(harness.get("allocations")["observed_ns"], 5000 * MS);
        }
        drop(clients);
    }
    if harness.is_postgres() {
        wait_until(|| {
            harness
                .count("pg_stat_activity WHERE datname = current_database() AND state = 'active'")
                == 1
        });
    }
}

#[test]
fn a_wrong_clock_is_a_warning_on_what_it_sent_live() {
    let harness = Harness::start();
    let send = |instance, origin, ahead_s: i64| {
        let mut batch = batch(instance, 0..5, |_| {});
        batch.name = BatchName::new(origin, 0);
        let sent_ns = UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64 + ahead_s * 1_000_000_000;
        let request =
            SendRequest { ticket: 1, batch: Some(heapgauge_proto::encode(&batch)), sent_ns };
        harness.runtime.block_on(async {
            let mut client = IngestServiceClient::new(harness.channel().await);
            client.send(tokio_stream::once(request)).await.unwrap().into_inner().next().await
        });
        harness.get(&format!("gc/pauses?instance={instance}"))["warnings"].clone()
    };
    assert_eq!(send("eu-close", Origin::Run(1), 5), json!([]));
    assert_eq!(send("eu-file", Origin::Chunk(1), 3600), json!([]));
    for (instance, ahead_s, words) in
        [("eu-fast", 3602, "1h ahead of"), ("eu-slow", -118, "2m behind")]
    {
        let warnings = send(instance, Origin::Run(1), ahead_s);
        assert_eq!(pick(&warnings, "code"), json!(["clock_skew"]));
        assert!(warnings[0]["message"].as_str().unwrap().contains(words), "{warnings}");
    }
}

#[test]
fn spans_are_cut_at_each_hour_up_to_a_limit() {
    let harness = Harness::with([batch("eu-1", 0..7200, |_| {})]);
    assert_eq!(harness.count("spans"), 3);
    assert_eq!(
        harness.get("gc/pauses?from=1700002000&to=1700003000")["observed_ns"],
        1_000_000 * MS
    );

    let decade = Span { end_ns: at(0) + limits::DURATION_NS as i64, ..span(0..1) };
    let batch = batch("eu-2", 0..1, |records| records.spans = vec![decade; limits::RECORDS]);
    let answer = harness.stream(vec![heapgauge_proto::encode(&batch)]).unwrap().remove(0);
    assert_eq!(answer.reason, "its spans cover over 10000 hours, which is the limit");
}
