//! Keeps a JVM's allocation events within a budget, by sampling part of the time.
//!
//! The TLAB events cannot be throttled, only turned on and off. So each time slice is sampled for
//! as long as the measured event rate allows. Sampling starts at a random moment and wraps around
//! the slice, so that every moment is as likely to be sampled as any other. If a slice goes over
//! its budget, later slices are sampled less to make up for it.

use std::time::Duration;

use heapgauge_jfr::Volume;
use heapgauge_model::{SLICE_NS, slice_start};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

const SLICE_SECONDS: f64 = SLICE_NS as f64 / 1e9;

/// Plans aim at this share of the budget, since the rate is never quite steady.
const TARGET_SHARE: f64 = 0.9;

/// Turning sampling on and off takes about this long, so no stretch is shorter.
const SHORTEST_NS: f64 = 20e6;

/// The JVM can buffer about this many events before it writes any, so a flood can reach this size
/// before we are able to notice it.
const UNSEEN_EVENTS: f64 = 30_000.0;

/// How long to sample in the first slice, to measure the rate, if a slice's budget is below
/// [`UNSEEN_EVENTS`]. Sampling all the time could overspend such a budget before we noticed.
const TRIAL_NS: f64 = 100e6;

/// Between flushes the JVM writes only full buffers of 512 KiB. So this many unflushed bytes mean a
/// flood, whose size we estimate at about 20 bytes an event.
const BUFFER_BYTES: u64 = 400 << 10;
const EVENT_BYTES: u64 = 20;

/// The JVM stores and writes every distinct stack, even those that we then shorten. When there are
/// very many stacks, that is its largest cost, so each excess stack counts as this many events.
const EVENTS_PER_EXCESS_STACK: u64 = 20;

/// What has been measured so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    /// The allocation events that have been read, and for how long sampling was on to produce them.
    pub events: u64,
    pub sampled: Duration,
    /// A guess at the events that the JVM has not yet flushed.
    pub unflushed_events: u64,
}

impl Usage {
    pub fn of(volume: Volume) -> Self {
        let unflushed = Some(volume.unflushed_bytes).filter(|&bytes| bytes > BUFFER_BYTES);
        Self {
            events: volume.allocation_events + EVENTS_PER_EXCESS_STACK * volume.coarsened_stacks,
            sampled: volume.sampled,
            unflushed_events: unflushed.unwrap_or(0) / EVENT_BYTES,
        }
    }
}

#[derive(Debug)]
pub(crate) struct AllocationBudget {
    /// The budget of this slice, and that of the slices after it.
    events_per_slice: f64,
    next_events_per_slice: f64,
    random: SmallRng,
    /// The estimated events for each second of sampling. It follows a rise at once, but at most
    /// halves at each measurement, in case the flood returns.
    rate: f64,
    /// How many events over the budget we are so far. It is negative while we are under.
    debt: f64,
    slice_ns: i64,
    /// Where in the slice sampling starts, and for how long it lasts.
    plan_ns: (i64, i64),
    /// The usage at the start of the slice, when the rate was last measured, and when sampling
    /// last started.
    at_slice: Option<Usage>,
    at_rate: Usage,
    at_start: Usage,
    /// A cap on the sampling time in a slice. It grows with each measurement of the rate, so that
    /// one quiet trial does not lead straight to sampling all the time.
    caution_ns: f64,
}

impl AllocationBudget {
    pub fn new(events_per_second: u64, seed: u64, now_ns: i64) -> Self {
        let events_per_slice = events_per_second as f64 * SLICE_SECONDS;
        let caution_ns =
            if Self::starts_continuous(events_per_second) { SLICE_NS as f64 } else { TRIAL_NS };
        let length_ns = if events_per_second == 0 { 0 } else { caution_ns as i64 };
        Self {
            events_per_slice,
            next_events_per_slice: events_per_slice,
            random: SmallRng::seed_from_u64(seed),
            rate: 0.0,
            debt: 0.0,
            slice_ns: slice_start(now_ns),
            plan_ns: (now_ns - slice_start(now_ns), length_ns),
            at_slice: None,
            at_rate: Usage::default(),
            at_start: Usage::default(),
            caution_ns,
        }
    }

    /// Changes the budget from the next slice on.
    pub fn set_limit(&mut self, events_per_second: u64) {
        self.next_events_per_slice = events_per_second as f64 * SLICE_SECONDS;
    }

    /// Whether a budget is large enough to sample all of the time before anything is known.
    pub fn starts_continuous(events_per_second: u64) -> bool {
        events_per_second as f64 * SLICE_SECONDS >= UNSEEN_EVENTS
    }

