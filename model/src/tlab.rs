//! Object counts from TLAB overflows.
//!
//! An allocator with thread-local allocation buffers reports an object only when it does not fit
//! what is left of the thread's TLAB. Each such object counts once for itself. The bytes that went
//! unseen into TLABs are then shared among the overflows that were fair draws from them:
//!
//! 1. `draws` replays a thread's TLABs, to find the fair draws and the room that each stands for.
//!    `bursts` and `orphans` correct them for large objects, and `strain` says what error remains.
//! 2. `ledger` scales them to what the thread's own byte `counter` says. Where there are bytes and
//!    no draws, a `stand_in` takes their place.
//! 3. `aliasing` discounts the draws that only repeat each other, in step with a periodic loop.
//!    `succession`, `creep` and `monotony` flag the loops that show in other ways.
//! 4. `drift` adds the uncertainty of having sampled only part of the time, and `echo` fills in for
//!    a thread that was not sampled at all.
//! 5. `handout` gives out the weights, in the slices that the `timeline` puts them in.
//!
//! The sampling is deterministic, so no weight is unbiased for every program. Where the events
//! show that an assumption failed, the weight carries a [`Trust`] flag.

mod aliasing;
mod bursts;
mod counter;
mod creep;
mod draws;
mod drift;
mod echo;
mod event;
mod handout;
mod history;
mod ledger;
mod monotony;
mod order;
mod orphans;
mod stand_in;
mod strain;
mod succession;
#[cfg(test)]
mod tests;
mod thread;
mod timeline;

use std::collections::BTreeMap;

use self::drift::Drift;
use self::event::Event;
use self::stand_in::Crowd;
use self::thread::{Process, Settlement, Shared, Thread};
use crate::{Estimate, Estimator, Trust};

/// How many windows a thread's bytes wait for a draw, its draws outrank later objects that were
/// reported by force, and an idle thread is remembered.
const PATIENCE: u32 = 12;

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
    /// Whether a round has shown which threads the counters miss.
    has_counters: bool,
    begun_ns: Option<i64>,
    closed_ns: Option<i64>,
    shared: Shared,
    crowd: Crowd,
    drift: Drift,
    /// The memory of the longest list of overflows in the last window, if that was the final one.
    pub spare: SpareEvents,
}

/// Memory that one weigher can pass to the next. The kernel then need not clear and map 20 MB anew
/// for each chunk of a large file.
#[derive(Debug, Default)]
pub struct SpareEvents(Vec<Event>);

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
    /// 1, or 0 where the overflow is given again: for a part of its weight that belongs to another
    /// slice or estimator, or to stand for later bytes that have no sample of their own.
    pub samples: u64,
    /// The objects that it stands for. Scaled by its size, this gives the bytes.
    pub objects: Estimate,
    /// [`Estimator::Tlab`] or [`Estimator::TlabGuess`].
    pub estimator: Estimator,
    /// Doubts that the variance does not show.
    pub trust: Trust,
}

/// Bytes that a thread's counter shows, and that no overflow says anything about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unexplained {
    /// The thread that allocated them.
    pub thread: u64,
    /// A time in the slice that they belong to.
    pub time_ns: i64,
    /// How many there were.
    pub bytes: Estimate,
}

impl Weigher {
    /// A weigher for an allocator that never fills the last `reserve_bytes` of a TLAB.
    pub fn new(reserve_bytes: u64) -> Self {
        Self { reserve_bytes, ..Self::default() }
    }

    /// Records when observation began, if that was shortly before the counters were first read.
    pub fn begin(&mut self, time_ns: i64) {
        self.begun_ns = Some(time_ns);
    }

