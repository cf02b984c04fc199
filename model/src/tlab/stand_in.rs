//! Stands in for draws where a thread allocated and gave none.
//!
//! The best guess at what it allocated is what it was last seen to allocate. The guess is given the
//! variance of a single draw, so a site that rests on it has a wide interval.

use super::event::Event;
use super::thread::Settlement;
use super::{Overflow, PATIENCE, Weighed};
use crate::{Estimate, Estimator, Trust};

/// A TLAB that large objects overflow gives up to about this many draws.
const KEPT: usize = 3;

/// A thread's last few draws or, failing those, the last objects that it reported by force.
#[derive(Clone, Debug, Default)]
pub(super) struct Recent {
    /// Each with its claim to the bytes, the latest last.
    samples: Vec<(Overflow, f64)>,
    fair: bool,
    /// How many windows have passed since the latest.
    age: u32,
    /// The bytes that they have stood for so far.
    spent: f64,
}

impl Recent {
    /// Takes in a window's events. Objects that were reported by force replace fair draws only once
    /// those are a minute or so old.
    pub fn remember(&mut self, events: &[Event]) {
        self.age = self.age.saturating_add(1);
        let fair = events.iter().any(|event| event.unseen > 0.0);
        if events.is_empty() || self.fair && !fair && self.age <= PATIENCE {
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

    /// Notes the bytes that each draw of the latest window stood for.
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
        // Every use of a sample errs the same way, so the covariances count too.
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
/// Nothing measures how much of its last TLAB such a thread used, and for one that filled no TLAB
/// that is all it allocated. A few of those are no reason to invent objects. Where there are many,
/// they can be most of the program, so their bytes are guessed.
#[derive(Debug, Default)]
pub(super) struct Crowd {
    threads: f64,
    /// How many of them filled a TLAB, and what those allocated.
    drew: f64,
    drew_bytes: f64,
    /// The draws of those that ended in this window, and which to use next.
    peers: Vec<Recent>,
    turn: usize,
}

impl Crowd {
    /// More threads than any JVM starts and ends just to shut down.
    const MANY: f64 = 10.0;

    /// The counts are halved when they reach this, so that a change in the program shows.
    const REMEMBERED: f64 = 1000.0;

    /// Counts in the threads that end unmeasured in this window, each with its bytes.
    pub fn gather<'a>(&mut self, threads: impl Iterator<Item = (&'a Recent, f64)>) {
        self.peers.clear();
        for (recent, bytes) in threads.filter(|(recent, _)| !recent.is_empty()) {
            if self.threads >= Self::REMEMBERED {
                for count in [&mut self.threads, &mut self.drew, &mut self.drew_bytes] {
                    *count /= 2.0;
                }
            }
            self.threads += 1.0;
            if recent.fair {
                self.drew += 1.0;
                self.drew_bytes += bytes;
                self.peers.push(recent.clone());
            }
        }
    }

    /// Corrects the guess of half a TLAB for such a thread that gave no draw.
    ///
    /// The fewer of its like filled a TLAB, the less it is likely to have used. If a thread is as
    /// likely to end at any byte, that share of them gives the mean use of those that did not:
    /// nearly a half if most did, and about a sixth if none of hundreds did.
    pub fn revise(&self, settlement: &mut Settlement) {
        let filled = (self.drew + 0.5) / (self.threads + 1.0);
        let used = -filled.ln().recip() - filled / (1.0 - filled);
        let mut fair = used / 0.5;
        if self.drew >= Self::MANY {
            // It may just have had a larger TLAB than they, which is no reason to allocate more.
            fair = fair.min(self.drew_bytes / self.drew / settlement.stand_in_bytes);
        }
        let is_short = settlement.counted.readings.is_empty();
        let scale = if is_short && self.threads >= Self::MANY { fair } else { 0.0 };
        settlement.blind_bytes = settlement.blind_bytes.max(settlement.stand_in_bytes);
        settlement.bytes -= (1.0 - scale) * settlement.stand_in_bytes;
        settlement.stand_in_bytes *= scale;
        settlement.doubt /= fair;
        settlement.trust |= Trust::FEW_SAMPLES;
    }

    /// The draws of another of these threads. They are a better guess than a thread's own first
    /// object, which is always from the start of its work. But if only a few drew, those may well
    /// be threads of another kind.
    pub fn next_peer(&mut self) -> Option<&mut Recent> {
        if self.drew < Self::MANY {
            return None;
        }
        self.turn = (self.turn + 1).checked_rem(self.peers.len())?;
        self.peers.get_mut(self.turn)
    }
}
