//! Events get from a real agent to a real server exactly once, whatever happens to either.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as its body does")]

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use heapgauge_proto::v1::ingest_service_client::IngestServiceClient;
use heapgauge_proto::v1::ingest_service_server::{IngestService, IngestServiceServer};
use heapgauge_proto::v1::{SendRequest, SendResponse, TimedEvent};
use heapgauge_system::{Running, Server, binary, eventually, run};
use rustix::process::Signal;
use serde_json::{Value, json};
use tonic::codec::CompressionEncoding;
use tonic::service::Routes;
use tonic::{Request, Response, Streaming};

/// With `HEAPGAUGE_TEST_POSTGRES` set, the tests share that server's `postgres` database.
fn start() -> Server {
    match std::env::var("HEAPGAUGE_TEST_POSTGRES") {
        Ok(server) => Server::start_on(&format!("{server}/postgres")),
        Err(_) => Server::start(),
    }
}

/// A service name that no other test, or earlier run on the same database, has used.
fn service(server: &Server) -> String {
    server.folder().file_name().unwrap().to_string_lossy().into_owned()
}

fn simulate(server: &Server) -> Command {
    let mut command = server.agent("simulate");
    command.args(["--json", "--service", &service(server)]);
    command
}

fn get(server: &Server, route: &str) -> Value {
    server.get(&format!("{route}?service={}", service(server)))
}

/// The stored totals that `simulate --json` also counts.
fn stored(server: &Server) -> Value {
    json!({
        "objects_allocated": get(server, "allocations")["total"]["exact_objects"],
        "gc_pauses": get(server, "gc/pauses")["total"]["count"],
        "lock_waits": get(server, "locks")["total"]["count"],
        "trims": get(server, "trims")["total"]["count"],
    })
}

#[track_caller]
fn assert_stored(server: &Server, runs: &[Value]) {
    for (counter, stored) in stored(server).as_object().unwrap() {
        let counted: u64 = runs.iter().map(|run| run[counter].as_u64().unwrap()).sum();
        assert_eq!(stored, counted, "{counter}");
    }
}

fn wait_for_more_data(server: &Server) {
    let observed = || get(server, "allocations")["observed_ns"].as_u64().unwrap();
    let before = observed();
    eventually("more data is stored", || (observed() > before).then_some(()));
}

fn spooled_files(folder: &Path) -> usize {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries
        .map(|path| usize::from(path.extension() == Some("batch".as_ref())) + spooled_files(&path))
        .sum()
}

#[test]
fn nothing_is_lost_or_doubled_when_the_server_is_killed_twice() {
    let mut server = start();
    let mut agent = Running::start(&mut simulate(&server));
    for _ in 0..2 {
        wait_for_more_data(&server);
        server.stop(Signal::KILL);
        let spool = server.folder().join("state");
        eventually("a backlog builds up", || (spooled_files(&spool) >= 2).then_some(()));
        server.restart();
    }
    eventually("every kind of event is stored", || {
        let all =
            stored(&server).as_object().unwrap().values().all(|count| count.as_u64() > Some(0));
        (all && get(&server, "gc/cycles")["total"]["count"] != 0).then_some(())
    });
    agent.signal(Signal::TERM);

    assert_stored(&server, &[agent.finish().exited(0).json()]);
    let instance = &get(&server, "instances")["instances"][0];
    assert_eq!((&instance["end_reason"], &instance["lost_batches"]), (&json!("exited"), &json!(0)));
    assert_eq!(instance["dropped_events"], 0);
    assert_eq!(spooled_files(server.folder()), 0);
}

#[test]
fn an_agent_records_with_no_server_and_an_old_copy_of_its_spool_changes_nothing() {
    let mut server = start();
    server.stop(Signal::TERM).exited(0);
    let [spool, copy] = ["spool", "copy"].map(|name| server.folder().join(name));
    let alone = ["--duration", "2s", "--flush-timeout", "200ms", "--spool"];
    let offline = run(simulate(&server).args(alone).arg(&spool)).exited(1);
    assert!(
        offline.stderr.contains("Connection refused") && offline.stderr.contains("they stay in")
    );
    run(Command::new("cp").arg("-r").args([&spool, &copy])).exited(0);

    server.restart();
    let next = run(simulate(&server).args(["--duration", "1s", "--spool"]).arg(&spool)).exited(0);
    assert_stored(&server, &[offline.json(), next.json()]);

    let before =
        ["allocations", "gc/pauses", "instances", "counters"].map(|route| get(&server, route));
    let replay = run(server.agent("flush").arg("--spool").arg(&copy)).exited(0);
    assert!(
        replay.stderr.contains(" stored=0 ") && !replay.stderr.contains("already_stored=0"),
        "{replay:?}"
    );
    assert_eq!(
        ["allocations", "gc/pauses", "instances", "counters"].map(|route| get(&server, route)),
        before
    );
}

