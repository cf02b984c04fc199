//! Reads a thread's byte counter: how much it allocated, how fast, and whether it has ended.

use super::event::Event;
use super::{PATIENCE_WINDOWS, Window};

/// The longest time before the first reading for which a thread's bytes are guessed from its pace.
const LONGEST_LEAD_IN_NS: i64 = 3_000_000_000;

/// The readings of one thread's counter.
#[derive(Debug, Default)]
pub(super) struct Counter {
    /// Times and totals. The first is the last reading of the previous window, if there was one.
    readings: Vec<(i64, u64)>,
    /// The last two increments, in time order.
    increments: [Option<Increment>; 2],
    /// How many TLABs the thread opened before its counter's second reading.
    early_tlabs: usize,
    windows_idle: u32,
    last_seen_ns: Option<i64>,
}

/// What a thread's counter says of a window.
#[derive(Debug, Default)]
pub(super) struct Counted {
    /// The window's readings, and the bytes allocated after the first of them, up to the last.
    pub readings: Vec<(i64, u64)>,
    pub bytes: f64,
    pub from_ns: i64,
    pub to_ns: i64,
    /// Guesses at the bytes allocated before the first reading and, if the thread has ended, after
    /// the last. Each uses the pace of the nearest increment.
    pub edges: [f64; 2],
    /// Bytes a nanosecond around the last reading, or `None` if there is no increment yet. It is
    /// the lower pace of two increments, since bytes that are handed out too early cannot be taken
    /// back.
    pub pace: Option<f64>,
    /// The bytes of the last increment.
    pub increment_bytes: f64,
    /// Whether the thread started since the round before its first reading.
    pub is_new: bool,
    /// Whether the first reading was made up by `Counter::lead_in`. Its time may then lie in an
    /// earlier window.
    pub leads_in: bool,
    /// The end of the window, or the likely end of the thread if that is earlier.
    pub until_ns: i64,
    /// Whether the thread has ended while the process goes on.
    pub gone: bool,
    /// Whether this is the thread's last window, because it is gone or because no window follows.
    pub ended: bool,
}

/// How much the counter rose from one reading to the next, and in what time.
#[derive(Clone, Copy, Debug)]
struct Increment {
    bytes: f64,
    duration_ns: i64,
}

impl Counter {
    pub fn record(&mut self, time_ns: i64, total_bytes: u64) {
        self.readings.push((time_ns, total_bytes));
    }

    /// Takes the window's readings. `rounds` are the times at which all threads were read, and
    /// `waiting` says that the thread has events beyond the window. See [`super::Weigher::begin`].
    pub fn count(
        &mut self,
        rounds: &[i64],
        begun_ns: Option<i64>,
        events: &[Event],
        waiting: bool,
        window: Window,
    ) -> Counted {
        self.readings.sort_unstable();
        let is_new = self.count_from_zero(rounds);
        let leads_in = begun_ns.is_some_and(|ns| self.lead_in(ns, events, window));
        let due = self.readings.partition_point(|&(time_ns, _)| window.holds(time_ns));
        let (readings, later) = (self.readings[..due].to_vec(), due < self.readings.len());
        let times = events.last().map(|event| event.overflow.time_ns).into_iter();
        self.last_seen_ns =
            times.chain(readings.last().map(|last| last.0)).chain(self.last_seen_ns).max();
        let idle = events.is_empty() && due < 2;
        self.windows_idle = if idle { self.windows_idle + 1 } else { 0 };
        // The events of the latest round may not all have been read yet, so a thread is known to
        // have ended only if it is missing from the round before that too.
        let absent =
            rounds.iter().rev().nth(1).is_some_and(|&round| self.last_seen_ns < Some(round));
        let gone = !waiting && !later && (absent || self.windows_idle > PATIENCE_WINDOWS);

        for pair in readings.windows(2) {
            self.increments = [self.increments[1], Increment::between(pair)];
        }
        let [earlier, latest] = self.increments;
        let next = self.readings.get(due.saturating_sub(1)..).and_then(Increment::between);
        let paces = [latest, next.or(earlier)].into_iter().flatten().map(Increment::pace);
        let mut counted = Counted {
            from_ns: readings.first().map_or(i64::MIN, |first| first.0),
            to_ns: readings.last().map_or(i64::MIN, |last| last.0),
            pace: paces.reduce(f64::min),
            increment_bytes: latest.map_or(0.0, |increment| increment.bytes),
            is_new,
            leads_in,
            until_ns: window.end_ns,
            gone,
            ended: gone || window.last,
            ..Counted::default()
        };
        if gone && let Some(last_seen_ns) = self.last_seen_ns {
            // On average a thread ends half way between two rounds.
            let half_ns = latest.map_or(0, |increment| increment.duration_ns / 2);
            counted.until_ns = last_seen_ns.saturating_add(half_ns).min(window.end_ns);
        }
        if let (Some(first), Some(last)) = (readings.first(), readings.last()) {
            counted.bytes = last.1.saturating_sub(first.1) as f64;
            let first_event_ns = events.first().map_or(first.0, |event| event.overflow.time_ns);
            counted.edges = [
                Increment::between(&readings)
                    .map(|increment| increment.during(first_event_ns, first.0)),
                latest
                    .filter(|_| counted.ended)
                    .map(|increment| increment.during(last.0, counted.until_ns)),
            ]
            .map(Option::unwrap_or_default);
            self.readings.drain(..due - 1);
        }
        Counted { readings, ..counted }
    }

