//! Lets batches into the server one whole message at a time, so that its memory stays bounded
//! however many agents send and however slow the database is.
//!
//! A message passes two queues. It waits for *room*, a share of a byte budget, before its bytes are
//! read. It then waits for a *turn* before it is expanded, decoded and stored. Both queues are
//! first come, first served, and a stream has at most one message in them. So an agent that floods
//! gets no more turns than any other that has something to send.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::Request;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use heapgauge_model::limits::{BATCH_BYTES, ENTRIES};
use heapgauge_proto::framing::{BATCH_FIELD, Prefix};
use heapgauge_proto::v1::SendRequest;
use prost::Message;
use tokio::io::AsyncReadExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::io::StreamReader;
use tonic::Status;

use super::schema::{Schema, fields};
use crate::store::now_ns;

/// The bytes, as they were sent, of all messages that are arriving or await a turn.
const ROOM_BYTES: usize = 64 << 20;

/// How many batches are decoded and stored at once.
const TURNS: usize = 8;

/// How long a message may take to arrive once it has room.
const TRANSFER_TIME: Duration = Duration::from_secs(30);

/// If we had to wait this long for a message, it has only just arrived. One that is ready sooner
/// may have been queued behind a slow database, which would make the agent's clock look behind.
const SHORTEST_REAL_WAIT: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Gate {
    room: Arc<Semaphore>,
    turns: Arc<Semaphore>,
    schema: Arc<Schema>,
}

impl Default for Gate {
    fn default() -> Self {
        let [room, turns] = [ROOM_BYTES, TURNS].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { room, turns, schema: Arc::default() }
    }
}

pub(super) struct Admitted {
    pub request: SendRequest,
    /// The first field, kind or flag in the request that this server does not know.
    pub unknown: Option<String>,
    /// When the message began to arrive. `None` if it may have been queued, so that the time is
    /// unknown.
    pub arrived_ns: Option<i64>,
    /// The batch's turn, which must be held until the batch is stored.
    pub turn: OwnedSemaphorePermit,
}

/// The messages of one stream. [`heapgauge_proto::framing`] says why tonic does not read them.
pub(super) struct Messages {
    gate: Gate,
    stream: StreamReader<BoxStream<'static, io::Result<Bytes>>, Bytes>,
    expand: fn(&[u8]) -> io::Result<Vec<u8>>,
    first: bool,
}

impl Messages {
    pub(super) fn new(request: Request, gate: Gate) -> Result<Self, Status> {
        let expand = match request.headers().get("grpc-encoding").map(|name| name.as_bytes()) {
            None | Some(b"identity") => {
                |_: &[u8]| Err(io::Error::other("grpc-encoding is not set"))
            }
            Some(b"zstd") => |body: &[u8]| zstd::bulk::decompress(body, BATCH_BYTES),
            Some(b"gzip") => gunzip,
            Some(_) => return Err(Status::unimplemented("grpc-encoding must be zstd or gzip")),
        };
        let chunks = request.into_body().into_data_stream().map_err(io::Error::other).boxed();
        Ok(Self { gate, stream: StreamReader::new(chunks), expand, first: true })
    }

    pub(super) async fn next(&mut self) -> Result<Option<Admitted>, Status> {
        let asked = Instant::now();
        let mut prefix = [0; Prefix::BYTES];
        let arrived = self.stream.read(&mut prefix).await?;
        if arrived == 0 {
            return Ok(None);
        }
        let fresh = std::mem::take(&mut self.first) || asked.elapsed() >= SHORTEST_REAL_WAIT;
        let arrived_ns = fresh.then(now_ns);
        self.stream.read_exact(&mut prefix[arrived..]).await?;
        let Prefix { is_compressed, length } = Prefix::from_bytes(prefix);
        if length as usize > BATCH_BYTES {
            let limit = format!("the message has {length} bytes; the limit is {BATCH_BYTES}");
            return Err(Status::out_of_range(limit));
        }

        let _room = self.gate.room.acquire_many(length).await;
        let mut body = vec![0; length as usize];
        let slow = |_| Status::deadline_exceeded(format!("a message may take {TRANSFER_TIME:?}"));
        timeout(TRANSFER_TIME, self.stream.read_exact(&mut body)).await.map_err(slow)??;

        let turn = self.gate.turns.clone().acquire_owned().await.expect("the gate never closes");
        if is_compressed {
            body = (self.expand)(&body).map_err(|cause| {
                let limit = format!("the limit of {BATCH_BYTES} bytes");
                Status::out_of_range(format!("cannot expand the message within {limit}: {cause}"))
            })?;
        }
        if entries(&body) > ENTRIES {
            let limit = format!("the limit of {ENTRIES} names, frames, stacks and records");
            return Err(Status::out_of_range(format!("the batch is past {limit}")));
        }
        let request = SendRequest::decode(&*body);
        let request = request.map_err(|cause| Status::invalid_argument(cause.to_string()))?;
        let unknown = self.gate.schema.first_unknown(&body);
        Ok(Some(Admitted { request, unknown, arrived_ns, turn }))
    }
}

/// Counts the fields of a request's batch without decoding them. An empty record takes two bytes on
/// the wire and over a hundred once decoded, so a 4 MiB message could otherwise take hundreds of
/// MiB.
fn entries(request: &[u8]) -> usize {
    let batches = fields(request).filter(|(tag, _)| *tag == BATCH_FIELD);
    batches.map(|(_, batch)| fields(batch).count()).sum()
}

fn gunzip(body: &[u8]) -> io::Result<Vec<u8>> {
    let mut expanded = Vec::new();
    flate2::read::MultiGzDecoder::new(body)
        .take(BATCH_BYTES as u64 + 1)
        .read_to_end(&mut expanded)?;
    if expanded.len() > BATCH_BYTES { Err(io::Error::other("it is larger")) } else { Ok(expanded) }
}
