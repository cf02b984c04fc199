//! Detects a periodic loop by the order of its draws.
//!
//! In such a loop each TLAB ends a fixed distance further round than it began, so earlier draws
//! foretell the next. This holds for any TLAB size, and so shows even where the size changes too
//! often for `aliasing` to see a draw repeat.
//!
//! Each forecast that would suit a loop is scored against "the same as the last draw". In random
//! order they tie, and in long phases the last draw wins.

use super::aliasing::{Memory, mix};
use super::event::Event;
use super::history::{History, Likeness};
use super::strain::Strain;

/// The lead over the last draw, as a share of all draws, that marks a loop. Library code often has
/// a faint rhythm, which does no harm when it is spread over hundreds of sites.
const LEAD: f64 = 0.03;
const LEAD_WITH_MANY_SITES: f64 = 0.2;

/// Where any two draws are equal less often than this, the thread has many sites.
const MANY_SITES: f64 = 0.1;

/// The standard errors that the lead must reach. It is high because every window is a new test.
const SIGNIFICANCE: f64 = 4.0;

/// Evidence is halved when it holds this many draws, so that a change in the program shows.
const REMEMBERED_DRAWS: f64 = 4000.0;

/// A run of equal draws may gain or lose one at the same place every time round. This is the
/// standard error of that, in draws.
const EDGE_ERROR: f64 = 0.3;

/// Where any two draws are equal this often, the thread has only a few sites.
const FEW_SITES: f64 = 0.3;

/// For how many TLABs a large draw is recent.
const RECENT_TLABS: u32 = 32;

/// The order of one thread's draws. Only the first draw of each TLAB counts.
#[derive(Debug, Default)]
pub(super) struct Succession {
    /// The object that opened the current TLAB, until that has had its draw.
    opener: Option<Event>,
    /// The room of the last TLAB that had a draw.
    last_room: f64,
    /// Counts down from a draw that was large beside its TLAB.
    large_is_recent: u32,
    history: Option<Box<History>>,
    contests: Contests,
}

/// The record of each forecast against the last draw.
#[derive(Debug, Default)]
pub(super) struct Contests {
    /// "What came after the same opener and TLAB size last time", "the draw of one short cycle
    /// ago", and "the draw of one long cycle ago".
    forecasts: [Contest; 3],
    draws: f64,
    /// How many of the draws equalled the last, and how many would have by chance.
    repeats: f64,
    chance_repeats: f64,
}

/// How often only the forecast was right, and how often only the last draw.
#[derive(Clone, Copy, Debug, Default)]
struct Contest {
    wins: f64,
    losses: f64,
}

impl Succession {
    /// Says whether the thread is in step with a loop, and adds the error of a milder rhythm to
    /// `strain`. `process` holds the evidence of all threads, which helps where many run the same
    /// loop and each gives few draws.
    pub fn is_periodic(
        &mut self,
        events: &[Event],
        memory: &mut Memory,
        process: &mut Contests,
        strain: &mut Strain,
    ) -> bool {
        for event in events {
            if let Some(opener) = self.opener.take_if(|_| event.unseen > 0.0) {
                let context = mix(opener.identity().into(), opener.overflow.tlab_size.into());
                let by_opener = memory.observe(context, event.identity()).map(|streak| streak > 0);
                let likeness = self.history.get_or_insert_default().add(event.identity());
                if self.is_comparable(opener.room(0), event.size())
                    && let Some(likeness) = likeness
                {
                    self.contests.add(by_opener, likeness);
                    process.add(by_opener, likeness);
                }
            }
            if event.opens_tlab() {
                self.opener = Some(*event);
            }
        }
        let is_won = |forecast| {
            self.contests.is_won(forecast)
                || process.is_won(forecast) && self.contests.lead(forecast) > 0.0
        };
        let in_step = is_won(0) || is_won(1);
        if std::env::var_os("DBG").is_some() && events.len() > 500 {
            println!(
                "   {:?} {} a1={:.2} ch={:.2}",
                self.contests.forecasts.map(|c| format!(
                    "{:.3} z{:.1}",
                    (c.wins - c.losses) / self.contests.draws,
                    (c.wins - c.losses) / (c.wins + c.losses).sqrt()
                )),
                self.contests.draws,
                self.contests.repeats / self.contests.draws,
                self.contests.chance_repeats / self.contests.draws
            );
        }
        if !in_step {
            doubt_edges(events, EDGE_ERROR * self.contests.rhythm(), strain);
        }
        in_step
    }

    /// Whether a draw had the same chances as the last. Those of a large object change with the
    /// TLAB's size, in whatever order the program allocates.
    #[inline]
    fn is_comparable(&mut self, room: f64, size: f64) -> bool {
        let is_large = size > room.min(self.last_room) / 4.0;
        self.large_is_recent =
            if is_large { RECENT_TLABS } else { self.large_is_recent.saturating_sub(1) };
        let last_room = std::mem::replace(&mut self.last_room, room);
        self.large_is_recent == 0 || (room - last_room).abs() < room / 8.0
    }
}

/// Adds an error of so many draws for each run of equal ones.
fn doubt_edges(events: &[Event], error: f64, strain: &mut Strain) {
    let mut last = None;
    for draw in events.iter().filter(|event| error > 0.0 && event.unseen > 0.0) {
        if last.replace(draw.identity()) != last {
            strain.add(draw.overflow.size, error * f64::from(draw.unseen));
        }
    }
}

impl Contests {
    /// Scores one draw. A forecast that could not be made neither wins nor loses.
    #[inline]
    fn add(&mut self, by_opener: Option<bool>, Likeness { last, cycles, share }: Likeness) {
        if self.draws >= REMEMBERED_DRAWS {
            let Self { forecasts, draws, repeats, chance_repeats } = self;
            let scores = forecasts.iter_mut().flat_map(|Contest { wins, losses }| [wins, losses]);
            scores.chain([draws, repeats, chance_repeats]).for_each(|count| *count /= 2.0);
        }
        self.draws += 1.0;
        self.repeats += f64::from(u8::from(last));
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

    /// How far the changes from one site to the next may be the same each time, from 0 to 1.
    ///
    /// They are, as far as a long cycle foretells them. And where a few sites come in runs, true
    /// phases look the same as TLABs that creep round a short loop and stick at its larger objects.
    fn rhythm(&self) -> f64 {
        let excess = self.repeats - self.chance_repeats;
        let chance_changes = self.draws - self.chance_repeats;
        let has_runs = excess > (0.15 * chance_changes).max(SIGNIFICANCE * chance_changes.sqrt());
        if has_runs && self.chance_repeats > FEW_SITES * self.draws {
            1.0
        } else if self.is_won(2) {
            (2.0 * self.lead(2) / (self.draws - self.repeats)).min(1.0)
        } else {
            0.0
        }
    }
}
