//! Detects a loop whose TLABs all end on the same object.
//!
//! Its draws look like those of a program with one site, so their order says nothing. But the
//! other sites leave two kinds of trace: a collection forces one of their objects to be reported,
//! or a TLAB is full when the one site alone could not have filled it.

use super::draws::WASTE_SHARE;
use super::event::Event;

/// How many equal draws in a row are worth a look.
const STREAK: f64 = 100.0;

/// How many draws the other sites should have had in that time, for none to be a sign.
const MISSED_DRAWS: f64 = 10.0;

/// A site that was reported by force is supposed to make at least this share of the objects.
const LEAST_SHARE: f64 = 0.1;

/// One thread's run of equal draws.
#[derive(Debug, Default)]
pub(super) struct Monotony {
    streak: Streak,
    /// The room of the current TLAB, until something overflows it.
    fresh_room: Option<f64>,
    largest_room: f64,
}

#[derive(Debug, Default)]
struct Streak {
    identity: u32,
    size: f64,
    draws: f64,
    /// The objects that were reported by force, those of them that were others, and their bytes.
    forced: f64,
    strangers: f64,
    stranger_bytes: f64,
    /// How many TLABs' worth of bytes cannot have come from the site that was drawn.
    foreign_tlabs: f64,
}

impl Monotony {
    /// Says whether the draws have kept missing other sites that are known to be there.
    pub fn hides_sites(&mut self, events: &[Event], reserve_bytes: u64) -> bool {
        let mut hides = false;
        for event in events {
            let (identity, size) = (event.identity(), event.size());
            let (fresh_room, streak) = (self.fresh_room.take(), &mut self.streak);
            // A TLAB that was cut short keeps the waste limit of a whole one.
            let waste_limit = self.largest_room * WASTE_SHARE;
            if event.unseen > 0.0 {
                if streak.identity != identity {
                    *streak = Streak { identity, size, ..Streak::default() };
                }
                streak.draws += 1.0;
                // The site alone would have left this much free, and the TLAB would have been kept.
                if let Some(room) = fresh_room.filter(|_| event.opens_tlab() && size > waste_limit)
                {
                    streak.foreign_tlabs += (room % size - 1.5 * waste_limit).max(0.0) / room;
                }
                hides |= streak.is_suspect();
            } else if event.opens_tlab() && identity != streak.identity && size < waste_limit {
                streak.forced += 1.0;
                streak.strangers += 1.0;
                streak.stranger_bytes += size;
            } else if event.opens_tlab() && fresh_room.is_some() {
                streak.forced += 1.0;
            }
            if event.opens_tlab() {
                let room = event.room(reserve_bytes).max(1.0);
                (self.fresh_room, self.largest_room) = (Some(room), self.largest_room.max(room));
            }
        }
        hides
    }
}

impl Streak {
    /// One stranger can be a stray object, such as a thread makes when it starts or ends.
    #[inline]
    fn is_suspect(&self) -> bool {
        let objects = || ((self.strangers - 1.0) / self.forced).max(LEAST_SHARE);
        let share = || objects() * self.stranger_bytes / self.strangers / self.size;
        let forced = self.strangers >= 2.0 && self.draws * share() >= MISSED_DRAWS;
        self.draws >= STREAK && (forced || self.foreign_tlabs >= MISSED_DRAWS)
    }
}
