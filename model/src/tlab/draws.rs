//! Replays a thread's TLABs, to find the overflows that were fair draws.
//!
//! The first object to overflow a TLAB is the one that lay across its end, so it was drawn with a
//! probability that is proportional to its size, and it stands for the TLAB's room. If it was put
//! outside, the TLAB stays in use, and we have learnt that less than that object's size is free.
//! Objects at least as large can no longer hide: each is reported, and counts exactly once. The
//! first smaller one to overflow is a fair draw from the tail, and lowers the bound again.

use super::Overflow;
use super::aliasing::mix;
use super::bursts::shorten_bursts;
use super::ledger::Counted;
use super::orphans::Orphans;

/// A TLAB is given up for an object that does not fit once no more than this share of it is free.
pub(super) const WASTE_SHARE: f64 = 1.0 / 64.0;

/// An overflow and what is known of its weight.
#[derive(Clone, Copy, Debug)]
pub(super) struct Event {
    pub overflow: Overflow,
    /// The bytes that it stands for beside its own, before calibration. 0 unless it is a fair draw.
    pub unseen: f32,
    /// What its variance is multiplied by, because other draws repeat it.
    pub repeats: f32,
}

impl Event {
    #[inline]
    pub fn new(overflow: Overflow) -> Self {
        Self { overflow, unseen: 0.0, repeats: 1.0 }
    }

    #[inline]
    pub fn size(&self) -> f64 {
        self.overflow.size.max(1) as f64
    }

    #[inline]
    pub fn opens_tlab(&self) -> bool {
        self.overflow.tlab_size > 0
    }

    /// The bytes that were left free in the TLAB that it opened.
    #[inline]
    pub fn room(&self, reserve_bytes: u64) -> f64 {
        let taken = self.overflow.size.saturating_add(reserve_bytes);
        u64::from(self.overflow.tlab_size).saturating_sub(taken) as f64
    }

    /// A hash of its site and size.
    #[inline]
    pub fn identity(&self) -> u32 {
        mix(self.overflow.site.into(), self.overflow.size) as u32
    }
}

/// What is known of a thread's current TLAB.
#[derive(Debug, Default)]
pub(super) struct Tlab {
    opened_ns: i64,
    /// The bytes that were free when it was opened; 0 if the thread has none that we know of.
    room: f64,
    /// The smallest object that has overflowed it, and so more than is free now.
    bound: Option<f64>,
    /// The time of the last event, if that was an object larger than the whole TLAB, and how many
    /// such objects there have been.
    oversized_ns: Option<i64>,
    oversized: u64,
    /// The room of the last TLAB, even if it has been given up.
    last_room: f64,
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
    /// The part of those three that no counter reading covers: before the first, after the last.
    pub uncounted: [f64; 2],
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
            let mut filled = 0.0;
            if event.opens_tlab() {
                filled = self.room - size.min(self.waste_limit()) / 2.0;
                let room = event.room(reserve_bytes);
                *self = Self { opened_ns: time_ns, room, last_room: room, ..Self::default() };
                rooms += room;
                squared_rooms += room * room;
            }
            replay.seen += size;
            replay.filled += filled;
            replay.place(time_ns, size + filled, counted);
        }
        if let Some(retired_ns) = retirements.first().copied().or(counted.ended_ns) {
            self.retire(retired_ns, counted, &mut replay);
        }
        replay.room = squared_rooms / rooms.max(1.0);
        shorten_bursts(events);
        replay.disturbed = orphans.adopt(events, replay.room * WASTE_SHARE);
        replay
    }

    /// The unseen bytes that this overflow stands for.
    #[inline]
    fn draw(&mut self, event: &Event, orphans: &mut Orphans) -> f64 {
        let (time_ns, size) = (event.overflow.time_ns, event.size());
        let waste_limit = self.waste_limit();
        // An object that no TLAB can hold makes the thread give up one that is nearly full, and
        // opens none. The very next allocation is then reported, whatever its size. That is likely
        // if it follows at once, or if such objects had many chances to find the TLAB nearly full.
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
            _ => free - size,
        }
    }

    fn retire(&mut self, time_ns: i64, counted: &Counted, replay: &mut Replay) {
        let used = self.room - self.bound.unwrap_or(self.room) / 2.0;
        replay.guessed += used;
        replay.place(time_ns, used, counted);
        *self = Self { last_room: self.last_room, ..Self::default() };
    }

    #[inline]
    fn waste_limit(&self) -> f64 {
        self.room * WASTE_SHARE
    }
}

impl Replay {
    #[inline]
    fn place(&mut self, time_ns: i64, bytes: f64, counted: &Counted) {
        if time_ns > counted.to_ns {
            self.uncounted[1] += bytes;
        } else if time_ns <= counted.from_ns {
            self.uncounted[0] += bytes;
        }
    }
}

#[inline]
pub(super) fn power(size: u64) -> usize {
    size.max(1).ilog2() as usize
}
