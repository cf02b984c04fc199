//! Detects a periodic loop by the order of its draws.
//!
//! In such a loop each TLAB ends a fixed distance further round than it began, so the objects that
//! opened the last two foretell the next draw. This holds for many TLAB sizes at once, and so shows
//! even where the size changes too often for `aliasing` to see a draw repeat.
//!
//! Two forecasts are scored against each other: "what came after these two last time" and "the same
//! as the last draw". In random order they tie, and in long phases the second wins.

use super::aliasing::{Memory, mix};
use super::draws::Event;

/// The lead of the first forecast, as a share of the draws, that marks a loop.
const LEAD: f64 = 0.05;

/// The standard errors that the lead must reach. It is high because every window is a new test.
const SIGNIFICANCE: f64 = 4.5;

/// Evidence is halved when it holds this many draws, so that a change in the program shows.
const REMEMBERED_DRAWS: f64 = 4000.0;

/// The order of one thread's draws.
#[derive(Debug, Default)]
pub(super) struct Succession {
    /// The objects that opened the last two TLABs, newest first.
    openers: [u32; 2],
    /// The first draw of the last TLAB that had one, and whether the current TLAB has had its own.
    last_draw: u32,
    drawn: bool,
    contest: Contest,
}

/// How often only the one forecast or only the other was right.
#[derive(Debug, Default)]
pub(super) struct Contest {
    by_order: f64,
    by_last_draw: f64,
    draws: f64,
}

impl Succession {
    /// Says whether the thread is in a loop. `process` holds the evidence of all threads, which
    /// helps where many run the same loop and each gives few draws.
    pub fn is_periodic(
        &mut self,
        events: &[Event],
        memory: &mut Memory,
        process: &mut Contest,
    ) -> bool {
        for event in events {
            let identity = event.identity();
            if event.unseen > 0.0 && !std::mem::replace(&mut self.drawn, true) {
                let context = mix(self.openers[0].into(), self.openers[1].into());
                let forecasts = memory.observe(context, identity).map(|streak| streak > 0);
                let rights = forecasts.map(|by_order| [by_order, self.last_draw == identity]);
                self.contest.add(rights.unwrap_or_default());
                process.add(rights.unwrap_or_default());
                self.last_draw = identity;
            }
            if event.opens_tlab() {
                (self.openers, self.drawn) = ([identity, self.openers[0]], false);
            }
        }
        self.contest.is_won() || process.is_won() && self.contest.lead() > 0.0
    }
}

impl Contest {
    #[inline]
    fn add(&mut self, [by_order, by_last_draw]: [bool; 2]) {
        if self.draws >= REMEMBERED_DRAWS {
            let Self { by_order, by_last_draw, draws } = self;
            [by_order, by_last_draw, draws].into_iter().for_each(|count| *count /= 2.0);
        }
        self.by_order += f64::from(u8::from(by_order && !by_last_draw));
        self.by_last_draw += f64::from(u8::from(by_last_draw && !by_order));
        self.draws += 1.0;
    }

    fn lead(&self) -> f64 {
        self.by_order - self.by_last_draw
    }

    fn is_won(&self) -> bool {
        let error = (self.by_order + self.by_last_draw).sqrt();
        self.lead() > (LEAD * self.draws).max(SIGNIFICANCE * error)
    }
}
