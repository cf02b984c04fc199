//! Random numbers that threads can share without a lock: SplitMix64.

use std::sync::atomic::{AtomicU64, Ordering};

const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

pub struct Random(AtomicU64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(mix(seed).into())
    }

    /// True with this probability.
    pub fn chance(&self, probability: f64) -> bool {
        // Relaxed: each caller needs only a value that no other gets.
        let bits = mix(self.0.fetch_add(STEP, Ordering::Relaxed)) >> 11;
        (bits as f64) < probability * (1u64 << 53) as f64
    }
}

/// Makes every bit of the result depend on every bit of the value.
pub fn mix(mut value: u64) -> u64 {
    value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}
