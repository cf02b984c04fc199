//! HTTP requests to a server.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use heapgauge_delivery::{Config, ServerUrl};
use tokio_rustls::rustls::crypto::ring;
use ureq::tls::{Certificate, TlsConfig};

/// A little longer than a server allows a query, so that the user sees the server's own
/// explanation.
const TIMEOUT: Duration = Duration::from_secs(40);

#[derive(Clone)]
pub struct Remote {
    server: ServerUrl,
    token: Option<String>,
    client: ureq::Agent,
}

impl Remote {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let authorities = config.authorities()?.unwrap_or_default();
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but sqlx brings it already"
        )]
        let provider = Arc::new(ring::default_provider());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(authorities.iter().map(|der| Certificate::from_der(der).to_owned()).into());
        let client = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(TIMEOUT))
            .tls_config(tls.build());
        let (server, token) = (config.server.clone(), config.token.clone());
        Ok(Self { server, token, client: client.build().new_agent() })
    }

    /// The status and body of the answer.
    pub fn get(&self, path: &str) -> anyhow::Result<(u16, Vec<u8>)> {
        let mut request = self.client.get(format!("{}{path}", self.server));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let answer = request.call().and_then(|response| {
            let (head, body) = response.into_parts();
            Ok((head.status.as_u16(), body.into_with_config().limit(256 << 20).read_to_vec()?))
        });
        answer.with_context(|| {
            format!(
                "cannot reach {}; start it with `heapgauge serve`, or name another with --server",
                self.server
            )
        })
    }
}
