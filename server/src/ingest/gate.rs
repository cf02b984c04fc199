//! Lets batches into the server one whole message at a time, so that its memory stays bounded
//! however many agents send and however slow the database is.
//!
//! A message is read only once there is room for its bytes, and expanded only once it has a turn.
//! Both queues are first come, first served, and a stream has one message in them at most. So an
//! agent that floods gets no more turns than any other that has something to send.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use futures_util::{TryStreamExt, stream};
use heapgauge_model::limits;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::io::StreamReader;

/// The bytes, as they were sent, of all messages that have been let in.
const ROOM_BYTES: usize = 64 << 20;

/// How many batches are decoded and stored at once.
const TURNS: usize = 8;

/// How long a message may take to arrive once it has room.
const TRANSFER_TIME: Duration = Duration::from_secs(30);

/// A message that had to be awaited for this long was not lying in a buffer.
const AWAITED: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Gate {
    room: Arc<Semaphore>,
    turns: Arc<Semaphore>,
}

/// What one message holds until it is answered.
pub(super) struct Admission {
    /// When it began to arrive, unless it may have been held back.
    pub arrived: Option<SystemTime>,
    _permits: [OwnedSemaphorePermit; 2],
}

/// The admission of the message that a stream has just yielded.
#[derive(Clone, Default)]
pub(super) struct Admitted(Arc<Mutex<Option<Admission>>>);

impl Default for Gate {
    fn default() -> Self {
        let [room, turns] = [ROOM_BYTES, TURNS].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { room, turns }
    }
}

impl Admitted {
    pub(super) fn take(&self) -> Option<Admission> {
        self.replace(None)
    }

    fn replace(&self, admission: Option<Admission>) -> Option<Admission> {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), admission)
    }
}

pub(super) async fn admit(State(gate): State<Gate>, mut request: Request) -> Request {
    let admitted = Admitted::default();
    request.extensions_mut().insert(admitted.clone());
    request.map(|body| {
        let source = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        let reader = Reader { gate, source, admitted, first: true };
        Body::from_stream(stream::try_unfold(reader, |mut reader| async {
            io::Result::Ok(reader.next().await?.map(|message| (message, reader)))
        }))
    })
}

struct Reader<R> {
    gate: Gate,
    source: R,
    admitted: Admitted,
    first: bool,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    /// The next message with its gRPC header: a flag, and a length in four bytes.
    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        let (asked, mut message) = (Instant::now(), Vec::new());
        (&mut self.source).take(5).read_to_end(&mut message).await?;
        let fresh = std::mem::take(&mut self.first) || asked.elapsed() >= AWAITED;
        let arrived = fresh.then(SystemTime::now);
        let length = match message[..] {
            [] => return Ok(None),
            [_, a, b, c, d] => u32::from_be_bytes([a, b, c, d]),
            _ => u32::MAX,
        };
        if length as usize > limits::BATCH_BYTES {
            // The header is enough for the decoder to refuse it, and to name the limit.
            return Ok(Some(message.into()));
        }

        let room = self.gate.room.clone().acquire_many_owned(length).await;
        message.resize(5 + length as usize, 0);
        timeout(TRANSFER_TIME, self.source.read_exact(&mut message[5..])).await??;
        let turn = self.gate.turns.clone().acquire_owned().await;
        let _permits = [room.map_err(io::Error::other)?, turn.map_err(io::Error::other)?];
        self.admitted.replace(Some(Admission { arrived, _permits }));
        Ok(Some(message.into()))
    }
}
