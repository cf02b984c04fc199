//! What an operator does with the real binaries: back up, restore, delete, and run within limits.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as its body does")]

use std::convert::Infallible;
use std::io::Write;
use std::process::Command;

use axum::body::{Body, Bytes};
use axum::http::Request;
use futures_util::{FutureExt, StreamExt, future, stream};
use heapgauge_model::{Batch, BatchName, Instance, Origin, Records, TimedEvent, TimedKind};
use heapgauge_proto::v1::{self, SendRequest};
use heapgauge_system::jvm::status_bytes;
use heapgauge_system::{Running, Server, binary, eventually, http_get, http_post, run};
use prost::Message;
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use tonic::transport::Endpoint;
use tower::ServiceExt;

/// A new database, on the server that `HEAPGAUGE_TEST_POSTGRES` names or else in this folder.
fn new_database(folder: &TempDir, name: &str) -> String {
    let Ok(server) = std::env::var("HEAPGAUGE_TEST_POSTGRES") else {
        return format!("sqlite://{}/{name}", folder.path().display());
    };
    let name = format!("{name}{}", folder.path().file_name().unwrap().to_str().unwrap());
    run(Command::new("createdb").args(["--maintenance-db", &format!("{server}/postgres"), &name]))
        .exited(0);
    format!("{server}/{name}")
}

fn simulate(server: &Server, service: &str) -> Command {
    let mut command = server.agent("simulate");
    command.args(["--scenario", "quiet", "--service", service]);
    command
}

fn answers(server: &Server) -> [Value; 4] {
    ["flamegraph", "gc/pauses", "counters", "instances"]
        .map(|route| server.get(&format!("{route}?service=kept")))
}

#[test]
fn a_backup_made_during_ingest_gives_the_same_answers_and_takes_more() {
    let folder = TempDir::new().unwrap();
    let [database, restored] = ["first", "restored"].map(|name| new_database(&folder, name));
    let server = Server::start_on(&database);
    let _busy = Running::start(&mut simulate(&server, "busy"));
    run(simulate(&server, "kept").args(["--duration", "2s"])).exited(0);

    if let Some(copy) = restored.strip_prefix("sqlite://") {
        let back_up = || run(binary("heapgauge").args(["backup", copy, "--database", &database]));
        back_up().exited(0);
        assert!(back_up().exited(1).stderr.contains("exists; name a new file"));
    } else {
        let dump = folder.path().join("dump");
        run(Command::new("pg_dump").args(["--format", "custom", &database, "--file"]).arg(&dump))
            .exited(0);
        run(Command::new("pg_restore").args(["--no-owner", "--dbname", &restored]).arg(&dump))
            .exited(0);
    }

    let second = Server::start_on(&restored);
    assert_eq!(answers(&second), answers(&server));
    assert!(answers(&second)[1]["observed_ns"].as_u64() > Some(0));
    run(simulate(&second, "new").args(["--duration", "100ms"])).exited(0);
    assert_eq!(second.get("services")["services"].as_array().unwrap().len(), 3);
}

#[test]
fn a_service_is_deleted_under_a_running_server() {
    let folder = TempDir::new().unwrap();
    let database = new_database(&folder, "data");
    let server = Server::start_on(&database);
    run(simulate(&server, "old").args(["--duration", "100ms"])).exited(0);
    let delete = |database: &str| {
        run(binary("heapgauge").args(["delete-service", "old", "--database", database]))
    };
    delete(&database).exited(0);
    assert_eq!(server.get("services")["services"], json!([]));
    assert!(delete(&database).exited(1).stderr.contains("no service named \"old\""));

    let mistyped = folder.path().join("mistyped");
    assert!(
        delete(&format!("sqlite://{}", mistyped.display()))
            .exited(1)
            .stderr
            .contains("No such file")
    );
    assert!(!mistyped.exists());
}

#[test]
fn a_server_rolls_up_and_expires_by_itself() {
    let folder = TempDir::new().unwrap();
    let database = new_database(&folder, "data");
    let mut server = Server::start_with(&database, "--raw-retention 1s");
    run(simulate(&server, "kept").args(["--duration", "1s"])).exited(0);
    let samples = server.get("allocations")["total"]["samples"].clone();
    eventually("the slices expire", || {
        (server.get("allocations")["resolution_ms"] == 60_000).then_some(())
    });
    assert_eq!(server.get("allocations")["total"]["samples"], samples);
    server.stop(Signal::TERM).exited(0);

    let server = Server::start_with(&database, "--retention 1s");
    eventually("the instance expires", || {
        (server.get("instances")["instances"] == json!([])).then_some(())
    });
    let refusal = run(binary("heapgauge").args(["serve", "--retention", "0s"])).exited(2);
    assert!(refusal.stderr.contains("at least 1s"));
}

fn capped_server() -> Server {
    let server = Server::start();
    server.process().cap_memory(512 << 20);
    server
}

