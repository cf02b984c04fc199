//! Detects a loop whose TLABs all end on the same object.
//!
//! Such a loop's draws (see [`super`]) look like those of a program with one site, so their order
//! says nothing. But the hidden sites leave two traces. A collection can force one of their objects
//! to be reported, and a TLAB can be full when the drawn site alone could not have filled it.

use super::draws::WASTE_SHARE;
use super::event::Event;

/// A shorter run of equal draws is never suspect.
const STREAK: f64 = 100.0;

/// A run is suspect once the other sites should have had this many draws during it.
const MISSED_DRAWS: f64 = 10.0;

/// Other sites that turn up in forced overflows are assumed to make at least this share of the
/// objects.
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
    /// The forced overflows during the run. Strangers are those of them that differ from the drawn
    /// object in site or size.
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
                // Had the drawn site filled the TLAB alone, `room % size` bytes would be free. If
                // that is over the waste limit, the TLAB would have been kept. It was replaced, so
                // other sites used those bytes.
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
    /// Whether the run hides other sites. The first stranger is ignored, since it can be a stray
    /// object such as a thread makes when it starts or ends.
    #[inline]
    fn is_suspect(&self) -> bool {
        let objects = || ((self.strangers - 1.0) / self.forced).max(LEAST_SHARE);
        let share = || objects() * self.stranger_bytes / self.strangers / self.size;
        let forced = self.strangers >= 2.0 && self.draws * share() >= MISSED_DRAWS;
        self.draws >= STREAK && (forced || self.foreign_tlabs >= MISSED_DRAWS)
    }
}
