//! The heapgauge agent: records a runtime and delivers its events exactly once.