    /// Returns whether to sample now, and the time at which that is planned to change. A flood of
    /// events can end the sampling sooner.
    pub fn decide(&mut self, now_ns: i64, usage: Usage, sampling: bool) -> (bool, i64) {
        // The first usage can include events from an earlier agent's recording. They were charged
        // to that agent's budget, so we count from here.
        if self.at_slice.is_none() {
            (self.at_slice, self.at_start) = (Some(usage), usage);
        }
        if slice_start(now_ns) != self.slice_ns {
            self.plan(slice_start(now_ns), usage);
        }
        if !sampling {
            self.at_start = usage;
        }
        let spent = (usage.events + usage.unflushed_events).saturating_sub(self.at_start.events);
        if sampling && spent as f64 > 1.1 * self.events_per_slice {
            self.plan_ns.1 = 0;
        }
        let (start_ns, length_ns) = self.plan_ns;
        let since_start_ns = (now_ns - self.slice_ns - start_ns).rem_euclid(SLICE_NS);
        let sample = since_start_ns < length_ns;
        let change_ns = now_ns - since_start_ns + if sample { length_ns } else { SLICE_NS };
        let change_ns = if length_ns == SLICE_NS { i64::MAX } else { change_ns };
        (sample, change_ns.min(self.slice_ns + SLICE_NS))
    }

    /// Whether the plan is to sample all of the time.
    pub fn is_continuous(&self) -> bool {
        self.plan_ns.1 == SLICE_NS
    }

    fn plan(&mut self, slice_ns: i64, usage: Usage) {
        let allowed = self.next_events_per_slice;
        let was_allowed = std::mem::replace(&mut self.events_per_slice, allowed);
        let spent = (usage.events - self.at_slice.unwrap_or(usage).events) as f64;
        self.debt = (self.debt + spent - was_allowed).clamp(-allowed, 60.0 * allowed);
        let sampled = usage.sampled.saturating_sub(self.at_rate.sampled).as_secs_f64();
        if sampled * 1e9 >= SHORTEST_NS / 2.0 {
            let latest = (usage.events - self.at_rate.events) as f64 / sampled;
            self.rate = latest.max(self.rate / 2.0);
            self.at_rate = usage;
            self.caution_ns *= 8.0;
        }
        let within_budget = self.rate * SLICE_SECONDS <= allowed && self.debt <= 0.0;
        let affordable = (TARGET_SHARE * allowed - self.debt.max(0.0) / 2.0).max(allowed / 10.0);
        let mut length_ns = if within_budget { f64::MAX } else { 1e9 * affordable / self.rate };
        if allowed == 0.0 {
            length_ns = 0.0;
        } else if length_ns < SHORTEST_NS {
            let chosen = self.random.random_bool(length_ns / SHORTEST_NS);
            length_ns = if chosen { SHORTEST_NS } else { 0.0 };
        }
        let length_ns = (length_ns.min(self.caution_ns) as i64).min(SLICE_NS);
        self.plan_ns = (self.random.random_range(0..SLICE_NS), length_ns);
        (self.slice_ns, self.at_slice, self.at_start) = (slice_ns, Some(usage), usage);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP_NS: i64 = 10_000_000;

    /// Runs ten minutes of a JVM that flushes every second. Returns its events a second, and the
    /// share of the time that was sampled in each second of a slice.
    fn run(budget: u64, rate_at: fn(i64) -> u64) -> (u64, [f64; 5]) {
        let mut budget = AllocationBudget::new(budget, 1, 0);
        let (mut actual, mut flushed, mut sampling) = (Usage::default(), Usage::default(), false);
        let mut shares = [0.0; 5];
        for step in 0..60_000 {
            let was_sampling = sampling;
            sampling = budget.decide(step * STEP_NS, flushed, sampling).0;
            if sampling != was_sampling || step % 100 == 0 {
                flushed = actual;
            }
            if sampling {
                actual.events += rate_at(step / 100) / 100;
                actual.sampled += Duration::from_nanos(STEP_NS as u64);
                shares[step as usize / 100 % 5] += 1.0 / 12_000.0;
            }
        }
        (actual.events / 600, shares)
    }

    #[test]
    fn a_jvm_within_its_budget_is_sampled_all_the_time() {
        let (events, shares) = run(10_000, |_| 9_500);
        assert_eq!(events, 9_500);
        assert!(shares.iter().all(|&share| share > 0.999), "{shares:?}");
    }

    #[test]
    fn a_flood_is_held_to_the_budget_and_uses_most_of_it() {
        let floods: [fn(i64) -> u64; 3] =
            [|_| 50_000, |_| 200_000, |second| if second % 37 < 20 { 500 } else { 80_000 }];
        for (index, flood) in floods.into_iter().enumerate() {
            for budget in [500, 10_000] {
                let (events, _) = run(budget, flood);
                assert!(
                    events <= budget && events > budget / 2,
                    "flood {index}: {events} of {budget}"
                );
            }
        }
    }

    #[test]
    fn no_part_of_a_slice_is_favoured() {
        let (_, shares) = run(10_000, |_| 20_000);
        assert!(shares.iter().all(|share| (share - 0.45).abs() < 0.1), "{shares:?}");
    }

    #[test]
    fn a_budget_of_nothing_samples_nothing() {
        assert_eq!(run(0, |_| 1_000).0, 0);
    }
}
