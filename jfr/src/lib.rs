//! Reads Java Flight Recorder files into heapgauge events.
