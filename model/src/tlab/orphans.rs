//! Shares out the tails of TLABs that gave no draw. [`super`] defines the terms.

use super::event::{Event, power};
use super::model_error::ModelError;

/// The standard error of what a size class gains beyond or below the mean gain, as a share of that
/// difference.
const ERROR: f64 = 0.4;

/// Orphans are the bytes in the tail of a TLAB that a large object closed before a smaller one
/// could be drawn. The index is the size class that the objects in the tail must have been below.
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

    /// Shares the orphans among the draws that are small enough to have been in those tails.
    /// Returns whether there are too few such draws to support them.
    ///
    /// The draw that was missed would have come from the TLAB's last `waste_limit` bytes. Those
    /// hold all of a small object's chance to be drawn but only part of a large one's, so large
    /// draws get a smaller share.
    pub fn adopt(
        &self,
        events: &mut [Event],
        waste_limit: f64,
        model_error: &mut ModelError,
    ) -> bool {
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
        // The ledger scales all draws to the known total, so a gain that all sizes share cancels
        // out. Only the differences between sizes add error.
        let gain = |power: usize| claims[power] * shares[power];
        let mean_gain = (0..64).map(gain).sum::<f64>() / drawn.iter().sum::<f64>().max(1.0);
        for (power, drawn) in drawn.into_iter().enumerate() {
            model_error.add(power, ERROR * (gain(power) - mean_gain * drawn).abs());
        }
        unsupported > 0.02 * smaller
    }
}
