//! The heapgauge server: ingest, storage, queries and the HTTP API, on one port.
//!
//! ```text
//! ingest (gRPC) -> store (SQL) -> query (answers as plain data) -> http, grafana, pprof
//! ```
//!
//! A server keeps no state but caches, so any number of them can share one Postgres database.

#![forbid(unsafe_code)]

mod access;
mod connections;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod grafana;
mod health;
mod http;
mod ingest;
mod local;
mod pprof;
mod query;
mod server;
mod store;
mod tls;
mod upload;

#[doc(hidden)]
pub use http::dashboard::{REPORT_SCRIPT, REPORT_STYLE};
#[doc(hidden)]
pub use local::{Local, Refusal};
#[doc(hidden)]
pub use query::answers;
pub use server::{Config, Server, StartError};
pub use store::{DatabaseUrl, Retention};
pub use tls::TlsFiles;
