//! A thread's last draws, and the cycles that they seem to run in.

use std::ops::Range;

/// How many draws are kept, and so the longest cycle that can be found.
const LENGTH: usize = 64;

/// Draws that repeat within this many TLABs land on too few points of a loop to describe it.
const SHORT_CYCLE: usize = 12;

/// The cycles are chosen again after this many draws, and older matches then count less.
const TURN: usize = 8;

/// Hashes are cut to 16 bits, so that a draw is compared with all others in a few instructions.
#[derive(Debug)]
pub(super) struct History {
    /// Newest first.
    draws: [u16; LENGTH],
    /// How well each place has lately matched the next draw.
    matches: [u16; LENGTH],
    /// The places that match best, for a short cycle and for a long one.
    best: [usize; 2],
    count: usize,
}

/// Which earlier draws a new one equals.
#[derive(Clone, Copy, Debug)]
pub(super) struct Likeness {
    pub last: bool,
    /// The draws of one short and one long cycle ago, if there have been that many.
    pub cycles: [Option<bool>; 2],
    /// The share of all that are kept.
    pub share: f64,
}

impl Default for History {
    fn default() -> Self {
        Self { draws: [0; LENGTH], matches: [0; LENGTH], best: [1, SHORT_CYCLE], count: 0 }
    }
}

impl History {
    /// Adds a draw. The first has nothing to be compared with.
    #[inline]
    pub fn add(&mut self, identity: u32) -> Option<Likeness> {
        // No draw is 0, which marks the places that are still empty.
        let (draw, mut equal) = ((identity as u16).max(1), 0u16);
        for (matches, &earlier) in self.matches.iter_mut().zip(&self.draws) {
            *matches += 16 * u16::from(earlier == draw);
            equal += u16::from(earlier == draw);
        }
        let equals = |place: usize| (place < self.count).then(|| self.draws[place] == draw);
        let likeness = equals(0).map(|last| Likeness {
            last,
            cycles: self.best.map(equals),
            share: f64::from(equal) / self.count.min(LENGTH) as f64,
        });
        self.draws.copy_within(..LENGTH - 1, 1);
        self.draws[0] = draw;
        self.count += 1;
        if self.count.is_multiple_of(TURN) {
            self.best = [1..SHORT_CYCLE, SHORT_CYCLE..LENGTH].map(|places| self.best_of(places));
            self.matches.iter_mut().for_each(|matches| *matches -= *matches / 4);
        }
        likeness
    }

    /// The nearest of the places that match best.
    fn best_of(&self, places: Range<usize>) -> usize {
        places.rev().max_by_key(|&place| self.matches[place]).unwrap_or(0)
    }
}