    /// A thread that an earlier round left out had not started, so it counts from zero.
    fn count_from_zero(&mut self, rounds: &[i64]) -> bool {
        let Some(&(first_ns, _)) = self.readings.first() else { return false };
        let Some(&round_ns) = rounds[..rounds.partition_point(|&ns| ns < first_ns)].last() else {
            return false;
        };
        self.readings.insert(0, (round_ns, 0));
        // What a thread allocates as it starts says little of what it will do next. The pace is the
        // lower of two increments, so this empty one keeps the start from setting it.
        self.increments[1] = Some(Increment { bytes: 0.0, duration_ns: 0 });
        true
    }

    /// Makes up a reading at `begun_ns` from the pace of the first increment, and says whether it
    /// did. A JVM first reads the counters a second after it starts to record. A slow thread has no
    /// overflows in that second either, so its bytes would otherwise be missed.
    fn lead_in(&mut self, begun_ns: i64, events: &[Event], window: Window) -> bool {
        if self.increments[1].is_some() {
            return false;
        }
        let second_reading_ns =
            self.readings.get(1).map(|second| second.0).filter(|&ns| window.holds(ns));
        let early = events
            .iter()
            .take_while(|event| second_reading_ns.is_none_or(|ns| event.overflow.time_ns <= ns));
        self.early_tlabs += early.filter(|event| event.opens_tlab()).count();
        let Some(increment) = second_reading_ns.and(Increment::between(&self.readings)) else {
            return false;
        };
        let (first_ns, total) = self.readings[0];
        // A thread that fills TLABs shows its bytes through its overflows. A guess could also
        // invent bytes for a time in which that thread was idle.
        let is_slow = self.early_tlabs < 2;
        let is_due =
            is_slow && (1..LONGEST_LEAD_IN_NS).contains(&first_ns.saturating_sub(begun_ns));
        if is_due {
            let bytes = increment.during(begun_ns, first_ns) as u64;
            self.readings.insert(0, (begun_ns, total.saturating_sub(bytes)));
        }
        is_due
    }
}

impl Counted {
    /// Whether the counter covers any of the window.
    pub fn is_known(&self) -> bool {
        self.to_ns > self.from_ns
    }
}

impl Increment {
    /// The increment between the first two of these readings.
    fn between(readings: &[(i64, u64)]) -> Option<Self> {
        readings.first_chunk().map(|[earlier, later]| Self {
            bytes: later.1.saturating_sub(earlier.1) as f64,
            duration_ns: later.0.saturating_sub(earlier.0),
        })
    }

    fn pace(self) -> f64 {
        self.bytes / self.duration_ns.max(1) as f64
    }

    /// The bytes that this pace gives between two times, but no more than this increment's bytes.
    fn during(self, start_ns: i64, end_ns: i64) -> f64 {
        (self.pace() * end_ns.saturating_sub(start_ns) as f64).clamp(0.0, self.bytes)
    }
}
