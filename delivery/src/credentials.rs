//! How a client proves itself to a server, and how it checks the server in return.

use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::{Config, Error};

/// Why some text cannot be a token. The message never quotes the text, which may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidToken(&'static str);

/// Trims a token as it was typed, and checks that it can be sent in an HTTP header.
pub fn parse_token(text: &str) -> Result<String, InvalidToken> {
    match text.trim() {
        "" => Err(InvalidToken("the token is empty")),
        token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token.into()),
        _ => Err(InvalidToken("a token can hold only printable ASCII characters, and no spaces")),
    }
}

impl Config {
    /// The authorities that may vouch for the server, or `None` if it is reached without TLS.
    pub fn authorities(&self) -> Result<Option<Vec<CertificateDer<'static>>>, Error> {
        let found = match (self.server.is_https(), &self.tls_ca) {
            (false, None) => return Ok(None),
            (false, Some(_)) => {
                Err("--tls-ca needs a server address that starts with https://".into())
            }
            (true, None) => Some(rustls_native_certs::load_native_certs().certs)
                .filter(|found| !found.is_empty())
                .ok_or_else(|| "this system has no authorities; name one with --tls-ca".into()),
            (true, Some(path)) => CertificateDer::pem_file_iter(path)
                .map_err(|cause| format!("cannot read {}: {cause}", path.display()))
                .and_then(|sections| {
                    let found = sections.collect::<Result<Vec<_>, _>>().ok();
                    let none = || format!("{} holds no certificate in PEM form", path.display());
                    found.filter(|found| !found.is_empty()).ok_or_else(none)
                }),
        };
        found.map(Some).map_err(Error::Tls)
    }
}
