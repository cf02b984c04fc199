//! Stores a weight as its distance from a prediction, in steps of a fixed relative size.
//!
//! The bits of a positive float rise with its logarithm, so dropping the low ones rounds it by a
//! fixed share. Predictions use only multiplication and division, which give the same bits on
//! every machine.

use super::Level;

/// How many low bits of a float are dropped.
#[derive(Clone, Copy)]
pub(super) struct Precision(u32);

impl Precision {
    /// The two precisions of a level: a fine one for sums, and a coarse one for variances and next
    /// weights, which only set the width of an interval.
    ///
    /// In a slice, rounding moves a value by at most 0.05% at the fine precision and 0.8% at the
    /// coarse. Each roll-up adds a quarter of that, so a sum that has been through all three levels
    /// is still within 0.1%.
    pub(super) fn at(level: Level) -> [Self; 2] {
        if level == Level::Slice { [Self(42), Self(46)] } else { [Self(40), Self(44)] }
    }

    /// How many steps it is from `predicted` to the storable value that is nearest to `actual`.
    pub(super) fn steps(self, predicted: f64, actual: f64) -> i32 {
        self.step_of(actual) - self.step_of(predicted)
    }

    /// The value that is `steps` away from `predicted`. `None` if that is negative or not finite,
    /// as it can be in a damaged block.
    pub(super) fn value(self, predicted: f64, steps: i32) -> Option<f64> {
        let step = self.step_of(predicted).checked_add(steps)?;
        let storable = 0..self.step_of(f64::MAX);
        storable.contains(&step).then(|| f64::from_bits((step as u64) << self.0))
    }

    /// The storable value nearest to `actual`. Decoding gives this same value, whatever was
    /// predicted.
    pub(super) fn round(self, actual: f64) -> f64 {
        f64::from_bits((self.step_of(actual) as u64) << self.0)
    }

    fn step_of(self, value: f64) -> i32 {
        // A prediction can be 0/0. The bits of a NaN differ between machines, so using them would
        // make a block decode differently elsewhere.
        let bits = if value.is_finite() { value.abs().to_bits() } else { 0 };
        ((bits + (1 << (self.0 - 1))) >> self.0) as i32
    }
}
