//! The error of the estimator's own assumptions, where objects are large compared with the TLAB.
//!
//! More samples do not shrink this error, so it is kept apart from their variance. [`super`]
//! defines the terms.

use std::f64::consts::TAU;

use super::draws::WASTE_SHARE;
use super::event::{Event, power};

/// At full [`Resonance`], the standard error of the smaller sizes' bytes is this share of them.
const RESONANCE_ERROR: f64 = 0.6;

/// Past this resonance, counts are off by a third or more.
const STRONG_RESONANCE: f64 = 0.3;

/// Resonance is judged from about this many events, since each costs a sine and a cosine.
const ENOUGH_EVENTS: usize = 4096;

/// The standard error of a thread's unseen bytes, by the power of two of the objects' size.
#[derive(Debug, Default)]
pub(super) struct ModelError(Vec<f64>);

/// A [`ModelError`] with each error as a share of its size class's unseen bytes.
#[derive(Debug, Default)]
pub(super) struct ErrorShares(Vec<f64>);

/// How strongly the ends of TLABs keep falling at the same point among the objects that fill them.
///
/// A TLAB that is filled with objects of one size always ends at the same place in one of them, or
/// just between two. Then the smaller objects in between are drawn far too seldom, or far too
/// often.
struct Resonance {
    /// The power of two of the size that holds the most bytes.
    main: usize,
    /// From 0 for a random point, to 1 for always the same one.
    strength: f64,
    /// Whether the resonance is strong, and the smaller objects are numerous enough to matter.
    is_grave: bool,
}

impl ModelError {
    /// Adds a standard error of so many bytes to the draws of sizes from this power of two.
    #[inline]
    pub fn add(&mut self, power: usize, bytes: f64) {
        if bytes > 0.0 {
            self.0.resize(64, 0.0);
            self.0[power] += bytes;
        }
    }

    /// Adds the error of TLABs that hold only a few objects, and says whether that is grave.
    pub fn finish(mut self, events: &[Event], room: f64) -> (ErrorShares, bool) {
        let resonance = Resonance::of(events, room);
        if self.0.is_empty() && resonance.is_none() {
            return Default::default();
        }
        let unseen = by_power(events.iter(), |event| event.unseen.into());
        if let Some(Resonance { main, strength, .. }) = resonance {
            for (power, bytes) in unseen[..main].iter().enumerate() {
                self.add(power, RESONANCE_ERROR * strength * bytes);
                // The counter fixes the total, so what the smaller ones gain the main size loses.
                self.add(main, RESONANCE_ERROR * strength * bytes);
            }
        }
        let shares = self.0.iter().zip(unseen).map(|(error, bytes)| error / bytes.max(1.0));
        (ErrorShares(shares.collect()), resonance.is_some_and(|resonance| resonance.is_grave))
    }
}

impl ErrorShares {
    #[inline]
    pub fn of(&self, size: u64) -> f64 {
        self.0.get(power(size)).copied().unwrap_or(0.0)
    }
}

impl Resonance {
    /// Measures the resonance. Picture a wheel that turns once for every main size's worth of
    /// bytes: objects of the main size leave it where it was, and objects of other sizes scatter
    /// it. `factor` is how much of the wheel's position survives from one main object to the next,
    /// and the strength is what survives a whole TLAB.
    fn of(events: &[Event], room: f64) -> Option<Self> {
        // The events are thinned in runs of 64, since single events at a fixed stride could be in
        // step with a loop.
        let runs = events.chunks(64).step_by(events.len().div_ceil(ENOUGH_EVENTS).max(1));
        // Objects that went outside count too if they could have fitted a TLAB, since they may be
        // most of the objects of the main size.
        let fitting = runs.flatten().filter(|event| event.unseen > 0.0 || event.size() < room);
        let objects = |event: &Event| 1.0 + f64::from(event.unseen) / event.size();
        let bytes = by_power(fitting.clone(), |event| objects(event) * event.size());
        let main = (0..64).max_by(|&a, &b| bytes[a].total_cmp(&bytes[b]))?;
        if bytes[main] == 0.0 || 2f64.powi(main as i32 + 1) < room * WASTE_SHARE {
            return None;
        }
        let counts = by_power(fitting.clone(), objects);
        let main_size = bytes[main] / counts[main];
        let (mut kept, mut blurred) = ([0.0; 2], [counts[main], 0.0]);
        for event in fitting {
            let ((sin, cos), count) = ((TAU * event.size() / main_size).sin_cos(), objects(event));
            if power(event.overflow.size) == main {
                kept = [kept[0] + count * cos, kept[1] + count * sin];
            } else {
                blurred = [blurred[0] + count * (1.0 - cos), blurred[1] + count * sin];
            }
        }
        let factor = kept[0].hypot(kept[1]) / blurred[0].hypot(blurred[1]);
        let strength = factor.min(1.0).powf(room / main_size);
        let [smaller, all] = [&counts[..main], &counts].map(|counts| counts.iter().sum::<f64>());
        Some(Self { main, strength, is_grave: strength > STRONG_RESONANCE && smaller > 0.1 * all })
    }
}

/// Sums a figure of each event, by the power of two of its size.
fn by_power<'a>(events: impl Iterator<Item = &'a Event>, of: impl Fn(&Event) -> f64) -> [f64; 64] {
    let mut sums = [0.0; 64];
    events.for_each(|event| sums[power(event.overflow.size)] += of(event));
    sums
}
