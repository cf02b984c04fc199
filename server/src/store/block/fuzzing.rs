//! Takes any bytes through every reader of blocks.

use super::{Kind, Level, Merged, VERSION, decode_allocations, decode_locks, decode_stack};

pub(crate) fn fuzz_block(bytes: &[u8]) {
    let _ = decode_stack(bytes);
    // A fuzzer cannot guess its way through compression, so the bytes also stand for the columns.
    let packed = [vec![VERSION], zstd::bulk::compress(bytes, 1).expect("it is in memory")].concat();
    for (data, level) in [(bytes, Level::Minute), (&packed, Level::Minute), (&packed, Level::Hour)]
    {
        let mut merged = Merged::new(level);
        for kind in [Kind::Allocations, Kind::Locks] {
            let _ = merged.add(kind, 0, data);
        }
        for block in merged.into_blocks() {
            let read = match block.kind {
                Kind::Locks => decode_locks(&block.data, level).map(drop),
                _ => decode_allocations(&block.data, level).map(drop),
            };
            read.expect("a roll-up can be read");
        }
    }
}
