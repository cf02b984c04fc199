//! Detects a periodic loop by the order of its draws. [`super`] defines the terms.
//!
//! In such a loop each TLAB ends a fixed distance further round than it began, so earlier draws
//! foretell the next. This holds for any TLAB size, and so shows even where the size changes too
//! often for `aliasing` to see a draw repeat.
//!
//! Each forecast that would suit a loop is scored against the plain forecast "the same as the last
//! draw". In random order the two tie, and in long phases the plain one wins. It also wins where
//! TLABs creep round a loop in small steps, so that case is left to [`Creep`].

use super::aliasing::{DrawsByContext, hash_pair};
use super::creep::Creep;
use super::event::Event;
use super::history::{History, Likeness};

/// A forecast marks a loop if its wins exceed its losses by this share of all draws. The bar is
/// higher with many sites: library code often has a faint rhythm, which does no harm when it is
/// spread over hundreds of them.
const LEAD: f64 = 0.03;
const LEAD_WITH_MANY_SITES: f64 = 0.2;

/// Where any two draws are equal less often than this, the thread has many sites.
const MANY_SITES: f64 = 0.1;

/// The standard errors that the lead must reach. It is high because every window is a new test.
const SIGNIFICANCE: f64 = 4.0;

/// Evidence is halved when it holds this many draws, so that a change in the program shows.
pub(super) const REMEMBERED_DRAWS: f64 = 4000.0;

/// Only this many of a window's events are read. The evidence of earlier ones would have faded.
const LATEST_EVENTS: usize = 50_000;

/// For how many TLABs after a large draw the comparisons stay cautious. See `is_comparable`.
const RECENT_TLABS: u32 = 32;

/// The forecasts: what followed the same opening object and TLAB size last time, the draw of one
/// short cycle ago, and that of one long cycle ago.
const BY_OPENER: usize = 0;
const SHORT_CYCLE: usize = 1;
const LONG_CYCLE: usize = 2;

/// The order of one thread's TLABs. Each is known by its first draw and the object that closed it.
#[derive(Debug, Default)]
pub(super) struct Succession {
    /// The object that opened the current TLAB, and the first draw from it.
    opener: Option<Event>,
    draw: Option<Event>,
    /// The bytes that went outside the last TLAB that had a draw, and those since.
    outside: [f64; 2],
    /// The room of the last TLAB that had a draw.
    last_room: f64,
    /// Counts TLABs down from a draw that was larger than a quarter of its TLAB.
    large_is_recent: u32,
    history: Option<Box<History>>,
    contests: Contests,
    creep: Creep,
}

/// The record of each forecast against the last draw.
#[derive(Debug, Default)]
pub(super) struct Contests {
    forecasts: [Contest; 3],
    draws: f64,
    /// How many of the draws would have equalled the last by chance.
    chance_repeats: f64,
}

/// How often only the forecast was right, and how often only the last draw.
#[derive(Clone, Copy, Debug, Default)]
struct Contest {
    wins: f64,
    losses: f64,
}

impl Succession {
    /// Says whether the thread is in step with a loop. `all_threads` pools the scores of every
    /// thread, which helps where many run the same loop and each gives few draws.
    pub fn is_periodic(
        &mut self,
        events: &[Event],
        by_context: &mut DrawsByContext,
        all_threads: &mut Contests,
    ) -> bool {
        for event in &events[events.len().saturating_sub(LATEST_EVENTS)..] {
            if self.draw.is_none() && event.unseen > 0.0 {
                self.draw = Some(*event);
            }
            if !event.opens_tlab() {
                self.outside[1] += event.size();
            } else if let (Some(opener), Some(draw)) =
                (self.opener.replace(*event), self.draw.take())
            {
                self.score([&opener, &draw, event], by_context, all_threads);
            }
        }
        let is_won = |forecast| {
            self.contests.is_won(forecast)
                || all_threads.is_won(forecast) && self.contests.lead(forecast) > 0.0
        };
        // A long cycle alone is no sign, since phases that repeat are sampled well.
        is_won(BY_OPENER)
            || is_won(SHORT_CYCLE)
            || self.creep.is_shown(self.contests.is_won(LONG_CYCLE))
    }

    /// Scores a TLAB that has just been closed.
    #[inline]
    fn score(
        &mut self,
        [opener, draw, closer]: [&Event; 3],
        by_context: &mut DrawsByContext,
        all_threads: &mut Contests,
    ) {
        // Where a large object is always drawn first, the rhythm is in what closes the TLAB.
        let outcome = hash_pair(draw.identity().into(), closer.identity().into()) as u32;
        let context = hash_pair(opener.identity().into(), opener.overflow.tlab_size.into());
        let by_opener = by_context.observe(context, outcome).map(|streak| streak > 0);
        let likeness = self.history.get_or_insert_default().add(outcome);

        let (room, outside) = (opener.room(0), self.outside[0] + self.outside[1]);
        let jolted = opener.unseen == 0.0 || room != self.last_room;
        self.outside = [self.outside[1], 0.0];
        if self.is_comparable(room, draw.size())
            && let Some(likeness) = likeness
        {
            self.contests.add(by_opener, likeness);
            all_threads.add(by_opener, likeness);
            // Two cases would look like a jolt that changes the draw, without any loop. A long run
            // of large objects is a phase of its own, and often ends in a collection. And a TLAB so
            // small that objects are large beside it draws differently from a whole one.
            if outside < room && self.large_is_recent == 0 {
                self.creep.add(jolted, likeness);
            }
        }
    }

    /// Whether this draw can fairly be compared with the last. A large object's chance of being
    /// drawn depends on the TLAB's size, so while large objects are about, a change of size would
    /// look like a pattern in any program.
    #[inline]
    fn is_comparable(&mut self, room: f64, size: f64) -> bool {
        let is_large = size > room.min(self.last_room) / 4.0;
        self.large_is_recent =
            if is_large { RECENT_TLABS } else { self.large_is_recent.saturating_sub(1) };
        let last_room = std::mem::replace(&mut self.last_room, room);
        self.large_is_recent == 0 || (room - last_room).abs() < room / 8.0
    }
}

impl Contests {
    /// Scores one draw. A forecast that could not be made neither wins nor loses.
    #[inline]
    fn add(&mut self, by_opener: Option<bool>, Likeness { last, cycles, share }: Likeness) {
        if self.draws >= REMEMBERED_DRAWS {
            let Self { forecasts, draws, chance_repeats } = self;
            let scores = forecasts.iter_mut().flat_map(|Contest { wins, losses }| [wins, losses]);
            scores.chain([draws, chance_repeats]).for_each(|count| *count /= 2.0);
        }
        self.draws += 1.0;
        self.chance_repeats += share;
        for (contest, right) in self.forecasts.iter_mut().zip([by_opener, cycles[0], cycles[1]]) {
            contest.wins += f64::from(u8::from(right == Some(true) && !last));
            contest.losses += f64::from(u8::from(right == Some(false) && last));
        }
    }

    fn lead(&self, forecast: usize) -> f64 {
        self.forecasts[forecast].wins - self.forecasts[forecast].losses
    }

    fn is_won(&self, forecast: usize) -> bool {
        let Contest { wins, losses } = self.forecasts[forecast];
        let many_sites = self.chance_repeats < MANY_SITES * self.draws;
        let lead = if many_sites { LEAD_WITH_MANY_SITES } else { LEAD };
        wins - losses > (lead * self.draws).max(SIGNIFICANCE * (wins + losses).sqrt())
    }
}
