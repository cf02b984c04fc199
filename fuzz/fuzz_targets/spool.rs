//! A spool file ends in an error, or in a batch that a server accepts or refuses.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| heapgauge_delivery::fuzz_spool_file(bytes));
