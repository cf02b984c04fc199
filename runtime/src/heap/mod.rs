//! The managed heap: its memory, its pages and its side tables.
//!
//! An address is the index of a word in [`Heap::words`].

mod bitmap;
mod bump;
mod header;
mod limits;
mod pages;
mod reference;
mod remembered;
mod sites;
mod slot_table;
mod traps;

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use bitmap::Bitmap;
pub(crate) use bump::Bump;
pub(crate) use header::Header;
pub(crate) use limits::{MAX_OBJECT_BYTES, SITE_SLOTS};
pub(crate) use pages::{Budget, Page, Pages, Space};
pub use reference::Generation;
pub(crate) use reference::{Colour, Object, PerGeneration, Slot, Stored, Tag, TagSet};
pub(crate) use remembered::RememberedSet;
pub use sites::{CallSite, Layout, Site};
pub(crate) use sites::{RuntimeId, SiteInfo, Sites};
pub(crate) use slot_table::{SlotTable, TableSlot};
pub(crate) use traps::{PageTraps, TRAP_COLOUR, trap_moved};

use crate::os::{HUGE_PAGE_BYTES, MaskedWords};
use crate::sync::Mutex;

pub(crate) struct Heap {
    pub words: MaskedWords,
    /// The base-2 logarithm of the words in a page.
    pub page_shift: u32,
    pub pages: Pages,
    pub page_traps: PageTraps,
    /// For each page, the number of marks that had started when it joined its generation.
    births: Box<[AtomicU64]>,
    /// The pages of each generation, apart from those that a running cycle has taken.
    pub members: PerGeneration<Mutex<Vec<Page>>>,
    /// A bit at the first word of each marked object. Between cycles the bits are clear, except in
    /// evacuated pages, where they give each object its place in the forwarding table.
    pub marks: Bitmap,
    pub remembered: [RememberedSet; 2],
    /// The page that TLABs, and the objects allocated outside them, are cut from.
    pub eden: Mutex<Bump>,
    pub sites: Sites,
    pub globals: Arc<SlotTable>,
    pub weaks: Arc<SlotTable>,
    /// The `exact` sampler's weak reference to every object.
    pub tracked: SlotTable,
}

impl Heap {
    pub fn new(heap_bytes: usize, page_bytes: usize) -> io::Result<Self> {
        let (capacity, page_words) = (heap_bytes / page_bytes, page_bytes / 8);
        let addresses = capacity * pages::ADDRESS_SPACE_HEAPS;
        let len = addresses * page_words;
        let words = MaskedWords::reserve(len, page_bytes == HUGE_PAGE_BYTES)?;
        Ok(Self {
            pages: Pages::new((*words).clone(), page_words, capacity),
            words,
            page_shift: page_words.ilog2(),
            page_traps: PageTraps::new(addresses, page_bytes),
            births: (0..addresses).map(|_| AtomicU64::new(0)).collect(),
            members: PerGeneration::default(),
            marks: Bitmap::new(len)?,
            remembered: [RememberedSet::new(len)?, RememberedSet::new(len)?],
            eden: Mutex::default(),
            sites: Sites::new(),
            globals: Arc::default(),
            weaks: Arc::default(),
            tracked: SlotTable::default(),
        })
    }

    #[inline]
    pub fn page_words(&self) -> usize {
        1 << self.page_shift
    }

    /// The number of pages in the address space, in use or not.
    pub fn page_count(&self) -> usize {
        self.births.len()
    }

    pub fn bytes_of_pages(&self, pages: usize) -> u64 {
        (pages as u64 * 8) << self.page_shift
    }

    pub fn used_bytes(&self) -> u64 {
        self.bytes_of_pages(self.pages.usage().total())
    }

    /// The size of the largest object that shares a page. A larger one has pages to itself, and is
    /// never copied.
    pub fn largest_small_words(&self) -> usize {
        self.page_words() / 4
    }

    #[inline]
    pub fn page_of(&self, address: usize) -> usize {
        address >> self.page_shift
    }

    pub fn extent(&self, page: &Page) -> Range<usize> {
        page.index << self.page_shift..(page.index + page.count) << self.page_shift
    }

    /// Adds a page to a space, or enough pages for a large object of `words`.
    pub fn grow(
        &self,
        words: usize,
        space: Space,
        budget: Budget,
        clock: u64,
    ) -> Option<Range<usize>> {
        let count = words.div_ceil(self.page_words());
        let index = self.pages.take(count, space.generation(), budget)?;
        let page = Page { index, count, space, is_large: words > self.largest_small_words() };
        let extent = self.extent(&page);
        self.set_birth(&page, clock);
        self.members[space.generation()].lock().push(page);
        Some(extent)
    }

    pub fn set_birth(&self, page: &Page, clock: u64) {
        // Relaxed is enough. A thread reads a page's birth only after it has loaded a reference
        // into the page or passed a safepoint, and either orders this store before the read.
        self.births[page.index].store(clock, Relaxed);
    }

    #[inline]
    pub fn birth(&self, address: usize) -> u64 {
        self.births[self.page_of(address)].load(Relaxed)
    }

    #[inline]
    pub fn header(&self, address: usize) -> Header {
        Header(self.words[address].load(Relaxed))
    }

    #[inline]
    pub fn layout(&self, address: usize) -> Layout {
        self.sites.of(self.header(address)).layout
    }

    /// The addresses of an object's reference fields.
    #[inline]
    pub fn fields(&self, address: usize) -> Range<usize> {
        address + 1..address + 1 + self.layout(address).references
    }

    #[inline]
    pub fn slot(&self, address: usize) -> Slot<'_> {
        Slot(&self.words[address])
    }

    /// Covers unused words with a filler, so that a census can walk past them.
    pub fn seal(&self, unused: Range<usize>) {
        if !unused.is_empty() {
            self.words[unused.start].store(Header::filler(unused.len()).0, Relaxed);
        }
    }
}
