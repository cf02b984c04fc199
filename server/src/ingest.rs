//! The gRPC services: ingest, health and reflection.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use heapgauge_model::{Origin, limits};
use heapgauge_proto::v1::ingest_service_server::{IngestService, IngestServiceServer};
use heapgauge_proto::v1::{self, Outcome, SendRequest, SendResponse};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::codec::CompressionEncoding;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};
use tonic_health::ServingStatus;

use crate::store::{Ingested, Store, StoreError};

/// The most ingest streams that may be open at once.
const MOST_STREAMS: usize = 4096;

/// A stream that is silent for this long is closed, in case its agent has vanished.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// The gRPC routes. Streams end, between batches, once `stopping` is cancelled.
pub(crate) async fn routes(store: Arc<Store>, stopping: CancellationToken) -> axum::Router {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<IngestServiceServer<Ingest>>().await;
    let stopped = stopping.clone().cancelled_owned();
    tokio::spawn(async move {
        stopped.await;
        reporter.set_not_serving::<IngestServiceServer<Ingest>>().await;
        reporter.set_service_status("", ServingStatus::NotServing).await;
    });

    let streams = Arc::new(Semaphore::new(MOST_STREAMS));
    let ingest = IngestServiceServer::new(Ingest { store, stopping, streams })
        .accept_compressed(CompressionEncoding::Zstd)
        .accept_compressed(CompressionEncoding::Gzip)
        .max_decoding_message_size(limits::BATCH_BYTES);
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(heapgauge_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Routes::new(ingest)
        .add_service(health)
        .add_service(reflection().build_v1().expect("the descriptors are built in"))
        .add_service(reflection().build_v1alpha().expect("the descriptors are built in"))
        .into_axum_router()
}

#[derive(Clone)]
struct Ingest {
    store: Arc<Store>,
    stopping: CancellationToken,
    streams: Arc<Semaphore>,
}

type Answer = Result<SendResponse, Status>;

#[tonic::async_trait]
impl IngestService for Ingest {
    type SendStream = ReceiverStream<Answer>;

    async fn send(
        &self,
        request: Request<Streaming<SendRequest>>,
    ) -> Result<Response<Self::SendStream>, Status> {
        let permit = self.streams.clone().try_acquire_owned().map_err(|_| {
            Status::resource_exhausted(format!(
                "the server is at its limit of {MOST_STREAMS} streams"
            ))
        })?;
        let (answers, stream) = mpsc::channel(1);
        let ingest = self.clone();
        // In a task of its own, a commit is never abandoned because the agent went away.
        tokio::spawn(async move {
            ingest.store.health.open_streams.fetch_add(1, Relaxed);
            ingest.serve(request.into_inner(), answers).await;
            ingest.store.health.open_streams.fetch_sub(1, Relaxed);
            drop(permit);
        });
        Ok(Response::new(ReceiverStream::new(stream)))
    }
}

impl Ingest {
    /// Reads the next batch only after answering the last, so a slow database pushes back on agents.
    async fn serve(&self, mut requests: Streaming<SendRequest>, answers: mpsc::Sender<Answer>) {
        loop {
            let next = timeout(IDLE_TIMEOUT, requests.message());
            let answer = match self.stopping.run_until_cancelled(next).await {
                Some(Ok(Ok(Some(request)))) => self.answer(request).await,
                Some(Ok(Err(unreadable))) => Err(unreadable),
                Some(Ok(Ok(None)) | Err(_)) | None => return,
            };
            let failed = answer.is_err();
            if answers.send_timeout(answer, IDLE_TIMEOUT).await.is_err() || failed {
                return;
            }
        }
    }

    async fn answer(&self, SendRequest { ticket, batch }: SendRequest) -> Answer {
        let (started, health) = (Instant::now(), &self.store.health);
        let answer =
            |outcome: Outcome, reason| Ok(SendResponse { ticket, outcome: outcome.into(), reason });
        let (answer, count) = match self.store(batch.unwrap_or_default()).await {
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

    async fn store(&self, message: v1::Batch) -> Result<Ingested, StoreError> {
        let batch = heapgauge_proto::decode(message);
        let batch = batch.map_err(|invalid| StoreError::Refused(invalid.to_string()))?;
        let ingested =
            self.store.ingest(&batch, matches!(batch.name.origin, Origin::Run(_))).await?;
        let (service, instance) = (&batch.instance.service, &batch.instance.id);
        tracing::debug!(service, instance, sequence = batch.name.sequence, ?ingested, "batch");
        Ok(ingested)
    }
}
