//! Tokens, kept and compared as hashes, so that timing reveals neither their text nor their length.

use axum::http::{HeaderMap, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

type Hash = [u8; 32];

pub(super) struct Tokens(Vec<Hash>);

/// The token that a request carries.
pub(super) struct PresentedToken(Hash);

impl Tokens {
    pub(super) fn new(tokens: &[String]) -> Self {
        Self(tokens.iter().map(|token| Sha256::digest(token).into()).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn hold(&self, PresentedToken(token): &PresentedToken) -> bool {
        self.0.iter().fold(Choice::from(0), |found, known| found | known.ct_eq(token)).into()
    }
}

impl PresentedToken {
    /// A bearer token, or Basic's password. With no password, Basic's user name is the token.
    pub(super) fn from_headers(headers: &HeaderMap) -> Option<Self> {
        let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let token = match scheme.to_ascii_lowercase().as_str() {
            "bearer" => value.trim().to_owned(),
            "basic" => {
                let pair = String::from_utf8(BASE64_STANDARD.decode(value.trim()).ok()?).ok()?;
                let (user, password) = pair.split_once(':')?;
                if password.is_empty() { user } else { password }.to_owned()
            }
            _ => return None,
        };
        (!token.is_empty()).then(|| Self(Sha256::digest(token).into()))
    }
}
