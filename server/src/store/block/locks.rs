//! The block of the lock waits that began in one slice, minute or hour. Nothing in it is rounded.

use heapgauge_model::{LockKind, LockWait};
use prost::Message;

use super::{Dictionary, Id, Level, Result, inconsistent, look_up, pack, unpack};

/// A [`LockWait`] with ids in place of its names and stack or, in a roll-up, several that were
/// alike and within 0.4% of each other in length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct StoredLock {
    pub kind: LockKind,
    pub start_ns: i64,
    /// They began within this time of `start_ns`. It is 0 outside a roll-up.
    pub within_ns: i64,
    pub count: u64,
    pub sum_ns: i64,
    /// That of the longest.
    pub duration_ns: i64,
    pub class: Id,
    pub stack: Id,
    pub thread: Id,
    pub owner: Option<Id>,
}

impl From<&LockWait> for StoredLock {
    fn from(wait: &LockWait) -> Self {
        Self {
            kind: wait.kind,
            start_ns: wait.start_ns,
            within_ns: 0,
            count: 1,
            sum_ns: wait.duration_ns as i64,
            duration_ns: wait.duration_ns as i64,
            class: wait.class.id() as Id,
            stack: wait.stack.id() as Id,
            thread: wait.thread.id() as Id,
            owner: wait.owner.as_ref().map(|owner| owner.id() as Id),
        }
    }
}

#[derive(Message)]
struct Columns {
    #[prost(sfixed64, repeated, tag = "1")]
    stack_ids: Vec<Id>,
    #[prost(sfixed64, repeated, tag = "2")]
    name_ids: Vec<Id>,

    #[prost(uint64, repeated, tag = "3")]
    kind: Vec<u64>,
    /// The time since the wait before began; for the first wait, its own time.
    #[prost(int64, repeated, tag = "4")]
    gap_ns: Vec<i64>,
    #[prost(int64, repeated, tag = "5")]
    duration_ns: Vec<i64>,
    #[prost(uint32, repeated, tag = "6")]
    class: Vec<u32>,
    #[prost(uint32, repeated, tag = "7")]
    stack: Vec<u32>,
    #[prost(uint32, repeated, tag = "8")]
    thread: Vec<u32>,
    /// One more than the index of the name, or 0 for none.
    #[prost(uint32, repeated, tag = "9")]
    owner: Vec<u32>,

    // Only in roll-ups.
    #[prost(uint64, repeated, tag = "10")]
    count: Vec<u64>,
    #[prost(int64, repeated, tag = "11")]
    sum_ns: Vec<i64>,
}

pub(crate) fn encode_locks(mut waits: Vec<StoredLock>, level: Level) -> Vec<u8> {
    waits.sort_by_key(|wait| wait.start_ns);
    let mut columns = Columns::default();
    let [mut stacks, mut names] = <[Dictionary; 2]>::default();
    let mut last_ns = 0;
    for wait in waits {
        columns.kind.push(wait.kind as u64);
        columns.gap_ns.push(wait.start_ns - last_ns);
        columns.duration_ns.push(wait.duration_ns);
        columns.class.push(names.index(wait.class));
        columns.stack.push(stacks.index(wait.stack));
        columns.thread.push(names.index(wait.thread));
        columns.owner.push(wait.owner.map_or(0, |owner| names.index(owner) + 1));
        if level != Level::Slice {
            columns.count.push(wait.count);
            columns.sum_ns.push(wait.sum_ns);
        }
        last_ns = wait.start_ns;
    }
    pack(&Columns { stack_ids: stacks.ids, name_ids: names.ids, ..columns })
}

/// The waits, earliest first.
pub(crate) fn decode_locks(data: &[u8], level: Level) -> Result<Vec<StoredLock>> {
    let columns: Columns = unpack(data)?;
    let mut start_ns = 0i64;
    let wait = |(row, &gap_ns): (usize, &i64)| {
        start_ns = start_ns.checked_add(gap_ns)?;
        let owner = match columns.owner.get(row)?.checked_sub(1) {
            Some(index) => Some(*columns.name_ids.get(index as usize)?),
            None => None,
        };
        let duration_ns = *columns.duration_ns.get(row)?;
        let (within_ns, count, sum_ns) = match level {
            Level::Slice => (0, 1, duration_ns),
            _ => (level.ns(), *columns.count.get(row)?, *columns.sum_ns.get(row)?),
        };
        Some(StoredLock {
            kind: LockKind::from_id(*columns.kind.get(row)?)?,
            start_ns,
            within_ns,
            count,
            sum_ns,
            duration_ns,
            class: look_up(&columns.name_ids, &columns.class, row)?,
            stack: look_up(&columns.stack_ids, &columns.stack, row)?,
            thread: look_up(&columns.name_ids, &columns.thread, row)?,
            owner,
        })
    };
    columns.gap_ns.iter().enumerate().map(wait).collect::<Option<_>>().ok_or_else(inconsistent)
}
