//! A scenario file ends in an error that can be shown, or in a program that can be analysed.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| match heapgauge_runtime::Scenario::parse(text) {
    Ok(scenario) => drop(scenario.sites()),
    Err(error) => assert!(!error.to_string().is_empty()),
});
