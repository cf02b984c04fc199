//! Tests and benchmarks that drive the real heapgauge binaries.
