//! The heapgauge server: ingest, storage, queries and the HTTP API.
