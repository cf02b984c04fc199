//! Detects a sampler that has fallen into step with a periodic loop.
//!
//! In such a loop, where a TLAB ends follows from where it began and how large it is. The same
//! beginning and size then give the same draw again and again, and all those draws together say no
//! more than one. So we try to predict each draw from the last that had the same context. Programs
//! that merely run in long phases are predictable too, but stay so when the TLAB's size changes or
//! a collection moves its beginning. Only success beyond that counts as aliasing.

use super::event::Event;
use crate::Trust;

const SLOTS: usize = 1 << 13;

/// Evidence fades by this factor in each window that adds to it.
const FADE: f64 = 0.8;

/// The draw that each recent context led to. Threads share it, since they share their loops.
#[derive(Debug, Default)]
pub(super) struct Memory(Vec<Slot>);

#[derive(Clone, Copy, Debug, Default)]
struct Slot {
    context: u32,
    draw: u32,
    /// How many times in a row the context has led to this draw.
    streak: u32,
}

impl Memory {
    /// Records a draw. If its context is known, returns how many in a row it repeats.
    #[inline]
    pub fn observe(&mut self, context: u64, draw: u32) -> Option<u32> {
        if self.0.is_empty() {
            self.0.resize(SLOTS, Slot::default());
        }
        let slot = &mut self.0[(context >> 32) as usize % SLOTS];
        let known = slot.streak > 0 && slot.context == context as u32;
        let repeated = if known && slot.draw == draw { slot.streak } else { 0 };
        *slot = Slot { context: context as u32, draw, streak: repeated.saturating_add(1) };
        known.then_some(repeated)
    }
}

/// How predictable one thread's draws have been.
#[derive(Debug, Default)]
pub(super) struct Rhythm {
    /// The last three events, newest first, and the size of the current TLAB.
    recent: [u32; 3],
    tlab_size: u32,
    /// Whether the current TLAB began at a point that the loop did not choose.
    displaced: bool,
    /// The last first, second and later draw from a TLAB, which differ in what sizes they can be.
    last_draws: [u32; 3],
    draws_from_tlab: usize,
    /// Draws whose whole context had been seen before.
    in_step: Score,
    /// Draws that the same recent events failed to foretell, or not, with a TLAB of another size.
    resized: Score,
    /// Whether draws equal the one before: in all TLABs, and in those that were displaced.
    persistent: Score,
    persistent_displaced: Score,
}

#[derive(Clone, Copy, Debug, Default)]
struct Score {
    hits: f64,
    tries: f64,
}

impl Score {
    #[inline]
    fn add(&mut self, hit: bool) {
        self.hits += f64::from(u8::from(hit));
        self.tries += 1.0;
    }

    fn rate(self) -> f64 {
        self.hits / self.tries.max(1.0)
    }

    /// The rate, moved by this many standard errors.
    fn bound(self, errors: f64) -> f64 {
        let smoothed = (self.hits + 1.0) / (self.tries + 2.0);
        let error = (smoothed * (1.0 - smoothed) / self.tries.max(0.25)).sqrt();
        (self.rate() + errors * error).clamp(0.0, 1.0)
    }
}

impl Rhythm {
    /// Widens the variance of the draws that repeat others, and says whether they dominate.
    pub fn discount(&mut self, events: &mut [Event], memory: &mut Memory) -> Trust {
        if events.iter().all(|event| event.unseen == 0.0) {
            return Trust::empty();
        }
        let Self { in_step, resized, persistent, persistent_displaced, .. } = self;
        for score in [in_step, resized, persistent, persistent_displaced] {
            *score = Score { hits: score.hits * FADE, tries: score.tries * FADE };
        }
        for event in events.iter_mut() {
            event.repeats = self.observe(event, memory) as f32;
        }
        let correlation = self.correlation() as f32;
        let (mut plain, mut widened) = (0.0, 0.0);
        for event in events {
            // A draw adds its own variance, and its covariance with each of those that it repeats.
            event.repeats = 1.0 + 2.0 * correlation * event.repeats;
            plain += f64::from(event.unseen);
            widened += f64::from(event.unseen * event.repeats);
        }
        if correlation > 0.3 && widened > 3.0 * plain { Trust::ALIASING } else { Trust::empty() }
    }

    /// Returns how many earlier draws this one repeats.
    #[inline]
    fn observe(&mut self, event: &Event, memory: &mut Memory) -> u32 {
        let identity = event.identity();
        let mut repeated = None;
        if event.unseen > 0.0 {
            let history = self.recent.iter().fold(0, |hash, &past| mix(hash, past.into()));
            repeated = memory.observe(mix(history, self.tlab_size.into()), identity);
            let whatever_the_size = memory.observe(history, identity);
            match (repeated, whatever_the_size) {
                (Some(streak), _) => self.in_step.add(streak > 0),
                (None, Some(streak)) => self.resized.add(streak > 0),
                (None, None) => {}
            }
            let last_draw = &mut self.last_draws[self.draws_from_tlab.min(2)];
            let persisted = std::mem::replace(last_draw, identity) == identity;
            self.draws_from_tlab += 1;
            self.persistent.add(persisted);
            if self.displaced || repeated.is_none() {
                self.persistent_displaced.add(persisted);
            }
        }
        if event.opens_tlab() {
            self.tlab_size = event.overflow.tlab_size;
            self.draws_from_tlab = 0;
            self.displaced = event.unseen == 0.0;
        }
        self.recent = [identity, self.recent[0], self.recent[1]];
        repeated.unwrap_or(0)
    }

    /// The share of the draws' freedom that an equal context takes away, from 0 to 1.
    fn correlation(&self) -> f64 {
        let persistence = self.persistent.bound(2.0).min(self.persistent_displaced.bound(2.0));
        let resized = if self.resized.tries >= 20.0 { self.resized.bound(1.0) } else { 0.0 };
        let innocent = persistence.max(resized);
        ((self.in_step.bound(-2.0) - innocent) / (1.0 - innocent).max(0.1)).max(0.0)
    }
}

#[inline]
pub(super) fn mix(hash: u64, value: u64) -> u64 {
    let product =
        u128::from(hash ^ 0x9e37_79b9_7f4a_7c15) * u128::from(value ^ 0xd1b5_4a32_d192_ed03);
    (product >> 64) as u64 ^ product as u64
}
