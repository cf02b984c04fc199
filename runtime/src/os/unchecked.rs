//! Words that the fast paths index with no bounds check.
//!
//! Each type reserves so much address space that no index of its kind can lead outside the mapping.
//! A wrong index then reads a wrong word, but never other memory.

use std::io;
use std::ops::Deref;
use std::sync::atomic::AtomicU64;

use super::mapping::Words;

/// As many words as a `u16` can index.
type Window = [AtomicU64; 1 << 16];

/// [`Words`] that a `u16` indexes.
#[derive(Clone)]
pub(crate) struct ShortWords(Words);

impl ShortWords {
    pub const LEN: usize = 1 << 16;

    pub fn reserve() -> io::Result<Self> {
        Words::reserve(Self::LEN).map(Self)
    }
}

impl Deref for ShortWords {
    type Target = Window;

    #[inline]
    fn deref(&self) -> &Window {
        // SAFETY: `reserve` mapped exactly this many words, and they are only ever shared.
        unsafe { self.0.start().cast().as_ref() }
    }
}

/// [`Words`] in which a mask keeps any offset within the mapping. A reference's tag has to be
/// masked off anyway, so this safety costs no extra instruction.
#[derive(Clone)]
pub(crate) struct MaskedWords {
    words: Words,
    byte_mask: usize,
}

impl MaskedWords {
    pub fn reserve(len: usize, wants_huge_pages: bool) -> io::Result<Self> {
        let maskable = len.next_power_of_two();
        let reserve = if wants_huge_pages { Words::reserve_huge } else { Words::reserve };
        let words = reserve(maskable + ShortWords::LEN)?.truncated(len);
        Ok(Self { words, byte_mask: (maskable - 1) * 8 })
    }

    /// The words from an offset in bytes, whose lowest three bits are ignored.
    #[inline(always)]
    pub fn at(&self, byte_offset: usize) -> &Window {
        // SAFETY: the mask leaves an aligned offset within the first `maskable` words, and
        // `reserve` mapped a whole window beyond those. The words are only ever shared.
        unsafe { self.words.start().byte_add(byte_offset & self.byte_mask).cast().as_ref() }
    }
}

impl Deref for MaskedWords {
    type Target = Words;

    #[inline]
    fn deref(&self) -> &Words {
        &self.words
    }
}

/// Asks the processor to bring a word into its cache, without waiting for it.
#[inline(always)]
pub(crate) fn prefetch(word: &AtomicU64) {
    // SAFETY: a prefetch changes no memory and cannot fault, and every x86-64 has the instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(word.as_ptr().cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = word;
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    #[test]
    fn an_offset_leads_to_its_word_and_a_wild_one_stays_in_the_mapping() {
        let words = MaskedWords::reserve(1000, false).unwrap();
        words[999].store(7, Relaxed);
        assert_eq!((words.len(), words.at(998 * 8 + 3)[1].load(Relaxed)), (1000, 7));
        assert_eq!(words.at(usize::MAX).last().unwrap().load(Relaxed), 0);
    }
}
