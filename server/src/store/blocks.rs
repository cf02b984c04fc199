//! Writes and deletes blocks, and reads a range of time from the coarsest that answer it.

use std::ops::{ControlFlow, Range};
use std::slice;

use heapgauge_model::LockKind;

use super::block::{self, Block, Kind};
use super::hours::{Hour, Piece};
use super::read::MORE;
use super::transaction::{Transaction, values};
use super::{Id, InstanceRow, Level, Result, Snapshot, StoredAllocation, StoredExact, StoredLock};

/// What a reader must be able to tell apart. The less it needs, the less there is to read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Needs {
    /// Times, as finely as this level does.
    pub level: Level,
    /// Allocations, as this kind does.
    pub kind: Kind,
}

pub(super) async fn insert(
    tx: &mut Transaction,
    [service_id, instance_id]: [Id; 2],
    level: Level,
    block_id: Id,
    blocks: &[Block],
) -> Result<()> {
    let insert = "INSERT INTO blocks
                  (service_id, instance_id, kind, resolution_ms, start_ns, block_id, data)";
    let rows = blocks.iter().map(|Block { kind, start_ns, data }| {
        values![service_id, instance_id, kind.as_str(), level.ms(), *start_ns, block_id, &**data]
    });
    tx.insert(insert, &rows.collect::<Vec<_>>()).await.map(drop)
}

/// Deletes an hour's blocks of one level, up to and including those of batch `last`.
pub(super) async fn delete(
    tx: &mut Transaction,
    hour: &Hour,
    level: Level,
    last: Id,
) -> Result<()> {
    let delete = "DELETE FROM blocks WHERE service_id = $1 AND instance_id = $2 AND kind = $3
                  AND resolution_ms = $4 AND start_ns >= $5 AND start_ns < $6 AND block_id <= $7";
    let (Hour { service_id, instance_id, .. }, Range { start, end }) = (*hour, hour.range());
    // Naming the kind lets the database go straight to the hour.
    for kind in Kind::ALL.map(Kind::as_str) {
        let values = values![service_id, instance_id, kind, level.ms(), start, end, last];
        tx.execute(delete, &values).await?;
    }
    Ok(())
}

impl Snapshot {
    /// Visits the time, records and true counts of the blocks that make up the range, in no order.
    pub(crate) async fn for_each_slice(
        &mut self,
        instance: &InstanceRow,
        range: &Range<i64>,
        needs: Needs,
        mut visit: impl FnMut(Range<i64>, &[StoredAllocation], &[StoredExact]),
    ) -> Result<()> {
        for piece in self.plan(instance, slice::from_ref(range), needs.level).await? {
            let level = piece.level;
            let block = |start_ns, _, data: &[u8]| {
                let (records, exact) = block::decode_allocations(data, level)?;
                visit(start_ns..start_ns + level.ns(), &records, &exact);
                MORE
            };
            self.for_each_block(instance, needs.kind.at(level), &piece, block).await?;
        }
        Ok(())
    }

    /// Visits the lock waits of these kinds that may overlap the range, alone or rolled up to
    /// `level`, in no order.
    pub(crate) async fn for_each_lock(
        &mut self,
        instance: &InstanceRow,
        kinds: &[LockKind],
        range: &Range<i64>,
        level: Level,
        mut visit: impl FnMut(&StoredLock),
    ) -> Result<()> {
        let before = look_back(instance, kinds, range)..Level::Slice.start_of(range.start);
        for piece in self.plan(instance, &[before, range.clone()], level).await? {
            let block = |_, _, data: &[u8]| {
                let waits = block::decode_locks(data, piece.level)?;
                waits.iter().filter(|wait| kinds.contains(&wait.kind)).for_each(&mut visit);
                MORE
            };
            self.for_each_block(instance, Kind::Locks, &piece, block).await?;
        }
        Ok(())
    }

    /// Visits the waits of these kinds that overlap the range and are not only in roll-ups, each
    /// with an id, earliest slice first. A sum goes by the longest of its waits.
    pub(crate) async fn for_each_single_lock(
        &mut self,
        instance: &InstanceRow,
        kinds: &[LockKind],
        range: &Range<i64>,
        mut visit: impl FnMut(Id, &StoredLock) -> ControlFlow<()>,
    ) -> Result<()> {
        let level = Level::Slice;
        let is_wanted = |wait: &StoredLock| {
            let reaches = wait.start_ns < range.start && wait.end_ns() > range.start;
            kinds.contains(&wait.kind) && (reaches || range.contains(&wait.start_ns))
        };
        let block = |_, block_id: Id, data: &[u8]| {
            let first_id = instance.instance_id.wrapping_add(block_id << 16);
            let waits = block::decode_locks(data, level)?;
            let mut waits = waits.iter().zip(0..).filter(|(wait, _)| is_wanted(wait));
            Ok(waits.try_for_each(|(wait, index)| visit(first_id.wrapping_add(index), wait)))
        };
        let piece = Piece { level, range: look_back(instance, kinds, range)..range.end, after: 0 };
        self.for_each_block(instance, Kind::Locks, &piece, block).await
    }

    /// The blocks of some ranges, which follow each other. No block is used for two of them.
    async fn plan(
        &mut self,
        instance: &InstanceRow,
        ranges: &[Range<i64>],
        coarsest: Level,
    ) -> Result<Vec<Piece>> {
        let select = "SELECT * FROM hours WHERE service_id = $1 AND instance_id = $2
                      AND hour_ns >= $3 AND hour_ns < $4 ORDER BY hour_ns";
        let (from, to) = (Level::Hour.start_of(ranges[0].start), ranges[ranges.len() - 1].end);
        let values = values![instance.service_id, instance.instance_id, from, to];
        let mut pieces = Vec::new();
        let hour = |hour: Hour| {
            ranges.iter().for_each(|range| hour.plan(range.clone(), coarsest, &mut pieces));
            MORE
        };
        self.tx.for_each(select, &values, hour).await?;
        Ok(pieces)
    }

    async fn for_each_block(
        &mut self,
        instance: &InstanceRow,
        kind: Kind,
        Piece { level, range, after }: &Piece,
        mut visit: impl FnMut(i64, Id, &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let select = "SELECT start_ns, block_id, data FROM blocks
                      WHERE service_id = $1 AND instance_id = $2 AND kind = $3 AND resolution_ms = $4
                      AND start_ns >= $5 AND start_ns < $6 AND block_id > $7
                      ORDER BY start_ns, block_id";
        let InstanceRow { service_id, instance_id, .. } = *instance;
        let (kind, ms) = (kind.as_str(), level.ms());
        let values = values![service_id, instance_id, kind, ms, range.start, range.end, *after];
        let row = |(start_ns, id, data): (i64, Id, Vec<u8>)| visit(start_ns, id, &data);
        self.tx.for_each(select, &values, row).await
    }
}

/// The earliest slice in which a wait that reaches into the range can have begun.
fn look_back(instance: &InstanceRow, kinds: &[LockKind], range: &Range<i64>) -> i64 {
    let longest_ns = instance.longest.of(kinds.iter().map(|kind| kind.as_str()));
    Level::Slice.start_of(range.start - longest_ns)
}
