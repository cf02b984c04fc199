//! Keeps the bytes handed out to a thread's samples equal to the bytes that it allocated.
//!
//! A short window often holds no fair draw for a slow thread. If the thread's counter gives its
//! bytes, they are still handed out in that window, to a stand-in, so that every window's total is
//! right. Without a counter they wait for the next draw. [`super`] defines the terms.

use super::counter::Counted;
use super::draws::Replay;
use super::event::Event;
use super::stand_in::StandIns;
use super::thread::Settlement;
use super::{PATIENCE_WINDOWS, Window};
use crate::Trust;

/// Fewer bytes than this wait for more, since they are not worth a record of their own.
const LEAST_BYTES: f64 = 1024.0;

/// One thread's account.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// Bytes that the thread allocated and that no sample stands for yet.
    owed: f64,
    /// The standard error of `owed`, from TLABs that were given up at an unmeasured fill level.
    doubt: f64,
    /// Bytes that were added to `owed` after the counter's last reading. The next reading will
    /// include them, so they are then subtracted to avoid counting them twice.
    advanced: f64,
    /// The guess for the TLAB still in use that was added to `owed`. Each window replaces it.
    provisional: f64,
    /// The end of the last window. If the counter is first read after this time, its increments do
    /// not include the `advanced` bytes.
    settled_ns: Option<i64>,
    /// How many windows in a row have had no draw.
    windows_owed: u32,
}

impl Ledger {
    /// Decides how many bytes the window's events stand for.
    pub fn settle(
        &mut self,
        events: &mut [Event],
        counted: &Counted,
        replay: &Replay,
        window: Window,
        stand_ins: &StandIns,
        has_last_mix: bool,
    ) -> Settlement {
        let whole_time =
            if window.duty_cycle > 0.0 { window.duty_cycle.recip().max(1.0) } else { 1.0 };
        let (part_time, measured) = (window.duty_cycle < 1.0, counted.pace.is_some());
        self.charge(counted, replay, window, whole_time);
        let mut settlement = Settlement {
            events: events.len(),
            time_scale: 1.0,
            next_bytes: replay.room,
            blind_bytes: if measured { 0.0 } else { replay.guessed * whole_time },
            trust: if replay.disturbed { Trust::LARGE_OBJECTS } else { Trust::empty() },
            ended: counted.ended,
            unmeasured: counted.ended && !measured,
            ..Settlement::default()
        };
        if events.iter().any(|event| event.unseen > 0.0) {
            self.share(events, replay, part_time, &mut settlement);
            return settlement;
        }

        self.windows_owed += 1;
        let overdue = settlement.ended || self.windows_owed > PATIENCE_WINDOWS;
        let use_last_mix = part_time && has_last_mix && (overdue || self.owed > 4.0 * replay.room);
        let due = !use_last_mix && (overdue || measured && !part_time);
        if due && measured && !stand_ins.is_fair() && !events.is_empty() {
            // The thread has no draws, old or new, so its forced overflows must stand for the
            // bytes.
            events.iter_mut().for_each(|event| event.unseen = event.claim_by_count() as f32);
            self.share(events, replay, part_time, &mut settlement);
            settlement.trust |= Trust::FEW_SAMPLES;
            return settlement;
        }
        settlement.time_scale = whole_time;
        settlement.bytes = replay.seen * whole_time;
        self.owed -= settlement.bytes;
        if use_last_mix && self.owed > 0.0 {
            settlement.last_mix_bytes = self.take_all(&mut settlement);
        } else if due && !measured && !settlement.ended {
            settlement.blind_bytes = self.owed.max(0.0);
            (self.owed, self.doubt) = (0.0, 0.0);
        } else if due && self.owed > if settlement.ended { 0.0 } else { LEAST_BYTES } {
            // Under part-time sampling, a thread with no overflows may simply have run while
            // sampling was off. Its bytes wait for a sample, rather than be reported as
            // unexplained.
            if !part_time || !stand_ins.is_empty() {
                settlement.stand_in_bytes = self.take_all(&mut settlement);
            } else if settlement.ended {
                settlement.blind_bytes = self.owed;
            }
        }
        settlement
    }

    /// Adds the window's bytes to `owed`: from the counter for the time that it covers, and from
    /// the replayed TLABs for the rest.
    fn charge(&mut self, counted: &Counted, replay: &Replay, window: Window, whole_time: f64) {
        let part_time = window.duty_cycle < 1.0;
        let [mut before, mut after] = replay.uncounted.map(|bytes| bytes * whole_time);
        if counted.is_known() && part_time {
            // The times before the first reading and after the last are short, so each tends to be
            // sampled wholly or not at all. Dividing by the duty cycle could then multiply its
            // bytes many times over, so the unsampled part is guessed from the counter's pace
            // instead.
            let guess = |edge: usize| counted.edges[edge] * (1.0 - window.duty_cycle);
            [before, after] = [0, 1].map(|edge| replay.uncounted[edge] + guess(edge));
        }
        let continues = self.settled_ns.is_some_and(|settled_ns| counted.from_ns <= settled_ns);
        if continues {
            // The last window has charged all that came before the first reading.
            before = 0.0;
        }
        if counted.is_known() {
            let advanced = std::mem::take(&mut self.advanced);
            self.owed -= if continues { advanced } else { 0.0 };
        }
        let in_use = if part_time { 0.0 } else { replay.in_use };
        let provisional = std::mem::replace(&mut self.provisional, in_use);
        self.owed += before + counted.bytes + after + in_use - provisional;
        self.doubt = replay.doubt * whole_time + if counted.is_known() { 0.0 } else { self.doubt };
        self.advanced += after;
        self.settled_ns = Some(window.end_ns);
    }

    /// Sets the scales at which the window's draws stand for all the bytes that are owed.
    fn share(&mut self, events: &[Event], replay: &Replay, part_time: bool, to: &mut Settlement) {
        let observed = replay.seen + replay.filled + replay.guessed;
        let mut unseen = (self.owed - replay.seen).max(0.0);
        if part_time && self.owed > observed {
            to.time_scale = self.owed / observed;
            unseen = observed - replay.seen;
        }
        to.unseen_scale = unseen / events.iter().map(|event| f64::from(event.unseen)).sum::<f64>();
        to.unseen_bytes = unseen;
        to.next_bytes = (replay.room * to.unseen_scale).min(unseen).max(replay.room);
        to.bytes = (replay.seen + unseen) * to.time_scale;
        to.doubt = std::mem::take(&mut self.doubt) / (unseen * to.time_scale).max(1.0);
        if unseen > 3.0 * replay.filled {
            to.trust |= Trust::FEW_SAMPLES;
        }
        self.owed -= to.bytes;
        self.windows_owed = 0;
    }

    /// Takes all that is owed, for something other than the window's events to stand for.
    fn take_all(&mut self, to: &mut Settlement) -> f64 {
        let bytes = std::mem::take(&mut self.owed);
        to.bytes += bytes;
        to.doubt = std::mem::take(&mut self.doubt) / bytes.max(1.0);
        bytes
    }
}
