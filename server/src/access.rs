//! Who may do what. Every request passes through here before it reaches a route.

mod origin;
mod tokens;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tonic::Status;

use self::tokens::{PresentedToken, Tokens};
use crate::http::{self, Problem};
use crate::{Config, grafana};

pub(crate) struct Access {
    ingest: Tokens,
    read: Tokens,
    /// Set if there are no tokens and no `--no-auth`. The data is then protected only by the server
    /// listening on loopback.
    trusts_loopback: bool,
}

#[derive(Clone, Copy)]
enum Right {
    /// Needed for every change to what is stored.
    Ingest,
    Read,
}

enum Denial {
    /// The caller has not shown who it is.
    Unknown(String),
    Forbidden(String),
}

impl Access {
    pub(crate) fn new(config: &Config) -> Self {
        let (ingest, read) = (Tokens::new(&config.ingest_tokens), Tokens::new(&config.read_tokens));
        let trusts_loopback = ingest.is_empty() && read.is_empty() && !config.no_auth;
        Self { ingest, read, trusts_loopback }
    }

    pub(crate) fn trusts_loopback(&self) -> bool {
        self.trusts_loopback
    }

    fn check(&self, request: &Request) -> Result<(), Denial> {
        let Some(right) = Right::needed_for(request) else { return Ok(()) };
        if origin::is_from_another_site(request) {
            return Err(Denial::Forbidden("a page from another origin may not call this".into()));
        }
        if self.trusts_loopback && origin::may_be_rebound(request) {
            return Err(Denial::Forbidden(
                "without tokens the server answers only to localhost or an IP address; to use \
                 another name, start it with tokens or --no-auth"
                    .into(),
            ));
        }
        if self.ingest.is_empty() && self.read.is_empty() {
            return Ok(());
        }
        let (fitting, other, flag) = match right {
            Right::Ingest => (&self.ingest, &self.read, "--ingest-token"),
            Right::Read => (&self.read, &self.ingest, "--read-token"),
        };
        let refusal = |cause| format!("{cause}; this needs the server's {flag}");
        match PresentedToken::from_headers(request.headers()) {
            Some(token) if fitting.hold(&token) => Ok(()),
            Some(token) if other.hold(&token) => {
                Err(Denial::Forbidden(refusal("the token is of the wrong kind")))
            }
            Some(_) => Err(Denial::Unknown(refusal("the token is not known"))),
            None => Err(Denial::Unknown(refusal("no token was sent"))),
        }
    }
}

impl Right {
    /// The right that a request needs, or `None` if its route is open to anyone. A route that is
    /// not named here needs the right to read, so a new route is never open by mistake.
    fn needed_for(request: &Request) -> Option<Self> {
        match request.uri().path() {
            path if http::is_grpc(request) => {
                (!path.starts_with("/grpc.health.v1.Health/")).then_some(Self::Ingest)
            }
            "/healthz" | "/readyz" | "/" | "/app.js" | "/app.css"
                if matches!(*request.method(), Method::GET | Method::HEAD) =>
            {
                None
            }
            "/ingest" | "/api/v1/recordings" | grafana::PUSH | grafana::SAVE_SETTINGS => {
                Some(Self::Ingest)
            }
            _ => Some(Self::Read),
        }
    }
}

/// Middleware that passes a request on, or refuses it in the caller's own protocol.
pub(crate) async fn guard(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    let (status, code, cause) = match access.check(&request) {
        Ok(()) => return next.run(request).await,
        Err(Denial::Unknown(cause)) => {
            (StatusCode::UNAUTHORIZED, tonic::Code::Unauthenticated, cause)
        }
        Err(Denial::Forbidden(cause)) => {
            (StatusCode::FORBIDDEN, tonic::Code::PermissionDenied, cause)
        }
    };
    let path = request.uri().path();
    tracing::debug!(path, cause, "refused a request");
    if http::is_grpc(&request) {
        return Status::new(code, cause).into_http();
    }
    let mut response = match grafana::speaks_connect(path) {
        true => grafana::refusal(status, cause),
        false => Problem::new(status, cause).into_response(),
    };
    // The challenge names only Bearer. With Basic, the browser would open its own login dialog over
    // the dashboard's.
    let challenge = HeaderValue::from_static("Bearer realm=\"heapgauge\"");
    response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    response
}
