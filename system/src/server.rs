//! A real `heapgauge serve`, with a database of its own.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::{Finished, Running, binary, eventually};

/// A server process that can be killed and started again at the same address.
pub struct Server {
    process: Option<Running>,
    address: SocketAddr,
    database: String,
    flags: Vec<String>,
    folder: TempDir,
}

impl Server {
    /// Starts a server on a new SQLite file.
    pub fn start() -> Self {
        Self::start_on("sqlite://heapgauge.db")
    }

    /// Starts a server on this database.
    pub fn start_on(database: &str) -> Self {
        Self::start_with(database, "")
    }

    /// Starts a server on this database, with these further flags.
    pub fn start_with(database: &str, flags: &str) -> Self {
        // Each server has a loopback address of its own, so that no other test can take its port
        // while it is down for a restart.
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let host = (std::process::id() % 0xff00 + 1) << 8
            | (STARTED.fetch_add(1, Ordering::Relaxed) % 254 + 1);
        let address = (Ipv4Addr::from_bits(127 << 24 | host), 0).into();
        let folder = TempDir::new().expect("a temporary folder can be made");
        let flags = flags.split_whitespace().map(str::to_owned).collect();
        let mut server = Self { process: None, address, database: database.into(), flags, folder };
        server.restart();
        server
    }

    /// Starts the server again after [`Self::stop`].
    pub fn restart(&mut self) {
        let mut command = binary("heapgauge");
        command.current_dir(self.folder()).args(["serve", "--log-format", "json"]);
        command.args(["--listen", &self.address.to_string(), "--database", &self.database]);
        let mut process = Running::start(command.args(&self.flags));
        self.address = eventually("the server listens", || {
            assert!(!process.has_ended(), "the server did not start");
            let log = process.stderr();
            let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            lines.find_map(|line| line["address"].as_str()?.parse().ok())
        });
        self.process = Some(process);
    }

    /// Signals the server, and waits for its end.
    pub fn stop(&mut self, signal: Signal) -> Finished {
        let mut process = self.process.take().expect("the server is running");
        process.signal(signal);
        process.finish()
    }

    /// The running process.
    pub fn process(&self) -> &Running {
        self.process.as_ref().expect("the server is running")
    }

    /// Its address, as agents take it.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A temporary folder. It holds the SQLite file and, under `state`, the agents' default spool.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A `heapgauge-agent` command that sends to this server.
    pub fn agent(&self, subcommand: &str) -> Command {
        let mut command = binary("heapgauge-agent");
        command.env("XDG_STATE_HOME", self.folder().join("state"));
        command.args([subcommand, "--server", &self.url()]);
        command
    }

    /// The answer of a route under `/api/v1`, such as `gc/pauses?service=shop`.
    #[track_caller]
    pub fn get(&self, route: &str) -> Value {
        let (status, body) = http_get(&format!("{}/api/v1/{route}", self.url()));
        assert_eq!(status, 200, "{route}: {body}");
        serde_json::from_str(&body).expect("the answer is JSON")
    }

    /// The one instance of a service.
    #[track_caller]
    pub fn instance(&self, service: &str) -> Value {
        let mut instances = self.get(&format!("instances?service={service}"))["instances"].take();
        assert_eq!(instances.as_array().map(Vec::len), Some(1), "{instances}");
        instances[0].take()
    }

    /// A service's first counter or gauge of this name.
    pub fn counter(&self, service: &str, name: &str) -> Option<Value> {
        let answer = self.get(&format!("counters?service={service}"));
        answer["counters"].as_array()?.iter().find(|counter| counter["name"] == name).cloned()
    }

    /// The bytes of the SQLite file, once the server has stopped.
    pub fn stored_bytes(mut self) -> u64 {
        self.stop(Signal::TERM).exited(0);
        std::fs::metadata(self.folder().join("heapgauge.db")).expect("it is on SQLite").len()
    }
}

/// The status and body at a URL.
#[track_caller]
pub fn http_get(url: &str) -> (u16, String) {
    read(url, client().get(url).call())
}

/// The status and body of the answer to a POST with one header.
#[track_caller]
pub fn http_post(url: &str, (name, value): (&str, &str), body: &[u8]) -> (u16, String) {
    read(url, client().post(url).header(name, value).send(body))
}

fn client() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent()
}

#[track_caller]
fn read(
    url: &str,
    response: Result<ureq::http::Response<ureq::Body>, ureq::Error>,
) -> (u16, String) {
    let mut response = response.unwrap_or_else(|error| panic!("{url}: {error}"));
    let body = response.body_mut().with_config().limit(u64::MAX).read_to_string();
    (response.status().as_u16(), body.expect("the body is text"))
}
