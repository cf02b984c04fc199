//! Makes `sslmode=prefer` and `require` mean what they mean to libpq: encrypt, whatever the certificate.
//!
//! sqlx refuses an X.509 version 1 certificate even in those modes, and Citus generates such a
//! certificate for itself. sqlx has no way to replace that check. So sqlx connects in plain text to
//! a private Unix socket in this process, and a relay makes the TLS connection to the server.

use std::io;
use std::sync::Arc;

use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, PgConnection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{self, ClientConfig, DigitallySignedStruct, SignatureScheme};

use crate::tls::provider;

/// Asks Postgres for TLS: the message's length, and then its code.
const SSL_REQUEST: [u32; 2] = [8, 80_877_103];

/// Connects, and gives the options with which more connections can be made.
pub(super) async fn connect(
    options: PgConnectOptions,
) -> sqlx::Result<(PgConnectOptions, PgConnection)> {
    let is_unverified = matches!(options.get_ssl_mode(), PgSslMode::Prefer | PgSslMode::Require);
    match options.connect().await {
        Err(error) if is_unverified && error.to_string().contains("UnsupportedCertVersion") => {
            let relayed = start_relay(options)?;
            relayed.connect().await.map(|connection| (relayed, connection))
        }
        connected => connected.map(|connection| (options, connection)),
    }
}

/// Starts the relay, and returns options that connect through it. The relay runs until the tokio
/// runtime shuts down.
fn start_relay(options: PgConnectOptions) -> io::Result<PgConnectOptions> {
    let (host, port) = (options.get_host().trim_matches(['[', ']']).to_owned(), options.get_port());
    let only_ours = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("heapgauge-").permissions(only_ours).tempdir()?;
    let listener = UnixListener::bind(folder.path().join(format!(".s.PGSQL.{port}")))?;
    let relayed = options.socket(folder.path()).ssl_mode(PgSslMode::Disable);

    let config = ClientConfig::builder_with_provider(provider());
    let config =
        config.with_safe_default_protocol_versions().map_err(io::Error::other)?.dangerous();
    let config = config.with_custom_certificate_verifier(Arc::new(AnyServer)).with_no_client_auth();
    let connector = TlsConnector::from(Arc::new(config));
    tokio::spawn(async move {
        let _folder = folder;
        loop {
            match listener.accept().await {
                Ok((client, _)) => {
                    drop(tokio::spawn(relay(client, connector.clone(), host.clone(), port)))
                }
                // Accepting fails when the process is out of file descriptors. Some may be closed
                // soon, so wait and try again.
                Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
            }
        }
    });
    Ok(relayed)
}

/// Copies one connection to and from the server, over TLS. Errors are not reported: sqlx only sees
/// its connection close.
async fn relay(
    mut client: UnixStream,
    connector: TlsConnector,
    host: String,
    port: u16,
) -> io::Result<()> {
    let mut server = TcpStream::connect((&*host, port)).await?;
    server.set_nodelay(true)?;
    server.write_all(SSL_REQUEST.map(u32::to_be_bytes).as_flattened()).await?;
    if server.read_u8().await? != b'S' {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    let mut server =
        connector.connect(ServerName::try_from(host).map_err(io::Error::other)?, server).await?;
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, 64 << 10, 64 << 10)
        .await
        .map(drop)
}

/// Accepts any certificate, since `prefer` and `require` do not check who the server is. Handshake
/// signatures are not checked either: they would only prove that the server holds the key of a
/// certificate that anyone could have made.
#[derive(Debug)]
struct AnyServer;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}
