//! Running totals. Each thread counts for itself, with plain stores, and a reader adds them up.

use std::ops::Index;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::heap::{SITE_SLOTS, Sites};

/// Declares each counter beside the name and attribute that it is reported under.
macro_rules! counters {
    ($($counter:ident => $name:literal $([$key:literal = $value:literal])?,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum Counter {
            $($counter,)*
        }

        impl Counter {
            pub const ALL: &[Self] = &[$(Self::$counter,)*];

            pub fn series(self) -> (&'static str, &'static [(&'static str, &'static str)]) {
                match self {
                    $(Self::$counter => ($name, &[$(($key, $value))?]),)*
                }
            }
        }
    };
}

counters! {
    TlabRefills => "tlab_refills",
    TlabWasteBytes => "tlab_waste_bytes",
    OutsideTlab => "outside_tlab_allocations",
    AllocationStalls => "gc_stalls" ["kind" = "allocation"],
    RelocationStalls => "gc_stalls" ["kind" = "relocation"],
    HeapFullErrors => "heap_full_errors",
    Pauses => "gc_pauses",
    YoungCycles => "gc_cycles" ["generation" = "young"],
    OldCycles => "gc_cycles" ["generation" = "old"],
    OverlappedCycles => "gc_young_cycles_within_old",
    MarkRestarts => "gc_mark_restarts",
    MarkTraps => "barrier_traps" ["kind" = "mark"],
    RelocationTraps => "barrier_traps" ["kind" = "relocation"],
    Heals => "barrier_heals",
    AssistedMarkBatches => "gc_assisted_mark_batches",
    BarrierCopiedObjects => "barrier_copied_objects",
    RelocatedBytes => "gc_relocated_bytes",
    PromotedBytes => "gc_promoted_bytes",
    PagesPromoted => "gc_promoted_in_place_pages",
    ReleasedBytes => "gc_released_bytes",
    WeakCleared => "gc_cleared_weak_references",
    ReservedAcquisitions => "lock_acquisitions" ["kind" = "reserved"],
    ThinAcquisitions => "lock_acquisitions" ["kind" = "thin"],
    InflatedAcquisitions => "lock_acquisitions" ["kind" = "inflated"],
    LockWaits => "lock_waits",
    Reservations => "lock_reservations",
    Cancellations => "lock_cancellations",
    Inflations => "monitor_inflations",
    Deflations => "monitor_deflations",
}

/// One thread's totals. Only that thread may add to them.
pub(crate) struct Counters {
    named: [AtomicU64; Counter::ALL.len()],
    objects: [AtomicU64; SITE_SLOTS],
    replaced: [AtomicU64; SITE_SLOTS],
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            named: [const { AtomicU64::new(0) }; _],
            objects: [const { AtomicU64::new(0) }; _],
            replaced: [const { AtomicU64::new(0) }; _],
        }
    }
}

impl Counters {
    #[inline]
    pub fn add(&self, counter: Counter, amount: u64) {
        add(&self.named[counter as usize], amount);
    }

    #[inline]
    pub fn allocated(&self, site: usize) {
        add(&self.objects[site % SITE_SLOTS], 1);
    }

    pub fn scalar_replaced(&self, site: usize) {
        add(&self.replaced[site], 1);
    }

    pub fn allocated_bytes(&self, sites: &Sites) -> u64 {
        sites
            .iter()
            .map(|(site, info)| self.objects[site].load(Relaxed) * info.layout.bytes())
            .sum()
    }
}

#[inline]
fn add(total: &AtomicU64, amount: u64) {
    total.store(total.load(Relaxed) + amount, Relaxed);
}

/// A sum of [`Counters`].
#[derive(Clone)]
pub(crate) struct Counts {
    named: [u64; Counter::ALL.len()],
    /// The objects that each site has allocated.
    pub objects: Vec<u64>,
    /// The objects that each site would have allocated, but for escape analysis.
    pub replaced: Vec<u64>,
}

impl Default for Counts {
    fn default() -> Self {
        Self { named: [0; _], objects: vec![0; SITE_SLOTS], replaced: vec![0; SITE_SLOTS] }
    }
}

impl Counts {
    pub fn add(&mut self, counters: &Counters) {
        let sums = self.named.iter_mut().chain(&mut self.objects).chain(&mut self.replaced);
        for (sum, total) in
            sums.zip(counters.named.iter().chain(&counters.objects).chain(&counters.replaced))
        {
            *sum += total.load(Relaxed);
        }
    }
}

impl Index<Counter> for Counts {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.named[counter as usize]
    }
}
