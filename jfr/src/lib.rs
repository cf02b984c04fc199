//! Reads Java Flight Recorder data into heapgauge's events.
//!
//! [`Import`] reads a finished recording, and [`Tail`] follows the repository of a running JVM.
//! Both decode by each chunk's own metadata, and only the event types on an allow-list. Memory
//! follows the size of one chunk, and no input makes them panic.

#![forbid(unsafe_code)]

mod chunk;
mod error;
mod events;
mod format;
mod import;
mod names;
mod tail;
#[cfg(test)]
mod tests;
mod thread_dump;
mod translator;

pub use error::Error;
pub use import::{Import, Inventory};
pub use names::{VIRTUAL_THREADS, class as class_name};
pub use tail::{Position, Tail, Volume, is_finished_chunk};
pub use thread_dump::read_thread_dump;
pub use translator::Detail;

/// The largest chunk that is read. A JVM starts a new one at 12 MiB, async-profiler at 100 MiB.
pub const CHUNK_BYTES: u64 = 512 << 20;
