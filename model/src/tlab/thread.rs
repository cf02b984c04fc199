//! Takes one thread's events through the estimator's steps. [`super`] lists them and the terms.

use super::aliasing::{DrawsByContext, Predictability};
use super::counter::{Counted, Counter};
use super::draws::Tlab;
use super::drift::Shift;
use super::event::Event;
use super::handout::Handout;
use super::last_mix::LastMix;
use super::ledger::Ledger;
use super::model_error::ErrorShares;
use super::monotony::Monotony;
use super::order::sort_by_time;
use super::stand_in::{ShortThreads, StandIns};
use super::succession::{Contests, Succession};
use super::timeline::{Activity, Timeline};
use super::{Unexplained, Weighed, Window};
use crate::{Estimate, Estimator, Trust};

/// A window's timelines have at most this many slices in all. Each thread's part of them follows
/// its share of the bytes.
const TIMELINE_SLICES: f64 = 50_000.0;

/// The standard error of a counter's bytes in a slice, whose ends fall between its readings.
const SLICE_ERROR: f64 = 0.1;

#[derive(Debug, Default)]
pub(super) struct Thread {
    pub events: Vec<Event>,
    pub counter: Counter,
    pub stand_ins: StandIns,
    tlab: Tlab,
    ledger: Ledger,
    predictability: Predictability,
    succession: Succession,
    monotony: Monotony,
    last_mix: LastMix,
}

/// The signs of periodic loops, pooled over all threads because they run the same loops.
#[derive(Debug, Default)]
pub(super) struct LoopEvidence {
    by_context: DrawsByContext,
    contests: Contests,
}

/// How one thread's events in a window become weights.
#[derive(Debug, Default)]
pub(super) struct Settlement {
    /// How many of its events are in the window.
    pub events: usize,
    /// What each event's unseen bytes are multiplied by, and what they then add up to.
    pub unseen_scale: f64,
    pub unseen_bytes: f64,
    /// What each weight is then multiplied by, for the time that was not sampled.
    pub time_scale: f64,
    /// The most bytes that one more draw could have stood for.
    pub next_bytes: f64,
    /// Bytes that were handed out.
    pub bytes: f64,
    /// Bytes with no draw: those for the thread's [`LastMix`] to stand for, and those for its
    /// [`StandIns`].
    pub last_mix_bytes: f64,
    pub stand_in_bytes: f64,
    /// Bytes that may have been allocated, but for which there is no sample or only a guess.
    pub blind_bytes: f64,
    /// Standard errors that more samples would not shrink. `doubt` is a share of all the unseen
    /// bytes, and `model_error` has a share for each size class.
    pub doubt: f64,
    pub model_error: ErrorShares,
    pub trust: Trust,
    pub ended: bool,
    /// Whether the thread ended before its counter gave a pace.
    pub unmeasured: bool,
    pub counted: Counted,
}

/// What holds for all threads in a window.
pub(super) struct ProcessWindow<'a> {
    pub window: Window,
    /// The end of the window before, if there was one.
    pub start_ns: Option<i64>,
    pub bytes: f64,
    pub any_events: bool,
    pub trust: Trust,
    pub shift: Shift,
    pub short_threads: &'a mut ShortThreads,
    pub unexplained: Vec<Unexplained>,
}

impl Thread {
    /// Works out the weights of the window's events.
    pub fn settle(
        &mut self,
        window: Window,
        rounds: &[i64],
        begun_ns: Option<i64>,
        retirements: &[i64],
        reserve_bytes: u64,
        LoopEvidence { by_context, contests }: &mut LoopEvidence,
    ) -> Settlement {
        sort_by_time(&mut self.events);
        let count = self.events.partition_point(|event| window.holds(event.overflow.time_ns));
        let waiting = count < self.events.len();
        let events = &mut self.events[..count];
        let counted = self.counter.count(rounds, begun_ns, events, waiting, window);
        let replay = self.tlab.replay(events, retirements, reserve_bytes, &counted);
        let mut aliasing = self.predictability.discount(events, by_context);
        if self.succession.is_periodic(events, by_context, contests)
            | self.monotony.hides_sites(events, reserve_bytes)
        {
            aliasing = Trust::ALIASING;
        }
        self.stand_ins.remember(events);
        let has_last_mix = !self.last_mix.is_empty();
        let settlement =
            self.ledger.settle(events, &counted, &replay, window, &self.stand_ins, has_last_mix);
        let (trust, model_error) = (settlement.trust | aliasing, replay.model_error);
        Settlement { trust, model_error, counted, ..settlement }
    }

