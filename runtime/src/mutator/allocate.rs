//! Finds room for an object: in the TLAB, in a new one, outside it, or after a stall.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use heapgauge_model::{TimedEvent, TimedKind};

use super::thread::Thread;
use super::tlab::PREFETCH_AHEAD_WORDS;
use crate::HeapFull;
use crate::heap::{Budget, Bump, Object, Site, Space};
use crate::observe::{Counter, Placement};
use crate::os::prefetch;

impl Thread {
    /// The fast path, which never stops the thread.
    #[inline(always)]
    pub fn allocate_in_tlab(&mut self, site: Site) -> Option<Object> {
        let address = self.tlab.top;
        let end = address + site.words_in(self.runtime);
        if end > self.tlab.limit || self.is_wanted() {
            return None;
        }
        let object = self.initialise(address, site);
        self.tlab.top = end;
        Some(object)
    }

    #[inline(always)]
    fn initialise(&self, address: usize, site: Site) -> Object {
        // Every load comes before the first store. Where speculative store bypass is disabled, as
        // on many cloud machines, a load waits until the address of each earlier store is known.
        let (counters, object) = (&self.context.record.counters, Object::new(address, self.tag));
        let words = self.context.words.at(object.byte_offset());
        counters.allocated(site.header.site());
        // Relaxed is enough: other threads reach the object only through a later Release store.
        words[0].store(site.header.0, Relaxed);
        prefetch(&words[PREFETCH_AHEAD_WORDS]);
        object
    }

    #[cold]
    #[inline(never)]
    pub fn allocate_slowly(&mut self, site: Site) -> Result<Object, HeapFull> {
        assert!(site.runtime() == self.runtime, "the site belongs to another runtime");
        self.poll();
        self.profiler.advance(self.tlab.take_uncounted());
        // The fast path is shut until the end of this function. If `place` fails, the next
        // allocation then comes here too, rather than run on a limit that is out of date.
        self.tlab.open(0);
        let (address, placement) = self.place(site.words())?;
        let object = self.initialise(address, site);
        self.profiler.allocated(&self.context, object, site, placement);
        self.tlab.open(self.profiler.words_until_sample());
        Ok(object)
    }

    fn place(&mut self, words: usize) -> Result<(usize, Placement), HeapFull> {
        if words <= self.tlab.unused().len() {
            return Ok((self.tlab.take(&self.context.words, words), Placement::InTlab));
        }
        let may_refill =
            self.context.shared.config.tlabs && words <= self.context.heap().largest_small_words();
        if may_refill && !self.tlab.is_worth_keeping() {
            self.context.heap().seal(self.tlab.unused());
            self.retire_tlab();
            let buffer = self.obtain(words, words + self.tlab.desired_words())?;
            self.context.count(Counter::TlabRefills, 1);
            self.tlab.install(buffer.clone());
            let address = self.tlab.take(&self.context.words, words);
            return Ok((address, Placement::NewTlab { words: buffer.len() }));
        }
        let room = self.obtain(words, words)?;
        // A run of several pages comes zeroed from the kernel, however long it is.
        if words <= self.context.heap().page_words() {
            self.context.words.fill(room.clone(), 0);
        }
        self.context.count(Counter::OutsideTlab, 1);
        Ok((room.start, Placement::Outside))
    }

    /// Gives up the TLAB without writing a filler, because the collector may have freed the TLAB's
    /// page while this thread was stopped.
    pub(super) fn retire_tlab(&mut self) {
        self.profiler.advance(self.tlab.take_uncounted());
        self.context.count(Counter::TlabWasteBytes, self.tlab.unused().len() as u64 * 8);
        self.tlab.install(0..0);
    }

    /// Takes from `needed` to `wanted` words of eden.
    fn obtain(&mut self, needed: usize, wanted: usize) -> Result<Range<usize>, HeapFull> {
        let heap = self.context.heap();
        if needed <= heap.page_words()
            && heap.eden.lock().0.len() < needed
            && heap.pages.lacks_spare()
        {
            let shared = self.context.shared.clone();
            self.blocking(|| shared.heap.pages.add_spare());
        }
        self.try_obtain(needed, wanted, false).or_else(|| self.stall(needed, wanted)).ok_or_else(
            || {
                self.context.count(Counter::HeapFullErrors, 1);
                HeapFull { bytes: needed as u64 * 8 }
            },
        )
    }

    fn try_obtain(
        &self,
        needed: usize,
        wanted: usize,
        is_first_in_line: bool,
    ) -> Option<Range<usize>> {
        let (heap, control) = (self.context.heap(), &self.context.shared.gc.control);
        let grow = || {
            if !is_first_in_line && control.has_stalled_threads() {
                return None;
            }
            let pages =
                heap.grow(needed, Space::Eden, Budget::Ordinary, self.context.view.clock)?;
            let expected =
                control.allocated(pages.len() / heap.page_words(), heap.pages.usage().total());
            heap.pages.want_spares(expected);
            Some(pages)
        };
        if needed > heap.largest_small_words() {
            return grow().map(|pages| pages.start..pages.start + needed);
        }
        let mut eden = heap.eden.lock();
        eden.take(needed, wanted).or_else(|| {
            let page = grow()?;
            heap.seal(std::mem::replace(&mut *eden, Bump(page)).0);
            eden.take(needed, wanted)
        })
    }

    /// Queues until the collector has freed enough memory. Gives `None` if it cannot.
    #[cold]
    fn stall(&mut self, needed: usize, wanted: usize) -> Option<Range<usize>> {
        let (shared, id) = (self.context.shared.clone(), self.id);
        let heap = &shared.heap;
        if !shared.config.collection || needed > heap.pages.allocatable() * heap.page_words() {
            return None;
        }
        let start = Instant::now();
        let mut stall = self.blocking(|| shared.gc.control.stall(id));
        let room = loop {
            let room = self.try_obtain(needed, wanted, true);
            if room.is_some() || !self.blocking(|| stall.wait()) {
                break room;
            }
        };
        drop(stall);
        self.context.count(Counter::AllocationStalls, 1);
        shared.events.timed(TimedEvent {
            thread: Some(self.context.record.name.clone()),
            cause: room.is_none().then(|| "Heap Full".into()),
            ..shared.events.since(TimedKind::Stall, "Allocation Stall", start)
        });
        room
    }
}