    /// Records an overflow of this thread's TLAB.
    #[inline]
    pub fn overflow(&mut self, thread: u64, overflow: Overflow) {
        let events = &mut self.threads.entry(thread).or_default().events;
        // A busy thread's list goes straight to a size that the allocator maps by itself. Pages that
        // it never reaches cost nothing, while doubling on the heap would leave copies resident.
        if events.len() == events.capacity() && events.len() >= 1 << 15 {
            if self.spare.0.capacity() > events.len() {
                self.spare.0.append(events);
                *events = std::mem::take(&mut self.spare.0);
            }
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
        self.threads.entry(thread).or_default().counter.record(time_ns, total_bytes);
    }

    /// Records that every TLAB was given up, as at a collection, or that reporting resumed after a
    /// gap. A thread's next allocation is then reported whatever its size, so it is no fair draw.
    pub fn retire_all(&mut self, time_ns: i64) {
        self.retirements.push(time_ns);
    }

    /// The threads and sites that a later window may give again, though they overflow no more.
    pub fn remembered(&self) -> impl Iterator<Item = (u64, u32)> {
        let threads = self.threads.iter();
        threads.flat_map(|(&id, thread)| thread.recent.sites().map(move |site| (id, site)))
    }

    /// Weighs the overflows up to the end of the window, and passes each to `emit`. Returns the
    /// bytes that none of them can stand for.
    pub fn close(&mut self, window: Window, mut emit: impl FnMut(Weighed)) -> Vec<Unexplained> {
        let mut settlements = self.settle(window);
        self.guess_for_short_threads(&mut settlements);
        let total = |part: fn(&Settlement) -> f64| settlements.iter().map(part).sum::<f64>();
        let bytes = total(|thread| thread.bytes);
        let blind = total(|thread| thread.blind_bytes) > BLIND_SHARE * bytes;

        let weighed = self.threads.values().zip(&settlements).flat_map(|(thread, settlement)| {
            let events = thread.events[..settlement.events].iter();
            events.map(|event| (event.overflow, settlement.weight(event)))
        });
        let mut process = Process {
            window,
            start_ns: self.closed_ns.replace(window.end_ns),
            bytes,
            any_events: settlements.iter().any(|settlement| settlement.events > 0),
            trust: if blind { Trust::FEW_SAMPLES } else { Trust::empty() },
            shift: self.drift.compare(weighed, window.duty_cycle),
            crowd: &mut self.crowd,
            unexplained: Vec::new(),
        };
        for ((&id, thread), settlement) in self.threads.iter_mut().zip(&settlements) {
            thread.hand_out(id, settlement, &mut process, &mut emit);
        }
        let busiest = self
            .threads
            .values_mut()
            .zip(&settlements)
            .max_by_key(|(_, settlement)| settlement.events);
        if let Some((thread, settlement)) = busiest.filter(|_| window.last) {
            self.spare = SpareEvents(std::mem::take(&mut thread.events));
            self.spare.0.shrink_to(settlement.events);
        }
        let mut ended = settlements.iter().map(|settlement| settlement.ended);
        self.threads.retain(|_, _| ended.next() == Some(false));
        process.unexplained
    }

    fn settle(&mut self, window: Window) -> Vec<Settlement> {
        for times in [&mut self.retirements, &mut self.rounds] {
            times.sort_unstable();
            times.dedup();
        }
        let until_end = |times: &[i64]| times.partition_point(|&time| window.holds(time));
        let (retired, rounds) = (until_end(&self.retirements), until_end(&self.rounds));
        self.has_counters |= rounds > 0;
        let Self { begun_ns, reserve_bytes, .. } = *self;
        let settlements = self.threads.values_mut().map(|thread| {
            let (rounds, retirements) = (&self.rounds[..rounds], &self.retirements[..retired]);
            thread.settle(window, rounds, begun_ns, retirements, reserve_bytes, &mut self.shared)
        });
        let settlements = settlements.collect();
        self.retirements.drain(..retired);
        // The latest round stays, as the time at which threads that are new had allocated nothing.
        self.rounds.drain(..rounds.saturating_sub(1));
        settlements
    }

    fn guess_for_short_threads(&mut self, settlements: &mut [Settlement]) {
        // With no counters at all, a thread that they miss may just as well be long-lived and idle.
        let threads = self.threads.values().zip(&*settlements);
        let short = threads.filter(|(_, settlement)| {
            self.has_counters && settlement.ended && settlement.counted.readings.is_empty()
        });
        self.crowd.gather(short.map(|(thread, settlement)| (&thread.recent, settlement.bytes)));
        for (thread, settlement) in self.threads.values().zip(settlements) {
            if settlement.unmeasured && !thread.recent.is_fair() {
                self.crowd.revise(settlement);
            }
        }
    }
}

impl Window {
    fn holds(&self, time_ns: i64) -> bool {
        self.last || time_ns <= self.end_ns
    }
}
