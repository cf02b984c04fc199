//! Gives arbitrary bytes to every decoder of blocks, and checks that whatever a roll-up makes of
//! them can be decoded again.

use super::{
    BlockBuilder, Dataset, Level, VERSION, decode_events, decode_first_locks, decode_profile,
    decode_readings, decode_stack,
};

pub(crate) fn fuzz_block(bytes: &[u8]) {
    let _ = decode_stack(bytes);
    // A fuzzer almost never produces valid zstd data by chance, so it would never reach the column
    // decoders. The input is therefore also compressed here, and tried as a block's columns.
    let packed = [vec![VERSION], zstd::bulk::compress(bytes, 1).expect("it is in memory")].concat();
    for (data, level) in [(bytes, Level::Minute), (&packed, Level::Minute), (&packed, Level::Hour)]
    {
        let _ = decode_first_locks(data, level.finer());
        let mut builder = BlockBuilder::new(level);
        Dataset::all().for_each(|dataset| drop(builder.add_block(dataset, 0, data)));
        for block in builder.into_blocks() {
            let read = match block.stream.0 {
                Dataset::Profile(_) => decode_profile(&block.data, level, block.start_ns).map(drop),
                Dataset::Timed(family) => {
                    decode_events(&block.data, family, block.start_ns).map(drop)
                }
                Dataset::Readings => decode_readings(&block.data, block.start_ns).map(drop),
            };
            read.expect("a roll-up can be read");
        }
    }
}
