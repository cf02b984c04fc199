//! Counts objects by walking the heap, as the analysis of a heap dump does.

use heapgauge_model::Name;

use crate::heap::{Generation, Heap, SITE_SLOTS};

/// The objects that one site has in the heap.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CensusRow {
    /// The function that allocated them.
    pub function: Name,
    /// Their class.
    pub class: Name,
    /// The size of each.
    pub object_bytes: u64,
    /// How many there are.
    pub objects: u64,
}

/// Every thread must be stopped, and nothing ever collected: then each page is an unbroken series
/// of objects and fillers.
pub(crate) fn census(heap: &Heap) -> Vec<CensusRow> {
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
    let rows = heap.sites.iter().map(|(site, info)| CensusRow {
        function: info.function.clone(),
        class: info.class.clone(),
        object_bytes: info.layout.bytes(),
        objects: objects[site],
    });
    rows.collect()
}
