//! Finds stand-ins for a thread that allocated but gave no draw. [`super`] defines the terms.
//!
//! The best guess at what the thread allocated is what it was last seen to allocate. The guess is
//! given the variance of a single draw, so a site that rests on it has a wide interval.

use super::event::Event;
use super::thread::Settlement;
use super::{Overflow, PATIENCE_WINDOWS, Weighed};
use crate::{Estimate, Estimator, Trust};

/// How many stand-ins a thread keeps. One TLAB gives up to about this many draws, when large
/// objects overflow it.
const KEPT: usize = 3;

/// A thread's last few draws or, if it has none, its last few forced overflows.
#[derive(Clone, Debug, Default)]
pub(super) struct StandIns {
    /// Each overflow with its relative share of the bytes, oldest first.
    samples: Vec<(Overflow, f64)>,
    /// Whether the samples are draws rather than forced overflows.
    fair: bool,
    /// How many windows have passed since the latest sample was taken.
    age: u32,
    /// The bytes that the samples have stood for so far.
    spent: f64,
}

impl StandIns {
    /// Takes new stand-ins from a window's events. Forced overflows replace draws only once the
    /// draws are a minute or so old.
    pub fn remember(&mut self, events: &[Event]) {
        self.age = self.age.saturating_add(1);
        let fair = events.iter().any(|event| event.unseen > 0.0);
        if events.is_empty() || self.fair && !fair && self.age <= PATIENCE_WINDOWS {
            return;
        }
        if fair != self.fair {
            self.samples.clear();
        }
        let claim = |event: &Event| match fair {
            true => f64::from(event.unseen),
            false => event.claim_by_count(),
        };
        let latest = events.iter().rev().filter(|event| claim(event) > 0.0).take(KEPT);
        let known = self.samples.len();
        self.samples.extend(latest.map(|event| (event.overflow, claim(event))));
        self.samples[known..].reverse();
        self.samples.drain(..self.samples.len().saturating_sub(KEPT));
        (self.fair, self.age, self.spent) = (fair, 0, 0.0);
    }

    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    pub fn is_fair(&self) -> bool {
        self.fair
    }

    pub fn sites(&self) -> impl Iterator<Item = u32> {
        self.samples.iter().map(|(overflow, _)| overflow.site)
    }

    /// Notes the bytes that the latest draw stood for in its own window, since a later use as a
    /// stand-in repeats the same error.
    pub fn spend(&mut self, bytes: f64) {
        self.spent += bytes;
    }

    /// Shares `bytes` of a thread among the samples.
    pub fn stand_for(
        &mut self,
        bytes: f64,
        thread: u64,
        time_ns: i64,
    ) -> impl Iterator<Item = Weighed> {
        let claims: f64 = self.samples.iter().map(|(_, claim)| claim).sum();
        // Each reuse of a sample repeats its error. Variances are later added as if independent, so
        // the covariance with the earlier uses is added here.
        let shared_bytes = bytes + 2.0 * self.spent;
        self.spent += bytes;
        let trust = if self.fair { Trust::empty() } else { Trust::FEW_SAMPLES };
        self.samples.iter().map(move |&(overflow, claim)| {
            let share = bytes * claim / claims;
            let estimate =
                Estimate { sum: share, variance: share * shared_bytes, next_weight: bytes };
            let objects = estimate.scaled((overflow.size.max(1) as f64).recip());
            let overflow = Overflow { time_ns, ..overflow };
            Weighed { thread, overflow, samples: 0, objects, estimator: Estimator::Tlab, trust }
        })
    }
}

/// The threads that started and ended between two readings of the counters.
///
/// Nothing measures how much of its last TLAB such a thread used, and a thread that filled no TLAB
/// allocated nothing else. If there are only a few such threads, a guess would invent objects, so
/// none is made. If there are many, they can be most of the program, so their bytes are guessed.
#[derive(Debug, Default)]
pub(super) struct ShortThreads {
    threads: f64,
    /// How many of these threads filled a TLAB and so gave a draw, and the bytes that those
    /// allocated.
    drew: f64,
    drew_bytes: f64,
    /// The draws of the short threads that ended in this window, and the index of the last one
    /// lent.
    peers: Vec<StandIns>,
    turn: usize,
}

impl ShortThreads {
    /// More threads than any JVM starts and ends just to shut down.
    const MANY: f64 = 10.0;

    /// The counts are halved when they reach this, so that a change in the program shows.
    const REMEMBERED: f64 = 1000.0;

    /// Adds the short threads that end in this window, each with its bytes.
    pub fn gather<'a>(&mut self, threads: impl Iterator<Item = (&'a StandIns, f64)>) {
        self.peers.clear();
        for (stand_ins, bytes) in threads.filter(|(stand_ins, _)| !stand_ins.is_empty()) {
            if self.threads >= Self::REMEMBERED {
                for count in [&mut self.threads, &mut self.drew, &mut self.drew_bytes] {
                    *count /= 2.0;
                }
            }
            self.threads += 1.0;
            if stand_ins.fair {
                self.drew += 1.0;
                self.drew_bytes += bytes;
                self.peers.push(stand_ins.clone());
            }
        }
    }

    /// Corrects the guess of half a TLAB for a short thread that gave no draw.
    ///
    /// The fewer short threads filled a TLAB, the less this one is likely to have used. If a thread
    /// is equally likely to end at any byte, the share that filled one gives the mean use of the
    /// rest: nearly half a TLAB if most filled one, and about a sixth if none of hundreds did.
    pub fn revise(&self, settlement: &mut Settlement) {
        let filled = (self.drew + 0.5) / (self.threads + 1.0);
        let used = -filled.ln().recip() - filled / (1.0 - filled);
        let mut correction = used / 0.5;
        if self.drew >= Self::MANY {
            // This thread may have failed to fill its TLAB only because the TLAB was larger. So it
            // is given no more bytes than the mean of the threads that did fill one.
            correction = correction.min(self.drew_bytes / self.drew / settlement.stand_in_bytes);
        }
        let is_short = settlement.counted.readings.is_empty();
        let scale = if is_short && self.threads >= Self::MANY { correction } else { 0.0 };
        settlement.blind_bytes = settlement.blind_bytes.max(settlement.stand_in_bytes);
        settlement.bytes -= (1.0 - scale) * settlement.stand_in_bytes;
        settlement.stand_in_bytes *= scale;
        settlement.doubt /= correction;
        settlement.trust |= Trust::FEW_SAMPLES;
    }

    /// Lends the draws of another short thread, as stand-ins. They are a better guess than a
    /// thread's own forced overflow, which is always the first object of its work. But if only a
    /// few threads drew, they may well do different work, so nothing is lent.
    pub fn next_peer(&mut self) -> Option<&mut StandIns> {
        if self.drew < Self::MANY {
            return None;
        }
        self.turn = (self.turn + 1).checked_rem(self.peers.len())?;
        self.peers.get_mut(self.turn)
    }
}
