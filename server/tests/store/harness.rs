//! A server in this process, on a database of its own.

use std::env;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use axum::http::Request;
use heapgauge_model::Batch;
use heapgauge_proto::v1::ingest_service_client::IngestServiceClient;
use heapgauge_proto::v1::{Outcome, SendRequest, SendResponse};
use heapgauge_server::{Config, Local, Retention, Server};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio_stream::StreamExt;
use tonic::transport::{Channel, Endpoint};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const DAY: Duration = Duration::from_secs(86_400);

pub struct Harness {
    pub runtime: Runtime,
    pub address: SocketAddr,
    pub database: String,
    _folder: Option<TempDir>,
}

pub struct Reply {
    pub status: u16,
    pub headers: axum::http::HeaderMap,
    pub body: String,
}

impl Harness {
    pub fn start() -> Self {
        Self::configured(|_| {})
    }

    pub fn configured(configure: impl FnOnce(&mut Config)) -> Self {
        let (database, folder) = Self::new_database();
        Self { _folder: Some(folder), ..Self::on(database, configure) }
    }

    /// The URL of an empty database, and the folder that must outlive it.
    pub fn new_database() -> (String, TempDir) {
        let folder = TempDir::new().unwrap();
        let database = match env::var("HEAPGAUGE_TEST_POSTGRES") {
            Ok(server) => Runtime::new().unwrap().block_on(create_database(&server)),
            Err(_) => format!("sqlite://{}/test.db", folder.path().display()),
        };
        (database, folder)
    }

    /// A server that holds these batches.
    pub fn with(batches: impl IntoIterator<Item = Batch>) -> Self {
        let harness = Self::start();
        batches.into_iter().for_each(|batch| assert_eq!(harness.send(&batch), Outcome::Stored));
        harness
    }

    /// Another server on the same database.
    pub fn replica(&self) -> Self {
        Self::on(self.database.clone(), |_| {})
    }

    pub fn on(database: String, configure: impl FnOnce(&mut Config)) -> Self {
        let runtime = Runtime::new().unwrap();
        let mut config = Config::new("127.0.0.1:0".parse().unwrap(), database.parse().unwrap());
        configure(&mut config);
        let server = runtime.block_on(Server::bind(config)).unwrap();
        let address = server.address();
        runtime.spawn(server.run(std::future::pending()));
        Self { runtime, address, database, _folder: None }
    }

    pub fn is_postgres(&self) -> bool {
        self.database.starts_with("postgres")
    }

    /// The first column, which must be text, of each row of a statement.
    pub fn sql(&self, statement: &str) -> Vec<String> {
        let (statement, url) = (AssertSqlSafe(statement), &self.database);
        let rows = self.runtime.block_on(async {
            if self.is_postgres() {
                sqlx::query_scalar(statement)
                    .fetch_all(&mut PgConnection::connect(url).await?)
                    .await
            } else {
                let mut connection = SqliteConnection::connect(url).await?;
                sqlx::query_scalar(statement).fetch_all(&mut connection).await
            }
        });
        rows.unwrap()
    }

    pub fn count(&self, rows: &str) -> u64 {
        self.sql(&format!("SELECT CAST(count(*) AS TEXT) FROM {rows}"))[0].parse().unwrap()
    }

    /// The tables that hold data.
    pub fn tables(&self) -> Vec<String> {
        let mut tables = self.sql(match self.is_postgres() {
            true => "SELECT CAST(tablename AS TEXT) FROM pg_tables WHERE schemaname = 'public'",
            false => "SELECT name FROM sqlite_schema WHERE type = 'table'",
        });
        tables.retain(|name| !name.starts_with("_sqlx") && !name.starts_with("sqlite_"));
        tables.retain(|name| name != "clock" && name != "settings");
        tables.sort();
        tables
    }

    pub fn local(&self) -> Local {
        self.runtime.block_on(Local::open(&self.database.parse().unwrap())).unwrap()
    }

