//! A recording ends in an error, or in batches that a server accepts.

#![no_main]

libfuzzer_sys::fuzz_target!(|recording: &[u8]| {
    let import = heapgauge_jfr::Import::new(recording, "fuzz".into(), Default::default());
    for batch in import.flatten().flatten() {
        heapgauge_proto::decode(heapgauge_proto::encode(&batch)).expect("the batch is valid");
    }
});
