//! TLS on the listening port.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::server::TlsStream;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// Further connections wait in the kernel's queue.
const MOST_HANDSHAKES: usize = 1024;

/// The PEM files that a server proves itself with.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    /// The server's certificate, followed by any intermediate ones.
    pub certificate: PathBuf,
    /// Its private key, not encrypted.
    pub key: PathBuf,
}

impl TlsFiles {
    pub(crate) fn acceptor(&self) -> Result<TlsAcceptor, String> {
        let unreadable = |path: &PathBuf, what: &str, error| match error {
            pem::Error::Io(cause) => format!("cannot read {}: {cause}", path.display()),
            // The other errors can quote the file, which may hold a key.
            _ => format!("{} holds no {what} in PEM form", path.display()),
        };
        let chain = CertificateDer::pem_file_iter(&self.certificate)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .and_then(
                |chain| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) },
            )
            .map_err(|error| unreadable(&self.certificate, "certificate", error))?;
        let key = PrivateKeyDer::from_pem_file(&self.key)
            .map_err(|error| unreadable(&self.key, "unencrypted private key", error))?;
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but sqlx brings it already"
        )]
        let provider = Arc::new(ring::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| format!("the key does not suit the certificate: {cause}"))?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Arc::new(config).into())
    }
}

/// Shakes hands with many clients at once, so that a silent one holds up nobody.
pub(crate) struct TlsListener<L: Listener> {
    plain: L,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<Option<(TlsStream<L::Io>, SocketAddr)>>,
}

impl<L: Listener> TlsListener<L> {
    pub(crate) fn new(plain: L, acceptor: TlsAcceptor) -> Self {
        Self { plain, acceptor, handshakes: JoinSet::new() }
    }
}

impl<L: Listener<Addr = SocketAddr>> Listener for TlsListener<L> {
    type Io = TlsStream<L::Io>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (socket, peer) = self.plain.accept(), if self.handshakes.len() < MOST_HANDSHAKES => {
                    let handshake = timeout(HANDSHAKE_TIME, self.acceptor.accept(socket));
                    self.handshakes.spawn(async move {
                        let failed = |error: &io::Error| tracing::debug!(%peer, %error, "no TLS");
                        Some((handshake.await.ok()?.inspect_err(failed).ok()?, peer))
                    });
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = ended {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.plain.local_addr()
    }
}
