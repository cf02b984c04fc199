//! Reads the blocks of a plan, earliest first and a page at a time.
//!
//! No statement stays open between two blocks, so the caller can look up their stacks as it goes,
//! and a query that is cancelled stops within a page.

use std::collections::VecDeque;

use heapgauge_model::Family;

use super::block::{self, Cut, Events, Profile, Source, StoredReading, Stream};
use super::plan::Piece;
use super::transaction::values;
use super::{Id, InstanceRow, Level, Result, Snapshot};

/// The blocks in a page: of those that can hold any number of stacks, and of the rest.
const LARGE_BLOCKS: i64 = 16;
const SMALL_BLOCKS: i64 = 512;

/// The blocks of one source that are still to be read.
pub(crate) struct Blocks {
    instance: [Id; 2],
    source: Source,
    levels: [Queue; 3],
}

/// One level's part of them.
#[derive(Default)]
struct Queue {
    pieces: VecDeque<Piece>,
    /// The start and id of the last block that was read from the first piece.
    read_until: Option<(i64, Id)>,
    page: VecDeque<(i64, Id, Vec<u8>)>,
}

/// A block that has been fetched, and not yet decoded.
pub(crate) struct Fetched {
    pub level: Level,
    pub start_ns: i64,
    data: Vec<u8>,
}

impl Blocks {
    pub(super) fn new(instance: &InstanceRow, source: Source, pieces: Vec<Piece>) -> Self {
        let mut levels = <[Queue; 3]>::default();
        pieces.into_iter().for_each(|piece| levels[piece.level as usize].pieces.push_back(piece));
        Self { instance: [instance.service_id, instance.instance_id], source, levels }
    }

    /// Leaves out the roll-ups that hold only sums.
    pub(crate) fn of_single_events(mut self) -> Self {
        let source = self.source;
        let has_singles = |piece: &Piece| {
            piece.level == Level::Slice || Stream(source, piece.cut).outlasts(piece.level)
        };
        self.levels.iter_mut().for_each(|queue| queue.pieces.retain(has_singles));
        self
    }

    pub(crate) async fn next(&mut self, snapshot: &mut Snapshot) -> Result<Option<Fetched>> {
        for queue in &mut self.levels {
            while queue.page.is_empty() && !queue.pieces.is_empty() {
                queue.fetch(snapshot, self.instance, self.source).await?;
            }
        }
        let queues = Level::ALL
            .into_iter()
            .zip(&mut self.levels)
            .filter(|(_, queue)| !queue.page.is_empty());
        // Of two that start together, the coarser holds the earlier batches.
        let Some((level, queue)) = queues.rev().min_by_key(|(_, queue)| queue.page[0].0) else {
            return Ok(None);
        };
        Ok(queue.page.pop_front().map(|(start_ns, _, data)| Fetched { level, start_ns, data }))
    }
}

impl Queue {
    async fn fetch(
        &mut self,
        snapshot: &mut Snapshot,
        [service_id, instance_id]: [Id; 2],
        source: Source,
    ) -> Result<()> {
        let Piece { level, cut, ref range, after } = self.pieces[0];
        let stream = Stream(source, cut).at(level);
        let most = match stream {
            Stream(Source::Profile(_) | Source::Timed(Family::Wait), Cut::Whole) => LARGE_BLOCKS,
            _ => SMALL_BLOCKS,
        };
        let select = "SELECT start_ns, block_id, data FROM blocks
                      WHERE service_id = $1 AND instance_id = $2 AND kind = $3 AND resolution_ms = $4
                      AND start_ns >= $5 AND start_ns < $6 AND block_id > $7
                      AND (start_ns > $5 OR block_id > $8) ORDER BY start_ns, block_id LIMIT $9";
        let (name, (start_ns, last_id)) =
            (stream.name(), self.read_until.unwrap_or((range.start, 0)));
        let values = values![
            service_id,
            instance_id,
            &name,
            level.ms(),
            start_ns,
            range.end,
            after,
            last_id,
            most
        ];
        self.page = snapshot.tx.fetch_all(select, &values).await?.into();
        self.read_until =
            self.page.get(most as usize - 1).map(|(start_ns, id, _)| (*start_ns, *id));
        if self.read_until.is_none() {
            self.pieces.pop_front();
        }
        Ok(())
    }
}

impl Fetched {
    pub(crate) fn profile(&self) -> Result<Profile> {
        block::decode_profile(&self.data, self.level, self.start_ns)
    }

    pub(crate) fn events(&self, family: Family) -> Result<Events> {
        block::decode_events(&self.data, family, self.start_ns)
    }

    pub(crate) fn readings(&self) -> Result<Vec<StoredReading>> {
        block::decode_readings(&self.data, self.start_ns)
    }
}