#[test]
fn two_agents_share_the_default_spool_and_flush_on_either_signal() {
    let server = start();
    let mut agents = [(); 2].map(|()| Running::start(&mut simulate(&server)));
    eventually("both are sending", || {
        (get(&server, "instances")["instances"].as_array().unwrap().len() == 2).then_some(())
    });
    wait_for_more_data(&server);
    agents[0].signal(Signal::INT);
    agents[1].signal(Signal::TERM);
    assert_stored(&server, &agents.map(|agent| agent.finish().exited(0).json()));
}

#[test]
fn what_a_killed_agent_had_spooled_is_sent_by_the_next() {
    let mut server = start();
    server.stop(Signal::KILL);
    let mut agent = Running::start(&mut simulate(&server));
    eventually("a backlog builds up", || (spooled_files(server.folder()) >= 3).then_some(()));
    agent.signal(Signal::KILL);
    agent.finish();

    server.restart();
    run(&mut server.agent("flush")).exited(0);
    assert!(stored(&server)["objects_allocated"].as_u64() > Some(0));
    assert_eq!(get(&server, "instances")["instances"][0]["ended"], json!(null));
}

#[test]
fn what_a_full_spool_drops_is_counted_and_shown() {
    let mut server = start();
    server.stop(Signal::KILL);
    let mut agent = Running::start(simulate(&server).args(["--spool-limit", "4KiB"]));
    eventually("the spool overflows", || agent.stderr().contains("spool is full").then_some(()));
    server.restart();
    agent.signal(Signal::TERM);
    let log = agent.finish().exited(0).stderr;

    let lost = get(&server, "instances")["instances"][0]["lost_batches"].as_u64().unwrap();
    assert!(lost > 0 && log.contains(&format!("lost={lost}")), "{lost}: {log}");
    assert_eq!(get(&server, "gc/pauses")["warnings"][0]["code"], "data_loss");
}

#[test]
fn a_server_shuts_down_cleanly_while_an_agent_streams() {
    let mut server = start();
    let _agent = Running::start(&mut simulate(&server));
    wait_for_more_data(&server);
    let log = server.stop(Signal::TERM).exited(0).stderr;
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");
}

/// Makes a server look too old for its agent, by adding an unknown kind of event to each batch.
struct Ageing {
    server: String,
    upgraded: Arc<AtomicBool>,
}

#[tonic::async_trait]
impl IngestService for Ageing {
    type SendStream = BoxStream<'static, tonic::Result<SendResponse>>;

    async fn send(
        &self,
        requests: Request<Streaming<SendRequest>>,
    ) -> tonic::Result<Response<Self::SendStream>> {
        let client = IngestServiceClient::connect(self.server.clone()).await.unwrap();
        let upgraded = self.upgraded.clone();
        let pass_on = move |mut request: SendRequest| {
            let unknown = TimedEvent { kind: 99, ..TimedEvent::default() };
            let events = &mut request.batch.as_mut().unwrap().timed_events;
            events.extend((!upgraded.load(Ordering::Relaxed)).then_some(unknown));
            let mut client = client.clone();
            async move { client.send(stream::iter([request])).await.map(Response::into_inner) }
        };
        Ok(Response::new(requests.into_inner().and_then(pass_on).try_flatten().boxed()))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_server_is_too_old_for_waits_in_the_spool_until_it_is_upgraded() {
    let (server, upgraded) = (start(), Arc::new(AtomicBool::new(false)));
    let ageing =
        IngestServiceServer::new(Ageing { server: server.url(), upgraded: upgraded.clone() });
    let routes = Routes::new(ageing.accept_compressed(CompressionEncoding::Zstd));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes.into_axum_router()).into_future());
    let simulate = || {
        let mut command = binary("heapgauge-agent");
        command.args(["simulate", "--json", "--service", &service(&server), "--server", &url]);
        command.arg("--spool").arg(server.folder().join("spool"));
        command
    };

    let cause = "does not know TimedKind 99; upgrade the server";
    let first = run(simulate().args(["--duration", "1s", "--flush-timeout", "3s"])).exited(1);
    assert!(first.stderr.contains("they stay in"), "{first:?}");
    let mut second = Running::start(&mut simulate());
    eventually("both logs name the cause", || {
        [&second, server.process()].iter().all(|each| each.stderr().contains(cause)).then_some(())
    });
    assert_eq!(stored(&server)["gc_pauses"], 0);

    upgraded.store(true, Ordering::Relaxed);
    second.signal(Signal::TERM);
    assert_stored(&server, &[first.json(), second.finish().exited(0).json()]);
    assert_eq!(spooled_files(server.folder()), 0);
}
