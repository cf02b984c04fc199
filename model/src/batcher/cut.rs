//! Cuts records into parts that fit a batch.
//!
//! Sizes here are upper bounds on the protobuf encoding. A test in the protocol crate checks that
//! real encodings stay within them.

use foldhash::HashSet;

use crate::{Family, Name, Records, Stack, limits};

/// A part is closed once it passes this size. The rest of the batch's limit is room for the record
/// that passed it, which is at worst a full stack of distinct names of the longest length, and for
/// the instance with its labels.
const PART_BYTES: usize = limits::BATCH_BYTES
    - limits::STACK_DEPTH * (limits::NAME_BYTES + NAME_OVERHEAD + FRAME_BYTES + INDEX_BYTES)
    - (limits::LABELS + 2 * limits::ATTRIBUTES + 8) * 2 * limits::NAME_BYTES;

const RECORD_BYTES: usize = 112;
const _: () = assert!(PART_BYTES / RECORD_BYTES < limits::RECORDS);
const NAME_OVERHEAD: usize = 4;
const FRAME_BYTES: usize = 12;
const INDEX_BYTES: usize = 3;
const _: () = assert!(PART_BYTES / NAME_OVERHEAD + 3 * limits::STACK_DEPTH < limits::ENTRIES);

/// Cuts `records` into one or more parts.
pub(super) fn into_parts(records: Records) -> Vec<Records> {
    let Records { spans, losses, timed, readings, exact, mut allocations } = records;
    let mut cutter = Cutter::default();
    for span in spans {
        cutter.room_for([], None).spans.push(span);
    }
    for loss in losses {
        cutter.room_for([], None).losses.push(loss);
    }
    for event in timed {
        let part = match event.kind.family() {
            Family::Runtime => cutter.room_in_full(event.names(), event.stack.as_ref()),
            Family::Wait => cutter.room_for(event.names(), event.stack.as_ref()),
        };
        part.timed.push(event);
    }
    for reading in readings {
        cutter.room_in_full(reading.names(), None).readings.push(reading);
    }
    for count in exact {
        cutter.room_for([&count.site, &count.class], None).exact.push(count);
    }
    // Every part must carry the stacks that it uses. Sorting keeps a slice's records of one stack
    // together, so that the stack is seldom repeated in two parts.
    allocations.sort_by_cached_key(|record| (record.slice_ns, record.stack.id()));
    for record in allocations {
        let part = cutter.room_for([&record.class, &record.thread], Some(&record.stack));
        part.allocations.push(record);
    }
    cutter.closed.push(cutter.open.records);
    cutter.closed
}

#[derive(Default)]
struct Cutter {
    closed: Vec<Records>,
    open: Part,
}

#[derive(Default)]
struct Part {
    records: Records,
    bytes: usize,
    names: HashSet<u64>,
    frames: HashSet<(u64, u32)>,
    stacks: HashSet<u64>,
}

impl Cutter {
    /// Like [`Self::room_for`], for runtime events and readings. The server stores their names in
    /// full with each record, so a name counts against the limit every time that it is used.
    fn room_in_full<'a>(
        &mut self,
        names: impl Iterator<Item = &'a Name>,
        stack: Option<&Stack>,
    ) -> &mut Records {
        self.room_for([], stack);
        self.open.bytes +=
            names.map(|name| name.as_str().len() + NAME_OVERHEAD + 2 * INDEX_BYTES).sum::<usize>();
        &mut self.open.records
    }

    /// Counts a record with these names and this stack against the open part, and returns that
    /// part. Starts a new part first if the open one is full.
    fn room_for<'a>(
        &mut self,
        names: impl IntoIterator<Item = &'a Name>,
        stack: Option<&Stack>,
    ) -> &mut Records {
        if self.open.bytes > PART_BYTES {
            self.closed.push(std::mem::take(&mut self.open).records);
        }
        let part = &mut self.open;
        part.bytes += RECORD_BYTES;
        for name in names {
            part.bytes += 2 * INDEX_BYTES;
            part.count_name(name);
        }
        if let Some(stack) = stack {
            part.count_stack(stack);
        }
        &mut part.records
    }
}

impl Part {
    fn count_name(&mut self, name: &Name) {
        if self.names.insert(name.id()) {
            self.bytes += name.as_str().len() + NAME_OVERHEAD;
        }
    }

    fn count_stack(&mut self, stack: &Stack) {
        if !self.stacks.insert(stack.id()) {
            return;
        }
        self.bytes += (stack.frames().len() + 3) * INDEX_BYTES;
        for frame in stack.frames() {
            if self.frames.insert((frame.function.id(), frame.line)) {
                self.bytes += FRAME_BYTES;
                self.count_name(&frame.function);
            }
        }
    }
}
