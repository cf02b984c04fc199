//! A thread-local allocation buffer, with HotSpot's rules for when to replace it and how big to be.
//!
//! ```text
//! | objects | ready     | zeroed   | untouched |
//!           top         limit      zeroed      end
//! ```
//!
//! The fast path compares with `limit` alone. The limit is the nearer of the next word to sample
//! and the end of the zeroed part, so sampling and zeroing need no checks of their own.

use std::ops::Range;

use crate::heap::Heap;
use crate::os::Words;

const MIN_WORDS: usize = 2048 / 8;

/// A cycle takes away each thread's last buffer, which is half used on average. With fifty buffers
/// a cycle, that wastes one per cent.
const REFILLS_PER_CYCLE: f64 = 50.0;

/// The weight of the latest cycle in the average of what the thread allocates.
const LATEST_WEIGHT: f64 = 0.35;

/// A buffer is given up once no more than this fraction of it is free.
const WASTE_FRACTION: usize = 64;

/// How much each allocation outside the buffer raises the waste limit, so that a thread does not
/// keep a buffer that nothing it allocates will fit.
const WASTE_INCREMENT_WORDS: usize = 4;

/// The buffer is zeroed this much at a time, so that new objects are still in the nearest cache.
const ZERO_AHEAD_WORDS: usize = 1024;

/// Each allocation prefetches the word this far ahead. Zeroing then finds its memory in the cache,
/// instead of waiting for all of it at once.
pub(super) const PREFETCH_AHEAD_WORDS: usize = ZERO_AHEAD_WORDS + 128;

#[derive(Default)]
pub(super) struct Tlab {
    pub top: usize,
    pub limit: usize,
    zeroed: usize,
    end: usize,
    /// Where `top` was when the words below it were last counted.
    counted: usize,
    waste_limit: usize,
    desired_words: usize,
    words_this_cycle: usize,
    words_per_cycle: f64,
}

impl Tlab {
    /// The first size supposes that the thread will fill an eighth of the heap in a cycle.
    pub fn new(heap: &Heap) -> Self {
        let words_per_cycle = (heap.pages.allocatable() * heap.page_words() / 8) as f64;
        Self { words_per_cycle, desired_words: size_for(heap, words_per_cycle), ..Self::default() }
    }

    pub fn unused(&self) -> Range<usize> {
        self.top..self.end
    }

    pub fn desired_words(&self) -> usize {
        self.desired_words
    }

    /// The words that the fast path has allocated since the last call.
    pub fn take_uncounted(&mut self) -> usize {
        let words = self.top - self.counted;
        self.counted = self.top;
        self.words_this_cycle += words;
        words
    }

    /// For an object that does not fit: whether too much is free to give the buffer up.
    pub fn is_worth_keeping(&mut self) -> bool {
        let keep = self.unused().len() > self.waste_limit;
        self.waste_limit += WASTE_INCREMENT_WORDS;
        keep
    }

    pub fn install(&mut self, buffer: Range<usize>) {
        (self.top, self.limit, self.zeroed, self.counted) =
            (buffer.start, 0, buffer.start, buffer.start);
        self.end = buffer.end;
        self.waste_limit = self.desired_words / WASTE_FRACTION;
    }

    /// Takes zeroed words that are known to fit.
    pub fn take(&mut self, memory: &Words, words: usize) -> usize {
        let address = self.top;
        self.top += words;
        if self.top > self.zeroed {
            let zeroed = self.end.min(self.top + ZERO_AHEAD_WORDS);
            memory.fill(self.zeroed..zeroed, 0);
            self.zeroed = zeroed;
        }
        self.take_uncounted();
        address
    }

    /// Lets the fast path run for at most `words`.
    pub fn open(&mut self, words: usize) {
        self.limit = self.zeroed.min(self.top.saturating_add(words));
    }

    /// Adapts to what the thread allocated in the last `cycles` cycles.
    pub fn resize(&mut self, heap: &Heap, cycles: u64) {
        let latest = std::mem::take(&mut self.words_this_cycle) as f64 / cycles as f64;
        self.words_per_cycle += LATEST_WEIGHT * (latest - self.words_per_cycle);
        self.desired_words = size_for(heap, self.words_per_cycle);
    }
}

/// The cap, a third of a page, is deliberately not a power of two. Arrays of round sizes would
/// often fill such a buffer exactly. The small object that came next would then overflow it, and
/// the `tlab` sampler would see that object far too often.
fn size_for(heap: &Heap, words_per_cycle: f64) -> usize {
    ((words_per_cycle / REFILLS_PER_CYCLE) as usize).min(heap.page_words() / 3).max(MIN_WORDS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_tends_to_a_fiftieth_of_what_the_thread_allocates_in_a_cycle() {
        let heap = Heap::new(64 << 20, 256 << 10).unwrap();
        let mut tlab = Tlab::new(&heap);
        for (words, expected) in
            [(50_000, 1000), (0, MIN_WORDS), (500_000, 10_000), (1 << 30, 10_922)]
        {
            for _ in 0..40 {
                tlab.words_this_cycle = 2 * words;
                tlab.resize(&heap, 2);
            }
            assert!(tlab.desired_words.abs_diff(expected) <= 1, "{words}: {}", tlab.desired_words);
        }
    }

    #[test]
    fn the_waste_limit_grows_until_the_buffer_is_given_up() {
        let mut tlab = Tlab { desired_words: 6400, ..Tlab::default() };
        tlab.install(0..120);
        let kept = (0..100).take_while(|_| tlab.is_worth_keeping()).count();
        assert_eq!(kept, (120 - 6400 / 64) / 4);
    }
}