    /// Makes everything that has arrived older by `time`, and then runs two sweeps at once, as two
    /// servers would.
    pub fn pass(&self, time: Duration) {
        let ns = time.as_nanos();
        self.sql(&format!(
            "UPDATE hours SET arrived_ns = arrived_ns - {ns}, waiting_since_ns = waiting_since_ns - {ns}"
        ));
        self.sql(&format!("UPDATE epochs SET began_ns = began_ns - {ns}"));
        let (one, other, retention) = (self.local(), self.local(), Retention::default());
        let both = async { tokio::try_join!(one.sweep(&retention), other.sweep(&retention)) };
        self.runtime.block_on(both).unwrap();
    }

    pub async fn channel(&self) -> Channel {
        Endpoint::new(format!("http://{}", self.address)).unwrap().connect().await.unwrap()
    }

    pub fn send(&self, batch: &Batch) -> Outcome {
        self.stream(vec![heapgauge_proto::encode(batch)]).unwrap()[0].outcome()
    }

    /// Sends messages on one stream.
    pub fn stream(
        &self,
        batches: Vec<heapgauge_proto::v1::Batch>,
    ) -> tonic::Result<Vec<SendResponse>> {
        let requests = batches.into_iter().zip(1..).map(|(batch, ticket)| SendRequest {
            ticket,
            batch: Some(batch),
            sent_ns: 0,
        });
        self.runtime.block_on(async {
            let mut client = IngestServiceClient::new(self.channel().await)
                .send_compressed(tonic::codec::CompressionEncoding::Gzip);
            client.send(tokio_stream::iter(requests)).await?.into_inner().collect().await
        })
    }

    pub fn fetch(&self, path: &str) -> Reply {
        let escape = |c: char| match c {
            ' ' | '"' | '{' | '}' => format!("%{:02X}", c as u8),
            c => c.to_string(),
        };
        self.call("GET", &path.chars().map(escape).collect::<String>(), &[])
    }

    /// A request with no body.
    pub fn call(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Reply {
        self.call_with(method, path, headers, ())
    }

    pub fn call_with(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl ureq::AsSendBody,
    ) -> Reply {
        let request =
            Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let (head, mut body) = client().run(request.body(body).unwrap()).unwrap().into_parts();
        Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.read_to_string().unwrap(),
        }
    }

    /// The status, content type and body of the answer.
    pub fn post(&self, path: &str, content_type: &str, body: &[u8]) -> (u16, String, Vec<u8>) {
        let request =
            client().post(format!("http://{}{path}", self.address)).content_type(content_type);
        let (head, mut body) = request.send(body).unwrap().into_parts();
        let content_type = head.headers["content-type"].to_str().unwrap().to_owned();
        (head.status.as_u16(), content_type, body.read_to_vec().unwrap())
    }

    #[track_caller]
    pub fn text(&self, route: &str) -> String {
        let reply = self.fetch(&format!("/api/v1/{route}"));
        assert_eq!(reply.status, 200, "{route}: {}", reply.body);
        reply.body
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Value {
        serde_json::from_str(&self.text(route)).unwrap()
    }

    /// Every item of a paged list.
    pub fn all_pages(&self, route: &str, list: &str) -> Value {
        let (mut items, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(after) = cursor {
            let page = self.get(&format!("{route}&cursor={after}"));
            items.extend_from_slice(page[list].as_array().unwrap());
            cursor = page["next_cursor"].as_str().map(str::to_owned);
        }
        items.into()
    }
}

fn client() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent()
}

async fn create_database(server: &str) -> String {
    static CREATED: AtomicU32 = AtomicU32::new(0);
    let name = format!("test_{}_{}", std::process::id(), CREATED.fetch_add(1, Ordering::Relaxed));
    let mut admin = PgConnection::connect(&format!("{server}/postgres")).await.unwrap();
    for statement in ["DROP DATABASE IF EXISTS", "CREATE DATABASE"] {
        sqlx::raw_sql(AssertSqlSafe(format!("{statement} {name}")))
            .execute(&mut admin)
            .await
            .unwrap();
    }
    format!("{server}/{name}")
}

/// The named fields of each item of a list. One name gives a flat list.
pub fn pick(list: &Value, fields: &str) -> Value {
    let row = |item: &Value| {
        let field = |path: &str| path.split('.').fold(item, |value, name| &value[name]).clone();
        let mut values: Vec<_> = fields.split(' ').map(field).collect();
        if values.len() == 1 { values.remove(0) } else { values.into() }
    };
    list.as_array().unwrap().iter().map(row).collect()
}
