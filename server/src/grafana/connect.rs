//! Unary calls in the Connect protocol: a POST whose body is the bare message, in protobuf or JSON.

use std::time::Duration;

use axum::Json;
use axum::body::{Bytes, to_bytes};
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use tokio_stream::StreamExt;

use super::Result;
use crate::query::{QUERY_TIME, QueryError};

const REQUEST_BYTES: usize = 1 << 20;

pub(super) struct Call {
    is_json: bool,
    body: Bytes,
    time_limit: Duration,
}

impl Call {
    pub(super) async fn read(request: Request) -> Result<Self> {
        let (head, body) = request.into_parts();
        let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        let is_json =
            match header("content-type").and_then(|value| value.split(';').next()).map(str::trim) {
                Some("application/json") => true,
                Some("application/proto") => false,
                _ => {
                    let failure = Code::InvalidArgument
                        .because("Content-Type: expected application/proto or application/json");
                    return Err(Failure { status: StatusCode::UNSUPPORTED_MEDIA_TYPE, ..failure });
                }
            };
        if header("content-encoding").is_some_and(|encoding| encoding != "identity") {
            return Err(
                Code::Unimplemented.because("Content-Encoding: requests must not be compressed")
            );
        }
        let asked =
            header("connect-timeout-ms").and_then(|ms| ms.parse().ok()).map(Duration::from_millis);
        let time_limit = asked.map_or(QUERY_TIME, |asked| asked.min(QUERY_TIME));
        let body = timeout(QUERY_TIME, to_bytes(body, REQUEST_BYTES))
            .await
            .map_err(|_| overdue(QUERY_TIME))?;
        let too_large = |_| {
            Code::ResourceExhausted
                .because(format!("a request is limited to {REQUEST_BYTES} bytes"))
        };
        Ok(Self { is_json, body: body.map_err(too_large)?, time_limit })
    }

    pub(super) fn message<M: Message + DeserializeOwned + Default>(&self) -> Result<M> {
        let message = match self.is_json && !self.body.is_empty() {
            true => serde_json::from_slice(&self.body).map_err(|error| error.to_string()),
            false => M::decode(&*self.body).map_err(|error| error.to_string()),
        };
        message.map_err(|cause| {
            Code::InvalidArgument.because(format!("the request cannot be read: {cause}"))
        })
    }

    pub(super) async fn answer<M: Message + Serialize>(
        &self,
        work: impl Future<Output = Result<M>>,
    ) -> Result<Response> {
        let message =
            timeout(self.time_limit, work).await.map_err(|_| overdue(self.time_limit))??;
        Ok(match self.is_json {
            true => Json(message).into_response(),
            // Grafana's client refuses an answer whose content type is not exactly this.
            false => ([(header::CONTENT_TYPE, "application/proto")], message.encode_to_vec())
                .into_response(),
        })
    }
}

/// Reads a request's body and throws it away. If the server answered and closed while the client
/// was still sending, the client would see a broken connection instead of the answer.
pub(super) async fn discard(request: Request) {
    let mut body = request.into_body().into_data_stream();
    let _ = timeout(QUERY_TIME, async { while let Some(Ok(_)) = body.next().await {} }).await;
}

fn overdue(limit: Duration) -> Failure {
    Code::DeadlineExceeded.because(format!("the call passed its limit of {limit:?}"))
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Code {
    InvalidArgument,
    Unauthenticated,
    PermissionDenied,
    ResourceExhausted,
    Unimplemented,
    Unavailable,
    DeadlineExceeded,
}

impl Code {
    pub(super) fn because(self, message: impl Into<String>) -> Failure {
        let status = match self {
            Self::InvalidArgument => StatusCode::BAD_REQUEST,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::PermissionDenied => StatusCode::FORBIDDEN,
            Self::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Self::Unimplemented => StatusCode::NOT_IMPLEMENTED,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Self::DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
        };
        Failure { status, code: self, message: message.into() }
    }
}

/// A Connect error. It is sent as JSON, even if the call was in protobuf.
#[derive(Debug, Serialize)]
pub(super) struct Failure {
    #[serde(skip)]
    status: StatusCode,
    code: Code,
    message: String,
}

impl From<QueryError> for Failure {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Parameter { .. } => Code::InvalidArgument.because(error.to_string()),
            QueryError::Store(error) => {
                tracing::error!(%error, "a query failed");
                Code::Unavailable.because("the database did not answer; the server's log says why")
            }
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}
