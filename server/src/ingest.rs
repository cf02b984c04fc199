//! The gRPC services: ingest, health and reflection.

mod clock;
mod gate;
mod schema;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use heapgauge_model::Origin;
use heapgauge_proto::v1::ingest_service_server::SERVICE_NAME;
use heapgauge_proto::v1::{self, Outcome, SendRequest, SendResponse};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::codec::EncodeBody;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_prost::ProstEncoder;

use self::clock::AgentClock;
use self::gate::{Admitted, Gate, Messages};
use crate::store::{Arrival, Ingested, Store, StoreError};

/// The most ingest streams that may be open at once.
const MOST_STREAMS: usize = 4096;

/// A stream that is silent for this long is closed, in case its agent has vanished.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// A database that takes this long over one batch is taken to have vanished.
const STORE_TIMEOUT: Duration = Duration::from_secs(50);

/// The gRPC routes. Streams end, between batches, once `stopping` is cancelled.
pub(crate) async fn routes(store: Arc<Store>, stopping: CancellationToken) -> axum::Router {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
    let stopped = stopping.clone().cancelled_owned();
    tokio::spawn(async move {
        stopped.await;
        reporter.set_service_status(SERVICE_NAME, ServingStatus::NotServing).await;
        reporter.set_service_status("", ServingStatus::NotServing).await;
    });

    let (streams, gate) = (Arc::new(Semaphore::new(MOST_STREAMS)), Gate::default());
    let send = post(send).with_state(Ingest { store, stopping, streams, gate });
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(heapgauge_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Routes::new(health)
        .add_service(reflection().build_v1().expect("the descriptors are built in"))
        .add_service(reflection().build_v1alpha().expect("the descriptors are built in"))
        .into_axum_router()
        .route(&format!("/{SERVICE_NAME}/Send"), send)
}

#[derive(Clone)]
struct Ingest {
    store: Arc<Store>,
    stopping: CancellationToken,
    streams: Arc<Semaphore>,
    gate: Gate,
}

type Answer = Result<SendResponse, Status>;

/// Handles `IngestService.Send`. tonic's generated handler would expand each message before the
/// gate had admitted it, and would keep the buffers for as long as the stream lasts.
async fn send(State(ingest): State<Ingest>, request: Request) -> Response {
    let full = |_| {
        Status::resource_exhausted(format!("the server is at its limit of {MOST_STREAMS} streams"))
    };
    let permit = ingest.streams.clone().try_acquire_owned().map_err(full);
    let (permit, messages) = match (permit, Messages::new(request, ingest.gate.clone())) {
        (Ok(permit), Ok(messages)) => (permit, messages),
        (Err(status), _) | (_, Err(status)) => return status.into_http(),
    };
    let (answers, stream) = mpsc::channel(1);
    // The stream is served in a task of its own. The response is dropped when the agent
    // disconnects, and work inside it would be abandoned in the middle of a commit.
    tokio::spawn(async move {
        ingest.store.health.open_streams.fetch_add(1, Relaxed);
        ingest.serve(messages, answers).await;
        ingest.store.health.open_streams.fetch_sub(1, Relaxed);
        drop(permit);
    });
    let (encoder, stream) = (ProstEncoder::default(), ReceiverStream::new(stream));
    let body = EncodeBody::new_server(encoder, stream, None, Default::default(), None);
    ([(header::CONTENT_TYPE, "application/grpc")], Body::new(body)).into_response()
}

impl Ingest {
    /// Reads the next batch only after answering the last, so a slow database pushes back on agents.
    async fn serve(&self, mut messages: Messages, answers: mpsc::Sender<Answer>) {
        let (mut clock, mut warned) = (AgentClock::default(), false);
        loop {
            let next = timeout(IDLE_TIMEOUT, messages.next());
            let answer = match self.stopping.run_until_cancelled(next).await {
                Some(Ok(Ok(Some(Admitted { request, unknown: Some(unknown), .. })))) => {
                    Ok(self.unsupported(request, &unknown, &mut warned))
                }
                Some(Ok(Ok(Some(Admitted { request, arrived_ns, turn: _turn, .. })))) => {
                    arrived_ns.inspect(|arrived_ns| clock.compare(request.sent_ns, *arrived_ns));
                    self.answer(request, clock.skew_s()).await
                }
                Some(Ok(Err(unreadable))) => Err(unreadable),
                Some(Ok(Ok(None)) | Err(_)) | None => return,
            };
            let failed = answer.is_err();
            if answers.send_timeout(answer, IDLE_TIMEOUT).await.is_err() || failed {
                return;
            }
        }
    }

    /// Answers a batch that holds something this server does not know. The agent retries such a
    /// batch every few seconds, so the warning is logged only once for each stream.
    fn unsupported(&self, request: SendRequest, unknown: &str, warned: &mut bool) -> SendResponse {
        let version = env!("CARGO_PKG_VERSION");
        let reason = format!("heapgauge {version} does not know {unknown}; upgrade the server");
        if !std::mem::replace(warned, true) {
            let instance = request.batch.and_then(|batch| batch.instance).unwrap_or_default();
            let service = instance.service;
            tracing::warn!(service, reason, "cannot store a newer agent's batch, so it keeps it");
        }
        self.store.health.unsupported_batches.fetch_add(1, Relaxed);
        SendResponse { ticket: request.ticket, outcome: Outcome::Unsupported.into(), reason }
    }

    async fn answer(&self, SendRequest { ticket, batch, .. }: SendRequest, skew_s: i64) -> Answer {
        let (started, health) = (Instant::now(), &self.store.health);
        let answer =
            |outcome: Outcome, reason| Ok(SendResponse { ticket, outcome: outcome.into(), reason });
        let (answer, count) = match self.store(batch.unwrap_or_default(), skew_s).await {
            Ok(Ingested::Stored) => {
                (answer(Outcome::Stored, String::new()), &health.stored_batches)
            }
            Ok(Ingested::Duplicate) => {
                (answer(Outcome::Duplicate, String::new()), &health.duplicate_batches)
            }
            Err(StoreError::Refused(reason)) => {
                tracing::warn!(reason, "refused a batch");
                (answer(Outcome::Refused, reason), &health.refused_batches)
            }
            Err(error) => {
                tracing::error!(%error, "cannot store a batch");
                (
                    Err(Status::unavailable("the server cannot write to its database")),
                    &health.failed_batches,
                )
            }
        };
        count.fetch_add(1, Relaxed);
        health.ingest_ns.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        answer
    }

    async fn store(&self, message: v1::Batch, skew_s: i64) -> Result<Ingested, StoreError> {
        let batch = heapgauge_proto::decode(message);
        let batch = batch.map_err(|invalid| StoreError::Refused(invalid.to_string()))?;
        // An imported file has the times of the machine that recorded it, so an error in the
        // sending agent's clock does not affect them.
        let live = matches!(batch.name.origin, Origin::Run(_));
        let arrival = Arrival { live, clock_skew_s: if live { skew_s } else { 0 } };
        let ingested = timeout(STORE_TIMEOUT, self.store.ingest(&batch, arrival)).await;
        let ingested = ingested.map_err(|late| sqlx::Error::Io(late.into()))??;
        let (service, instance) = (&batch.instance.service, &batch.instance.id);
        tracing::debug!(service, instance, sequence = batch.name.sequence, ?ingested, "batch");
        Ok(ingested)
    }
}
