//! The block of the timed events of one family that began in one slice, minute or hour.

use heapgauge_model::{Family, Name, SLICE_NS, Summed, TimedEvent, TimedKind};
use prost::Message;

use super::lengths::{Bin, LAST_BIN, bin_of};
use super::{DROPPED, Dictionary, Id, Result, inconsistent, pack, unpack};

/// A [`TimedEvent`] with ids in place of its names and stack, or a *sum* that stands for several
/// similar events. A name or stack that the event lacks is [`DROPPED`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StoredEvent {
    /// When the event began. In a sum made by the source, when its longest event began; in a sum
    /// made by a roll-up, the start of the block.
    pub start_ns: i64,
    pub kind: TimedKind,
    /// If not 0, the exact times are lost: the events happened somewhere in the slice, minute or
    /// hour of this length that holds `start_ns`. If 0, they ran from `start_ns`.
    pub within_ns: i64,
    pub count: u64,
    pub sum_ns: i64,
    /// The duration of the event, or of the longest event in a sum.
    pub duration_ns: i64,
    /// The duration of the shortest event in a sum, or the mean duration if the shortest is
    /// unknown.
    pub least_ns: i64,
    pub name: Id,
    pub cause: Id,
    pub thread: Id,
    pub owner: Id,
    pub stack: Id,
    pub cycle_id: Option<i64>,
    /// In a sum, the longest time to safepoint of any of its events.
    pub time_to_safepoint_ns: Option<i64>,
    /// The bytes in use before and after the event. A sum holds the bytes that its events released,
    /// and 0, so that the difference is still the amount released.
    pub memory_bytes: Option<[i64; 2]>,
    /// The first index and the length of this sum's part of [`EventBlock::bins`]. If the length is
    /// 0, every event in the sum is taken to have the mean duration.
    pub bins: [u32; 2],
}

/// A decoded block of timed events, earliest first.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct EventBlock {
    pub events: Vec<StoredEvent>,
    pub bins: Vec<Bin>,
}

impl From<&TimedEvent> for StoredEvent {
    fn from(event: &TimedEvent) -> Self {
        let id = |name: &Option<Name>| name.as_ref().map_or(DROPPED, |name| name.id() as Id);
        let (Summed { count, total_ns }, duration_ns) = (event.sum(), event.duration_ns as i64);
        Self {
            start_ns: event.start_ns,
            kind: event.kind,
            // If the longest wait of a sum outlasts a slice, its waits mostly ran side by side.
            // Such a sum is placed where the longest wait ran, and is not spread over the slice in
            // which it began.
            within_ns: if count > 1 && duration_ns < SLICE_NS { SLICE_NS } else { 0 },
            count,
            sum_ns: total_ns as i64,
            duration_ns,
            least_ns: (total_ns / count.max(1)) as i64,
            name: event.name.id() as Id,
            cause: id(&event.cause),
            thread: id(&event.thread),
            owner: id(&event.owner),
            stack: event.stack.as_ref().map_or(DROPPED, |stack| stack.id() as Id),
            cycle_id: event.cycle_id.map(|id| id as i64),
            time_to_safepoint_ns: event.time_to_safepoint_ns.map(|ns| ns as i64),
            memory_bytes: event
                .memory
                .map(|bytes| [bytes.before_bytes as i64, bytes.after_bytes as i64]),
            bins: [0; 2],
        }
    }
}

impl StoredEvent {
    /// When the event ended, or the longest event in a sum.
    pub(crate) fn end_ns(&self) -> i64 {
        self.start_ns.saturating_add(self.duration_ns)
    }

    /// The memory that the event gave back. If memory use rose instead, this is 0.
    pub(crate) fn released_bytes(&self) -> Option<i64> {
        self.memory_bytes.map(|[before, after]| before.saturating_sub(after).max(0))
    }

    /// Visits a histogram of the durations of the events that this entry stands for. `bins` must be
    /// the bins of the block that the entry came from.
    #[inline]
    pub(crate) fn for_each_bin(&self, bins: &[Bin], mut visit: impl FnMut(Bin)) {
        match self.bins {
            [_, 0] if self.count == 1 => visit((bin_of(self.sum_ns), 1)),
            [_, 0] => visit((bin_of(self.sum_ns / self.count as i64), self.count)),
            [first, count] => {
                bins[first as usize..][..count as usize].iter().copied().for_each(visit)
            }
        }
    }
}

/// The stored form of an [`EventBlock`]. A column that would hold only zeros is left empty.
#[derive(Message)]
struct Columns {
    /// The dictionaries that the other columns index into. Index 0 means [`DROPPED`] and is not
    /// stored, so index 1 is the first entry.
    #[prost(sfixed64, repeated, tag = "1")]
    stack_ids: Vec<Id>,
    #[prost(sfixed64, repeated, tag = "2")]
    name_ids: Vec<Id>,

