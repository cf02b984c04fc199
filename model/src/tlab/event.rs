//! An overflow on its way to a weight.

use super::Overflow;
use super::aliasing::mix;

/// An overflow and what is known of its weight.
#[derive(Clone, Copy, Debug)]
pub(super) struct Event {
    pub overflow: Overflow,
    /// The bytes that it stands for beside its own, before calibration. 0 unless it is a fair draw.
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

    /// Its claim to unseen bytes if it was reported by force. Such an object is a draw by count,
    /// so the claim is its size, up to a limit that keeps one large object from taking them all.
    pub fn claim_by_count(&self) -> f64 {
        self.size().min(1024.0)
    }

    /// A hash of its site and size.
    #[inline]
    pub fn identity(&self) -> u32 {
        mix(self.overflow.site.into(), self.overflow.size) as u32
    }
}

/// The power of two that a size is at or above.
#[inline]
pub(super) fn power(size: u64) -> usize {
    size.max(1).ilog2() as usize
}
