//! Where the objects of one evacuated page went. The table is kept outside the page, because stale
//! references need it long after the page's memory has been released.
//!
//! Threads may race to copy an object. Each makes a copy of its own, one publishes, and the others
//! adopt that one, so a copier that loses the processor blocks nobody. Nobody writes the original.

use crate::sync::{AtomicU32, AtomicU64, Ordering, yield_now};

const CLOSED: u32 = 1 << 31;

pub(crate) struct Forwarding {
    /// The new address of each live object, in address order; 0 until it has one.
    entries: Box<[AtomicU64]>,
    /// The number of threads that are reading the page, and [`CLOSED`].
    readers: AtomicU32,
}

impl Forwarding {
    pub fn new(objects: usize) -> Self {
        let entries = (0..objects).map(|_| AtomicU64::new(0)).collect();
        Self { entries, readers: AtomicU32::new(0) }
    }

    #[inline]
    pub fn get(&self, rank: usize) -> Option<usize> {
        // Acquire pairs with `publish`: the copy is complete before its address is known.
        Some(self.entries[rank].load(Ordering::Acquire) as usize).filter(|&address| address != 0)
    }

    /// Offers a copy, and returns the address of whichever copy was offered first.
    #[inline]
    pub fn publish(&self, rank: usize, copy: usize) -> usize {
        let entry = &self.entries[rank];
        match entry.compare_exchange(0, copy as u64, Ordering::Release, Ordering::Acquire) {
            Ok(_) => copy,
            Err(winner) => winner as usize,
        }
    }

    /// Keeps the page's memory from being released. Without this a slow copier could read a
    /// released page, and take garbage for an object's size. `None` means that the page is closed,
    /// so every object already has a copy.
    pub fn retain(&self) -> Option<Retained<'_>> {
        // Acquire pairs with `close`, so that a refused thread sees every entry.
        let readers = self.readers.fetch_add(1, Ordering::Acquire);
        let retained = Retained(self);
        (readers & CLOSED == 0).then_some(retained)
    }

    /// Waits for the last reader, once every object has been published. Returns true to the one
    /// caller that should release the page.
    pub fn close(&self) -> bool {
        if self.readers.fetch_or(CLOSED, Ordering::Release) & CLOSED != 0 {
            return false;
        }
        // Acquire pairs with the drop of `Retained`: the reads are over before the page goes.
        while self.readers.load(Ordering::Acquire) != CLOSED {
            yield_now();
        }
        true
    }
}

pub(crate) struct Retained<'a>(&'a Forwarding);

impl Drop for Retained<'_> {
    fn drop(&mut self) {
        self.0.readers.fetch_sub(1, Ordering::Release);
    }
}