    /// The number of each event's kind within its family.
    #[prost(uint64, repeated, tag = "3")]
    kind: Vec<u64>,
    /// The time from the previous event's start to this one's. The first event counts from the
    /// start of the block.
    #[prost(uint64, repeated, tag = "4")]
    gap_ns: Vec<u64>,
    #[prost(uint64, repeated, tag = "5")]
    duration_ns: Vec<u64>,
    #[prost(uint64, repeated, tag = "6")]
    name: Vec<u64>,
    #[prost(uint64, repeated, tag = "7")]
    cause: Vec<u64>,
    #[prost(uint64, repeated, tag = "8")]
    thread: Vec<u64>,
    #[prost(uint64, repeated, tag = "9")]
    owner: Vec<u64>,
    #[prost(uint64, repeated, tag = "10")]
    stack: Vec<u64>,
    /// For each event, `HAS_*` bits that say which of the optional columns below have an entry for
    /// it.
    #[prost(uint64, repeated, tag = "11")]
    has: Vec<u64>,

    /// Each cycle id, as a difference from the previous entry of this column.
    #[prost(sint64, repeated, tag = "12")]
    cycle_id: Vec<i64>,
    #[prost(uint64, repeated, tag = "13")]
    time_to_safepoint_ns: Vec<u64>,
    /// Each size, as a difference from the previous entry of the same column.
    #[prost(sint64, repeated, tag = "14")]
    before_bytes: Vec<i64>,
    #[prost(sint64, repeated, tag = "15")]
    after_bytes: Vec<i64>,
    /// Five entries for each sum: `within_ns`, `count`, `sum_ns`, `least_ns`, and how many bins it has.
    #[prost(uint64, repeated, tag = "16")]
    sums: Vec<u64>,
    /// The bin numbers of each sum, each as a difference from the sum's previous bin.
    #[prost(uint32, repeated, tag = "17")]
    bin_steps: Vec<u32>,
    #[prost(uint64, repeated, tag = "18")]
    bin_counts: Vec<u64>,
}

const HAS_CYCLE: u64 = 1;
const HAS_TIME_TO_SAFEPOINT: u64 = 2;
const HAS_MEMORY: u64 = 4;
const HAS_SUM: u64 = 8;

impl Columns {
    /// The columns that have one entry for every event, and so may be left empty when all are zero.
    /// `kind` is not among them: it is always stored, because its length gives the number of
    /// events.
    fn of_every_event(&mut self) -> [&mut Vec<u64>; 8] {
        let Self { gap_ns, duration_ns, name, cause, thread, owner, stack, has, .. } = self;
        [gap_ns, duration_ns, name, cause, thread, owner, stack, has]
    }
}

pub(crate) fn encode_events(EventBlock { mut events, bins }: EventBlock, block_ns: i64) -> Vec<u8> {
    events.sort_unstable();
    let mut columns = Columns::default();
    let [mut stacks, mut names] = <[Dictionary; 2]>::default();
    let index =
        |ids: &mut Dictionary, id| if id == DROPPED { 0 } else { u64::from(ids.index(id)) + 1 };
    let difference =
        |last: &mut i64, value: i64| value.wrapping_sub(std::mem::replace(last, value));
    let (mut last_ns, mut last_cycle, mut last_bytes) = (block_ns, 0, [0; 2]);
    for event in events {
        let mut has = 0;
        if let Some(id) = event.cycle_id {
            has |= HAS_CYCLE;
            columns.cycle_id.push(difference(&mut last_cycle, id));
        }
        if let Some(ns) = event.time_to_safepoint_ns {
            has |= HAS_TIME_TO_SAFEPOINT;
            columns.time_to_safepoint_ns.push(ns as u64);
        }
        if let Some([before, after]) = event.memory_bytes {
            has |= HAS_MEMORY;
            columns.before_bytes.push(difference(&mut last_bytes[0], before));
            columns.after_bytes.push(difference(&mut last_bytes[1], after));
        }
        if event.count != 1 || event.within_ns != 0 {
            has |= HAS_SUM;
            let (own, mut last_bin) =
                (&bins[event.bins[0] as usize..][..event.bins[1] as usize], 0);
            let StoredEvent { within_ns, count, sum_ns, least_ns, .. } = event;
            columns.sums.extend([
                within_ns as u64,
                count,
                sum_ns as u64,
                least_ns as u64,
                own.len() as u64,
            ]);
            for &(bin, count) in own {
                columns.bin_steps.push((bin - std::mem::replace(&mut last_bin, bin)).into());
                columns.bin_counts.push(count);
            }
        }
        let [name, cause, thread, owner] =
            [event.name, event.cause, event.thread, event.owner].map(|id| index(&mut names, id));
        let [gap_ns, duration_ns] = [difference(&mut last_ns, event.start_ns), event.duration_ns];
        let stack = index(&mut stacks, event.stack);
        let row = [gap_ns as u64, duration_ns as u64, name, cause, thread, owner, stack, has];
        columns
            .of_every_event()
            .into_iter()
            .zip(row)
            .for_each(|(column, entry)| column.push(entry));
        columns.kind.push(event.kind.row().number.into());
    }
    let only_zeros = |column: &&mut Vec<u64>| column.iter().all(|entry| *entry == 0);
    columns.of_every_event().into_iter().filter(only_zeros).for_each(Vec::clear);
    pack(&Columns { stack_ids: stacks.ids, name_ids: names.ids, ..columns })
}

