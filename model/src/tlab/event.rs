//! An overflow on its way to a weight. [`super`] defines the terms.

use super::Overflow;
use super::aliasing::hash_pair;

/// An overflow and what is known of its weight.
#[derive(Clone, Copy, Debug)]
pub(super) struct Event {
    pub overflow: Overflow,
    /// The unseen bytes that the overflow stands for, before they are scaled to the thread's
    /// counter. It is 0 unless the overflow is a fair draw.
    pub unseen: f32,
    /// What its variance is multiplied by, because other draws repeat it.
    pub repeats: f32,
}

impl Event {
    #[inline]
    pub fn new(overflow: Overflow) -> Self {
        Self { overflow, unseen: 0.0, repeats: 1.0 }
    }

    #[inline]
    pub fn size(&self) -> f64 {
        self.overflow.size.max(1) as f64
    }

    #[inline]
    pub fn opens_tlab(&self) -> bool {
        self.overflow.tlab_size > 0
    }

    /// The bytes that were left free in the TLAB that it opened.
    #[inline]
    pub fn room(&self, reserve_bytes: u64) -> f64 {
        let taken = self.overflow.size.saturating_add(reserve_bytes);
        u64::from(self.overflow.tlab_size).saturating_sub(taken) as f64
    }

    /// The relative share of unseen bytes that a forced overflow gets when there is no draw. Every
    /// object is equally likely to be forced, so each stands for equally many objects, and its
    /// share of the bytes follows its size. The cap keeps one large object from taking them all.
    pub fn claim_by_count(&self) -> f64 {
        self.size().min(1024.0)
    }

    /// A hash of its site and size.
    #[inline]
    pub fn identity(&self) -> u32 {
        hash_pair(self.overflow.site.into(), self.overflow.size) as u32
    }
}

/// The size class of an object: the base 2 logarithm of its size, rounded down.
#[inline]
pub(super) fn power(size: u64) -> usize {
    size.max(1).ilog2() as usize
}
