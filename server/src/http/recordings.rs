//! `POST /recordings`: a JFR recording or a GC log as the body, read as it arrives.

use std::io;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use heapgauge_model::Instance;
use serde::Deserialize;
use tokio_stream::StreamExt;
use utoipa::IntoParams;

use super::handler::StoreState;
use super::params::OwnParams;
use super::problem::{Failures, Problem};
use super::receive::{check_length, receive};
use crate::query::{QueryError, Time};
use crate::upload::{Destination, Uploaded};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct RecordingParams {
    /// The service to store it under.
    #[param(required = true, value_type = String, min_length = 1)]
    service: Option<String>,
    /// When the JVM started, for a GC log with no dates.
    start_time: Option<String>,
    /// When the file was last written. Without `start_time`, such a log ends then, or else now.
    modified: Option<String>,
}

/// Imports a JFR recording or a GC log: plain, compressed or in an archive. What the service already has is ignored.
#[utoipa::path(post, path = "/recordings", params(RecordingParams),
    request_body(content_type = "application/octet-stream", description = "The file."),
    responses(
        (status = OK, description = "It is stored.", body = Uploaded),
        (status = FORBIDDEN, description = "It came from a web page of another origin.", body = Problem,
            content_type = "application/problem+json"),
        (status = PAYLOAD_TOO_LARGE, description = "It is past a limit.", body = Problem,
            content_type = "application/problem+json"),
        (status = UNPROCESSABLE_ENTITY, description = "It is damaged. `chunks` says how many were kept.",
            body = Problem, content_type = "application/problem+json"),
        Failures,
    ),
)]
pub(super) async fn recordings(
    State(store): StoreState,
    OwnParams(params): OwnParams<RecordingParams>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Uploaded>, Problem> {
    let service = params.service.unwrap_or_default();
    Instance::validate_service(&service)
        .map_err(|cause| QueryError::parameter("service", cause))?;
    let time = |name, text: Option<String>| {
        let time = text.map(|text| Time::parse(&text, Time::now())).transpose();
        time.map_err(|cause| QueryError::parameter(name, cause))
    };
    let (start_time, modified) =
        (time("start_time", params.start_time)?, time("modified", params.modified)?);
    check_length(&headers)?;
    let body = body.into_data_stream().map(|piece| piece.map_err(io::Error::other));
    receive(store, body, Destination { service, start_time, modified, ..Destination::default() })
        .await
        .map(Json)
}
