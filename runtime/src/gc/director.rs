//! Predicts when a cycle must start in order to end before memory runs out.

use std::time::Duration;

use crate::heap::{Generation, PerGeneration};

/// Allocation is measured over windows at least this long.
const WINDOW: Duration = Duration::from_millis(10);

/// Memory that will be wanted again within this time is not worth giving back.
const SOON_SECONDS: f64 = 10.0;

/// Allowance for the rate to jump, beyond what its variance suggests.
const SPIKE_FACTOR: f64 = 1.5;

/// The least time from the end of an old cycle to the start of a proactive one.
const PROACTIVE_GAP_SECONDS: f64 = 8.0;

/// Sizes are in pages, and times are since the runtime started.
pub(super) struct Director {
    capacity: f64,
    allocation: Rate,
    allocated_since_young: f64,
    old_growth: Rate,
    old_used: f64,
    old_after_collection: f64,
    old_finished: Duration,
    cycle_seconds: PerGeneration<Average>,
}

impl Director {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity: capacity as f64,
            allocation: Rate::default(),
            allocated_since_young: 0.0,
            old_growth: Rate::default(),
            old_used: 0.0,
            old_after_collection: 0.0,
            old_finished: Duration::ZERO,
            cycle_seconds: PerGeneration::default(),
        }
    }

    pub fn allocated(&mut self, now: Duration, pages: usize) {
        self.allocation.add(now, pages as f64);
        self.allocated_since_young += pages as f64;
    }

    /// How many pages mutators will take in the next `SOON_SECONDS`: none if they have been idle
    /// for a second.
    pub fn expected_pages(&self, now: Duration) -> usize {
        let is_idle = now.saturating_sub(self.allocation.window_start) > Duration::from_secs(1);
        if is_idle { 0 } else { (self.allocation.per_second.mean * SOON_SECONDS).ceil() as usize }
    }

    pub fn young_started(&mut self) {
        self.allocated_since_young = 0.0;
    }

    pub fn finished(
        &mut self,
        now: Duration,
        generation: Generation,
        took: Duration,
        old_used: usize,
    ) {
        let old_used = old_used as f64;
        self.cycle_seconds[generation].add(took.as_secs_f64());
        match generation {
            Generation::Young => self.old_growth.add(now, (old_used - self.old_used).max(0.0)),
            Generation::Old => (self.old_after_collection, self.old_finished) = (old_used, now),
        }
        self.old_used = old_used;
    }

    pub fn is_young_due(&self, used: usize) -> bool {
        let Some(seconds) = self.cycle_seconds[Generation::Young].high() else {
            // An early first cycle, to learn how long one takes.
            return self.allocated_since_young >= self.capacity / 8.0;
        };
        let needed = self.allocation.per_second.high().unwrap_or(0.0) * SPIKE_FACTOR * seconds;
        // The margin covers a collector that is slow to get a processor. The second condition keeps
        // a nearly full heap from being collected over and over for nothing.
        self.capacity - used as f64 <= needed + self.capacity / 8.0
            && self.allocated_since_young >= self.capacity / 32.0
    }

    /// Whether, by the end of a cycle started now, promotion will have taken a quarter of the room
    /// that the last old cycle left.
    pub fn is_old_due(&self) -> bool {
        let seconds = self.cycle_seconds[Generation::Old].high().unwrap_or(0.0);
        let grown = self.old_used - self.old_after_collection;
        let predicted = grown + self.old_growth.per_second.mean * seconds;
        grown > 0.0 && predicted >= (self.capacity - self.old_after_collection) / 4.0
    }

    /// Whether to run an old cycle although there is room, because only an old cycle tells a leak
    /// from garbage. The old generation must have grown a little, and the cycle must cost under 1%
    /// of the time since the last one.
    pub fn is_proactive_due(&self, now: Duration) -> bool {
        let seconds = self.cycle_seconds[Generation::Old].high().unwrap_or(0.0);
        let waited = now.saturating_sub(self.old_finished).as_secs_f64();
        self.old_used - self.old_after_collection >= self.capacity / 32.0
            && waited >= PROACTIVE_GAP_SECONDS.max(100.0 * seconds)
    }
}

#[derive(Default)]
struct Rate {
    window_start: Duration,
    amount: f64,
    per_second: Average,
}

impl Rate {
    fn add(&mut self, now: Duration, amount: f64) {
        self.amount += amount;
        let elapsed = now.saturating_sub(self.window_start);
        if elapsed >= WINDOW {
            self.per_second.add(self.amount / elapsed.as_secs_f64());
            (self.window_start, self.amount) = (now, 0.0);
        }
    }
}

/// An exponentially weighted mean and variance.
#[derive(Default)]
struct Average {
    samples: u32,
    mean: f64,
    variance: f64,
}

impl Average {
    fn add(&mut self, value: f64) {
        self.samples = self.samples.saturating_add(1);
        let weight = f64::max(1.0 / f64::from(self.samples), 0.2);
        let difference = value - self.mean;
        self.mean += weight * difference;
        self.variance = (1.0 - weight) * (self.variance + weight * difference * difference);
    }

    /// A value that about one sample in a thousand would exceed, if the samples were normally
    /// distributed.
    fn high(&self) -> Option<f64> {
        (self.samples > 0).then(|| self.mean + 3.1 * self.variance.sqrt())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pages in use, of 1,000, when a young cycle becomes due.
    fn used_when_due(pages_per_second: u32, cycle: Duration) -> usize {
        let mut director = Director::new(1000);
        director.finished(Duration::ZERO, Generation::Young, cycle, 0);
        let due = (1..=1000).find(|&used| {
            director.allocated(Duration::from_secs(used as u64) / pages_per_second, 1);
            director.is_young_due(used)
        });
        due.unwrap()
    }

    #[test]
    fn faster_allocation_and_slower_cycles_both_start_a_cycle_earlier() {
        for (rate, cycle_ms, expected) in [(10, 100, 874), (1000, 100, 725), (1000, 300, 425)] {
            let used = used_when_due(rate, Duration::from_millis(cycle_ms));
            assert!(used.abs_diff(expected) <= 1, "{rate}/s, {cycle_ms} ms: {used}");
        }
    }

    #[test]
    fn an_old_cycle_is_due_after_growth_and_not_for_a_steady_live_set() {
        let (mut director, second) = (Director::new(1000), Duration::from_secs(1));
        director.finished(second, Generation::Old, second, 600);
        director.finished(2 * second, Generation::Young, second, 600);
        assert!(!director.is_old_due());
        director.finished(3 * second, Generation::Young, second, 640);
        assert!(!director.is_old_due());
        // Growth of 80 is short of the 100 allowed, but it will pass that while the cycle runs.
        director.finished(4 * second, Generation::Young, second, 680);
        assert!(director.is_old_due());
    }
}
