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
    last_seen_ns: Option<i64>,
}

/// What a thread's counter says of a window.
#[derive(Debug, Default)]
pub(super) struct Counted {
    /// The bytes allocated after `from_ns`, up to `to_ns`.
    bytes: f64,
    pub from_ns: i64,
    pub to_ns: i64,
    /// Guesses, from the nearest rates, at the bytes before and after that which no later reading
    /// will include.
    edges: [f64; 2],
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
        // A thread that an earlier round left out had not started, so it counts from zero.
        if let Some(&(first_ns, _)) = self.readings.first()
            && let Some(&round_ns) = rounds[..rounds.partition_point(|&ns| ns < first_ns)].last()
        {
            self.readings.insert(0, (round_ns, 0));
        }
        let due = self.readings.partition_point(|&(time_ns, _)| window.holds(time_ns));
        let (readings, later) = self.readings.split_at(due);
        let times = events.last().map(|event| event.overflow.time_ns).into_iter();
        self.last_seen_ns =
            times.chain(readings.last().map(|last| last.0)).chain(self.last_seen_ns).max();
        let idle = events.is_empty() && due < 2;
        self.windows_idle = if idle { self.windows_idle + 1 } else { 0 };
        // The last round may still be arriving, so only the one before it proves an absence.
        let absent =
            rounds.iter().rev().nth(1).is_some_and(|&round| self.last_seen_ns < Some(round));
        let gone = !waiting && later.is_empty() && (absent || self.windows_idle > PATIENCE);
        let ended_ns = (window.last || gone).then(|| self.last_seen_ns.unwrap_or(window.end_ns));

        let mut counted =
            Counted { from_ns: i64::MIN, to_ns: i64::MIN, ended_ns, ..Counted::default() };
        if let (Some(first), Some(last)) = (readings.first(), readings.last()) {
            counted.bytes = last.1.saturating_sub(first.1) as f64;
            (counted.from_ns, counted.to_ns) = (first.0, last.0);
            let first_event_ns = events.first().map_or(first.0, |event| event.overflow.time_ns);
            counted.edges[0] =
                extrapolate(readings.first_chunk(), first.0.saturating_sub(first_event_ns));
            counted.edges[1] = match ended_ns {
                // On average a thread ends half way between two rounds.
                Some(_) if gone => extrapolate(readings.last_chunk(), i64::MAX) / 2.0,
                Some(_) => extrapolate(readings.last_chunk(), window.end_ns.saturating_sub(last.0)),
                None => 0.0,
            };
            self.readings.drain(..due - 1);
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
        can_echo: bool,
    ) -> Settlement {
        let whole_time =
            if window.duty_cycle > 0.0 { window.duty_cycle.recip().max(1.0) } else { 1.0 };
        self.charge(counted, replay, window, whole_time);
        let mut settlement = Settlement {
            events: events.len(),
            time_scale: 1.0,
            next_bytes: replay.room,
            blind_bytes: if counted.is_known() { 0.0 } else { replay.guessed * whole_time },
            trust: if replay.disturbed { Trust::LARGE_OBJECTS } else { Trust::empty() },
            ended: counted.ended_ns.is_some(),
            ..Settlement::default()
        };
        let part_time = window.duty_cycle < 1.0;
        if events.iter().any(|event| event.unseen > 0.0) {
            self.share(events, replay, part_time, &mut settlement);
            return settlement;
        }

        self.windows_owed += 1;
        let overdue = settlement.ended || self.windows_owed > PATIENCE;
        let echo = part_time && can_echo && (overdue || self.owed > 4.0 * replay.room);
        if overdue && !echo && counted.is_known() && !events.is_empty() {
            // Objects that were reported by force are all there is. They are draws by count.
            events.iter_mut().for_each(|event| event.unseen = event.size().min(1024.0) as f32);
            self.share(events, replay, part_time, &mut settlement);
            settlement.trust |= Trust::FEW_SAMPLES;
            return settlement;
        }
        settlement.time_scale = whole_time;
        settlement.bytes = replay.seen * whole_time;
        self.owed -= settlement.bytes;
        if echo && self.owed > 0.0 {
            settlement.echo_bytes = std::mem::take(&mut self.owed);
            settlement.bytes += settlement.echo_bytes;
        } else if settlement.ended || overdue && !counted.is_known() {
            settlement.blind_bytes = std::mem::take(&mut self.owed).max(0.0);
        }
        settlement
    }

    /// Adds the bytes that the thread allocated: by its counter, and else by its TLABs.
    fn charge(&mut self, counted: &Counted, replay: &Replay, window: Window, whole_time: f64) {
        let [mut before, mut after] = replay.uncounted.map(|bytes| bytes * whole_time);
        if counted.is_known() {
            let advanced = std::mem::take(&mut self.advanced);
            if counted.from_ns <= self.settled_ns {
                self.owed -= advanced;
            }
            if window.duty_cycle < 1.0 {
                // An edge is short, and so sampled wholly or not at all. Scaling up what was seen of
                // it would be wild, so what was not seen is guessed from the counter.
                let guess = |edge: usize| counted.edges[edge] * (1.0 - window.duty_cycle);
                [before, after] = [0, 1].map(|edge| replay.uncounted[edge] + guess(edge));
            }
        }
        self.owed += before + counted.bytes + after;
        self.advanced += after;
        self.settled_ns = window.end_ns;
    }

    /// Hands all that is owed to the events.
    fn share(&mut self, events: &[Event], replay: &Replay, part_time: bool, to: &mut Settlement) {
        let observed = replay.seen + replay.filled + replay.guessed;
        let mut unseen = (self.owed - replay.seen).max(0.0);
        if part_time && self.owed > observed {
            to.time_scale = self.owed / observed;
            unseen = observed - replay.seen;
        }
        to.unseen_scale = unseen / events.iter().map(|event| f64::from(event.unseen)).sum::<f64>();
        to.next_bytes = (replay.room * to.unseen_scale).min(unseen).max(replay.room);
        to.bytes = (replay.seen + unseen) * to.time_scale;
        if unseen > 3.0 * replay.filled {
            to.trust |= Trust::FEW_SAMPLES;
        }
        self.owed -= to.bytes;
        self.windows_owed = 0;
    }
}

impl Counted {
    fn is_known(&self) -> bool {
        self.to_ns > self.from_ns
    }
}

/// The bytes of `duration_ns` at the rate between two readings, and no more than lie between them.
fn extrapolate(readings: Option<&[(i64, u64); 2]>, duration_ns: i64) -> f64 {
    readings.map_or(0.0, |[earlier, later]| {
        let share = duration_ns as f64 / later.0.abs_diff(earlier.0).max(1) as f64;
        later.1.saturating_sub(earlier.1) as f64 * share.clamp(0.0, 1.0)
    })
}