pub(crate) fn decode_events(data: &[u8], family: Family, block_ns: i64) -> Result<EventBlock> {
    events(unpack(data)?, family, block_ns).ok_or_else(inconsistent)
}

fn events(mut columns: Columns, family: Family, block_ns: i64) -> Option<EventBlock> {
    let rows = columns.kind.len();
    let (zeros, owned) = (vec![0; rows], columns.of_every_event().map(std::mem::take));
    let full = owned.each_ref().map(|column| if column.is_empty() { &zeros } else { column });
    if full.iter().any(|column| column.len() != rows) {
        return None;
    }
    let [gap_ns, duration_ns, name, cause, thread, owner, stack, has] =
        full.map(|column| &column[..rows]);
    let [names, stacks] =
        [&columns.name_ids, &columns.stack_ids].map(|ids| [&[DROPPED][..], ids].concat());
    let (mut cycle_ids, mut to_safepoint) =
        (columns.cycle_id.iter(), columns.time_to_safepoint_ns.iter());
    let mut memory = columns.before_bytes.iter().zip(&columns.after_bytes);
    let mut sums = columns.sums.as_chunks::<5>().0.iter();
    let mut stored_bins = columns.bin_steps.iter().zip(&columns.bin_counts);
    let signed = |value: u64| i64::try_from(value).ok();
    let add = |last: &mut i64, difference: &i64| {
        *last = last.wrapping_add(*difference);
        *last
    };

    let mut block = EventBlock {
        events: Vec::with_capacity(rows),
        bins: Vec::with_capacity(columns.bin_steps.len()),
    };
    let (mut start_ns, mut cycle_id, mut bytes) = (block_ns, 0, [0; 2]);
    for row in 0..rows {
        start_ns = start_ns.checked_add_unsigned(gap_ns[row])?;
        let duration_ns = signed(duration_ns[row])?;
        let mut event = StoredEvent {
            start_ns,
            kind: TimedKind::from_number(family, columns.kind[row])?,
            within_ns: 0,
            count: 1,
            sum_ns: duration_ns,
            duration_ns,
            least_ns: duration_ns,
            name: *names.get(name[row] as usize)?,
            cause: *names.get(cause[row] as usize)?,
            thread: *names.get(thread[row] as usize)?,
            owner: *names.get(owner[row] as usize)?,
            stack: *stacks.get(stack[row] as usize)?,
            cycle_id: None,
            time_to_safepoint_ns: None,
            memory_bytes: None,
            bins: [0; 2],
        };
        if has[row] & HAS_CYCLE != 0 {
            event.cycle_id = Some(add(&mut cycle_id, cycle_ids.next()?));
        }
        if has[row] & HAS_TIME_TO_SAFEPOINT != 0 {
            event.time_to_safepoint_ns = Some(signed(*to_safepoint.next()?)?);
        }
        if has[row] & HAS_MEMORY != 0 {
            let (before, after) = memory.next()?;
            event.memory_bytes = Some([add(&mut bytes[0], before), add(&mut bytes[1], after)]);
        }
        if has[row] & HAS_SUM != 0 {
            let &[within_ns, count, sum_ns, least_ns, bins] = sums.next()?;
            event.count = signed(count).filter(|count| *count > 0)? as u64;
            (event.within_ns, event.sum_ns) = (signed(within_ns)?, signed(sum_ns)?);
            event.least_ns = signed(least_ns)?;
            event.bins = [block.bins.len() as u32, bins.try_into().ok()?];
            let mut bin = 0u32;
            for _ in 0..bins {
                let (step, count) = stored_bins.next()?;
                bin = bin.checked_add(*step).filter(|bin| *bin <= LAST_BIN.into())?;
                block.bins.push((bin as u16, *count));
            }
        }
        block.events.push(event);
    }
    Some(block)
}
