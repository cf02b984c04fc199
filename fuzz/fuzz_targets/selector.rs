//! A selector ends in an error, or can be matched.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| heapgauge_server::fuzzing::selector(text));
