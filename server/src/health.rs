//! What this process has done since it started. Everything else in `/metrics` comes from the store.

use std::sync::atomic::AtomicU64;

/// Counters of this server's own work. They guard no other data, so every access is relaxed.
#[derive(Debug, Default)]
pub(crate) struct Health {
    pub stored_batches: AtomicU64,
    pub duplicate_batches: AtomicU64,
    pub refused_batches: AtomicU64,
    pub unsupported_batches: AtomicU64,
    pub failed_batches: AtomicU64,
    /// The time spent on those batches.
    pub ingest_ns: AtomicU64,
    pub open_streams: AtomicU64,
    pub failed_sweeps: AtomicU64,
}
