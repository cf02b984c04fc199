//! Accepts connections, and keeps each within its limits.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

/// The most open connections. Further ones wait in the kernel's queue.
const MOST_CONNECTIONS: u32 = 8192;

/// The time for a TLS handshake, for a request's headers, and for the answer to a ping.
const PATIENCE: Duration = Duration::from_secs(20);

/// How many bytes an HTTP/2 stream may send ahead of what the server has read. It bounds the memory
/// that an agent takes on the server while its batches wait.
const WINDOW_BYTES: u32 = 256 << 10;

/// Serves until `stopping` is cancelled and every connection has finished its requests.
pub(crate) async fn serve(
    mut listener: TcpListener,
    tls: Option<TlsAcceptor>,
    routes: Router,
    stopping: CancellationToken,
) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS as usize));
    let accept = async {
        while let Ok(place) = places.clone().acquire_owned().await {
            let (socket, peer) = Listener::accept(&mut listener).await;
            let connection = Connection { routes: routes.clone(), stopping: stopping.clone() };
            let tls = tls.clone();
            tokio::spawn(async move {
                if let Err(error) = connection.open(socket, tls).await {
                    tracing::debug!(%peer, %error, "a connection failed");
                }
                drop(place);
            });
        }
    };
    stopping.run_until_cancelled(accept).await;
    drop(listener);
    drop(places.acquire_many(MOST_CONNECTIONS).await);
}

struct Connection {
    routes: Router,
    stopping: CancellationToken,
}

impl Connection {
    async fn open(self, socket: TcpStream, tls: Option<TlsAcceptor>) -> io::Result<()> {
        // Acknowledgements are small, and Nagle's algorithm would hold each one back.
        socket.set_nodelay(true)?;
        let Some(acceptor) = tls else { return self.serve(socket).await };
        match self.in_time(acceptor.accept(socket)).await? {
            Some(socket) => self.serve(socket).await,
            None => Ok(()),
        }
    }

    async fn serve(
        self,
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> io::Result<()> {
        // hyper's time-outs start only once the first bytes have shown the protocol. Without this
        // wait, a client that sends nothing would hold its connection for ever.
        let mut socket = BufReader::with_capacity(1024, socket);
        if self.in_time(socket.fill_buf()).await?.is_none() {
            return Ok(());
        }
        let mut builder = Builder::new(TokioExecutor::new());
        builder.http1().timer(TokioTimer::new()).header_read_timeout(PATIENCE);
        (builder.http2().timer(TokioTimer::new()))
            .keep_alive_interval(PATIENCE)
            .keep_alive_timeout(PATIENCE)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(4 * WINDOW_BYTES);
        let service = TowerToHyperService::new(self.routes);
        let mut connection =
            std::pin::pin!(builder.serve_connection(TokioIo::new(socket), service));
        if let Some(ended) = self.stopping.run_until_cancelled(connection.as_mut()).await {
            return ended.map_err(io::Error::other);
        }
        connection.as_mut().graceful_shutdown();
        connection.await.map_err(io::Error::other)
    }

    /// Runs one step of opening a connection, and fails it after [`PATIENCE`]. Returns `None` if
    /// the server begins to stop first.
    async fn in_time<T>(&self, step: impl Future<Output = io::Result<T>>) -> io::Result<Option<T>> {
        let ended = self.stopping.run_until_cancelled(timeout(PATIENCE, step)).await;
        ended.map(|ended| ended?).transpose()
    }
}
