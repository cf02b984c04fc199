//! The runtime's gauges and counters, under the names in `docs/counters.md`.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use heapgauge_model::Reading;

use super::counters::{Counter, Counts};
use crate::heap::Generation;
use crate::os::{malloc, process};
use crate::shared::Shared;

pub(super) fn counters(shared: &Shared, counts: &Counts, time_ns: i64) -> Vec<Reading> {
    let per_thread = Counter::ALL.iter().map(|&counter| {
        let (name, attributes) = counter.series();
        let reading = Reading::counter(name, time_ns, counts[counter] as f64);
        attributes.iter().fold(reading, |reading, (key, value)| reading.with(key, value))
    });
    let deferrals = shared.trimmer.deferrals.load(Relaxed) as f64;
    let mut replaced = BTreeMap::<_, u64>::new();
    for (site, info) in shared.heap.sites.iter().filter(|&(site, _)| counts.replaced[site] > 0) {
        *replaced.entry((info.function.as_str(), info.class.as_str())).or_default() +=
            counts.replaced[site];
    }
    let per_site = replaced.into_iter().map(|((site, class), objects)| {
        Reading::counter("scalar_replaced_objects", time_ns, objects as f64)
            .with("site", site)
            .with("class", class)
    });
    per_thread
        .chain([Reading::counter("trim_deferrals", time_ns, deferrals)])
        .chain(per_site)
        .collect()
}

pub(super) fn gauges(shared: &Shared, time_ns: i64) -> impl Iterator<Item = Reading> {
    let (heap, pages) = (&shared.heap, shared.heap.pages.usage());
    let committed = heap.bytes_of_pages(pages.total() + pages.spare);
    let (memory, native) = match shared.config.shares_process {
        true => (None, None),
        false => (process::memory(), malloc::usage()),
    };
    // glibc counts a hole as free even after a trim has returned its pages. So the retained bytes
    // are capped at the resident memory that neither the heap nor outstanding blocks explain.
    let retained = memory.as_ref().zip(native.as_ref()).map(|(memory, native)| {
        native
            .free_bytes
            .min(memory.anonymous_bytes.saturating_sub(committed + native.outstanding_bytes))
    });
    let levels = [
        ("heap_used_bytes", Some(heap.bytes_of_pages(pages.total()))),
        ("heap_old_bytes", Some(heap.bytes_of_pages(pages.used[Generation::Old]))),
        ("heap_live_bytes", shared.gc.control.live_bytes()),
        ("heap_committed_bytes", Some(committed)),
        ("heap_max_bytes", Some(shared.config.heap_bytes)),
        ("rss_bytes", memory.map(|memory| memory.resident_bytes)),
        ("native_outstanding_bytes", native.map(|native| native.outstanding_bytes)),
        ("native_retained_bytes", retained),
    ];
    levels
        .into_iter()
        .filter_map(move |(name, level)| Some(Reading::gauge(name, time_ns, level? as f64)))
}
