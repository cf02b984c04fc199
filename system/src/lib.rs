//! Drives the real heapgauge binaries, for the tests and benchmarks in this crate.
//!
//! The binaries are the ones beside the running test: `cargo test` in the workspace's root builds
//! them, and so does `cargo build`. Everything here panics with what it saw when something is
//! wrong.

#![forbid(unsafe_code)]

mod clock;
mod database;
pub mod findings;
pub mod jvm;
pub mod probe;
mod process;
mod server;

pub use clock::FakeClock;
pub use database::{execute, rows};
pub use process::{
    Finished, Running, binary, eventually, isolated, public_recording, run, source, tool,
};
pub use server::{Server, http_get, http_post};
