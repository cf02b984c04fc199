//! The error of the model itself, where objects are large beside the TLAB.
//!
//! More samples do not shrink this error, so it is kept apart from their variance.

use std::f64::consts::TAU;

use super::draws::WASTE_SHARE;
use super::event::{Event, power};

/// The standard error of the smaller sizes' bytes, as a share of the [`resonance`].
const RESONANCE_ERROR: f64 = 0.6;

/// Past this resonance, counts are off by a third or more.
const STRONG_RESONANCE: f64 = 0.3;

/// The standard error of a thread's unseen bytes, by the power of two of the objects' size.
#[derive(Clone, Debug, Default)]
pub(super) struct Strain(Vec<f64>);

impl Strain {
    /// Adds a standard error of so many bytes to the draws of about this size.
    pub fn add(&mut self, size: u64, bytes: f64) {
        if bytes > 0.0 {
            self.0.resize(64, 0.0);
            self.0[power(size)] += bytes;
        }
    }

    /// Adds the error of TLABs that hold only a few objects of the size that fills them. Returns
    /// whether it is grave.
    pub fn add_resonance(&mut self, events: &[Event], room: f64) -> bool {
        let Some((main, resonance)) = resonance(events, room) else { return false };
        let (mut other_bytes, mut other_objects, mut objects) = (0.0, 0.0, 0.0);
        for event in events {
            let unseen = f64::from(event.unseen);
            objects += 1.0 + unseen / event.size();
            if power(event.overflow.size) < main {
                self.add(event.overflow.size, RESONANCE_ERROR * resonance * unseen);
                other_bytes += unseen;
                other_objects += unseen / event.size();
            }
        }
        // The counter fixes the total, so what the smaller ones gain the main size loses.
        self.add(1 << main, RESONANCE_ERROR * resonance * other_bytes);
        resonance > STRONG_RESONANCE && other_objects > 0.1 * objects
    }

    /// The errors as shares of the draws' unseen bytes.
    pub fn shares(&self, events: &[Event]) -> Shares {
        if self.0.is_empty() {
            return Shares::default();
        }
        let unseen = by_power(events.iter(), |event| event.unseen.into());
        Shares(self.0.iter().zip(unseen).map(|(error, bytes)| error / bytes.max(1.0)).collect())
    }
}

/// See [`Strain::shares`].
#[derive(Clone, Debug, Default)]
pub(super) struct Shares(Vec<f64>);

impl Shares {
    #[inline]
    pub fn of(&self, size: u64) -> f64 {
        self.0.get(power(size)).copied().unwrap_or(0.0)
    }
}

/// The power of two that holds the most bytes, and how far a TLAB's end is from a random point
/// among such objects: from 0 for a random point, to 1 for always the same one.
///
/// A TLAB that is filled with objects of one size always ends at the same place in one of them, or
/// just between two. Then the objects in between are drawn far too seldom, or far too often. Other
/// sizes blur that rhythm, by a factor for each main object that the TLAB holds. The factor comes
/// from taking every size as a turn of a wheel that the main size turns once.
fn resonance(events: &[Event], room: f64) -> Option<(usize, f64)> {
    // What was seen counts too: most objects of the main size may have gone outside.
    let fitting = || events.iter().filter(|event| event.unseen > 0.0 || event.size() < room);
    let weight = |event: &Event| event.size() + f64::from(event.unseen);
    let bytes = by_power(fitting(), weight);
    let main = (0..64).max_by(|&a, &b| bytes[a].total_cmp(&bytes[b]))?;
    if bytes[main] == 0.0 || 2f64.powi(main as i32 + 1) < room * WASTE_SHARE {
        return None;
    }
    let is_main = |event: &Event| power(event.overflow.size) == main;
    let objects = |event: &Event| weight(event) / event.size();
    let main_size = bytes[main] / fitting().filter(|draw| is_main(draw)).map(objects).sum::<f64>();
    let (mut kept, mut blurred) = ([0.0; 2], [0.0; 2]);
    for draw in fitting() {
        let ((sin, cos), objects) = ((TAU * draw.size() / main_size).sin_cos(), objects(draw));
        if is_main(draw) {
            kept = [kept[0] + objects * cos, kept[1] + objects * sin];
            blurred[0] += objects;
        } else {
            blurred = [blurred[0] + objects * (1.0 - cos), blurred[1] + objects * sin];
        }
    }
    let factor = kept[0].hypot(kept[1]) / blurred[0].hypot(blurred[1]);
    Some((main, factor.min(1.0).powf(room / main_size)))
}

/// Sums some bytes of each event, by the power of two of its size.
fn by_power<'a>(events: impl Iterator<Item = &'a Event>, of: impl Fn(&Event) -> f64) -> [f64; 64] {
    let mut bytes = [0.0; 64];
    events.for_each(|event| bytes[power(event.overflow.size)] += of(event));
    bytes
}
