//! The database schema of the heapgauge server.
