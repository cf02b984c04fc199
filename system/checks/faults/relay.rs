//! A load balancer that sends each batch to either server, and writes down what became of it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::http;
use futures_util::stream::{self, BoxStream, StreamExt};
use heapgauge_model::{Loss, Records};
use heapgauge_proto::v1::ingest_service_client::IngestServiceClient;
use heapgauge_proto::v1::ingest_service_server::{IngestService, IngestServiceServer};
use heapgauge_proto::v1::{Outcome, SendRequest, SendResponse};
use heapgauge_system::eventually;
use rand::prelude::*;
use rand::rngs::SmallRng;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tonic::codec::CompressionEncoding;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status, Streaming};
use tower::ServiceExt;

/// What the relay has seen of one batch.
#[derive(Default)]
pub struct Entry {
    pub sent: Option<(SendRequest, Records)>,
    /// How often a server answered that it had stored the batch.
    pub stored: u32,
    pub repeats: u32,
    /// The loss that an agent reported, if it sent a notice that it had dropped the batch.
    pub noticed: Option<Loss>,
}

pub struct Relay {
    /// By instance and sequence number.
    pub ledger: Mutex<BTreeMap<String, BTreeMap<u32, Entry>>>,
    /// Turns every agent away.
    pub closed: AtomicBool,
    pub failures: AtomicU32,
    cuts: AtomicU32,
    servers: [(String, Channel, Notify); 2],
    runtime: Handle,
}

impl Relay {
    pub async fn start(servers: [String; 2]) -> (Arc<Self>, SocketAddr) {
        let servers = servers
            .map(|url| (url.clone(), Endpoint::new(url).unwrap().connect_lazy(), Notify::new()));
        let (ledger, closed, failures, cuts) = Default::default();
        let relay =
            Arc::new(Self { ledger, closed, failures, cuts, servers, runtime: Handle::current() });
        let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let address = incoming.local_addr().unwrap();
        let service = IngestServiceServer::new(Front(relay.clone()))
            .accept_compressed(CompressionEncoding::Zstd);
        tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));
        (relay, address)
    }

    /// Returns just as a batch is sent to this server, or after a timeout if no agent sends one.
    pub fn wait_for_a_batch_to(&self, server: usize) {
        let batch = self.servers[server].2.notified();
        let _ = self
            .runtime
            .block_on(async { tokio::time::timeout(Duration::from_secs(3), batch).await });
    }

    /// Ends so many streams between a commit and its acknowledgement.
    pub fn cut_acknowledgements(&self, count: u32) {
        self.cuts.store(count, Relaxed);
        eventually("they are cut", || (self.cuts.load(Relaxed) == 0).then_some(()));
    }

    /// Begins a large message, and never ends it.
    pub fn abandon_half_a_batch(&self, server: usize) {
        let (url, channel, _) = &self.servers[server];
        let beginning = stream::iter([Ok::<_, Infallible>(&b"\0\0\x3f\0\0 half"[..])]);
        let body = tonic::body::Body::new(Body::from_stream(beginning.chain(stream::pending())));
        let request = http::Request::post(format!("{url}/heapgauge.v1.IngestService/Send"));
        let call = channel
            .clone()
            .oneshot(request.header("content-type", "application/grpc").body(body).unwrap());
        self.runtime.spawn(async {
            axum::body::to_bytes(Body::new(call.await.ok()?.into_body()), 99).await.ok()
        });
    }

    /// Sends old batches again, each to both servers at once.
    pub fn replay(&self, random: &mut SmallRng) {
        let ledger = self.ledger.lock().unwrap();
        let sent =
            ledger.values().flat_map(BTreeMap::values).filter_map(|entry| entry.sent.as_ref());
        let requests = sent.map(|(request, _)| request.clone()).sample(random, 20);
        drop(ledger);
        for request in requests {
            let both =
                async { tokio::join!(self.forward(request.clone(), 0), self.forward(request, 1)) };
            let _ = self.runtime.block_on(both);
        }
    }

    /// Sends again each batch that was never answered and never reported as dropped. Without an
    /// answer, the audit could not know whether the batch should be in the database.
    pub fn settle(&self) {
        let ledger = self.ledger.lock().unwrap();
        let entries = ledger.values().flat_map(BTreeMap::values);
        let open =
            entries.filter(|entry| entry.stored + entry.repeats == 0 && entry.noticed.is_none());
        let requests: Vec<_> =
            open.filter_map(|entry| Some(entry.sent.as_ref()?.0.clone())).collect();
        drop(ledger);
        for request in requests {
            self.runtime.block_on(self.forward(request, 0)).unwrap();
        }
    }

    async fn forward(&self, request: SendRequest, server: usize) -> tonic::Result<SendResponse> {
        let batch = heapgauge_proto::decode(request.batch.clone().unwrap()).unwrap();
        let write = |sequence, change: &mut dyn FnMut(&mut Entry)| {
            let mut ledger = self.ledger.lock().unwrap();
            change(
                ledger.entry(batch.instance.id.clone()).or_default().entry(sequence).or_default(),
            );
        };
        let (first, is_notice) = (batch.name.sequence, batch.name.lost > 0);
        if is_notice {
            for (loss, sequence) in batch.records.losses.iter().zip(first..) {
                write(sequence, &mut |entry| entry.noticed = Some(*loss));
            }
        } else {
            let request = SendRequest { sent_ns: 0, ..request.clone() };
            write(first, &mut |entry| entry.sent = Some((request.clone(), batch.records.clone())));
        }

        let (_, channel, departure) = &self.servers[server];
        departure.notify_waiters();
        let answer = async {
            let answers =
                IngestServiceClient::new(channel.clone()).send(stream::iter([request])).await?;
            answers.into_inner().message().await?.ok_or(Status::unavailable("no answer"))
        };
        let answer = answer.await.inspect_err(|_| _ = self.failures.fetch_add(1, Relaxed))?;
        match answer.outcome() {
            Outcome::Stored | Outcome::Duplicate if is_notice => {}
            Outcome::Stored => write(first, &mut |entry| entry.stored += 1),
            Outcome::Duplicate => write(first, &mut |entry| entry.repeats += 1),
            _ => {
                eprintln!("a good batch was refused: {answer:?}");
                std::process::exit(1);
            }
        }
        Ok(answer)
    }

    async fn answer(self: Arc<Self>, request: SendRequest) -> tonic::Result<SendResponse> {
        if self.closed.load(Relaxed) {
            return Err(Status::unavailable("closed"));
        }
        let answer = self.forward(request, rand::random_range(0..2)).await?;
        match self.cuts.fetch_update(Relaxed, Relaxed, |cuts| cuts.checked_sub(1)) {
            Ok(_) => Err(Status::unavailable("cut")),
            Err(_) => Ok(answer),
        }
    }
}

struct Front(Arc<Relay>);

#[tonic::async_trait]
impl IngestService for Front {
    type SendStream = BoxStream<'static, tonic::Result<SendResponse>>;

    async fn send(
        &self,
        request: Request<Streaming<SendRequest>>,
    ) -> tonic::Result<Response<Self::SendStream>> {
        let relay = self.0.clone();
        // Each batch is forwarded in a task of its own, so that the server's answer reaches the
        // ledger even if the agent has died.
        let answer = move |request: tonic::Result<_>| {
            let relay = relay.clone();
            async { tokio::spawn(relay.answer(request?)).await.unwrap() }
        };
        Ok(Response::new(request.into_inner().then(answer).boxed()))
    }
}
