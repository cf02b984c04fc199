//! `POST /recordings`: a JFR file as the body, read as it arrives.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use heapgauge_model::Instance;
use serde::Deserialize;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::io::{StreamReader, SyncIoBridge};
use utoipa::IntoParams;

use super::params::OwnParams;
use super::problem::{Failures, Problem};
use crate::query::QueryError;
use crate::store::{Store, StoreError};
use crate::upload::{UploadCause, UploadError, Uploaded, upload};

const UPLOAD_BYTES: u64 = 2 << 30;

/// How long a sender may stay silent.
const SILENCE: Duration = Duration::from_secs(30);

/// Each upload holds a few chunks in memory, so only so many run at once. Others wait their turn.
static UPLOADS: Semaphore = Semaphore::const_new(4);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct RecordingParams {
    /// The service to store it under.
    #[param(required = true, value_type = String, min_length = 1)]
    service: Option<String>,
}

/// Imports a JFR recording, plain or gzipped. A chunk that the service already has is ignored.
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
    State(store): State<Arc<Store>>,
    OwnParams(params): OwnParams<RecordingParams>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Uploaded>, Problem> {
    let service = params.service.unwrap_or_default();
    Instance::validate_service(&service)
        .map_err(|cause| QueryError::parameter("service", cause))?;
    // Any page that the user has open could otherwise write to a server on their machine.
    if headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "a page from another origin cannot upload",
        ));
    }
    let too_large =
        format!("an upload is limited to {} GiB; use `heapgauge-agent import`", UPLOAD_BYTES >> 30);
    let length =
        headers.get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
    if length > Some(UPLOAD_BYTES) {
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, too_large));
    }

    let turn = UPLOADS.acquire().await;
    let (pieces, received) = mpsc::channel(4);
    let source = SyncIoBridge::new(StreamReader::new(ReceiverStream::new(received)));
    // In a task of its own, a chunk is stored whole even if the sender goes away.
    let storing = tokio::spawn(async move {
        let _turn = turn;
        upload(&store, source, service).await
    });
    let fitted = forward(body, pieces, &too_large).await;
    storing
        .await
        .map_err(|_| Problem::internal())?
        .map(Json)
        .map_err(|error| problem(error, fitted))
}

/// Passes the body on, and says whether it fitted the limit. It is read to its end even after damage
/// is found, since a browser shows no answer to a request that it could not finish.
async fn forward(body: Body, pieces: mpsc::Sender<io::Result<Bytes>>, too_large: &str) -> bool {
    let mut body = body.into_data_stream();
    let mut length = 0;
    loop {
        let piece = match timeout(SILENCE, body.next()).await {
            Ok(None) => return true,
            Ok(Some(piece)) => piece.map_err(io::Error::other),
            Err(_) => Err(io::Error::other(format!("nothing arrived for {SILENCE:?}"))),
        };
        length += piece.as_ref().map_or(0, |piece| piece.len() as u64);
        let piece = if length > UPLOAD_BYTES { Err(io::Error::other(too_large)) } else { piece };
        let failed = piece.is_err();
        let _ = pieces.send(piece).await;
        if failed {
            return length <= UPLOAD_BYTES;
        }
    }
}

fn problem(error: UploadError, fitted: bool) -> Problem {
    let detail = error.to_string();
    let problem = match error.cause {
        UploadCause::Recording(cause) if cause.is_too_large() || !fitted => {
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
        }
        UploadCause::Recording(_) | UploadCause::Store(StoreError::Refused(_)) => {
            Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
        }
        UploadCause::Store(cause) => QueryError::Store(cause).into(),
    };
    problem.after_chunks(error.chunks)
}
