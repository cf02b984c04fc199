//! Slots outside the heap, for global and weak handles.

use std::sync::Arc;

use super::reference::{Object, Slot};
use crate::sync::{AtomicU64, Mutex};

const CHUNK_SLOTS: usize = 256;

type Chunk = Arc<[AtomicU64; CHUNK_SLOTS]>;

/// Slots never move, so they are read and healed without the lock. A free slot holds null.
#[derive(Default)]
pub(crate) struct SlotTable(Mutex<State>);

#[derive(Default)]
struct State {
    chunks: Vec<Chunk>,
    free: Vec<usize>,
}

/// One slot of a [`SlotTable`].
pub(crate) struct TableSlot {
    chunk: Chunk,
    pub index: usize,
}

impl TableSlot {
    #[inline]
    pub fn slot(&self) -> Slot<'_> {
        Slot(&self.chunk[self.index % CHUNK_SLOTS])
    }
}

impl SlotTable {
    pub fn insert(&self, object: Object) -> TableSlot {
        let mut state = self.0.lock();
        let index = state.free.pop().unwrap_or_else(|| {
            let first = state.chunks.len() * CHUNK_SLOTS;
            state.chunks.push(Arc::new([const { AtomicU64::new(0) }; CHUNK_SLOTS]));
            state.free.extend((first + 1..first + CHUNK_SLOTS).rev());
            first
        });
        let entry = TableSlot { chunk: state.chunks[index / CHUNK_SLOTS].clone(), index };
        entry.slot().store(Some(object));
        entry
    }

    /// Makes slots that hold null available again.
    pub fn free(&self, indices: impl IntoIterator<Item = usize>) {
        self.0.lock().free.extend(indices);
    }

    /// Visits every slot that existed when the call began, with its index.
    pub fn for_each(&self, mut visit: impl FnMut(usize, Slot<'_>)) {
        let chunks = self.0.lock().chunks.clone();
        let words = chunks.iter().flat_map(|chunk| chunk.iter());
        words.enumerate().for_each(|(index, word)| visit(index, Slot(word)));
    }
}
