//! Any text is no GC log, or gives batches that a server accepts.

#![no_main]

use heapgauge_gclog::{Import, LogFile, Survey};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let Some(survey) = Survey::of(text).expect("memory can be read") else { return };
    let modified_ns = 1_800_000_000_000_000_000;
    let file = LogFile { name: "gc.log".into(), survey, modified_ns, has_own_time: true, text };
    for batch in Import::new(vec![file], "fuzz".into(), Default::default(), None) {
        let batch = heapgauge_proto::encode(&batch.expect("memory can be read"));
        heapgauge_proto::decode(batch).expect("the batch is valid");
    }
});
