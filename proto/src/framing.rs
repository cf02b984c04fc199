//! gRPC's framing of the requests of `IngestService.Send`, for the agent and the server alike.
//!
//! Responses go through tonic's codecs. Requests cannot, because a tonic `Codec` only ever sees a
//! message that is whole and expanded:
//!
//! - tonic marks a message as compressed only if it did the compressing. The agent would have to
//!   expand each spooled batch, only for tonic to compress it again.
//! - tonic reserves a message's memory as soon as it has read the length, expands the message
//!   before the codec runs, and keeps both buffers until the stream ends. The server must first wait
//!   for room, or a few thousand agents could take gigabytes of its memory.

/// The field number of `SendRequest.batch`, for code that handles a batch without decoding it.
pub const BATCH_FIELD: u32 = 2;

/// What comes before each message on a gRPC stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefix {
    /// Whether the message is compressed, with the method that the `grpc-encoding` header names.
    pub is_compressed: bool,
    /// The length of the message as it is sent.
    pub length: u32,
}

impl Prefix {
    /// One byte for the flag, and four for the length in big-endian order.
    pub const BYTES: usize = 5;

    /// Reads a prefix from the stream's bytes.
    pub fn from_bytes([flag, length @ ..]: [u8; Self::BYTES]) -> Self {
        Self { is_compressed: flag != 0, length: u32::from_be_bytes(length) }
    }

    /// The bytes to write on the stream.
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let [a, b, c, d] = self.length.to_be_bytes();
        [self.is_compressed.into(), a, b, c, d]
    }
}
