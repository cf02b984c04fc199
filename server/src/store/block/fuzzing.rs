//! Takes any bytes through every reader of blocks.

use super::{
    Level, Merged, Source, VERSION, decode_events, decode_first_locks, decode_profile,
    decode_readings, decode_stack,
};

pub(crate) fn fuzz_block(bytes: &[u8]) {
    let _ = decode_stack(bytes);
    // A fuzzer cannot guess its way through compression, so the bytes also stand for the columns.
    let packed = [vec![VERSION], zstd::bulk::compress(bytes, 1).expect("it is in memory")].concat();
    for (data, level) in [(bytes, Level::Minute), (&packed, Level::Minute), (&packed, Level::Hour)]
    {
        let _ = decode_first_locks(data, level.finer());
        let mut merged = Merged::new(level);
        Source::all().for_each(|source| drop(merged.add_block(source, 0, data)));
        for block in merged.into_blocks() {
            let read = match block.stream.0 {
                Source::Profile(_) => decode_profile(&block.data, level, block.start_ns).map(drop),
                Source::Timed(family) => {
                    decode_events(&block.data, family, block.start_ns).map(drop)
                }
                Source::Readings => decode_readings(&block.data, block.start_ns).map(drop),
            };
            read.expect("a roll-up can be read");
        }
    }
}
