//! A thread's last draws (see [`super`]), and the cycles that they seem to run in.

use std::ops::Range;

/// How many draws are kept, and so the longest cycle that can be found.
const LENGTH: usize = 64;

/// Draws that repeat within this many TLABs land on too few points of a loop to describe it.
const SHORT_CYCLE_DRAWS: usize = 12;

/// The best cycle lengths are chosen again after this many draws, and older matches then fade.
const DRAWS_PER_CHOICE: usize = 8;

/// The hashes of a thread's last draws. They are cut to 16 bits, so that a draw is compared with
/// all the others in a few instructions.
#[derive(Debug)]
pub(super) struct History {
    /// Newest first.
    draws: [u16; LENGTH],
    /// For each index into `draws`, how often the draw there has lately equalled the next one.
    matches: [u16; LENGTH],
    /// The indexes that match best, for a short cycle and for a long one.
    best: [usize; 2],
    count: usize,
}

/// Which earlier draws a new one equals.
#[derive(Clone, Copy, Debug)]
pub(super) struct Likeness {
    pub last: bool,
    /// Whether it equals the draw of one short cycle ago, and that of one long cycle ago. `None` if
    /// there have not been that many draws.
    pub cycles: [Option<bool>; 2],
    /// The share of the kept draws that it equals, which is its chance of a match in random order.
    pub share: f64,
}

impl Default for History {
    fn default() -> Self {
        Self { draws: [0; LENGTH], matches: [0; LENGTH], best: [1, SHORT_CYCLE_DRAWS], count: 0 }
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
        if self.count.is_multiple_of(DRAWS_PER_CHOICE) {
            self.best = [1..SHORT_CYCLE_DRAWS, SHORT_CYCLE_DRAWS..LENGTH]
                .map(|places| self.best_of(places));
            self.matches.iter_mut().for_each(|matches| *matches -= *matches / 4);
        }
        likeness
    }

    /// The index that matches best. Among equals it is the lowest, which is the shortest cycle.
    fn best_of(&self, places: Range<usize>) -> usize {
        places.rev().max_by_key(|&place| self.matches[place]).unwrap_or(0)
    }
}
