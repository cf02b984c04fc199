//! Keeps a JVM's lock waits and parks within a budget, by raising the threshold for a while.
//!
//! Each event costs the waiting thread a walk of its stack. Every span carries the threshold that
//! was in force, so a query can say which waits are missing.

use std::time::{Duration, Instant};

/// The events a second above which the threshold goes up, and below which it may come down.
const MOST_PER_SECOND: f64 = 20_000.0;
const CALM_PER_SECOND: f64 = 2_000.0;

const FACTOR: u32 = 4;
const LOWEST_RAISED: Duration = Duration::from_micros(100);
const HIGHEST: Duration = Duration::from_secs(1);

/// Events arrive in bursts, one for each flush every second. So a rate is measured over several
/// seconds.
const MEASURED_OVER: Duration = Duration::from_secs(3);

/// How long the rate must stay low before the threshold comes down. Each change makes the JVM start
/// a new chunk, and lowering it too soon would often bring the flood straight back.
const CALM_FOR: Duration = Duration::from_secs(60);

pub(crate) struct WaitBudget {
    chosen: Duration,
    threshold: Duration,
    /// When the rate was last measured, and the events until then.
    measured: (Instant, u64),
    last_busy: Instant,
}

impl WaitBudget {
    pub fn new(chosen: Duration, now: Instant) -> Self {
        Self { chosen, threshold: chosen, measured: (now, 0), last_busy: now }
    }

    /// The threshold to record with, given the events so far.
    pub fn threshold(&mut self, now: Instant, events: u64) -> Duration {
        let (since, events_before) = self.measured;
        if now - since >= MEASURED_OVER {
            let rate = (events - events_before) as f64 / (now - since).as_secs_f64();
            if rate > MOST_PER_SECOND {
                self.threshold = (self.threshold * FACTOR).clamp(LOWEST_RAISED, HIGHEST);
            }
            if rate > CALM_PER_SECOND {
                self.last_busy = now;
            } else if now - self.last_busy >= CALM_FOR {
                let lower = Some(self.threshold / FACTOR).filter(|&lower| lower >= LOWEST_RAISED);
                (self.threshold, self.last_busy) = (lower.unwrap_or_default(), now);
            }
            (self.threshold, self.measured) = (self.threshold.max(self.chosen), (now, events));
        }
        self.threshold
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threshold_rises_above_a_flood_and_comes_back_after_it() {
        let (began, chosen) = (Instant::now(), Duration::from_millis(1));
        let (mut budget, mut events, mut threshold) = (WaitBudget::new(chosen, began), 0, chosen);
        let mut changes = Vec::new();
        for second in 1..300 {
            let floods = second < 30 && threshold <= Duration::from_millis(5);
            events += if floods { 50_000 } else { 100 };
            let next = budget.threshold(began + Duration::from_secs(second), events);
            if std::mem::replace(&mut threshold, next) != next {
                changes.push((second, next.as_millis()));
            }
        }
        assert_eq!(changes, [(3, 4), (6, 16), (66, 4), (126, 1)]);
    }
}
