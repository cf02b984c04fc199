//! One page whose live objects are to move out, and where each has gone. The module `copy` moves
//! them.

use std::ops::Range;

use super::forwarding::Forwarding;
use crate::heap::{Generation, Heap, Page, Space};

pub(crate) struct Evacuation {
    pub extent: Range<usize>,
    pub(super) from: Generation,
    pub destination: Space,
    /// For each 64 words of the page, the number of live objects before them. With the mark bits
    /// this gives each object its own entry in the table, with no hashing.
    pub(super) ranks: Box<[u32]>,
    pub(super) table: Forwarding,
}

impl Evacuation {
    pub fn new(heap: &Heap, page: Page, destination: Space) -> Self {
        let (extent, mut objects) = (heap.extent(&page), 0);
        let ranks = (extent.start / 64..extent.end / 64).map(|group| {
            let before = objects;
            objects += heap.marks.group(group).count_ones();
            before
        });
        let (ranks, from) = (ranks.collect(), page.space.generation());
        Self { extent, from, destination, ranks, table: Forwarding::new(objects as usize) }
    }

    /// The new address of an object, if it has one yet.
    pub fn lookup(&self, heap: &Heap, address: usize) -> Option<usize> {
        self.table.get(self.rank(heap, address))
    }

    /// How many live objects of the page come before this one.
    #[inline]
    pub(super) fn rank(&self, heap: &Heap, address: usize) -> usize {
        let group = heap.marks.group(address / 64);
        assert!(
            group >> (address % 64) & 1 != 0,
            "a reference leads to a dead object at {address:#x}"
        );
        let earlier = group & !(u64::MAX << (address % 64));
        (self.ranks[(address - self.extent.start) / 64] + earlier.count_ones()) as usize
    }
}
