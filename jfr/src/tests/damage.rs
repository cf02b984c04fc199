//! Input that is not a recording, or not all of one.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::writer::{integers, record, string};
use super::*;

fn patched(offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut chunk = busy_chunk(START_NS);
    chunk[offset..offset + bytes.len()].copy_from_slice(bytes);
    chunk
}

/// A chunk whose metadata is `depth` elements, each inside the last.
fn nested_metadata(depth: usize) -> Vec<u8> {
    let elements = [[0, 0, 1].repeat(depth), vec![0, 0, 0]].concat();
    let mut chunk = Writer::new(START_NS).finish(SECOND);
    let offset = chunk.len() as u64;
    chunk.extend(record(&[integers(&[0, 0, 0, 1, 1]), string("root"), elements].concat()));
    let size = chunk.len() as u64;
    chunk[8..16].copy_from_slice(&size.to_be_bytes());
    chunk[24..32].copy_from_slice(&offset.to_be_bytes());
    chunk
}

#[test]
fn each_refusal_names_its_cause() {
    let good = busy_chunk(START_NS);
    let after_one = format!("chunk 2, at byte {}: ", good.len());
    let in_itself = Writer::with_change("start:long", "start:jdk.types.VirtualSpace").finish(1);
    for (bytes, chunks, expected) in [
        (Vec::new(), 0, "not a JFR recording: it is empty".to_owned()),
        (b"hello".to_vec(), 0, "not a JFR recording: it does not start with \"FLR\"".into()),
        (b"FLR\0\0\0\0\x09".to_vec(), 0, "JFR format 0.9, from Oracle JDK 7 or 8, is not".into()),
        (patched(4, &[0, 3]), 0, "JFR format 3.1 is not supported".into()),
        (good[..30].to_vec(), 0, "cut short: 30 of the header's 68 bytes are there".into()),
        (
            [&good[..], &good[..99]].concat(),
            1,
            after_one.clone() + "the recording is cut short: 99 of",
        ),
        (
            [&good[..], b"junk"].concat(),
            1,
            after_one + "damaged: what follows the last chunk is not",
        ),
        (patched(8, &[1]), 0, "the chunk's size in bytes is past the limit of 536870912".into()),
        (
            patched(24, &[0; 8]),
            0,
            "the process ended before it described this chunk's events".into(),
        ),
        (patched(56, &[0; 8]), 0, "the header's clock is impossible".into()),
        (patched(68, &[0]), 0, "a record's size is impossible".into()),
        (nested_metadata(100_000), 0, "the nesting of the metadata is past the limit of 32".into()),
        (in_itself, 0, "the nesting of a type is past the limit of 32".into()),
        (Writer::new(START_NS).pause(1 << 63, 0, 0).finish(1), 0, "time is impossible".into()),
    ] {
        let (batches, message) = import(&bytes);
        assert!(message.as_ref().is_some_and(|text| text.contains(&expected)), "{message:?}");
        assert_eq!(batches.len(), chunks, "{expected}");
    }
}

#[test]
fn a_killed_jvms_chunk_is_read_up_to_its_last_flush() {
    let mut killed = Writer::new(START_NS);
    killed.pause(1, 2, 1).flush(SECOND).pause(3, 4, 2);
    let never_flushed = Writer::new(START_NS).pause(1, 2, 1).bytes.clone();
    let bytes = [killed.bytes, never_flushed, busy_chunk(START_NS)].concat();
    let (batches, message) = import(&bytes);
    assert_eq!((batches.len(), message), (2, None));
    assert_eq!(batches[0].records.timed.len(), 1);
    assert_eq!(batches[1], import(&busy_chunk(START_NS)).0[0]);
}

#[test]
fn a_cut_anywhere_keeps_the_chunks_before_it() {
    let chunk = busy_chunk(START_NS);
    for length in 1..chunk.len() {
        let (batches, message) = import(&[&chunk[..], &chunk[..length]].concat());
        assert!(batches.len() == 1 && message.unwrap().contains("cut short"), "{length}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn damage_gives_an_error_or_batches_that_a_server_accepts(
        edits in prop::collection::vec(
            (any::<Index>(), prop_oneof![any::<u8>(), Just(0), Just(0xff)], 1..10usize),
            1..4,
        ),
    ) {
        static CHUNK: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| busy_chunk(START_NS));
        let mut chunk = CHUNK.clone();
        for (place, byte, run) in edits {
            let start = place.index(chunk.len());
            chunk.iter_mut().skip(start).take(run * run / 9 + 1).for_each(|old| *old = byte);
        }
        for batch in import(&chunk).0 {
            let decoded = heapgauge_proto::decode(heapgauge_proto::encode(&batch));
            prop_assert!(decoded.is_ok(), "{decoded:?}");
        }
    }
}