    /// Passes the weights to `emit`, and drops the window's events.
    pub fn hand_out(
        &mut self,
        id: u64,
        settlement: &Settlement,
        process: &mut ProcessWindow,
        emit: &mut impl FnMut(Weighed),
    ) {
        let (window, trust) = (process.window, settlement.trust | process.trust);
        let end_ns = window.end_ns.saturating_sub(1);
        if settlement.last_mix_bytes > 0.0 {
            self.last_mix.repeat(settlement.last_mix_bytes, end_ns, &mut *emit);
        }
        if process.any_events {
            self.last_mix = LastMix::default();
        }
        let mut timeline = self.timeline(settlement, process);
        // A thread that ended may have done so before this window began.
        let end_ns = settlement.counted.until_ns.saturating_sub(1);
        let end_ns = end_ns.max(process.start_ns.unwrap_or(i64::MIN));
        if settlement.stand_in_bytes > 0.0 && self.stand_ins.is_empty() {
            let total = settlement.stand_in_bytes;
            timeline.pour(total, end_ns, |time_ns, share| {
                let sum = total * share;
                let bytes =
                    Estimate { sum, variance: (SLICE_ERROR * sum).powi(2), next_weight: 0.0 };
                process.unexplained.push(Unexplained { thread: id, time_ns, bytes });
            });
        }

        let mut handout = Handout { emit, timeline };
        let keeps_mix = window.duty_cycle < 1.0 && settlement.unseen_scale > 0.0;
        let mut last_draw_bytes = 0.0;
        for event in self.events.drain(..settlement.events) {
            let (overflow, weight) = (event.overflow, settlement.weight(&event));
            let mut objects = Estimate {
                sum: weight,
                variance: weight * (weight - 1.0) * f64::from(event.repeats),
                next_weight: settlement.next_weight(overflow.size),
            };
            process.shift.widen(&overflow, &mut objects);
            let estimator = Estimator::Tlab;
            let weighed = Weighed { thread: id, overflow, samples: 1, objects, estimator, trust };
            if keeps_mix {
                self.last_mix.remember(&weighed);
            }
            if event.unseen > 0.0 {
                last_draw_bytes = weight * event.size();
            }
            let doubt = settlement.doubt + settlement.model_error.of(overflow.size);
            handout.give(weighed, settlement.time_scale, doubt);
        }
        self.events.shrink_to(2 * settlement.events);
        self.stand_ins.spend(last_draw_bytes);

        if settlement.stand_in_bytes > 0.0 {
            let wants_peer = settlement.unmeasured && !self.stand_ins.is_fair();
            let peer = if wants_peer { process.short_threads.next_peer() } else { None };
            let stand_ins = peer.unwrap_or(&mut self.stand_ins);
            for weighed in stand_ins.stand_for(settlement.stand_in_bytes, id, end_ns) {
                let weighed = Weighed { trust: weighed.trust | trust, ..weighed };
                handout.give(weighed, 0.0, settlement.doubt);
            }
        }
    }

    /// Says in which slices the unseen bytes were allocated. The timeline is empty if each draw's
    /// bytes can simply go in the draw's own slice.
    fn timeline(&self, settlement: &Settlement, process: &ProcessWindow) -> Timeline {
        let (events, counted) = (&self.events[..settlement.events], &settlement.counted);
        let first_event_ns = events.first().map(|event| event.overflow.time_ns);
        let first_reading_ns = counted.readings.first().map(|first| first.0);
        let start_ns = match counted.is_new {
            true => first_event_ns.or(first_reading_ns),
            false => first_event_ns.into_iter().chain(first_reading_ns).min(),
        };
        let earliest_ns = process.start_ns.filter(|_| !counted.leads_in);
        let Some(start_ns) = start_ns.max(start_ns.and(earliest_ns)) else {
            return Timeline::default();
        };
        let times_ns = start_ns..counted.until_ns;
        let allowed = TIMELINE_SLICES * settlement.bytes / process.bytes;
        let slices = Timeline::slices(&times_ns) as f64;
        if process.window.duty_cycle < 1.0 || !(2.0..=allowed).contains(&slices) {
            return Timeline::default();
        }
        let bytes = settlement.unseen_bytes + settlement.stand_in_bytes;
        let (readings, room) = (&counted.readings, settlement.next_bytes);
        Timeline::new(&Activity { times_ns, events, readings, room }, bytes)
    }
}

impl Settlement {
    #[inline]
    pub fn weight(&self, event: &Event) -> f64 {
        (1.0 + f64::from(event.unseen) * self.unseen_scale / event.size()) * self.time_scale
    }

    /// The weight that one more sample of this size would have had. It is 0 for an object larger
    /// than any TLAB under full-time sampling, since no such object can have been missed.
    #[inline]
    fn next_weight(&self, size: u64) -> f64 {
        let weight = (self.next_bytes / size.max(1) as f64).max(1.0) * self.time_scale;
        if weight > 1.0 { weight } else { 0.0 }
    }
}
