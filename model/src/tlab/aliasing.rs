//! Detects a sampler that has fallen into step with a periodic loop.
//!
//! In such a loop, where a TLAB ends follows from where it began and how large it is. The same
//! beginning and size then give the same draw (see [`super`]) again and again, and all those draws
//! together say no more than one. So we try to predict each draw from the last one that had the
//! same *context*: the same three overflows before it, and the same TLAB size.
//!
//! A program that merely runs in long phases is predictable too, but it stays predictable when the
//! TLAB's size changes or a collection moves the TLAB's beginning. Only predictions that succeed
//! more often than that count as aliasing.

use super::event::Event;
use crate::Trust;

const CONTEXTS: usize = 1 << 13;

/// Each window that has draws multiplies the older scores by this, so that a change shows.
const FADE: f64 = 0.8;

/// The draw that each recent context led to. All threads share one, since they run the same loops.
#[derive(Debug, Default)]
pub(super) struct DrawsByContext(Vec<ContextEntry>);

#[derive(Clone, Copy, Debug, Default)]
struct ContextEntry {
    context: u32,
    draw: u32,
    /// How many times in a row the context has led to this draw.
    streak: u32,
}

impl DrawsByContext {
    /// Records a draw. Returns how many times in a row this context had already led to the same
    /// draw, or `None` if the context is new.
    #[inline]
    pub fn observe(&mut self, context: u64, draw: u32) -> Option<u32> {
        if self.0.is_empty() {
            self.0.resize(CONTEXTS, ContextEntry::default());
        }
        let entry = &mut self.0[(context >> 32) as usize % CONTEXTS];
        let known = entry.streak > 0 && entry.context == context as u32;
        let repeated = if known && entry.draw == draw { entry.streak } else { 0 };
        *entry = ContextEntry { context: context as u32, draw, streak: repeated.saturating_add(1) };
        known.then_some(repeated)
    }
}

/// How predictable one thread's draws have been.
#[derive(Debug, Default)]
pub(super) struct Predictability {
    /// The last three events, newest first, and the size of the current TLAB.
    recent: [u32; 3],
    tlab_size: u32,
    /// Whether the current TLAB was opened by something other than a draw, such as a forced
    /// overflow. The TLAB then began at an arbitrary point of any loop.
    displaced: bool,
    /// The latest draw that was its TLAB's first, its second, and its third or later. They are
    /// compared separately, because each later draw must be smaller than the one before.
    last_draws: [u32; 3],
    draws_from_tlab: usize,
    /// How often a known context led to the same draw as last time.
    in_step: Score,
    /// The same score for draws whose three preceding overflows were known, but only with another
    /// TLAB size. Phases score well here, and a loop does not.
    resized: Score,
    /// How often a draw equals the previous one: in all TLABs, and in those that were displaced or
    /// had a new context.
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

impl Predictability {
    /// Widens the variance of the draws that repeat others. Returns [`Trust::ALIASING`] if such
    /// draws make up most of the variance.
    pub fn discount(&mut self, events: &mut [Event], by_context: &mut DrawsByContext) -> Trust {
        if events.iter().all(|event| event.unseen == 0.0) {
            return Trust::empty();
        }
        let Self { in_step, resized, persistent, persistent_displaced, .. } = self;
        for score in [in_step, resized, persistent, persistent_displaced] {
            *score = Score { hits: score.hits * FADE, tries: score.tries * FADE };
        }
        for event in events.iter_mut() {
            event.repeats = self.observe(event, by_context) as f32;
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
    fn observe(&mut self, event: &Event, by_context: &mut DrawsByContext) -> u32 {
        let identity = event.identity();
        let mut repeated = None;
        if event.unseen > 0.0 {
            let history = self.recent.iter().fold(0, |hash, &past| hash_pair(hash, past.into()));
            repeated = by_context.observe(hash_pair(history, self.tlab_size.into()), identity);
            let whatever_the_size = by_context.observe(history, identity);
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

    /// How strongly draws with the same context are correlated, from 0 to 1, beyond what long
    /// phases would explain. Each score is taken at its cautious bound, so chance raises no alarm.
    fn correlation(&self) -> f64 {
        let persistence = self.persistent.bound(2.0).min(self.persistent_displaced.bound(2.0));
        let resized = if self.resized.tries >= 20.0 { self.resized.bound(1.0) } else { 0.0 };
        let innocent = persistence.max(resized);
        ((self.in_step.bound(-2.0) - innocent) / (1.0 - innocent).max(0.1)).max(0.0)
    }
}

#[inline]
pub(super) fn hash_pair(hash: u64, value: u64) -> u64 {
    let product =
        u128::from(hash ^ 0x9e37_79b9_7f4a_7c15) * u128::from(value ^ 0xd1b5_4a32_d192_ed03);
    (product >> 64) as u64 ^ product as u64
}
