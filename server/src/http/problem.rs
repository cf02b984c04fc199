//! Errors, as RFC 9457 problems.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::{IntoResponses, ToSchema};

use crate::query::QueryError;
use crate::store::StoreError;

/// An RFC 9457 problem.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Problem {
    /// Always `about:blank`: the status says what kind of problem it is.
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// What is wrong, and what to try.
    detail: String,
    /// The parameter at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    parameter: Option<String>,
    /// How many whole chunks of an upload were kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    chunks: Option<u64>,
}

/// The ways in which any query can fail.
#[derive(IntoResponses)]
#[expect(dead_code, reason = "this only describes responses")]
pub(super) enum Failures {
    /// A parameter is unknown, repeated or wrong.
    #[response(status = BAD_REQUEST, content_type = "application/problem+json")]
    Parameter(Problem),
    /// The database does not answer, or the query took too long.
    #[response(status = SERVICE_UNAVAILABLE, content_type = "application/problem+json")]
    Unavailable(Problem),
}

impl Problem {
    pub(crate) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail: detail.into(),
            parameter: None,
            chunks: None,
        }
    }

    pub(super) fn after_chunks(self, chunks: u64) -> Self {
        Self { chunks: Some(chunks), ..self }
    }

    pub(super) fn internal() -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed; its log says why")
    }
}

impl From<QueryError> for Problem {
    fn from(error: QueryError) -> Self {
        let detail = error.to_string();
        match error {
            QueryError::Parameter { name, .. } => {
                Self { parameter: Some(name), ..Self::new(StatusCode::BAD_REQUEST, detail) }
            }
            QueryError::Store(error) => {
                tracing::error!(%error, "a query failed");
                match error {
                    StoreError::Database(_) => Self::new(
                        StatusCode::SERVICE_UNAVAILABLE,
                        "the database did not answer; the server's log says why",
                    ),
                    _ => Self::internal(),
                }
            }
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, [(header::CONTENT_TYPE, "application/problem+json")], Json(self)).into_response()
    }
}
