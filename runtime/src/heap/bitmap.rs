//! A side table with one bit for each word of the heap.
//!
//! Accesses are Relaxed. Whoever needs to see every bit does so after a safepoint or checkpoint.

use std::io;
use std::iter;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::os::Words;

/// Ranges of bits must start and end at multiples of 64, as pages do.
pub(crate) struct Bitmap(Words);

impl Bitmap {
    pub fn new(bits: usize) -> io::Result<Self> {
        Words::reserve(bits.div_ceil(64)).map(Self)
    }

    #[inline]
    pub fn get(&self, bit: usize) -> bool {
        self.group(bit / 64) & mask(bit) != 0
    }

    /// Sets a bit atomically, since other threads may be setting bits of the same word. Returns
    /// true to the one thread that found the bit clear.
    #[inline]
    pub fn set(&self, bit: usize) -> bool {
        !self.get(bit) && self.0[bit / 64].fetch_or(mask(bit), Relaxed) & mask(bit) == 0
    }

    /// Sets a bit in a range that only this thread writes, and returns whether it was clear.
    #[inline]
    pub fn set_alone(&self, bit: usize) -> bool {
        let group = self.group(bit / 64);
        self.0[bit / 64].store(group | mask(bit), Relaxed);
        group & mask(bit) == 0
    }

    /// Bits `64 * index` and up.
    #[inline]
    pub fn group(&self, index: usize) -> u64 {
        self.0[index].load(Relaxed)
    }

    pub fn clear(&self, bits: Range<usize>) {
        // Storing zero over zero would make the kernel allocate memory for parts of the table that
        // were never used.
        let groups = self.0[bits.start / 64..bits.end / 64].iter();
        groups.filter(|group| group.load(Relaxed) != 0).for_each(|group| group.store(0, Relaxed));
    }

    /// The set bits, in order.
    pub fn ones(&self, bits: Range<usize>) -> impl Iterator<Item = usize> {
        (bits.start / 64..bits.end / 64).flat_map(|index| {
            let mut group = self.group(index);
            iter::from_fn(move || {
                let bit = (group != 0).then(|| index * 64 + group.trailing_zeros() as usize)?;
                group &= group - 1;
                Some(bit)
            })
        })
    }

    /// The last set bit from `floor` up to and including `bit`.
    pub fn last_one(&self, floor: usize, bit: usize) -> Option<usize> {
        (floor / 64..=bit / 64).rev().find_map(|index| {
            let wanted = if index == bit / 64 { u64::MAX >> (63 - bit % 64) } else { u64::MAX };
            Some(index * 64 + (self.group(index) & wanted).checked_ilog2()? as usize)
        })
    }
}

#[inline]
fn mask(bit: usize) -> u64 {
    1 << (bit % 64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searches_agree_with_a_plain_list() {
        let (bitmap, bits) = (Bitmap::new(512).unwrap(), [3, 63, 64, 200, 447, 448]);
        bits.iter().for_each(|&bit| _ = bitmap.set(bit));
        assert_eq!(bitmap.ones(0..512).collect::<Vec<_>>(), bits);
        for bit in 64..512 {
            let expected = bits.into_iter().rfind(|one| (64..=bit).contains(one));
            assert_eq!(bitmap.last_one(64, bit), expected);
        }
        assert_eq!(bitmap.last_one(128, 199), None);
        bitmap.clear(64..448);
        assert_eq!(bitmap.ones(0..512).collect::<Vec<_>>(), [3, 63, 448]);
    }
}