/// Sends one compressed message on a connection of its own. Gives the answer, or why there is none.
async fn send(url: String, compressed: &[u8]) -> String {
    let message = [&[1][..], &(compressed.len() as u32).to_be_bytes(), compressed].concat();
    let body = Body::from_stream(stream::iter([Ok::<_, Infallible>(Bytes::from(message))]));
    let request = Request::post(format!("{url}/heapgauge.v1.IngestService/Send"))
        .header("content-type", "application/grpc")
        .header("grpc-encoding", "zstd");
    let channel = Endpoint::new(url).unwrap().connect().await.unwrap();
    let response =
        channel.oneshot(request.body(tonic::body::Body::new(body)).unwrap()).await.unwrap();
    let (decoder, status) =
        (tonic_prost::ProstDecoder::<v1::SendResponse>::default(), response.status());
    match tonic::Streaming::new_response(decoder, response.into_body(), status, None, None)
        .next()
        .await
        .unwrap()
    {
        Ok(answer) => format!("{:?}", answer.outcome()),
        Err(status) => status.message().into(),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn input_past_a_limit_is_refused_by_name_under_a_memory_cap() {
    let server = capped_server();
    let zeros = zstd::bulk::compress(&vec![0; 8 << 20], 1).unwrap();
    for too_large in [zeros.repeat(256), vec![0; 5 << 20]] {
        let refusal = send(server.url(), &too_large).await;
        assert!(refusal.contains("4194304"), "{refusal}");
    }

    // A second `batch` field adds two million empty allocation records, in 3.9 MB, to the first.
    let instance = v1::Instance { id: "node-1".into(), ..Default::default() };
    let batch = Some(v1::Batch { instance: Some(instance), ..Default::default() });
    let mut empty = SendRequest { batch, ..Default::default() }.encode_to_vec();
    empty.extend([0x12, 0x80, 0x80, 0xf0, 0x01].into_iter().chain([0x62, 0].repeat(0x1e_0000)));
    let refusal = send(server.url(), &zstd::bulk::compress(&empty, 1).unwrap()).await;
    assert!(refusal.contains("500000"), "{refusal}");

    // A gzipped recording whose one chunk claims a terabyte.
    let header = [&b"FLR\0\0\x02\0\x01"[..], &(1u64 << 40).to_be_bytes(), &[1; 52]].concat();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&header).unwrap();
    let upload = format!("{}/api/v1/recordings?service=shop", server.url());
    let (status, refusal) =
        http_post(&upload, ("content-type", "application/octet-stream"), &gzip.finish().unwrap());
    assert!(status == 413 && refusal.contains("limit"), "{status} {refusal}");

    for (route, limit) in [
        ("allocations?limit=10001", "10000"),
        ("series?metric=gc_pauses&from=1000000000&to=2000000000&step=1ms", "11000"),
        (&format!("allocations?selector={}", "a=%22b%22,".repeat(65)), "64"),
    ] {
        let (status, refusal) = http_get(&format!("{}/api/v1/{route}", server.url()));
        assert!(status == 400 && refusal.contains(limit), "{route}: {refusal}");
    }
    assert_eq!(server.get("services")["services"], json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_stays_bounded_while_the_database_is_stuck() {
    let server = capped_server();
    let name = "x".repeat(1000);
    let pause =
        |index| TimedEvent::new(TimedKind::Pause, format!("{index}{name}").as_str().into(), 1, 1);
    let records = Records { timed: (0..3500).map(pause).collect(), ..Records::default() };
    let instance = Instance {
        service: "shop".into(),
        id: "one".into(),
        labels: [].into(),
        started_ns: 1,
        end: None,
    };
    let batch = Batch { name: BatchName::new(Origin::Run(1), 0), instance, records };
    let request =
        SendRequest { batch: Some(heapgauge_proto::encode(&batch)), ..Default::default() };
    let message = zstd::bulk::compress(&request.encode_to_vec(), 1).unwrap();

    let database = rusqlite::Connection::open(server.folder().join("heapgauge.db")).unwrap();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    // Expanded all at once, these would take a gigabyte.
    let agents = (0..150).map(|_| {
        let (url, message) = (server.url(), message.clone());
        tokio::spawn(async move { send(url, &message).await }).map(Result::unwrap)
    });
    let answers = future::join_all(agents.collect::<Vec<_>>());
    let metrics = || http_get(&format!("{}/metrics", server.url())).1;
    eventually("all are waiting", || {
        metrics().contains("heapgauge_server_streams 150").then_some(())
    });
    database.execute_batch("ROLLBACK").unwrap();

    let mut answers = answers.await;
    answers.retain(|answer| answer != "Duplicate");
    assert_eq!(answers, ["Stored"]);
    assert!(status_bytes(server.process().id(), "VmHWM").unwrap() < 300 << 20);
}
