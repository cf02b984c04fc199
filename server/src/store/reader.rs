//! Reads the blocks of a plan, earliest first and a page at a time.
//!
//! No statement stays open between two blocks, so the caller can look up their stacks as it goes,
//! and a query that is cancelled stops within a page.

use std::collections::VecDeque;

use heapgauge_model::Family;

use super::block::{self, Cut, Dataset, EventBlock, Profile, StoredReading, Stream};
use super::plan::BlockRange;
use super::transaction::values;
use super::{Id, InstanceRow, Level, Result, Snapshot};

/// How many blocks one statement fetches. The first limit is for streams whose blocks can hold any
/// number of stacks, and so be large. The second is for all others.
const LARGE_BLOCKS: i64 = 16;
const SMALL_BLOCKS: i64 = 512;

/// Reads the planned blocks of one dataset of one instance, merging the three levels in order of
/// time.
pub(crate) struct BlockReader {
    instance: [Id; 2],
    dataset: Dataset,
    levels: [LevelQueue; 3],
}

/// The blocks of one level that are still to be read.
#[derive(Default)]
struct LevelQueue {
    block_ranges: VecDeque<BlockRange>,
    /// The start and id of the last block fetched from the first of `block_ranges`. The next page
    /// begins after it.
    read_until: Option<(i64, Id)>,
    page: VecDeque<(i64, Id, Vec<u8>)>,
}

/// A block that has been fetched, and not yet decoded.
pub(crate) struct FetchedBlock {
    pub level: Level,
    pub start_ns: i64,
    data: Vec<u8>,
}

impl BlockReader {
    pub(super) fn new(
        instance: &InstanceRow,
        dataset: Dataset,
        block_ranges: Vec<BlockRange>,
    ) -> Self {
        let mut levels = <[LevelQueue; 3]>::default();
        block_ranges.into_iter().for_each(|block_range| {
            levels[block_range.level as usize].block_ranges.push_back(block_range)
        });
        Self { instance: [instance.service_id, instance.instance_id], dataset, levels }
    }

    /// Drops the roll-ups that hold only sums from the plan, and keeps the blocks that hold single
    /// events.
    pub(crate) fn of_single_events(mut self) -> Self {
        let dataset = self.dataset;
        let has_singles = |block_range: &BlockRange| {
            block_range.level == Level::Slice
                || Stream(dataset, block_range.cut).outlasts(block_range.level)
        };
        self.levels.iter_mut().for_each(|queue| queue.block_ranges.retain(has_singles));
        self
    }

    pub(crate) async fn next(&mut self, snapshot: &mut Snapshot) -> Result<Option<FetchedBlock>> {
        for queue in &mut self.levels {
            while queue.page.is_empty() && !queue.block_ranges.is_empty() {
                queue.fetch(snapshot, self.instance, self.dataset).await?;
            }
        }
        let queues = Level::ALL
            .into_iter()
            .zip(&mut self.levels)
            .filter(|(_, queue)| !queue.page.is_empty());
        // If blocks of two levels start together, the coarser comes first, because it holds the
        // earlier batches.
        let Some((level, queue)) = queues.rev().min_by_key(|(_, queue)| queue.page[0].0) else {
            return Ok(None);
        };
        Ok(queue.page.pop_front().map(|(start_ns, _, data)| FetchedBlock { level, start_ns, data }))
    }
}

impl LevelQueue {
    async fn fetch(
        &mut self,
        snapshot: &mut Snapshot,
        [service_id, instance_id]: [Id; 2],
        dataset: Dataset,
    ) -> Result<()> {
        let BlockRange { level, cut, ref range, after } = self.block_ranges[0];
        let stream = Stream(dataset, cut).at(level);
        let most = match stream {
            Stream(Dataset::Profile(_) | Dataset::Timed(Family::Wait), Cut::Whole) => LARGE_BLOCKS,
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
            self.block_ranges.pop_front();
        }
        Ok(())
    }
}

impl FetchedBlock {
    pub(crate) fn profile(&self) -> Result<Profile> {
        block::decode_profile(&self.data, self.level, self.start_ns)
    }

    pub(crate) fn events(&self, family: Family) -> Result<EventBlock> {
        block::decode_events(&self.data, family, self.start_ns)
    }

    pub(crate) fn readings(&self) -> Result<Vec<StoredReading>> {
        block::decode_readings(&self.data, self.start_ns)
    }
}
