//! Starting and stopping.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::middleware;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::access::{self, Access};
use crate::query::findings::OpenFindings;
use crate::store::Store;
use crate::{DatabaseUrl, Retention, TlsFiles, connections, http, ingest};

/// How long requests under way may take to finish once a shutdown begins.
const GRACE: Duration = Duration::from_secs(10);

/// A sweep is abandoned and begun again after this long, in case its connection to the database has
/// gone silent.
const LONGEST_SWEEP: Duration = Duration::from_secs(600);

/// What a [`Server`] listens on and stores to.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// The address for both gRPC and HTTP. Port 0 picks a free one.
    pub listen: SocketAddr,
    /// The database, whose schema is created or upgraded at the start.
    pub database: DatabaseUrl,
    /// How long data is kept. Servers that share a database should agree, since the shortest wins.
    pub retention: Retention,
    /// Tokens that allow gRPC ingest and uploads. Once there is any ingest or read token, only
    /// health checks and the dashboard's files are open without one.
    pub ingest_tokens: Vec<String>,
    /// Tokens that allow queries.
    pub read_tokens: Vec<String>,
    /// Allows listening beyond loopback with no tokens, where anyone may read and write.
    pub no_auth: bool,
    /// Makes the port speak only TLS.
    pub tls: Option<TlsFiles>,
}

impl Config {
    /// A configuration with this address and database, and the defaults for everything else.
    pub fn new(listen: SocketAddr, database: DatabaseUrl) -> Self {
        let (retention, ingest_tokens, read_tokens) = Default::default();
        Self { listen, database, retention, ingest_tokens, read_tokens, no_auth: false, tls: None }
    }
}

/// Why a [`Server`] could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what each variant and field is")]
pub enum StartError {
    #[error(
        "{0} can be reached from other machines, and anyone who reaches it could read and write; \
         give `serve` an --ingest-token and a --read-token, or pass --no-auth to allow that"
    )]
    Exposed(SocketAddr),
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    #[error("cannot listen on {address}; choose another address with --listen")]
    Listen { address: SocketAddr, source: io::Error },
    #[error("cannot open {database}: {cause}")]
    Database { database: String, cause: Box<dyn Error + Send + Sync> },
}

/// A server that has its port and its database, and is ready to [`run`](Self::run).
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    store: Arc<Store>,
    retention: Retention,
    access: Arc<Access>,
    tls: Option<TlsAcceptor>,
}

impl Server {
    /// Binds the port and opens the database.
    pub async fn bind(config: Config) -> Result<Self, StartError> {
        let access = Arc::new(Access::new(&config));
        let Config { listen, database, retention, tls, .. } = config;
        if access.trusts_loopback() && !listen.ip().to_canonical().is_loopback() {
            return Err(StartError::Exposed(listen));
        }
        let tls = tls.as_ref().map(TlsFiles::acceptor).transpose().map_err(StartError::Tls)?;
        let cannot_listen = |source| StartError::Listen { address: listen, source };
        let listener = TcpListener::bind(listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let store = Store::open(&database).await.map_err(|cause| StartError::Database {
            database: database.to_string(),
            cause: cause.into(),
        })?;
        tracing::info!(%address, %database, tls = tls.is_some(), "listening");
        Ok(Self { listener, address, store: Arc::new(store), retention, access, tls })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `shutdown` completes, then lets batches and queries under way finish.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> io::Result<()> {
        let stopping = CancellationToken::new();
        let grpc = ingest::routes(self.store.clone(), stopping.clone()).await;
        let findings = Arc::new(OpenFindings::default());
        let routes = http::routes(self.store.clone(), findings.clone(), grpc)
            .layer(middleware::from_fn_with_state(self.access, access::guard));
        let serve = async {
            tokio::join!(
                connections::serve(self.listener, self.tls, routes, stopping.clone()),
                stopping.run_until_cancelled(keep_sweeping(&self.store, self.retention)),
                stopping.run_until_cancelled(findings.keep_fresh(&self.store)),
            );
            self.store.close().await;
            Ok(())
        };
        let give_up = async {
            shutdown.await;
            stopping.cancel();
            tokio::time::sleep(GRACE).await;
            tracing::warn!("some requests did not finish in {GRACE:?}");
        };
        tokio::select! {
            served = serve => served,
            () = give_up => Ok(()),
        }
    }
}

async fn keep_sweeping(store: &Store, retention: Retention) {
    let mut worked = false;
    loop {
        if !worked {
            tokio::time::sleep(retention.rest()).await;
        }
        let swept = tokio::time::timeout(LONGEST_SWEEP, store.sweep(&retention)).await;
        // A sweep that timed out counts as having worked, so the next begins at once. Its committed
        // steps stay done, so the next one gets further.
        worked = swept.unwrap_or(Ok(true)).unwrap_or_else(|error| {
            tracing::error!(%error, "cannot roll up or expire data; will try again");
            store.health.failed_sweeps.fetch_add(1, Relaxed);
            false
        });
    }
}
