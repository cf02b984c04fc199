//! A block ends in an error, or can be rolled up and read again.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| heapgauge_server::fuzzing::block(bytes));
