//! The heapgauge ingest protocol.
