//! The formats of the values that SQL cannot look into.
//!
//! Each is a version byte and a protobuf message. In a block, the message is compressed with zstd
//! and its fields are columns: packed arrays with one entry for each record.

mod allocations;
#[cfg(feature = "fuzzing")]
pub(super) mod fuzzing;
mod locks;
mod merge;
mod rounding;
#[cfg(test)]
mod tests;

use std::io::{Read, Write};

use foldhash::HashMap;
use heapgauge_model::Stack;
use prost::Message;
use prost::encoding::{decode_key, decode_varint};

pub(crate) use self::allocations::{StoredAllocation, StoredExact};
pub(super) use self::allocations::{decode_allocations, encode_allocations};
pub(crate) use self::locks::StoredLock;
pub(super) use self::locks::{decode_locks, encode_locks};
pub(super) use self::merge::Merged;
use super::{Id, Level, Result, StoreError};

/// What a block holds. A roll-up keeps stacks and threads apart, since no answer crosses them and
/// their pairs are nearly as many as the samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Allocations by stack, class and size and, in a slice, by thread.
    Allocations,
    /// A minute's allocations by thread and size.
    Threads,
    /// A roll-up's allocations by size alone, so that a long timeline reads little.
    Totals,
    Locks,
}

impl Kind {
    pub(super) const ALL: [Self; 4] = [Self::Allocations, Self::Threads, Self::Totals, Self::Locks];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Allocations => "allocations",
            Self::Threads => "threads",
            Self::Totals => "totals",
            Self::Locks => "locks",
        }
    }

    /// The kind that stands for this one at a level that does not have it.
    pub(super) fn at(self, level: Level) -> Self {
        match (self, level) {
            (Self::Threads | Self::Totals, Level::Slice) => Self::Allocations,
            (Self::Threads, Level::Hour) => Self::Totals,
            _ => self,
        }
    }
}

/// Stands in for the id of a name or stack that a roll-up has dropped.
pub(crate) const DROPPED: Id = 0;

const VERSION: u8 = 1;

/// The version of a slice with sums of lock waits. A reader of the first would count each as one.
const WITH_SUMS: u8 = 2;

/// No batch or roll-up makes a block near this size; it only stops a damaged one from taking all memory.
const LARGEST_BLOCK: u64 = 64 << 20;

/// An encoded block, which covers one step of its level from `start_ns`.
pub(super) struct Block {
    pub kind: Kind,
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

fn pack(version: u8, columns: &impl Message) -> Vec<u8> {
    compress(version, &columns.encode_to_vec())
        .expect("columns are well formed, and written to memory")
}

fn compress(version: u8, mut columns: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(vec![version], 1)?;
    encoder.include_checksum(true)?;
    encoder.set_pledged_src_size(Some(columns.len() as u64))?;
    while !columns.is_empty() {
        let mut body = columns;
        decode_key(&mut body)?;
        let length = decode_varint(&mut body)? as usize;
        let column;
        (column, columns) = columns.split_at(columns.len() - body.len() + length);
        encoder.write_all(column)?;
        // Ending the zstd block here gives each column an entropy table of its own.
        if length > 256 {
            encoder.flush()?;
        }
    }
    encoder.finish()
}

fn unpack<Columns: Message + Default>(data: &[u8]) -> Result<Columns> {
    let mut columns = Vec::new();
    zstd::Decoder::with_buffer(after_version(data)?)
        .and_then(|decoder| decoder.take(LARGEST_BLOCK).read_to_end(&mut columns))
        .map_err(StoreError::unreadable)?;
    Columns::decode(&*columns).map_err(StoreError::unreadable)
}

fn after_version(data: &[u8]) -> Result<&[u8]> {
    match data.split_first() {
        Some((&(VERSION | WITH_SUMS), rest)) => Ok(rest),
        _ => Err(StoreError::unreadable("its format is not 1 or 2; upgrade this server")),
    }
}

fn inconsistent() -> StoreError {
    StoreError::unreadable("a block's columns do not agree")
}

/// Numbers ids in order of appearance, so that columns hold small indexes and not hashes.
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
