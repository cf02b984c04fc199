//! Object counts from TLAB overflows.
//!
//! An allocator with thread-local allocation buffers reports an object only when it does not fit
//! what is left of the thread's TLAB. Each such object counts once for itself. The bytes that went
//! unseen into TLABs are then shared among the overflows that were fair draws from them.
//!
//! These terms are used throughout the estimator:
//!
//! - A TLAB's *room* is the bytes that are free in it just after it is opened.
//! - *Unseen* bytes belong to objects that fitted their TLAB, and so were never reported.
//! - A *draw* is an overflow that was reported because the TLAB's end happened to fall within it.
//!   Such an overflow is *fair*: its chance was proportional to its size, so it is a random sample
//!   of the unseen bytes and may stand for them.
//! - A *forced* overflow would have been reported whatever its size, because the thread had no
//!   TLAB, as after a collection. It says little about the unseen bytes.
//! - A *stand-in* is an earlier overflow that is given a weight again, for bytes that have no draw.
//! - A *round* is one reading of every thread's byte counter.
//! - *Doubt* is a standard error that comes from a guess, so more samples would not shrink it.
//!
//! Closing a window takes each thread through these steps:
//!
//! 1. `draws` replays the thread's TLABs, to find the draws and the bytes that each stands for.
//!    `bursts` and `orphans` correct them for large objects, and `model_error` says how much error
//!    remains.
//! 2. `ledger` scales the draws to what the thread's own byte `counter` says. Where there are bytes
//!    and no draws, a `stand_in` takes their place.
//! 3. `aliasing` widens the variance of draws that only repeat each other because the TLABs are in
//!    step with a periodic loop. `succession`, `creep` and `monotony` flag loops by other signs.
//! 4. `drift` adds the uncertainty of having sampled only part of the time, and `last_mix` fills in
//!    for a thread that was not sampled at all.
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
mod event;
mod handout;
mod history;
mod last_mix;
mod ledger;
mod model_error;
mod monotony;
mod order;
mod orphans;
mod stand_in;
mod succession;
#[cfg(test)]
mod tests;
mod thread;
mod timeline;

use std::collections::BTreeMap;

use self::drift::Drift;
use self::event::Event;
use self::stand_in::ShortThreads;
use self::thread::{LoopEvidence, ProcessWindow, Settlement, Thread};
use crate::{Estimate, Estimator, Trust};

/// How many windows a thread's bytes wait for a draw, how many its old draws are preferred to newer
/// forced overflows as stand-ins, and how many an idle thread is remembered.
const PATIENCE_WINDOWS: u32 = 12;

/// If more than this share of a window's bytes have no sample to stand for them, every weight in
/// the window is flagged with [`Trust::FEW_SAMPLES`].
const BLIND_SHARE: f64 = 0.1;

/// Collects the overflows of one process, and weighs them a window at a time.
///
/// Within a window, calls may come in any order. The same calls always give the same weights.
#[derive(Debug, Default)]
pub struct Weigher {
    reserve_bytes: u64,
    threads: BTreeMap<u64, Thread>,
    /// The times at which every thread gave up its TLAB.
    retirements: Vec<i64>,
    /// When the byte counters were read.
    rounds: Vec<i64>,
    /// Whether the counters have been read at all. Only then is a thread with no readings known to
    /// have been short-lived.
    has_counters: bool,
    begun_ns: Option<i64>,
    closed_ns: Option<i64>,
    loop_evidence: LoopEvidence,
    short_threads: ShortThreads,
    drift: Drift,
    /// After the final window, the emptied list of the thread that had the most overflows.
    pub spare: SpareEvents,
}

/// An empty list whose capacity one weigher can pass to the next. The kernel then need not clear
/// and map 20 MB anew for each chunk of a large file.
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

/// The time that one call of [`Weigher::close`] settles. It starts where the previous one ended.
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
    /// Normally 1. It is 0 when the same overflow is emitted again, so that it counts as one
    /// sample. That happens when part of its weight belongs to another slice or estimator, and when
    /// it stands in for later bytes that have no sample of their own.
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
        // A busy thread's list jumps to a size for which the memory allocator uses `mmap`. Pages
        // that the list never reaches cost nothing, whereas doubling on the heap would leave each
        // outgrown copy resident.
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
    /// Read every living thread at the same `time_ns`. A thread that is left out is taken to have
    /// ended, or not yet to have started.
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

    /// The threads and sites that a later window may emit as stand-ins, even if they have no new
    /// overflows. The caller must keep their names.
    pub fn remembered(&self) -> impl Iterator<Item = (u64, u32)> {
        let threads = self.threads.iter();
        threads.flat_map(|(&id, thread)| thread.stand_ins.sites().map(move |site| (id, site)))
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
        let mut process = ProcessWindow {
            window,
            start_ns: self.closed_ns.replace(window.end_ns),
            bytes,
            any_events: settlements.iter().any(|settlement| settlement.events > 0),
            trust: if blind { Trust::FEW_SAMPLES } else { Trust::empty() },
            shift: self.drift.compare(weighed, window.duty_cycle),
            short_threads: &mut self.short_threads,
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
            thread.settle(
                window,
                rounds,
                begun_ns,
                retirements,
                reserve_bytes,
                &mut self.loop_evidence,
            )
        });
        let settlements = settlements.collect();
        self.retirements.drain(..retired);
        // The latest round is kept. A thread that first appears in the next round is known to have
        // allocated nothing at the time of this one.
        self.rounds.drain(..rounds.saturating_sub(1));
        settlements
    }

    /// Revises the bytes of threads that ended before their counters could measure them.
    fn guess_for_short_threads(&mut self, settlements: &mut [Settlement]) {
        // With no counters at all, a thread that they miss may just as well be long-lived and idle.
        let threads = self.threads.values().zip(&*settlements);
        let short = threads.filter(|(_, settlement)| {
            self.has_counters && settlement.ended && settlement.counted.readings.is_empty()
        });
        self.short_threads
            .gather(short.map(|(thread, settlement)| (&thread.stand_ins, settlement.bytes)));
        for (thread, settlement) in self.threads.values().zip(settlements) {
            if settlement.unmeasured && !thread.stand_ins.is_fair() {
                self.short_threads.revise(settlement);
            }
        }
    }
}

impl Window {
    fn holds(&self, time_ns: i64) -> bool {
        self.last || time_ns <= self.end_ns
    }
}
