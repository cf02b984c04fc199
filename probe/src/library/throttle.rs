//! Keeps the CPU time that the probe spends on events within a budget, by handling only a random
//! one in every few.
//!
//! The draw is made before anything is known of the event, so skipping favours no stack or size,
//! and the weights stay fair.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::clock;
use super::random::Random;

/// The share of the process's CPU time, or of one core if it uses less, that events may take.
const SHARE: f64 = 0.004;

const MOST_EVENTS_A_SECOND: f64 = 4000.0;

/// CPU time that the probe may spend beyond its share. A process starts with this much, and can
/// save up no more. Naming methods for the first time is costly, and without savings a short burst
/// would cost a quiet process its samples.
const SAVINGS_NS: f64 = 100e6;

/// Reading a thread's CPU time is a system call, so only one event in this many is timed.
const TIMED_ONE_IN: u64 = 8;

/// The most time that one event is charged. A hypervisor can bill a thread for time in which it did
/// not run, and one such reading would throttle the probe for nothing.
const LONGEST_NS: u64 = 1_000_000;

/// Every field is a statistic, or is used with whatever value is seen, so Relaxed is enough.
pub struct Throttle {
    one_in: AtomicU64,
    offered: AtomicU64,
    taken: AtomicU64,
    spent_ns: AtomicU64,
    random: Random,
}

/// What the keeper remembers in order to steer a [`Throttle`].
#[derive(Default)]
pub struct ThrottleHistory {
    /// The number of events handled and the time that they took, as sums that decay at each tick.
    /// Their ratio is the recent cost of one event.
    taken: f64,
    spent_ns: f64,
    /// How much of the savings has been used.
    used_ns: f64,
}

impl Throttle {
    pub fn new(seed: u64) -> Self {
        let (offered, taken, spent_ns) = Default::default();
        Self { one_in: 1.into(), offered, taken, spent_ns, random: Random::new(seed) }
    }

    /// Runs `describe` for some events, with the number that each stands for.
    pub fn sometimes(&self, describe: impl FnOnce(u64)) {
        self.offered.fetch_add(1, Relaxed);
        let one_in = self.one_in.load(Relaxed);
        if !self.random.chance(1.0 / one_in as f64) {
            return;
        }
        let is_timed = self.taken.fetch_add(1, Relaxed) % TIMED_ONE_IN == TIMED_ONE_IN / 2;
        let began_ns = is_timed.then(clock::thread_cpu_ns);
        describe(one_in);
        if let Some(began_ns) = began_ns {
            let spent_ns = clock::thread_cpu_ns().saturating_sub(began_ns).min(LONGEST_NS);
            self.spent_ns.fetch_add(spent_ns * TIMED_ONE_IN, Relaxed);
        }
    }

    /// Decides how many events to skip from now on, given the last `wall_ns` of time, in which the
    /// process used `cpu_ns`.
    pub fn steer(&self, history: &mut ThrottleHistory, wall_ns: u64, cpu_ns: u64) {
        let counts = [&self.offered, &self.taken, &self.spent_ns];
        let [offered, taken, spent_ns] = counts.map(|count| count.swap(0, Relaxed) as f64);
        self.one_in.store(history.one_in(offered, taken, spent_ns, wall_ns, cpu_ns), Relaxed);
    }
}

impl ThrottleHistory {
    fn one_in(&mut self, offered: f64, taken: f64, spent_ns: f64, wall: u64, cpu: u64) -> u64 {
        let income_ns = SHARE * cpu.max(wall) as f64;
        self.used_ns = (self.used_ns + spent_ns - income_ns).clamp(0.0, SAVINGS_NS);
        (self.taken, self.spent_ns) = (0.9 * self.taken + taken, 0.9 * self.spent_ns + spent_ns);
        let affordable_ns = income_ns + (SAVINGS_NS - self.used_ns) / 4.0;
        let by_time = offered * self.spent_ns / self.taken.max(1.0) / affordable_ns.max(1.0);
        let by_count = offered / (MOST_EVENTS_A_SECOND * wall.max(1) as f64 / 1e9);
        (by_time.max(by_count).ceil() as u64).max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Simulates a minute of events at this rate and cost. Returns the final `one_in`, and the
    /// share of one core that the events took once the savings were gone.
    fn settle(events_a_second: f64, cost_ns: f64) -> (u64, f64) {
        let (mut history, mut one_in, mut total_ns) = (ThrottleHistory::default(), 1, 0.0);
        for tick in 0..300 {
            let (offered, tick_ns) = (events_a_second / 5.0, 200_000_000);
            let taken = offered / one_in as f64;
            total_ns += if tick >= 100 { taken * cost_ns } else { 0.0 };
            one_in = history.one_in(offered, taken, taken * cost_ns, tick_ns, tick_ns);
        }
        (one_in, total_ns / 40e9)
    }

    #[test]
    fn a_light_load_is_not_thinned_and_a_heavy_one_keeps_to_the_budget() {
        assert_eq!(settle(400.0, 5e3).0, 1);
        for (events_a_second, cost_ns) in [(2e3, 2e4), (2e4, 5e3), (1e5, 3e5)] {
            let (_, share) = settle(events_a_second, cost_ns);
            assert!(share < 1.15 * SHARE && share > SHARE / 2.0, "{events_a_second}: {share}");
        }
    }

    #[test]
    fn the_events_that_are_taken_stand_for_all() {
        let (throttle, mut sum) = (Throttle::new(1), 0);
        throttle.one_in.store(7, Relaxed);
        (0..100_000).for_each(|_| throttle.sometimes(|one_in| sum += one_in));
        assert!(throttle.taken.into_inner() < 15_000 && sum.abs_diff(100_000) < 2500, "{sum}");
    }
}
