//! The gauges that a collection gives, and whether it found the heap exhausted.

use std::collections::BTreeMap;

use heapgauge_model::HeapLimits;

use crate::entry::Heap;

#[derive(Debug, Default)]
pub(crate) struct HeapSizes {
    pub collector: Option<&'static str>,
    /// The sizes that are fixed for the life of the JVM, by the names of their gauges.
    pub limits: BTreeMap<&'static str, u64>,
    /// The heap's size, if the last full collection left it nearly full.
    cramped_at: Option<u64>,
    old_bytes: Option<u64>,
}

impl HeapSizes {
    /// The gauges' values after a collection.
    pub fn gauges(&mut self, heap: &Heap) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let (young, old) = (heap.generations.young, heap.generations.old);
        let old_bytes = old
            .map(|old| old.after)
            .or(young.map(|young| heap.whole.after.saturating_sub(young.after)));
        self.old_bytes = old_bytes;
        // The log may not state the young generation's limit. Once the heap has grown to 95% of its
        // own limit, the old generation is at its largest, and the rest is the young generation's
        // limit.
        if let Some((young_max, max)) = self.young_max(heap).zip(self.limit("heap_max_bytes"))
            && heap.whole.capacity >= Some(max / 20 * 19)
        {
            self.limits.entry("heap_young_max_bytes").or_insert(young_max);
        }
        let gauges = [
            ("heap_used_bytes", Some(heap.whole.after)),
            ("heap_live_bytes", Some(heap.whole.after)),
            ("heap_committed_bytes", heap.whole.capacity),
            ("heap_old_bytes", old_bytes),
            ("heap_young_bytes", young.and_then(|young| young.capacity)),
        ];
        gauges.into_iter().filter_map(|(name, bytes)| Some((name, bytes?)))
    }

    /// Subtracts freed bytes from the old generation's size, and returns the new size if it is
    /// known.
    pub fn free_old(&mut self, bytes: u64) -> Option<u64> {
        self.old_bytes = self.old_bytes.map(|old| old.saturating_sub(bytes));
        self.old_bytes
    }

    pub fn is_exhausted(&mut self, heap: &Heap) -> bool {
        if !heap.is_full {
            return false;
        }
        let limits = |max_bytes, young_max_bytes| HeapLimits {
            collector: self.collector,
            max_bytes,
            young_max_bytes,
        };
        if let Some(max) = self.limit("heap_max_bytes") {
            // Unless told otherwise, HotSpot gives the young generation a third.
            let young_max = self.limit("heap_young_max_bytes").unwrap_or(max / 3);
            return limits(max, young_max).is_exhausted(heap.whole.after);
        }
        // Without the log's header the heap's limit is unknown. A heap that could still grow would
        // do so after one nearly full collection, so two in a row at the same size mean that it is
        // exhausted.
        let is_cramped =
            |size: &u64| heap.is_for_room && limits(*size, size / 6).is_exhausted(heap.whole.after);
        let cramped_at = heap.whole.capacity.filter(is_cramped);
        std::mem::replace(&mut self.cramped_at, cramped_at) == cramped_at && cramped_at.is_some()
    }

    fn limit(&self, gauge: &str) -> Option<u64> {
        self.limits.get(gauge).copied()
    }

    /// The heap's limit less the old generation's size. `None` unless the collector gives each
    /// generation a fixed limit.
    fn young_max(&self, heap: &Heap) -> Option<u64> {
        let (young, old) = (heap.generations.young, heap.generations.old);
        let old_size = old
            .and_then(|old| old.capacity)
            .or_else(|| heap.whole.capacity?.checked_sub(young?.capacity?))?;
        let is_fixed = matches!(self.collector, Some("Serial" | "Parallel" | "CMS"));
        self.limit("heap_max_bytes")?.checked_sub(old_size).filter(|_| is_fixed)
    }
}
