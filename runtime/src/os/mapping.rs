//! Anonymous memory, seen as a slice of atomic words.
//!
//! The range stays readable and writable for as long as a [`Words`] exists, and any bit pattern is
//! a valid word. A fault in the collector can therefore give a wrong value or a panic, but never
//! undefined behaviour.

use std::ffi::c_void;
use std::io;
use std::ops::{Deref, Range};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The size of a transparent huge page on x86-64, and on ARM with 4 KiB pages.
pub(crate) const HUGE_PAGE_BYTES: usize = 2 << 20;

const PROTECTION: i32 = libc::PROT_READ | libc::PROT_WRITE;
const FLAGS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// A shared range of words that start as zero and take memory only once they are touched.
#[derive(Clone)]
pub(crate) struct Words {
    start: NonNull<AtomicU64>,
    len: usize,
    _mapping: Arc<Mapping>,
}

// SAFETY: the pointer is only used as a `&[AtomicU64]`, which any thread may share.
unsafe impl Send for Words {}
// SAFETY: as for `Send`.
unsafe impl Sync for Words {}

impl Words {
    pub fn reserve(len: usize) -> io::Result<Self> {
        Self::reserve_aligned(len, os_page_bytes())
    }

    /// Reserves a range that the kernel is asked to back with huge pages.
    pub fn reserve_huge(len: usize) -> io::Result<Self> {
        let words = Self::reserve_aligned(len, HUGE_PAGE_BYTES)?;
        // SAFETY: the range is ours, and the advice changes no contents. A refusal costs only
        // speed.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(words.start.as_ptr().cast(), len * 8, libc::MADV_HUGEPAGE)
        };
        Ok(words)
    }

    fn reserve_aligned(len: usize, alignment: usize) -> io::Result<Self> {
        let bytes = len * 8 + alignment;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let base = unsafe { libc::mmap(ptr::null_mut(), bytes, PROTECTION, FLAGS, -1, 0) };
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let mapping = Arc::new(Mapping { address: base.expose_provenance(), bytes });
        let start = base.map_addr(|address| address.next_multiple_of(alignment));
        let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(Self { start, len, _mapping: mapping })
    }

    /// Shows only the first `len` words. The rest stay mapped.
    pub(super) fn truncated(self, len: usize) -> Self {
        Self { len: len.min(self.len), ..self }
    }

    /// A pointer to the first word. Unlike one that is taken from the slice, it may also be used
    /// for the words that `truncated` hides.
    #[inline(always)]
    pub(super) fn start(&self) -> NonNull<AtomicU64> {
        self.start
    }

    #[inline]
    pub fn fill(&self, range: Range<usize>, value: u64) {
        let words = &self[range];
        // SAFETY: this does what the loop below does, to the same words, a cache line at a time.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!("rep stosq", inout("rdi") words.as_ptr() => _, inout("rcx") words.len() => _, in("rax") value, options(nostack, preserves_flags));
        }
        #[cfg(not(target_arch = "x86_64"))]
        words.iter().for_each(|word| word.store(value, Ordering::Relaxed));
    }

    /// Makes the kernel put memory behind a range of zeros.
    pub fn touch(&self, range: Range<usize>) {
        let firsts = self[range].iter().step_by(os_page_bytes() / 8);
        firsts.for_each(|word| word.store(0, Ordering::Relaxed));
    }

    /// Gives whole pages back to the operating system. They read as zero afterwards.
    pub fn discard(&self, range: Range<usize>) {
        let (start, bytes) = self.whole_pages(range.clone());
        // SAFETY: the range is ours and stays mapped. To a reader this is a store of zeros.
        #[cfg(target_os = "linux")]
        let done = unsafe { libc::madvise(start, bytes, libc::MADV_DONTNEED) == 0 };
        // SAFETY: as above; the new mapping replaces the old one in a single step.
        #[cfg(not(target_os = "linux"))]
        let done = unsafe {
            libc::mmap(start, bytes, PROTECTION, FLAGS | libc::MAP_FIXED, -1, 0) == start
        };
        if !done {
            self.fill(range, 0);
        }
    }

    /// Moves the physical memory behind `from` to the address `to`, which saves the kernel from
    /// clearing and faulting it in again. Returns false where the kernel cannot (before Linux 5.7).
    #[cfg(target_os = "linux")]
    pub fn transplant(&self, from: Range<usize>, to: usize) -> bool {
        let (target, _) = self.whole_pages(to..to + from.len());
        let (source, bytes) = self.whole_pages(from);
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED | libc::MREMAP_DONTUNMAP;
        // SAFETY: both ranges are ours, and DONTUNMAP leaves both mapped. To a reader this is a
        // series of stores.
        unsafe { libc::mremap(source, bytes, bytes, flags, target) == target }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn transplant(&self, _from: Range<usize>, _to: usize) -> bool {
        false
    }

    fn whole_pages(&self, range: Range<usize>) -> (*mut c_void, usize) {
        let words = &self[range];
        let (start, bytes) = (words.as_ptr().cast_mut(), size_of_val(words));
        assert!((start.addr() | bytes).is_multiple_of(os_page_bytes()));
        (start.cast(), bytes)
    }
}

impl Deref for Words {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: `_mapping` keeps these `len` aligned words mapped, and they are only ever shared.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

pub(crate) fn os_page_bytes() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

struct Mapping {
    address: usize,
    bytes: usize,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the last `Words` is gone, and with it every borrow of the range.
        unsafe { libc::munmap(ptr::with_exposed_provenance_mut(self.address), self.bytes) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_discarded_page_reads_as_zero_and_its_neighbour_is_untouched() {
        let page = os_page_bytes() / 8;
        let words = Words::reserve(2 * page).unwrap();
        words.fill(0..2 * page, 7);
        words.discard(0..page);
        assert_eq!([page - 1, page].map(|index| words[index].load(Ordering::Relaxed)), [0, 7]);
    }

    #[test]
    fn a_transplant_moves_the_page_or_changes_nothing() {
        let page = os_page_bytes() / 8;
        let words = Words::reserve(2 * page).unwrap();
        words.fill(0..page, 7);
        let expected = if words.transplant(0..page, page) { [0, 7] } else { [7, 0] };
        assert_eq!([0, page].map(|index| words[index].load(Ordering::Relaxed)), expected);
    }
}
