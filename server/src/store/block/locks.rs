//! The block of the lock waits that began in one slice, minute or hour. Nothing in it is rounded.

use heapgauge_model::{LockKind, LockSum, LockWait, SLICE_NS};
use prost::Message;

use super::{
    Dictionary, Id, Level, Result, VERSION, WITH_SUMS, inconsistent, look_up, pack, unpack,
};

/// A [`LockWait`] or a [`LockSum`] with ids in place of its names and stack. In a roll-up it is
/// several of them that were alike, and whose longest waits were within 0.4% of each other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct StoredLock {
    pub kind: LockKind,
    /// When the longest began or, for waits that a roll-up has merged, the start of their block.
    pub start_ns: i64,
    /// The length of the slice, minute or hour that the waits are somewhere in. It is 0 if they
    /// ran from `start_ns`.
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

impl From<&LockSum> for StoredLock {
    fn from(sum: &LockSum) -> Self {
        let longest = Self::from(&sum.longest);
        let within_ns = within_slice(sum.count, longest.duration_ns);
        Self { within_ns, count: sum.count, sum_ns: sum.total_ns as i64, ..longest }
    }
}

impl StoredLock {
    /// When the longest ended.
    pub(crate) fn end_ns(&self) -> i64 {
        self.start_ns.saturating_add(self.duration_ns)
    }
}

/// Summed waits that outlast a slice mostly ran side by side, so they are put where the longest ran.
fn within_slice(count: u64, longest_ns: i64) -> i64 {
    if count > 1 && longest_ns < SLICE_NS { SLICE_NS } else { 0 }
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

    // Only in roll-ups, and in slices that have sums.
    #[prost(uint64, repeated, tag = "10")]
    count: Vec<u64>,
    #[prost(int64, repeated, tag = "11")]
    sum_ns: Vec<i64>,
    /// Only in roll-ups: whether it has kept its own start. Without this column, none has.
    #[prost(bool, repeated, tag = "12")]
    placed: Vec<bool>,
}

pub(crate) fn encode_locks(mut waits: Vec<StoredLock>, level: Level) -> Vec<u8> {
    waits.sort_by_key(|wait| wait.start_ns);
    let mut columns = Columns::default();
    let [mut stacks, mut names] = <[Dictionary; 2]>::default();
    let mut last_ns = 0;
    let has_sums = level == Level::Slice && waits.iter().any(|wait| wait.count > 1);
    for wait in waits {
        columns.kind.push(wait.kind as u64);
        columns.gap_ns.push(wait.start_ns - last_ns);
        columns.duration_ns.push(wait.duration_ns);
        columns.class.push(names.index(wait.class));
        columns.stack.push(stacks.index(wait.stack));
        columns.thread.push(names.index(wait.thread));
        columns.owner.push(wait.owner.map_or(0, |owner| names.index(owner) + 1));
        if level != Level::Slice || has_sums {
            columns.count.push(wait.count);
            columns.sum_ns.push(wait.sum_ns);
        }
        columns.placed.extend((level != Level::Slice).then_some(wait.within_ns == 0));
        last_ns = wait.start_ns;
    }
    let version = if has_sums { WITH_SUMS } else { VERSION };
    pack(version, &Columns { stack_ids: stacks.ids, name_ids: names.ids, ..columns })
}

/// The waits, earliest first.
pub(crate) fn decode_locks(data: &[u8], level: Level) -> Result<Vec<StoredLock>> {
    let columns: Columns = unpack(data)?;
    let mut start_ns = 0i64;
    let wait = |(row, &gap_ns): (usize, &i64)| {
        start_ns = start_ns.checked_add(gap_ns).filter(|ns| *ns >= 0)?;
        let owner = match columns.owner.get(row)?.checked_sub(1) {
            Some(index) => Some(*columns.name_ids.get(index as usize)?),
            None => None,
        };
        let duration_ns = *columns.duration_ns.get(row)?;
        let (count, sum_ns) = match level {
            Level::Slice if columns.count.is_empty() => (1, duration_ns),
            _ => (*columns.count.get(row)?, *columns.sum_ns.get(row)?),
        };
        let within_ns = match level {
            Level::Slice => within_slice(count, duration_ns),
            _ if columns.placed.get(row) == Some(&true) => 0,
            _ => level.ns(),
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
