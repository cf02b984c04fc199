//! One suite for both databases: batches go in over gRPC, and answers come out over HTTP.
//!
//! It runs on SQLite, or on the Postgres server that `HEAPGAUGE_TEST_POSTGRES` names
//! (`postgres://USER@HOST:PORT`), where each test makes a database of its own.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as its body does")]

mod access;
mod allocations;
mod api;
mod batches;
mod budgets;
mod cpu;
mod diff;
mod drilldown;
mod durations;
mod edges;
mod events;
mod filters;
mod findings;
mod gauges;
mod gc_logs;
mod grafana;
mod guesses;
mod harness;
mod ingest;
mod instances;
mod kept_events;
mod live;
mod metrics;
mod origins;
mod overload;
mod rates;
mod reimport;
mod retention;
mod rollups;
mod schema;
mod series;
mod slow_growth;
mod summed_waits;
mod unrecorded;
