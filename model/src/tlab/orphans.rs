//! Finds an owner for the tails of TLABs that gave no draw.

use super::event::{Event, power};
use super::strain::Strain;

/// The standard error of the bytes that a size adopts beyond or below the mean, as a share of them.
const ERROR: f64 = 0.4;

/// Bytes from TLABs that a large object closed before a smaller one could be drawn, by the power
/// of two that the objects in them were below.
pub(super) struct Orphans([f64; 64]);

impl Default for Orphans {
    fn default() -> Self {
        Self([0.0; 64])
    }
}

impl Orphans {
    pub fn add(&mut self, below: f64, bytes: f64) {
        self.0[power(below as u64)] += bytes;
    }

    /// Shares the bytes among the draws that are small enough. Returns whether they outweigh them.
    ///
    /// What was missed is the TLAB's last `waste_limit` bytes: all of a small object's chance to be
    /// drawn, and only a part of a large one's.
    pub fn adopt(&self, events: &mut [Event], waste_limit: f64, strain: &mut Strain) -> bool {
        if self.0.iter().all(|&bytes| bytes == 0.0) {
            return false;
        }
        let claim = |event: &Event| f64::from(event.unseen) * (waste_limit / event.size()).min(1.0);
        let (mut claims, mut drawn) = ([0.0; 64], [0.0; 64]);
        for event in events.iter() {
            claims[power(event.overflow.size)] += claim(event);
            drawn[power(event.overflow.size)] += f64::from(event.unseen);
        }
        let (mut shares, mut smaller, mut unsupported) = ([0.0; 64], 0.0, 0.0);
        for (power, &orphaned) in self.0.iter().enumerate() {
            if smaller > 0.0 {
                shares[..power].iter_mut().for_each(|share| *share += orphaned / smaller);
            }
            unsupported += (orphaned - smaller).max(0.0);
            smaller += claims[power];
        }
        for event in events.iter_mut() {
            event.unseen += (claim(event) * shares[power(event.overflow.size)]) as f32;
        }
        // The total is known, so a gain that all sizes share can do no harm.
        let gain = |power: usize| claims[power] * shares[power];
        let mean_gain = (0..64).map(gain).sum::<f64>() / drawn.iter().sum::<f64>().max(1.0);
        for (power, drawn) in drawn.into_iter().enumerate() {
            strain.add(power, ERROR * (gain(power) - mean_gain * drawn).abs());
        }
        unsupported > 0.02 * smaller
    }
}
