//! Counts objects by walking the heap, as the analysis of a heap dump does.

use crate::heap::{Generation, Heap, SITE_SLOTS};

/// Counts the objects of each site. Every thread must be stopped, and no cycle may ever have run,
/// because the walk needs each page to be an unbroken series of objects and fillers.
pub(crate) fn census(heap: &Heap) -> Vec<u64> {
    heap.seal(heap.eden.lock().0.clone());
    let mut objects = vec![0; SITE_SLOTS];
    for page in heap.members[Generation::Young].lock().iter() {
        let extent = heap.extent(page);
        let (mut address, end) =
            (extent.start, if page.is_large { extent.start + 1 } else { extent.end });
        while address < end {
            let header = heap.header(address);
            objects[header.site()] += 1;
            let words = header.filler_words().unwrap_or_else(|| heap.layout(address).words());
            assert!(words > 0, "page {} has a gap at word {address:#x}", page.index);
            address += words;
        }
    }
    heap.sites.iter().map(|(site, _)| objects[site]).collect()
}
