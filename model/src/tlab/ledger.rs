//! Keeps the bytes handed out to a thread's samples equal to the bytes that it allocated.
//!
//! A short window often holds no fair draw for a slow thread. Its bytes then wait for the next
//! draw, rather than go to another thread's samples or to an object that was reported by force.

use super::draws::{Event, Replay};
use super::{Settlement, Window};
use crate::Trust;

/// How many windows a thread's bytes wait for a fair draw, and an idle thread is remembered.
const PATIENCE: u32 = 12;

/// One thread's account.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// Times and totals of its byte counter, starting with the last one that was settled.
    readings: Vec<(i64, u64)>,
    /// Bytes that it allocated and no sample stands for yet.
    owed: f64,
    /// Bytes that were handed out ahead of the counter, whose next reading will include them.
    advanced: f64,
    /// The end of the last window. A counter that is first read after it includes no advance.
    settled_ns: i64,
    windows_owed: u32,
    windows_idle: u32,
    last_event_ns: Option<i64>,
}

/// What a thread's counter says of a window.
#[derive(Debug)]
pub(super) struct Counted {
    /// The bytes allocated after `from_ns`, up to `to_ns`.
    bytes: f64,
    pub from_ns: i64,
    pub to_ns: i64,
    /// Set if the thread will not be heard of again.
    pub ended_ns: Option<i64>,
}

impl Ledger {
    pub fn record(&mut self, time_ns: i64, total_bytes: u64) {
        self.readings.push((time_ns, total_bytes));
    }

    /// Takes the window's readings. `rounds` are the times at which all threads were read, and
    /// `waiting` says that the thread has events beyond the window.
    pub fn count(
        &mut self,
        rounds: &[i64],
        events: &[Event],
        waiting: bool,
        window: Window,
    ) -> Counted {
        self.readings.sort_unstable();
        let due = self.readings.partition_point(|&(time_ns, _)| time_ns <= window.end_ns);
        let waiting = waiting || due < self.readings.len();
        let mut counted =
            Counted { bytes: 0.0, from_ns: i64::MIN, to_ns: i64::MIN, ended_ns: None };
        let mut last_seen_ns = events.last().map(|event| event.overflow.time_ns);
        self.last_event_ns = last_seen_ns.or(self.last_event_ns);
        last_seen_ns = self.last_event_ns;
        if let (Some(&first), Some(&last)) = (self.readings.first(), self.readings[..due].last()) {
            // A thread that an earlier round left out had not started, so it counts from zero.
            let unborn = rounds.iter().rev().find(|&&round_ns| round_ns < first.0);
            let first = unborn.map_or(first, |&round_ns| (round_ns, 0));
            counted.bytes = last.1.saturating_sub(first.1) as f64;
            (counted.from_ns, counted.to_ns) = (first.0, last.0);
            last_seen_ns = last_seen_ns.max(Some(last.0));
            self.readings.drain(..due - 1);
        }

        let idle = events.is_empty() && due < 2;
        self.windows_idle = if idle { self.windows_idle + 1 } else { 0 };
        // The last round may still be arriving, so only the one before it proves an absence.
        let absent = rounds.iter().rev().nth(1).is_some_and(|&round| last_seen_ns < Some(round));
        if window.last || !waiting && (absent || self.windows_idle > PATIENCE) {
            counted.ended_ns = Some(last_seen_ns.unwrap_or(window.end_ns));
        }
        counted
    }

    /// Decides how many bytes the window's events stand for.
    pub fn settle(
        &mut self,
        events: &mut [Event],
        counted: &Counted,
        replay: &Replay,
        window: Window,
    ) -> Settlement {
        let part_time = window.duty_cycle < 1.0;
        let whole_time =
            if window.duty_cycle > 0.0 { window.duty_cycle.recip().max(1.0) } else { 1.0 };
        let [before, after] = replay.uncounted.map(|bytes| bytes * whole_time);
        let has_counter = counted.to_ns > counted.from_ns;
        self.owed += counted.bytes + before + after;
        if has_counter {
            let advanced = std::mem::take(&mut self.advanced);
            if counted.from_ns <= self.settled_ns {
                self.owed -= advanced;
            }
        }
        self.advanced += after;
        self.settled_ns = window.end_ns;

        let ended = counted.ended_ns.is_some();
        let mut settlement = Settlement {
            events: events.len(),
            time_scale: 1.0,
            next_bytes: replay.room,
            trust: if replay.disturbed { Trust::LARGE_OBJECTS } else { Trust::empty() },
            ended,
            ..Settlement::default()
        };
        let mut drawn: f64 = events.iter().map(|event| f64::from(event.unseen)).sum();
        let observed = replay.seen + replay.filled + replay.guessed;
        if !has_counter {
            settlement.blind_bytes = replay.guessed * whole_time;
        }
        if drawn == 0.0 {
            self.windows_owed += 1;
            let overdue = ended || self.windows_owed > PATIENCE;
            let unseen = self.owed - replay.seen;
            if overdue && has_counter && !events.is_empty() && unseen > 0.0 {
                // Objects that were reported by force are all there is. They are draws by count.
                events.iter_mut().for_each(|event| event.unseen = event.size().min(1024.0) as f32);
                drawn = events.iter().map(|event| f64::from(event.unseen)).sum();
                settlement.trust |= Trust::FEW_SAMPLES;
            } else {
                settlement.time_scale = whole_time;
                settlement.bytes = replay.seen * whole_time;
                self.owed -= settlement.bytes;
                if ended || !has_counter && overdue {
                    settlement.blind_bytes = std::mem::take(&mut self.owed).max(0.0);
                }
                return settlement;
            }
        }

        let mut unseen = (self.owed - replay.seen).max(0.0);
        if part_time && self.owed > observed {
            settlement.time_scale = self.owed / observed;
            unseen = observed - replay.seen;
        }
        settlement.unseen_scale = unseen / drawn;
        settlement.next_bytes *= settlement.unseen_scale.max(1.0);
        settlement.bytes = (replay.seen + unseen) * settlement.time_scale;
        if unseen > 3.0 * replay.filled {
            settlement.trust |= Trust::FEW_SAMPLES;
        }
        self.owed -= settlement.bytes;
        self.windows_owed = 0;
        settlement
    }
}
