//! Object counts from TLAB overflows.
//!
//! An allocator with thread-local allocation buffers reports an object only when it does not fit
//! what is left of the thread's TLAB. Each such object counts once for itself. The bytes that went
//! unseen into TLABs are then shared among the overflows that were fair draws from them:
//!
//! 1. `draws` replays a thread's TLABs, to find the fair draws and the room that each stands for.
//! 2. `ledger` scales them to what the thread's own byte counter says.
//! 3. `aliasing` discounts the draws that only repeat each other, in step with a periodic loop.
//!    `succession` and `monotony` flag the loops that show in other ways.
//! 4. `drift` adds the uncertainty of having sampled only part of the time, and `echo` fills in for
//!    a thread that was not sampled at all.
//!
//! The sampling is deterministic, so no weight is unbiased for every program. Where the events
//! show that an assumption failed, the weight carries a [`Trust`] flag.

mod aliasing;
mod bursts;
mod draws;
mod drift;
mod echo;
mod ledger;
mod monotony;
mod order;
mod orphans;
mod succession;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use self::aliasing::{Memory, Rhythm};
use self::draws::{Event, Tlab};
use self::drift::Drift;
use self::echo::Echo;
use self::ledger::Ledger;
use self::monotony::Monotony;
use self::order::sort_by_time;
use self::succession::{Contest, Succession};
use crate::{Estimate, Trust};

/// Above this share of a window's bytes, those that no sample speaks for put all of it in doubt.
const BLIND_SHARE: f64 = 0.1;

/// Collects the overflows of one process, and weighs them a window at a time.
///
/// Within a window, calls may come in any order. The same calls always give the same weights.
#[derive(Debug, Default)]
pub struct Weigher {
    reserve_bytes: u64,
    threads: BTreeMap<u64, Thread>,
    retirements: Vec<i64>,
    /// When the byte counters were read.
    rounds: Vec<i64>,
    memory: Memory,
    contest: Contest,
    drift: Drift,
}

/// An object that did not fit its thread's TLAB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overflow {
    /// When it was allocated.
    pub time_ns: i64,
    /// Its size in bytes.
    pub size: u64,
    /// The size of the new TLAB that it opened, or 0 if it went outside and the old one was kept.
    pub tlab_size: u32,
    /// The caller's number for its stack and class, the same in every thread and window.
    pub site: u32,
}

/// The time that one call of [`Weigher::close`] settles, from the end of the last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// Later overflows wait for the next window, if there is one.
    pub end_ns: i64,
    /// The share of the window in which overflows were reported. Weights are for all of it.
    pub duty_cycle: f64,
    /// Whether no window follows, so that no bytes can be left for a later sample.
    pub last: bool,
}

/// An [`Overflow`] with its final weight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weighed {
    /// The thread that allocated it.
    pub thread: u64,
    /// The overflow.
    pub overflow: Overflow,
    /// 1, or 0 where an overflow from an earlier window is given again, to stand for bytes that its
    /// thread allocated while sampling was off. It is from the last window that had any.
    pub samples: u64,
    /// The objects that it stands for. Scaled by its size, this gives the bytes.
    pub objects: Estimate,
    /// Doubts that the variance does not show.
    pub trust: Trust,
}

#[derive(Debug, Default)]
struct Thread {
    events: Vec<Event>,
    tlab: Tlab,
    ledger: Ledger,
    rhythm: Rhythm,
    succession: Succession,
    monotony: Monotony,
    echo: Echo,
}

/// How one thread's events in a window become weights.
#[derive(Clone, Copy, Debug, Default)]
struct Settlement {
    /// How many of its events are in the window.
    events: usize,
    /// What each event's unseen bytes are multiplied by.
    unseen_scale: f64,
    /// What each weight is then multiplied by, for the time that was not sampled.
    time_scale: f64,
    /// The most bytes that one more draw could have stood for.
    next_bytes: f64,
    /// Bytes that were handed out.
    bytes: f64,
    /// Bytes for the thread's [`Echo`] to stand for.
    echo_bytes: f64,
    /// Bytes that may have been allocated, and that no event can speak for.
    blind_bytes: f64,
    trust: Trust,
    ended: bool,
}

impl Weigher {
    /// A weigher for an allocator that never fills the last `reserve_bytes` of a TLAB.
    pub fn new(reserve_bytes: u64) -> Self {
        Self { reserve_bytes, ..Self::default() }
    }

    /// Records an overflow of this thread's TLAB.
    #[inline]
    pub fn overflow(&mut self, thread: u64, overflow: Overflow) {
        let events = &mut self.threads.entry(thread).or_default().events;
        // A busy thread's list goes straight to a size that the allocator maps by itself. Pages that
        // it never reaches cost nothing, while doubling on the heap would leave copies resident.
        if events.len() == events.capacity() && events.len() >= 1 << 15 {
            events.reserve(1 << 20);
        }
        events.push(Event::new(overflow));
    }

