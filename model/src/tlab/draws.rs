//! Replays a thread's TLABs, to find the overflows that were fair draws. [`super`] defines the
//! terms.
//!
//! The first object to overflow a TLAB is the one that lay across its end. It was drawn with a
//! probability that is proportional to its size, and it stands for the TLAB's room.
//!
//! If that object was put outside, the TLAB stays in use, and the object's size is an upper *bound*
//! on the free tail. No object at least as large can fit any more, so each is reported and counts
//! exactly once. The first smaller object to overflow is a fair draw from the tail, and lowers the
//! bound again.

use std::ops::Range;

use super::bursts::shorten_bursts;
use super::counter::Counted;
use super::event::Event;
use super::model_error::{ErrorShares, ModelError};
use super::orphans::Orphans;
use crate::Estimator;

/// HotSpot's waste limit. When an object does not fit and no more than this share of the TLAB is
/// free, the thread opens a new TLAB. Otherwise the object goes outside.
pub(super) const WASTE_SHARE: f64 = 1.0 / 64.0;

/// A TLAB that is given up early is guessed to be half full. This is the standard error of that
/// guess, as a share of it, if every fill level is equally likely.
const HALF_ERROR: f64 = 0.6;

/// What is known of a thread's current TLAB.
#[derive(Debug, Default)]
pub(super) struct Tlab {
    opened_ns: i64,
    /// The bytes that were free when it was opened; 0 if the thread has none that we know of.
    room: f64,
    /// The size of the smallest object that has overflowed this TLAB. Less than that is free now.
    bound: Option<f64>,
    /// The time of the last event, if that was an object larger than the whole TLAB, and how many
    /// such objects there have been.
    oversized_ns: Option<i64>,
    oversized: u64,
    /// The room of the last TLAB, even if it has been given up.
    last_room: f64,
    /// The bytes a nanosecond at which the previous TLAB filled, or 0 if it was given up early.
    pace: f64,
    /// A moving mean of the size of each TLAB's first draw.
    drawn_size: f64,
}

/// The bytes that a window's events account for.
#[derive(Debug, Default)]
pub(super) struct Replay {
    /// The sizes of the objects that were reported.
    pub seen: f64,
    /// What went unseen into TLABs that were used to their end.
    pub filled: f64,
    /// Half of the TLABs that were given up at an unknown point.
    pub guessed: f64,
    /// The part of `seen`, `filled` and `guessed` that the counter does not cover: before its first
    /// reading, and after its last.
    pub uncounted: [f64; 2],
    /// A guess at what has gone into the TLAB that is still in use, since the last reading.
    pub in_use: f64,
    /// The standard error of the guesses that no reading will ever correct.
    pub doubt: f64,
    pub model_error: ErrorShares,
    /// The typical room of a TLAB, weighted by room.
    pub room: f64,
    /// Whether large objects kept many TLABs from giving a fair draw.
    pub disturbed: bool,
}

impl Tlab {
    /// Sets the unseen bytes of `events`, which are in time order, as `retirements` are.
    pub fn replay(
        &mut self,
        events: &mut [Event],
        mut retirements: &[i64],
        reserve_bytes: u64,
        counted: &Counted,
    ) -> Replay {
        let mut replay = Replay::default();
        let mut orphans = Orphans::default();
        let (mut rooms, mut squared_rooms) = (self.last_room, self.last_room.powi(2));
        for event in events.iter_mut() {
            let (time_ns, size) = (event.overflow.time_ns, event.size());
            if let Some(&retired_ns) = retirements.first().filter(|&&at| at <= time_ns) {
                retirements = &retirements[retirements.partition_point(|&at| at <= time_ns)..];
                self.retire(retired_ns, counted, &mut replay);
            }
            event.unseen = self.draw(event, &mut orphans) as f32;
            replay.seen += size;
            replay.place(time_ns..time_ns, size, counted);
            if event.opens_tlab() {
                let filled = self.room - size.min(self.waste_limit()) / 2.0;
                replay.filled += filled;
                replay.place(self.opened_ns..time_ns, filled, counted);
                let room = event.room(reserve_bytes);
                let pace = filled / duration(self.opened_ns..time_ns).max(1.0);
                *self = Self { opened_ns: time_ns, room, last_room: room, pace, ..self.given_up() };
                rooms += room;
                squared_rooms += room * room;
            }
        }
        if let Some(&retired_ns) = retirements.first() {
            self.retire(retired_ns.min(counted.until_ns), counted, &mut replay);
        } else if counted.ended {
            self.retire(counted.until_ns, counted, &mut replay);
        } else if let Some(pace) = counted.pace {
            let times_ns = self.opened_ns.max(counted.to_ns)..counted.until_ns;
            replay.in_use = if self.last_room > 0.0 {
                self.used(times_ns, counted)
            } else {
                // The TLAB is from before the recording, so its size sets no limit.
                (pace * duration(times_ns)).min(counted.increment_bytes)
            };
        }
        replay.room = squared_rooms / rooms.max(1.0);
        let mut model_error = ModelError::default();
        shorten_bursts(events, &mut model_error);
        let starved = orphans.adopt(events, replay.room * WASTE_SHARE, &mut model_error);
        let (model_error, resonant) = model_error.finish(events, replay.room);
        Replay { model_error, disturbed: starved || resonant, ..replay }
    }

