//! The binary formats of blocks and stacks, which the database stores as opaque bytes.
//!
//! Each value is a version byte followed by a protobuf message. In a block, the message is
//! compressed with zstd and its fields are columns: packed arrays with one entry for each record.

mod events;
mod first_locks;
#[cfg(feature = "fuzzing")]
pub(super) mod fuzzing;
mod lengths;
mod merge;
mod profile;
mod readings;
mod rounding;
mod stream;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::io::Write;

use foldhash::HashMap;
use heapgauge_model::Stack;
use prost::Message;
use prost::encoding::{decode_key, decode_varint};

pub(super) use self::events::decode_events;
use self::events::encode_events;
pub(crate) use self::events::{EventBlock, StoredEvent};
pub(super) use self::first_locks::decode_first_locks;
pub(crate) use self::lengths::{Bin, Lengths, middle_of};
pub(super) use self::merge::BlockBuilder;
pub(super) use self::profile::decode_profile;
pub(crate) use self::profile::{Profile, StoredAllocation, StoredExact};
use self::profile::{encode_profile, encode_totals};
pub(super) use self::readings::decode_readings;
use self::readings::encode_readings;
pub(crate) use self::readings::{Point, StoredReading};
pub(crate) use self::stream::{Cut, Dataset, Stream};
use super::{Id, Level, Result, StoreError};

/// Stands in for the id of a name or stack that a record never had, or that a roll-up has dropped.
pub(crate) const DROPPED: Id = 0;

const VERSION: u8 = 1;

/// The most that a block may decompress to. No batch or roll-up comes near this size, but without a
/// limit a damaged block could claim all memory.
const LARGEST_BLOCK: usize = 64 << 20;

/// An encoded block. It covers the slice, minute or hour that begins at `start_ns`.
pub(super) struct Block {
    pub stream: Stream,
    pub start_ns: i64,
    pub data: Vec<u8>,
}

#[derive(Message)]
pub(super) struct StoredStack {
    #[prost(sfixed64, repeated, tag = "1")]
    pub functions: Vec<Id>,
    #[prost(uint32, repeated, tag = "2")]
    pub lines: Vec<u32>,
    #[prost(bool, tag = "3")]
    pub truncated: bool,
}

pub(super) fn encode_stack(stack: &Stack) -> Vec<u8> {
    let frames = stack.frames().iter().map(|frame| (frame.function.id() as Id, frame.line));
    let (functions, lines) = frames.unzip();
    let stored = StoredStack { functions, lines, truncated: stack.is_truncated() };
    [&[VERSION][..], &stored.encode_to_vec()].concat()
}

pub(super) fn decode_stack(data: &[u8]) -> Result<StoredStack> {
    StoredStack::decode(after_version(data)?).map_err(StoreError::unreadable)
}

fn pack(columns: &impl Message) -> Vec<u8> {
    compress(&columns.encode_to_vec()).expect("columns are well formed, and written to memory")
}

fn compress(mut columns: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(vec![VERSION], 1)?;
    encoder.include_checksum(true)?;
    encoder.set_pledged_src_size(Some(columns.len() as u64))?;
    while !columns.is_empty() {
        let mut body = columns;
        decode_key(&mut body)?;
        let length = decode_varint(&mut body)? as usize;
        let column;
        (column, columns) = columns.split_at(columns.len() - body.len() + length);
        encoder.write_all(column)?;
        // Flushing ends zstd's own block, so each long column gets an entropy table fitted to its
        // values and compresses better.
        if length > 256 {
            encoder.flush()?;
        }
    }
    encoder.finish()
}

fn unpack<Columns: Message + Default>(data: &[u8]) -> Result<Columns> {
    thread_local! {
        /// The decompressor is reused, because creating one takes longer than reading a small
        /// block.
        static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
    }
    let frame = after_version(data)?;
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten().unwrap_or(u64::MAX);
    let room = size.min(LARGEST_BLOCK as u64) as usize;
    let columns = DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(frame, room));
    Columns::decode(&*columns.map_err(StoreError::unreadable)?).map_err(StoreError::unreadable)
}

fn after_version(data: &[u8]) -> Result<&[u8]> {
    match data.split_first() {
        Some((&VERSION, rest)) => Ok(rest),
        _ => Err(StoreError::unreadable("its format is not 1; upgrade this server")),
    }
}

fn inconsistent() -> StoreError {
    StoreError::unreadable("a block's columns do not agree")
}

/// Numbers ids in order of appearance, so that columns can hold small indexes instead of 64-bit
/// hashes.
#[derive(Default)]
struct Dictionary {
    ids: Vec<Id>,
    indexes: HashMap<Id, u32>,
}

impl Dictionary {
    fn index(&mut self, id: Id) -> u32 {
        *self.indexes.entry(id).or_insert_with(|| {
            self.ids.push(id);
            self.ids.len() as u32 - 1
        })
    }
}

/// The id that entry `row` of a column refers to.
fn look_up(dictionary: &[Id], column: &[u32], row: usize) -> Option<Id> {
    dictionary.get(*column.get(row)? as usize).copied()
}
