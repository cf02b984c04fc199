//! Decodes a chunk, all at once or a flush at a time.

use foldhash::HashMap;

use crate::error::{Result, damaged};
use crate::events::{EventTypes, Role, is_allowed};
use crate::format::{CHECKPOINT_TYPE, Header, Input, Metadata, Pools, Slots, Values};

/// The most events in one [`Overflows`]. A run of this length still fits the level 1 cache.
const RUN_EVENTS: usize = 128;

/// What is known of one chunk from the bytes that have been read so far.
#[derive(Debug, Default)]
pub(crate) struct Chunk {
    types: EventTypes,
    pools: Pools,
    skipped: HashMap<u64, u64>,
}

/// An event of a type on the allow-list in [`crate::events`], with what is needed to interpret it.
pub(crate) struct Event<'a> {
    pub role: Role,
    pub values: Values<'a>,
    pub header: &'a Header,
    pub types: &'a EventTypes,
    pub pools: &'a mut Pools,
}

/// A run of TLAB overflows that follow each other in a chunk. Looking up a whole run's sites in one
/// loop lets their cache misses overlap, instead of waiting for each in turn.
pub(crate) struct Overflows<'a> {
    /// Each event's time, thread, stack, class, size and TLAB size.
    pub events: &'a [Slots],
    pub header: &'a Header,
    pub types: &'a EventTypes,
    pub pools: &'a mut Pools,
}

pub(crate) enum Decoded<'a> {
    Event(Event<'a>),
    Overflows(Overflows<'a>),
}

/// Bytes of a chunk, from `offset` up to the size in its header.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub header: &'a Header,
    pub offset: u64,
    pub bytes: &'a [u8],
}

impl Chunk {
    /// Learns the types and constants in a part. Every part before it must have been learnt.
    pub fn learn(&mut self, part: Part) -> Result<()> {
        if let Some(metadata) = part.metadata()? {
            self.pools.describe(&metadata)?;
            self.types = EventTypes::new(&metadata)?;
        }
        let bodies = checkpoints(part.header.checkpoint_offset, |position| part.at(position))?;
        bodies.into_iter().rev().try_for_each(|body| self.pools.add(body))
    }

    /// Calls `take` with each allowed event or run of overflows, and the offset in the chunk at
    /// which it starts. Call [`Self::learn`] on the part first.
    pub fn read(
        &mut self,
        Part { header, offset, bytes }: Part,
        mut take: impl FnMut(Decoded, u64) -> Result<()>,
    ) -> Result<()> {
        let (mut input, mut run) = (Input(bytes), [Slots::default(); RUN_EVENTS]);
        let Self { types, pools, skipped } = self;
        while !input.0.is_empty() {
            let offset = offset + (bytes.len() - input.0.len()) as u64;
            let events = read_overflows(types, &mut input, &mut run)?;
            if !events.is_empty() {
                take(Decoded::Overflows(Overflows { events, header, types, pools }), offset)?;
                continue;
            }
            let (type_id, mut body) = input.record()?;
            if let Some(&(role, ref layout)) = types.get(type_id) {
                let values = layout.read(&mut body)?;
                take(Decoded::Event(Event { role, values, header, types, pools }), offset)?;
            } else if let Some(skipped) = skipped.get_mut(&type_id) {
                *skipped += 1;
            }
        }
        Ok(())
    }

    /// Makes [`Self::read`] count the events that it passes over, of the types in `metadata`.
    pub fn count_skipped(&mut self, metadata: &Metadata) {
        let events =
            metadata.types().filter(|&(id, name)| id > CHECKPOINT_TYPE && !is_allowed(name));
        self.skipped = events.map(|(id, _)| (id, 0)).collect();
    }

    /// How many events of this type were passed over.
    pub fn skipped(&self, type_id: u64) -> u64 {
        self.skipped.get(&type_id).copied().unwrap_or(0)
    }

    pub fn pools(&mut self) -> &mut Pools {
        &mut self.pools
    }

    pub fn is_from_async_profiler(&self) -> bool {
        self.types.from_async_profiler
    }

    pub fn has_virtual_threads(&self) -> bool {
        self.pools.has_virtual_threads()
    }
}

impl<'a> Part<'a> {
    /// The chunk's latest metadata, if it is in this part.
    pub fn metadata(self) -> Result<Option<Metadata<'a>>> {
        self.at(self.header.metadata_offset).map(Metadata::parse).transpose()
    }

    /// The tick count at which the latest checkpoint was written, which a JVM does as it flushes.
    pub fn checkpoint_ticks(self) -> Option<u64> {
        let (_, mut body) = self.at(self.header.checkpoint_offset)?.record().ok()?;
        body.integer().ok()
    }

    fn at(self, position: u64) -> Option<Input<'a>> {
        self.bytes.get(position.checked_sub(self.offset)? as usize..).map(Input)
    }
}

/// Reads records into `run` for as long as they are TLAB overflows.
fn read_overflows<'a>(
    types: &EventTypes,
    input: &mut Input,
    run: &'a mut [Slots],
) -> Result<&'a [Slots]> {
    let (mut rest, mut count) = (*input, 0);
    while count < run.len() && !rest.0.is_empty() {
        let mut after = rest;
        let (type_id, mut body) = after.record()?;
        let Some(layout) = types.overflow_layout(type_id) else { break };
        run[count] = Slots::default();
        layout.read_into(&mut body, &mut run[count])?;
        (rest, count) = (after, count + 1);
    }
    *input = rest;
    Ok(&run[..count])
}

/// The bodies of the checkpoints in the part that `at` reads, newest first. Each checkpoint holds
/// the distance to the one before it.
fn checkpoints<'a>(
    mut position: u64,
    at: impl Fn(u64) -> Option<Input<'a>>,
) -> Result<Vec<Input<'a>>> {
    let (mut bodies, mut end) = (Vec::new(), u64::MAX);
    while let Some(mut input) = at(position) {
        // Each checkpoint must end before the next begins. Otherwise a crafted chain of overlapping
        // ones could have the same bytes decoded over and over.
        input.0 = &input.0[..input.0.len().min((end - position) as usize)];
        let (CHECKPOINT_TYPE, body) = input.record()? else {
            return damaged("a checkpoint is not where it should be");
        };
        bodies.push(body);
        let mut fields = body;
        let [_start, _duration, step] = [fields.integer()?, fields.integer()?, fields.integer()?];
        match position.checked_add_signed(step as i64) {
            Some(previous) if previous < position => (end, position) = (position, previous),
            Some(_) if step == 0 => break,
            _ => return damaged("the checkpoints do not form a chain"),
        }
    }
    Ok(bodies)
}

impl Event<'_> {
    /// The time in the first field.
    #[inline]
    pub fn time_ns(&self) -> Result<i64> {
        let [ticks] = self.values.numbers();
        self.header.time_ns(ticks)
    }

    /// The start and duration in the first two fields.
    pub fn lasting(&self) -> Result<(i64, u64)> {
        let [start, duration] = self.values.numbers();
        self.header.lasting(start, duration)
    }

    pub fn text(&self, slot: usize) -> std::borrow::Cow<'_, str> {
        self.pools.text(&self.values, slot)
    }
}