    /// Records all the bytes that a thread has allocated since it started. This is optional.
    ///
    /// Read every living thread at the same `time_ns`: one that is left out has ended, or has not
    /// yet started.
    pub fn allocated(&mut self, thread: u64, time_ns: i64, total_bytes: u64) {
        if self.rounds.last() != Some(&time_ns) {
            self.rounds.push(time_ns);
        }
        self.threads.entry(thread).or_default().ledger.record(time_ns, total_bytes);
    }

    /// Records that every TLAB was given up, as at a collection, or that reporting resumed after a
    /// gap. A thread's next allocation is then reported whatever its size, so it is no fair draw.
    pub fn retire_all(&mut self, time_ns: i64) {
        self.retirements.push(time_ns);
    }

    /// Weighs the overflows up to the end of the window, and passes each to `emit`.
    pub fn close(&mut self, window: Window, mut emit: impl FnMut(Weighed)) {
        let settlements = self.settle(window);
        let total = |part: fn(&Settlement) -> f64| settlements.iter().map(part).sum::<f64>();
        let blind = total(|thread| thread.blind_bytes) > BLIND_SHARE * total(|thread| thread.bytes);
        let doubt = if blind { Trust::FEW_SAMPLES } else { Trust::empty() };

        let weighed = self.threads.values().zip(&settlements).flat_map(|(thread, settlement)| {
            let events = thread.events[..settlement.events].iter();
            events.map(|event| (event.overflow, settlement.weight(event)))
        });
        let shift = self.drift.compare(weighed, window.duty_cycle);

        let any_events = settlements.iter().any(|settlement| settlement.events > 0);
        for ((&id, thread), settlement) in self.threads.iter_mut().zip(&settlements) {
            if settlement.echo_bytes > 0.0 {
                thread.echo.repeat(
                    settlement.echo_bytes,
                    window.end_ns.saturating_sub(1),
                    &mut emit,
                );
            }
            if any_events {
                thread.echo = Echo::default();
            }
            let worth_an_echo = window.duty_cycle < 1.0 && settlement.unseen_scale > 0.0;
            for event in thread.events.drain(..settlement.events) {
                let (overflow, weight) = (event.overflow, settlement.weight(&event));
                let mut objects = Estimate {
                    sum: weight,
                    variance: weight * (weight - 1.0) * f64::from(event.repeats),
                    next_weight: settlement.next_weight(overflow.size),
                };
                shift.widen(&overflow, &mut objects);
                let trust = settlement.trust | doubt;
                let weighed = Weighed { thread: id, overflow, samples: 1, objects, trust };
                if worth_an_echo {
                    thread.echo.remember(&weighed);
                }
                emit(weighed);
            }
            thread.events.shrink_to(2 * settlement.events);
        }
        let mut ended = settlements.iter().map(|settlement| settlement.ended);
        self.threads.retain(|_, _| ended.next() == Some(false));
    }

    fn settle(&mut self, window: Window) -> Vec<Settlement> {
        for times in [&mut self.retirements, &mut self.rounds] {
            times.sort_unstable();
            times.dedup();
        }
        let until_end = |times: &[i64]| times.partition_point(|&time| window.holds(time));
        let (retired, rounds) = (until_end(&self.retirements), until_end(&self.rounds));
        let settlements = self.threads.values_mut().map(|thread| {
            sort_by_time(&mut thread.events);
            let count = thread.events.partition_point(|e| window.holds(e.overflow.time_ns));
            let waiting = count < thread.events.len();
            let events = &mut thread.events[..count];
            let counted = thread.ledger.count(&self.rounds[..rounds], events, waiting, window);
            let retirements = &self.retirements[..retired];
            let replay = thread.tlab.replay(events, retirements, self.reserve_bytes, &counted);
            let mut aliasing = thread.rhythm.discount(events, &mut self.memory);
            if thread.succession.is_periodic(events, &mut self.memory, &mut self.contest)
                | thread.monotony.hides_sites(events, self.reserve_bytes)
            {
                aliasing = Trust::ALIASING;
            }
            let can_echo = !thread.echo.is_empty();
            let mut settlement = thread.ledger.settle(events, &counted, &replay, window, can_echo);
            settlement.trust |= aliasing;
            settlement
        });
        let settlements = settlements.collect();
        self.retirements.drain(..retired);
        // The latest round stays, as the time at which threads that are new had allocated nothing.
        self.rounds.drain(..rounds.saturating_sub(1));
        settlements
    }
}

impl Window {
    fn holds(&self, time_ns: i64) -> bool {
        self.last || time_ns <= self.end_ns
    }
}

impl Settlement {
    #[inline]
    fn weight(&self, event: &Event) -> f64 {
        (1.0 + f64::from(event.unseen) * self.unseen_scale / event.size()) * self.time_scale
    }

    /// An object larger than any TLAB cannot be missed while sampling is on.
    #[inline]
    fn next_weight(&self, size: u64) -> f64 {
        let weight = (self.next_bytes / size.max(1) as f64).max(1.0) * self.time_scale;
        if weight > 1.0 { weight } else { 0.0 }
    }
}