    /// The unseen bytes that this overflow stands for.
    #[inline]
    fn draw(&mut self, event: &Event, orphans: &mut Orphans) -> f64 {
        let (time_ns, size) = (event.overflow.time_ns, event.size());
        let waste_limit = self.waste_limit();
        // An object that no TLAB can hold makes the thread give up a TLAB that is nearly full,
        // without opening another. The thread's next allocation is then forced. The events do not
        // say when this happened. We assume it if the next overflow follows at once, or if several
        // oversized objects have each had a chance to find the TLAB nearly full.
        let forced = self.oversized_ns.take().is_some_and(|oversized_ns| {
            let [gap, age] = [oversized_ns, self.opened_ns].map(|at| time_ns.abs_diff(at) as f64);
            let suspect = event.opens_tlab() && size < 2.0 * waste_limit;
            suspect && (gap < 2.0 * WASTE_SHARE * age || self.oversized >= 4)
        });
        let limit = self.bound.unwrap_or(self.room);
        // An object goes outside only while more than the waste limit is free.
        let least_free = waste_limit.min(limit);
        let free = self.bound.map_or(self.room, |bound| (bound + least_free) / 2.0);
        if forced {
            orphans.add(limit, free - least_free / 2.0);
            return 0.0;
        }
        if size >= limit {
            if event.opens_tlab() {
                orphans.add(limit, free - least_free / 2.0);
            } else if size >= self.room {
                self.oversized += 1;
                self.oversized_ns = Some(time_ns);
            }
            return 0.0;
        }
        match self.bound.replace(size) {
            // The mean of `max(0, free - size)`, for `free` anywhere between its two limits.
            Some(bound) if size > least_free => (bound - size).powi(2) / (bound - least_free) / 2.0,
            Some(_) => free - size,
            None => {
                // A TLAB begins between two objects, not at a random point within one. So it holds
                // more whole objects than its room suggests, by half the size of a typical draw.
                self.drawn_size += (size - self.drawn_size) / 16.0;
                free - size + (self.drawn_size / 2.0).min(free - size)
            }
        }
    }

    fn retire(&mut self, time_ns: i64, counted: &Counted, replay: &mut Replay) {
        let lifetime = self.opened_ns..time_ns.max(self.opened_ns);
        replay.guessed += self.half();
        let [_, uncounted] = replay.uncounted;
        replay.place(lifetime.clone(), self.used(lifetime, counted), counted);
        if counted.pace.is_none() {
            replay.doubt += HALF_ERROR * self.half();
        } else if counted.gone && time_ns > counted.to_ns {
            // The thread may have stopped at its last reading, or gone on as fast as before it.
            let guess = replay.uncounted[1] - uncounted;
            let doubt = (HALF_ERROR * guess).max(counted.increment_bytes / 2.0);
            let doubt = doubt.min(HALF_ERROR * self.half());
            // A guess's error is at most a fixed share of the guess. So the guess is raised until
            // its interval is wide enough to express this doubt.
            let least = doubt / Estimator::TlabGuess.systematic_error();
            replay.uncounted[1] += (least - guess).max(0.0);
            replay.doubt += doubt;
        }
        *self = self.given_up();
    }

    /// The state after this TLAB is given up, which keeps only what describes the thread.
    #[inline]
    fn given_up(&self) -> Self {
        Self { last_room: self.last_room, drawn_size: self.drawn_size, ..Self::default() }
    }

    /// Guesses the bytes that went into this unfilled TLAB in these times. The guess is half of the
    /// TLAB, but no more than the thread's pace allows: half of a huge TLAB can be far more than a
    /// slow thread has ever allocated.
    fn used(&self, times_ns: Range<i64>, counted: &Counted) -> f64 {
        let Some(pace) = counted.pace else { return self.half() };
        // If a TLAB has filled since the last reading, the thread may have sped up since then.
        let pace = if self.opened_ns > counted.to_ns { pace.max(self.pace) } else { pace };
        self.half().min(pace * duration(times_ns))
    }

    /// The bytes in this TLAB, if the free part is half as large as it could be.
    fn half(&self) -> f64 {
        self.room - self.bound.unwrap_or(self.room) / 2.0
    }

    #[inline]
    fn waste_limit(&self) -> f64 {
        self.room * WASTE_SHARE
    }
}

impl Replay {
    /// Notes the parts of `bytes`, spread evenly over these times, that the counter does not cover.
    #[inline]
    fn place(&mut self, times_ns: Range<i64>, bytes: f64, counted: &Counted) {
        let Range { start, end } = times_ns;
        if start > counted.to_ns {
            self.uncounted[1] += bytes;
        } else if end <= counted.from_ns {
            self.uncounted[0] += bytes;
        } else if start < counted.from_ns || end > counted.to_ns {
            let pace = bytes / duration(times_ns).max(1.0);
            self.uncounted[0] += pace * duration(start..counted.from_ns);
            self.uncounted[1] += pace * duration(counted.to_ns..end);
        }
    }
}

#[inline]
fn duration(times_ns: Range<i64>) -> f64 {
    times_ns.end.saturating_sub(times_ns.start).max(0) as f64
}
