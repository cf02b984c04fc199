//! Tells a short loop from a program that runs in phases, when both give long runs of equal draws.
//!
//! A loop gives such runs when a TLAB holds nearly a whole number of its turns, so that each TLAB's
//! end creeps only a little further round the loop. A *jolt*, which is a collection or a new TLAB
//! size, tells the two apart. It throws the TLAB's end to any point of a loop, and so often changes
//! the draw, whereas a phase just goes on. [`super`] defines a draw.

use super::history::Likeness;
use super::succession::REMEMBERED_DRAWS;

/// A collection gives up half a TLAB on average, so the draws around it are this many TLABs apart.
const TLABS_ACROSS_A_JOLT: f64 = 1.5;

/// Draws come in runs if they change less than this share as often as they would in random order.
const RUNS: f64 = 0.6;

/// With fewer calm transitions than this, runs could be overlooked.
const ENOUGH_TRANSITIONS: f64 = 100.0;

/// By how many standard errors the changes at jolts must exceed the expected number.
const SIGNIFICANCE: f64 = 3.0;

/// The lower bar that applies once the draws are known to repeat in a long cycle.
const SIGNIFICANCE_IN_A_CYCLE: f64 = 2.0;

/// One thread's transitions from a TLAB to the next: those without a jolt, and those with one.
#[derive(Debug, Default)]
pub(super) struct Creep {
    calm: Transitions,
    jolted: Transitions,
}

#[derive(Debug, Default)]
struct Transitions {
    count: f64,
    /// How many led to a different draw, and how many would have in random order.
    changes: f64,
    chance_changes: f64,
}

impl Creep {
    #[inline]
    pub fn add(&mut self, jolted: bool, likeness: Likeness) {
        if self.calm.count + self.jolted.count >= REMEMBERED_DRAWS {
            for Transitions { count, changes, chance_changes } in [&mut self.calm, &mut self.jolted]
            {
                [count, changes, chance_changes].into_iter().for_each(|sum| *sum /= 2.0);
            }
        }
        let transitions = if jolted { &mut self.jolted } else { &mut self.calm };
        transitions.count += 1.0;
        transitions.changes += f64::from(u8::from(!likeness.last));
        transitions.chance_changes += 1.0 - likeness.share;
    }

    /// Whether the draws follow a pattern that phases cannot explain: a cycle with no runs in it,
    /// or runs that jolts break too often.
    pub fn is_shown(&self, in_a_cycle: bool) -> bool {
        let calm_changes = self.calm.changes + 1.0;
        if calm_changes >= RUNS * self.calm.chance_changes {
            return in_a_cycle && self.calm.count >= ENOUGH_TRANSITIONS;
        }
        let rate = (TLABS_ACROSS_A_JOLT * calm_changes / (self.calm.count + 1.0)).min(1.0);
        let expected = rate * self.jolted.count;
        // The first term is the variance of the number of changes at jolts. The second is that of
        // the expected number, which is itself estimated from the calm transitions.
        let variance = expected * (1.0 - rate) + expected.powi(2) / calm_changes;
        let errors = if in_a_cycle { SIGNIFICANCE_IN_A_CYCLE } else { SIGNIFICANCE };
        self.jolted.changes > expected + errors * (variance + 1.0).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_with_no_runs_show_a_loop_only_if_they_have_a_cycle() {
        // Shenandoah's scraps of TLABs give figures like the second, for objects in random order.
        for (chance_of_a_repeat, expected) in [(0.3, true), (0.7, false)] {
            let mut creep = Creep::default();
            for step in 0..1000 {
                let likeness =
                    |last| Likeness { last, cycles: [None; 2], share: chance_of_a_repeat };
                creep.add(false, likeness(step % 4 != 0));
                creep.add(true, likeness(step % 2 != 0));
            }
            assert_eq!(creep.is_shown(false), expected);
            assert!(creep.is_shown(true));
        }
    }
}
