//! `heapgauge serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use heapgauge_delivery::parse_token;
use heapgauge_server::{Config, DatabaseUrl, Server, StartError, TlsFiles};
use heapgauge_terminal::{bad_usage, on_termination, tokens_in, values::duration};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

#[derive(Args)]
pub struct ServeFlags {
    #[command(flatten)]
    listen: ListenFlags,

    #[command(flatten)]
    database: DatabaseFlag,

    #[command(flatten)]
    retention: RetentionFlags,

    #[command(flatten)]
    access: AccessFlags,
}

#[derive(Args)]
pub struct DatabaseFlag {
    /// Where events are stored: a SQLite file, sqlite://PATH or postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, value_name = "URL", default_value = "sqlite://heapgauge.db")]
    database: String,
}

#[derive(Args)]
#[command(next_help_heading = "Retention, counted from when data arrives")]
struct RetentionFlags {
    /// How long to keep hour roll-ups, pauses and readings. Nothing is kept for longer
    #[arg(long, value_name = "DURATION", default_value = "14d", value_parser = period)]
    retention: Duration,

    /// How long to keep minute roll-ups, which have thread names
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = period)]
    minute_retention: Duration,

    /// How long to keep five-second slices and single lock waits
    #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = period)]
    raw_retention: Duration,
}

#[derive(Args)]
#[command(next_help_heading = "Access")]
struct AccessFlags {
    /// A token that opens gRPC ingest and uploads; repeat it to accept several
    #[arg(long, value_name = "TOKEN")]
    ingest_token: Vec<String>,

    /// A file of ingest tokens, one on each line
    #[arg(long, value_name = "FILE")]
    ingest_token_file: Vec<PathBuf>,

    /// A token that opens queries, /metrics and Grafana's routes; repeat it to accept several
    #[arg(long, value_name = "TOKEN")]
    read_token: Vec<String>,

    /// A file of read tokens, one on each line
    #[arg(long, value_name = "FILE")]
    read_token_file: Vec<PathBuf>,

    /// The certificate chain, in PEM form. The port then speaks only TLS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

#[derive(Args)]
pub struct ListenFlags {
    /// The address for both gRPC and HTTP
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:4780", value_parser = address)]
    listen: SocketAddr,

    /// Allow listening beyond loopback with no tokens, so that anyone may read and write
    #[arg(long)]
    no_auth: bool,
}

pub fn run(flags: &ServeFlags) -> anyhow::Result<()> {
    let mut config = flags.listen.config(flags.database.url());
    config.retention.all = flags.retention.retention;
    config.retention.minutes = flags.retention.minute_retention;
    config.retention.slices = flags.retention.raw_retention;
    flags.access.apply(&mut config).unwrap_or_else(|error| bad_usage(format!("{error:#}")));
    allow_many_connections();
    let (stop, stopped) = oneshot::channel::<()>();
    on_termination(move || drop(stop))?;
    Runtime::new()?.block_on(async {
        let server = bind(config).await?;
        Ok(server.run(async { drop(stopped.await) }).await?)
    })
}

/// The usual soft limit of 1,024 files is less than a fleet's connections.
fn allow_many_connections() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

pub async fn bind(config: Config) -> anyhow::Result<Server> {
    match Server::bind(config).await {
        Err(error @ StartError::Exposed(_)) => bad_usage(error),
        bound => Ok(bound?),
    }
}

impl DatabaseFlag {
    /// The database's address. It is parsed here and not by clap, whose error would quote a bad
    /// value with its password.
    pub fn url(&self) -> DatabaseUrl {
        self.database.parse().unwrap_or_else(|cause| bad_usage(format!("--database: {cause}")))
    }
}

impl ListenFlags {
    pub fn config(&self, database: DatabaseUrl) -> Config {
        let mut config = Config::new(self.listen, database);
        config.no_auth = self.no_auth;
        config
    }
}

impl AccessFlags {
    fn apply(&self, config: &mut Config) -> anyhow::Result<()> {
        config.ingest_tokens =
            tokens("--ingest-token", &self.ingest_token, &self.ingest_token_file)?;
        config.read_tokens = tokens("--read-token", &self.read_token, &self.read_token_file)?;
        match (config.ingest_tokens.is_empty(), config.read_tokens.is_empty()) {
            (true, true) => {}
            _ if config.no_auth => anyhow::bail!("--no-auth cannot be used with tokens"),
            (true, false) => tracing::warn!("with no --ingest-token, nobody can send data"),
            (false, true) => tracing::warn!("with no --read-token, nobody can query"),
            (false, false) => {}
        }
        let files = self.tls_cert.clone().zip(self.tls_key.clone());
        config.tls = files.map(|(certificate, key)| TlsFiles { certificate, key });
        Ok(())
    }
}

/// Collects the tokens of one role. They are checked here and not by clap, whose error would quote
/// a bad token.
fn tokens(flag: &'static str, typed: &[String], files: &[PathBuf]) -> anyhow::Result<Vec<String>> {
    let mut tokens: Vec<_> =
        typed.iter().map(|text| parse_token(text).context(flag)).collect::<Result<_, _>>()?;
    for file in files {
        tokens.extend(tokens_in(file)?);
    }
    Ok(tokens)
}

fn period(text: &str) -> Result<Duration, String> {
    // Some tools take 0 for "for ever"; here it would delete everything.
    Some(duration(text)?)
        .filter(|period| *period >= Duration::from_secs(1))
        .ok_or_else(|| "it must be at least 1s; to keep data for good, give 3650d".into())
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let expected = |cause: String| format!("{cause}; expected HOST:PORT, such as 127.0.0.1:4780");
    let addresses = text.trim().to_socket_addrs().map_err(|error| expected(error.to_string()))?;
    // Prefer IPv4. Agents send to 127.0.0.1 by default, and would not reach a server that had
    // resolved `localhost` to ::1.
    addresses
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or_else(|| expected("the host has no address".into()))
}
