//! Feeds a request's body to an upload as it arrives, within limits.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, header};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::problem::Problem;
use crate::query::QueryError;
use crate::store::{Store, StoreError};
use crate::upload::{Destination, UploadCause, UploadError, Uploaded, upload};

pub(super) const UPLOAD_BYTES: u64 = 2 << 30;

/// The limit once a gzipped upload is expanded.
const EXPANDED_BYTES: u64 = 8 << 30;

/// How long a sender may stay silent.
pub(super) const SILENCE: Duration = Duration::from_secs(30);

/// Each upload holds a few chunks in memory, so only so many run at once.
const MOST_UPLOADS: usize = 4;
static UPLOADS: Semaphore = Semaphore::const_new(MOST_UPLOADS);

/// How long an upload waits for its turn. It is half of pyroscope-java's time-out, so that the
/// client gets a 503 and retries.
const WAIT: Duration = Duration::from_secs(5);

/// Refuses a body that says it is too large, before any of it is read.
pub(super) fn check_length(headers: &HeaderMap) -> Result<(), Problem> {
    let length =
        headers.get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
    if length > Some(UPLOAD_BYTES) {
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, too_large()));
    }
    Ok(())
}

pub(super) async fn receive(
    store: Arc<Store>,
    body: impl Stream<Item = io::Result<Bytes>>,
    destination: Destination,
) -> Result<Uploaded, Problem> {
    let busy = |_| {
        Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the server is at its limit of {MOST_UPLOADS} uploads; try again"),
        )
    };
    let turn = timeout(WAIT, UPLOADS.acquire()).await.map_err(busy)?;
    let (pieces, received) = mpsc::channel(4);
    let reader = SyncIoBridge::new(StreamReader::new(ReceiverStream::new(received)));
    // axum drops a handler when its client goes away. Storing runs in a task of its own, so that it
    // cannot be stopped between two batches of one chunk.
    let storing = tokio::spawn(async move {
        let _turn = turn;
        upload(&store, reader, destination, EXPANDED_BYTES).await
    });
    let fitted = forward(body, pieces).await;
    storing.await.map_err(|_| Problem::internal())?.map_err(|error| problem(error, fitted))
}

fn too_large() -> String {
    format!("an upload is limited to {} GiB; use `heapgauge-agent import`", UPLOAD_BYTES >> 30)
}

/// Passes the body on to the task that stores it, and returns whether it fitted the limit. The body
/// is read to its end even if that task has given up, because a browser shows no answer to a
/// request that it could not finish sending.
async fn forward(
    body: impl Stream<Item = io::Result<Bytes>>,
    pieces: mpsc::Sender<io::Result<Bytes>>,
) -> bool {
    let mut body = pin!(body);
    let mut length = 0;
    loop {
        let piece = match timeout(SILENCE, body.next()).await {
            Ok(None) => return true,
            Ok(Some(piece)) => piece,
            Err(_) => Err(io::Error::other(format!("nothing arrived for {SILENCE:?}"))),
        };
        length += piece.as_ref().map_or(0, |piece| piece.len() as u64);
        let piece = if length > UPLOAD_BYTES { Err(io::Error::other(too_large())) } else { piece };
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
        UploadCause::Recording(cause) if !cause.is_too_large() && fitted => {
            Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
        }
        UploadCause::Recording(_) => Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail),
        UploadCause::Store(StoreError::Refused(_)) => {
            Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
        }
        UploadCause::Store(cause) => QueryError::Store(cause).into(),
    };
    problem.after_chunks(error.chunks)
}
