//! The heapgauge ingest protocol: its generated types, and their conversion to and from the model.
//!
//! [`encode`] cannot fail. [`decode`] checks each field of a batch, so that the code that stores
//! and queries batches need not check them again.

#![forbid(unsafe_code)]

mod decode;
mod encode;
pub mod framing;

pub use decode::{InvalidBatch, decode};
pub use encode::encode;

/// The messages and the service of the `heapgauge.v1` package.
#[allow(missing_docs, reason = "generated items are documented in the .proto files")]
pub mod v1 {
    tonic::include_proto!("heapgauge.v1");
}

/// The encoded descriptors of [`v1`], for gRPC reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
