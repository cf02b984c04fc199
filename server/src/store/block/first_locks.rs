//! The block in which the first release stored lock waits. Such a block is read only once, to
//! convert it to the present format.

use heapgauge_model::{Family, TimedKind};
use prost::Message;

use super::{DROPPED, Id, Level, Result, StoredEvent, inconsistent, look_up, unpack};

#[derive(Message)]
struct Columns {
    #[prost(sfixed64, repeated, tag = "1")]
    stack_ids: Vec<Id>,
    #[prost(sfixed64, repeated, tag = "2")]
    name_ids: Vec<Id>,

    #[prost(uint64, repeated, tag = "3")]
    kind: Vec<u64>,
    /// The time from the previous wait's start to this one's. The first entry is an absolute time.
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
    /// The index of the owner's name plus one, or 0 if the wait has no owner.
    #[prost(uint32, repeated, tag = "9")]
    owner: Vec<u32>,

    // Only roll-ups have these two columns. There, one row stands for several waits whose durations
    // were within 0.4% of each other.
    #[prost(uint64, repeated, tag = "10")]
    count: Vec<u64>,
    #[prost(int64, repeated, tag = "11")]
    sum_ns: Vec<i64>,
}

pub(crate) fn decode_first_locks(data: &[u8], level: Level) -> Result<Vec<StoredEvent>> {
    let columns: Columns = unpack(data)?;
    let mut start_ns = 0i64;
    let wait = |(row, &gap_ns): (usize, &i64)| {
        start_ns = start_ns.checked_add(gap_ns).filter(|ns| *ns >= 0)?;
        let owner = match columns.owner.get(row)?.checked_sub(1) {
            Some(index) => *columns.name_ids.get(index as usize)?,
            None => DROPPED,
        };
        let duration_ns = *columns.duration_ns.get(row)?;
        let (count, sum_ns, within_ns) = match level {
            Level::Slice => (1, duration_ns, 0),
            _ => (*columns.count.get(row)?, *columns.sum_ns.get(row)?, level.ns()),
        };
        Some(StoredEvent {
            start_ns,
            kind: TimedKind::from_number(Family::Wait, *columns.kind.get(row)?)?,
            within_ns,
            count,
            sum_ns,
            duration_ns,
            least_ns: sum_ns.checked_div(i64::try_from(count).ok()?)?,
            name: look_up(&columns.name_ids, &columns.class, row)?,
            cause: DROPPED,
            thread: look_up(&columns.name_ids, &columns.thread, row)?,
            owner,
            stack: look_up(&columns.stack_ids, &columns.stack, row)?,
            cycle_id: None,
            time_to_safepoint_ns: None,
            memory_bytes: None,
            bins: [0; 2],
        })
    };
    columns.gap_ns.iter().enumerate().map(wait).collect::<Option<_>>().ok_or_else(inconsistent)
}
