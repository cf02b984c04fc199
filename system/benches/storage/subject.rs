//! A real server on a new database, and agents that stream to it.

use std::convert::Infallible;
use std::fs;
use std::time::{Duration, Instant, UNIX_EPOCH};

use axum::body::{Body, Bytes};
use axum::http::Request;
use futures_util::future::join_all;
use futures_util::{Stream, StreamExt, stream};
use heapgauge_model::Batch;
use heapgauge_proto::v1::SendRequest;
use heapgauge_system::jvm::{median, status_bytes};
use heapgauge_system::{Server, execute, rows};
use prost::Message;
use tokio::runtime::Runtime;
use tonic::transport::Endpoint;
use tower::ServiceExt;

pub struct Subject {
    pub server: Server,
    pub runtime: Runtime,
    database: String,
    /// The Postgres server that holds the database, and its name there.
    postgres: Option<(String, String)>,
}

/// A batch as an agent puts it on the wire. Encoding it before the timing starts leaves the
/// processors to the server.
pub fn message(batch: &Batch) -> Bytes {
    let request = SendRequest { batch: Some(heapgauge_proto::encode(batch)), ..Default::default() };
    let body = zstd::bulk::compress(&request.encode_to_vec(), 1).unwrap();
    [&[1][..], &(body.len() as u32).to_be_bytes(), &body].concat().into()
}

pub fn now_ns() -> i64 {
    UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64
}

impl Subject {
    /// Starts on SQLite, or on the Postgres server at this URL.
    pub fn start(postgres: Option<&str>) -> Self {
        let runtime = Runtime::new().unwrap();
        let Some(url) = postgres else {
            let server = Server::start();
            let database = format!("sqlite://{}/heapgauge.db", server.folder().display());
            return Self { server, runtime, database, postgres: None };
        };
        let name = format!("benchmark_{}", now_ns());
        runtime.block_on(administer(url, format!("CREATE DATABASE {name}")));
        let database = format!("{url}/{name}");
        Self {
            server: Server::start_on(&database),
            runtime,
            database,
            postgres: Some((url.into(), name)),
        }
    }

    /// Sends each agent's messages on a connection of its own, until all are answered.
    pub async fn stream(&self, agents: Vec<impl Stream<Item = Bytes> + Send + 'static>) {
        let url = self.server.url();
        let send = |messages: _| {
            let body = Body::from_stream(StreamExt::map(messages, Ok::<Bytes, Infallible>));
            let request = Request::post(format!("{url}/heapgauge.v1.IngestService/Send"))
                .header("content-type", "application/grpc")
                .header("grpc-encoding", "zstd");
            let request = request.body(tonic::body::Body::new(body)).unwrap();
            let endpoint = Endpoint::new(url.clone()).unwrap();
            async move {
                let answers = endpoint.connect().await.unwrap().oneshot(request).await.unwrap();
                axum::body::to_bytes(Body::new(answers.into_body()), usize::MAX).await.unwrap();
            }
        };
        join_all(agents.into_iter().map(send)).await;
    }

    /// Makes and sends these messages, a few at a time.
    pub fn fill(&self, messages: impl Iterator<Item = Bytes>) {
        self.fill_over(2, messages);
    }

    pub fn fill_in_order(&self, messages: impl Iterator<Item = Bytes>) {
        self.fill_over(1, messages);
    }

    fn fill_over(&self, connections: usize, messages: impl Iterator<Item = Bytes>) {
        let (senders, agents): (Vec<_>, Vec<_>) = (0..connections)
            .map(|_| {
                let (sender, mut messages) = tokio::sync::mpsc::channel(4);
                (sender, stream::poll_fn(move |context| messages.poll_recv(context)))
            })
            .unzip();
        std::thread::scope(|scope| {
            scope.spawn(|| self.runtime.block_on(self.stream(agents)));
            for (message, sender) in messages.zip(senders.iter().cycle()) {
                sender.blocking_send(message).unwrap();
            }
            drop(senders);
        });
    }

    /// Waits until every hour is rolled up. Returns the seconds that took, counted from when the
    /// server began the work.
    pub fn wait_for_roll_ups(&self) -> f64 {
        // An hour is rolled up only after a minute without new data. Backdating skips that wait.
        self.execute(
            "UPDATE hours SET arrived_ns = arrived_ns - 60000000000,
             waiting_since_ns = waiting_since_ns - 60000000000",
        );
        let (idle_seconds, waiting) =
            (self.cpu_seconds(), "hours WHERE waiting_since_ns IS NOT NULL");
        while self.cpu_seconds() < idle_seconds + 0.02
            && self.number(&format!("SELECT count(*) FROM {waiting}")) > 0
        {
            std::thread::sleep(Duration::from_millis(20));
        }
        let started = Instant::now();
        self.wait_until_none(waiting);
        started.elapsed().as_secs_f64()
    }

    pub fn wait_until_none(&self, rows: &str) {
        while self.number(&format!("SELECT count(*) FROM {rows}")) > 0 {
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// The median time of a request under `/api/v1`, in seconds.
    pub fn time(&self, route: &str, repeats: usize) -> f64 {
        let once = |_| {
            let started = Instant::now();
            let request = ureq::get(format!("{}/api/v1/{route}", self.server.url()));
            let answer = request.config().proxy(None).build().call().expect(route);
            std::io::copy(&mut answer.into_body().into_reader(), &mut std::io::sink()).unwrap();
            started.elapsed().as_secs_f64()
        };
        median((0..repeats).map(once).collect())
    }

    /// The size of the tables and indexes.
    pub fn disk_bytes(&self) -> i64 {
        self.number(match self.postgres {
            Some(_) => "SELECT pg_database_size(current_database())",
            None => "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
        })
    }

    /// [`Self::disk_bytes`], less the pages that were freed and will be used again.
    pub fn used_bytes(&self) -> i64 {
        if self.postgres.is_some() {
            self.execute("VACUUM FULL");
            return self.disk_bytes();
        }
        self.number("SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size")
    }

    pub fn peak_mebibytes(&self) -> u64 {
        status_bytes(self.server.process().id(), "VmHWM").unwrap() >> 20
    }

    /// The processor time of the server alone.
    pub fn cpu_seconds(&self) -> f64 {
        let stat =
            fs::read_to_string(format!("/proc/{}/stat", self.server.process().id())).unwrap();
        let ticks = stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap());
        ticks.sum::<f64>() / 100.0
    }

    pub fn execute(&self, statements: &str) {
        self.runtime.block_on(execute(&self.database, statements));
    }

    pub fn number(&self, select: &str) -> i64 {
        self.runtime.block_on(rows::<(i64,)>(&self.database, select))[0].0
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        if let Some((url, name)) = &self.postgres {
            self.runtime.block_on(administer(url, format!("DROP DATABASE {name} WITH (FORCE)")));
        }
    }
}

async fn administer(server: &str, statement: String) {
    rows::<()>(&format!("{server}/postgres"), &statement).await;
}
