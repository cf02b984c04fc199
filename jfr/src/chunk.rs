//! Decodes a chunk, all at once or a flush at a time.

use crate::error::{Result, damaged};
use crate::events::{EventTypes, Kind};
use crate::format::{CHECKPOINT_TYPE, Header, Input, Metadata, Pools, Values};

/// What is known of one chunk from the bytes that have been read so far.
#[derive(Debug, Default)]
pub(crate) struct Chunk {
    types: EventTypes,
    pools: Pools,
}

/// An allowed event, with what it takes to make sense of its values.
pub(crate) struct Event<'a> {
    pub kind: Kind,
    pub values: Values<'a>,
    pub header: &'a Header,
    pub types: &'a EventTypes,
    pub pools: &'a mut Pools,
    /// Where its record starts in the chunk.
    pub offset: u64,
}

impl Chunk {
    /// Reads `bytes`, which run from `offset` in the chunk up to the size in `header`, and passes
    /// on the allowed events. Everything before `offset` must have been read.
    pub fn read(
        &mut self,
        header: &Header,
        offset: u64,
        bytes: &[u8],
        mut on_event: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let at = |position: u64| Some(Input(bytes.get(position.checked_sub(offset)? as usize..)?));
        if let Some(input) = at(header.metadata_offset) {
            let metadata = Metadata::parse(input)?;
            self.pools.describe(&metadata)?;
            self.types = EventTypes::new(&metadata)?;
        }
        for body in checkpoints(header.checkpoint_offset, at)?.into_iter().rev() {
            self.pools.add(body)?;
        }
        let mut input = Input(bytes);
        while !input.0.is_empty() {
            let offset = offset + (bytes.len() - input.0.len()) as u64;
            let (type_id, mut body) = input.record()?;
            if let Some(&(kind, ref layout)) = self.types.get(type_id) {
                let (values, types) = (layout.read(&mut body)?, &self.types);
                on_event(Event { kind, values, header, types, pools: &mut self.pools, offset })?;
            }
        }
        Ok(())
    }
}

/// The bodies of the checkpoints that `at` can reach, newest first. Each points to the one before.
fn checkpoints<'a>(
    mut position: u64,
    at: impl Fn(u64) -> Option<Input<'a>>,
) -> Result<Vec<Input<'a>>> {
    let (mut bodies, mut end) = (Vec::new(), u64::MAX);
    while let Some(mut input) = at(position) {
        // Checkpoints may not overlap, so no byte is decoded twice.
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
