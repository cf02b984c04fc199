//! Turns allowed events into records.
//!
//! Some events mean nothing alone: a sample needs its neighbours for a weight, and a pause needs
//! its cycle for a cause. So the recorder collects a window, which is a chunk of a file or a few
//! seconds of a live JVM, and gives its records when the window closes.

mod allocations;
mod async_profiler;
mod carriers;
mod collections;
mod detail;
mod object_samples;
mod settings;
mod sites;
mod waits;

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use heapgauge_model::tlab::Window;
use heapgauge_model::{Batcher, Loss, LossReason, Reading, Span, Unrecorded};

use self::allocations::Allocations;
use self::collections::Collections;
use self::detail::Detail;
use self::settings::Settings;
use self::sites::Sites;
use self::waits::Waits;
use crate::chunk::Event;
use crate::error::Result;
use crate::events::Kind;

/// A live JVM starts sampling within this time of starting to record, unless it samples part-time.
const ATTACH_NS: i64 = 3_000_000_000;

#[derive(Debug)]
pub(crate) struct Recorder {
    /// Whether the events come from a running JVM, with more windows to follow.
    live: bool,
    batcher: Batcher,
    sites: Sites,
    allocations: Allocations,
    collections: Collections,
    waits: Waits,
    /// The kinds of which there has been an event in this window, and in any.
    seen_in_window: HashSet<Kind>,
    seen: HashSet<Kind>,
    pub settings: Settings,
    pub jvm: Jvm,
}

/// What a chunk of a file needs to know of those before it, since it may not say so itself.
#[derive(Debug)]
pub(crate) struct Earlier {
    by_async_profiler: bool,
    settings: Settings,
    seen: HashSet<Kind>,
}

/// What the events say of the process.
#[derive(Clone, Debug, Default)]
pub(crate) struct Jvm {
    pub started_ns: Option<i64>,
    pub pid: Option<u64>,
    pub version: Option<String>,
    pub collector: Option<&'static str>,
    pub shutdown_ns: Option<i64>,
    /// What the names of all its recordings start with.
    pub recording_names: Option<String>,
    pub has_virtual_threads: bool,
    pub gauges: HashMap<&'static str, u64>,
}

impl Recorder {
    pub fn live() -> Self {
        Self::new(true, Detail::live())
    }

    /// For a chunk of a file, which may continue a recording.
    pub fn of_chunk(by_async_profiler: bool, earlier: Option<Earlier>) -> Self {
        let mut recorder = Self::new(false, Detail::recorded());
        let Some(earlier) = earlier else { return recorder };
        recorder.settings.profiler.jdk = earlier.settings.profiler.jdk;
        // With `jfrsync`, one file holds the JDK's recording and then async-profiler's.
        if earlier.by_async_profiler == by_async_profiler {
            recorder.seen = earlier.seen;
            // The JDK states its settings in every chunk, and async-profiler only in the first.
            if by_async_profiler {
                recorder.settings = earlier.settings;
            }
        }
        recorder
    }

    fn new(live: bool, detail: Detail) -> Self {
        let (batcher, allocations, collections, waits) = Default::default();
        let (seen_in_window, seen, settings, jvm) = Default::default();
        let sites = Sites::new(detail);
        Self {
            live,
            batcher,
            sites,
            allocations,
            collections,
            waits,
            seen_in_window,
            seen,
            settings,
            jvm,
        }
    }

    /// Closes the one window of a file's chunk.
    pub fn close_chunk(
        mut self,
        times_ns: Range<i64>,
        by_async_profiler: bool,
    ) -> (Batcher, Jvm, Earlier) {
        let settings = self.settings.continued(times_ns.end, times_ns.end);
        let batcher = self.close(times_ns.start, times_ns.end, true);
        (batcher, self.jvm, Earlier { by_async_profiler, settings, seen: self.seen })
    }

    /// Closes a live window, and opens the next at `resume_ns`, which has no bearing on its times.
    pub fn close_and_jump(&mut self, times_ns: Range<i64>, resume_ns: i64) -> Batcher {
        let settings = self.settings.continued(times_ns.end, resume_ns);
        let batcher = self.close(times_ns.start, times_ns.end, true);
        let overflows = self.allocations.overflows;
        (self.settings, self.allocations) = (settings, Allocations::default());
        self.allocations.overflows = overflows;
        batcher
    }

    pub fn expect_own_safepoints(&mut self, times_ns: Range<i64>) {
        self.collections.own_ns.push(times_ns);
    }

    /// Keys into the constant pools mean something only within a chunk.
    pub fn start_chunk(&mut self) {
        self.sites.forget_keys();
    }

    /// How many allocation events there have been.
    pub fn overflows(&self) -> u64 {
        self.allocations.overflows
    }

    /// How many lock waits and parks there have been.
    pub fn waits(&self) -> u64 {
        self.waits.events
    }

    /// How many stacks were over the budget for distinct ones.
    pub fn coarsened_stacks(&self) -> u64 {
        self.sites.detail.coarsened_stacks
    }

    #[inline]
    pub fn record(&mut self, mut event: Event) -> Result<()> {
        match event.kind {
            Kind::InNewTlab | Kind::OutsideTlab => {
                self.allocations.overflow(&mut event, &mut self.sites)
            }
            _ => self.record_other(event),
        }
    }

    fn record_other(&mut self, mut event: Event) -> Result<()> {
        use Kind::*;
        self.seen_in_window.insert(event.kind);
        match event.kind {
            InNewTlab | OutsideTlab => {}
            ThreadTotal => self.allocations.thread_total(&mut event, &mut self.sites)?,
            // We record a live JVM's TLAB events; these would be someone else's, and count twice.
            AllocationSample | PromotedObject | OldObject | ObjectCount if self.live => {}
            AllocationSample => self.allocations.samples.sample(&mut event, &mut self.sites)?,
            PromotedObject | OldObject | ObjectCount => self.allocations.samples.size(&mut event),
            HeapSummary => {
                for (name, value) in self.collections.heap_summary(&event) {
                    self.jvm.gauges.insert(name, value);
                    self.batcher.reading(Reading::gauge(name, event.time_ns()?, value as f64));
                }
            }
            Pause | Cycle | Phase | Stall | Operation | SafepointBegin => {
                if let Some(time_ns) = self.collections.record(&event, &mut self.batcher)? {
                    self.allocations.retire_tlabs(time_ns);
                }
            }
            MonitorEnter | Park | Revocation | Pinned => {
                let Self { waits, settings, sites, batcher, .. } = self;
                waits.record(&mut event, &settings.profiler, sites, batcher)?;
            }
            Gauges(names) => {
                for (name, slot) in names.iter().zip(1..) {
                    if let Some(reading) = gauge(name, &event, slot)? {
                        self.jvm.gauges.insert(name, reading.value as u64);
                        self.batcher.reading(reading);
                    }
                }
            }
            NativeMemory => {
                if let Some(reading) = gauge("native_committed_bytes", &event, 1)? {
                    self.batcher.reading(reading.with("type", &event.text(2)));
                }
            }
            DataLoss => self.batcher.loss(Loss {
                reason: LossReason::BufferFull,
                start_ns: event.time_ns()?,
                end_ns: event.time_ns()?,
                events: 0,
                bytes: event.values.quantity(1).unwrap_or(0),
            }),
            Setting => {
                if let Some(stopped_ns) = self.settings.record(&event)? {
                    self.allocations.retire_tlabs(stopped_ns);
                }
            }
            Recording => {
                let name = event.text(0);
                self.allocations.recording_named(&name);
                let common = self.jvm.recording_names.get_or_insert_with(|| name.to_string());
                let shared = common.chars().zip(name.chars()).take_while(|(a, b)| a == b);
                *common = shared.map(|(character, _)| character).collect();
            }
            Jvm => {
                self.jvm.describe(&event);
                let version = self.jvm.version.as_deref().unwrap_or_default();
                self.settings.profiler.jdk = async_profiler::leading_number(version);
            }
            Collector => self.jvm.collector = collections::collector(&event.text(0)),
            Shutdown => self.jvm.shutdown_ns = Some(event.time_ns()?),
        }
        Ok(())
    }

    /// Gives the records of the window from `start_ns` to `end_ns`.
    pub fn close(&mut self, start_ns: i64, end_ns: i64, last: bool) -> Batcher {
        let mut batcher = std::mem::take(&mut self.batcher);
        // The time that the JVM took to get ready would make the first slice's rates too low.
        let ready_ns =
            self.settings.first_sampled_ns().filter(|&ns| self.live && ns - start_ns < ATTACH_NS);
        let observed_from_ns = ready_ns.map_or(start_ns, |ns| ns.max(start_ns));
        if ready_ns.is_some() {
            self.allocations.begin(observed_from_ns);
        }
        // In a file, allocations are scaled to no more than the time in which they were recorded.
        let sampled =
            if self.live { self.settings.sampled_share(start_ns, end_ns, last) } else { 1.0 };
        let window = Window { end_ns, duty_cycle: sampled, last };
        let any = self.allocations.close(window, &self.settings, &mut self.sites, &mut batcher);
        let pauses_from_cycles = !self.live && self.collections.replace_pauses(&self.settings);
        self.collections.close(start_ns, self.live && last, &mut batcher);
        self.sites.next_window(any);
        let duty_cycle = match self.live {
            true => self.settings.recent_share(),
            false => f64::from(u8::from(any || self.settings.allocations_enabled())),
        };
        let profiler = &self.settings.profiler;
        if self.waits.were_dropped(profiler) {
            let reason = LossReason::BufferFull;
            batcher.loss(Loss { reason, start_ns, end_ns, events: 0, bytes: 0 });
        }
        if end_ns > observed_from_ns {
            batcher.span(Span {
                start_ns: observed_from_ns,
                end_ns,
                duty_cycle,
                exact_counts: false,
                pauses_from_cycles,
                monitor_threshold_ns: self.settings.threshold_ns(Kind::MonitorEnter),
                park_threshold_ns: self.settings.threshold_ns(Kind::Park),
                unrecorded: self.unrecorded(),
                also_recorded: 0,
                obstacle: None,
                virtual_threads: self.jvm.has_virtual_threads,
                waits_sampled: profiler.lock_interval_ns().is_some(),
            });
        }
        self.seen.extend(self.seen_in_window.drain());
        self.settings.next_window(end_ns, last);
        batcher
    }

    fn unrecorded(&self) -> Unrecorded {
        // Where a file has no settings, only an event can show that its kind was on.
        let unstated = |kind| self.live || self.seen.contains(&kind);
        let recorded = |kind| {
            self.seen_in_window.contains(&kind)
                || self.settings.was_enabled(kind).unwrap_or_else(|| unstated(kind))
        };
        let collector = self.jvm.collector;
        let never_concurrent = matches!(collector, Some("Serial" | "Parallel"));
        let never_stalls = collector.is_some_and(|name| name != "ZGC");
        let kinds = [
            (Unrecorded::PAUSES, recorded(Kind::Pause) || recorded(Kind::Cycle)),
            (Unrecorded::PHASES, recorded(Kind::Phase) || never_concurrent),
            (Unrecorded::STALLS, recorded(Kind::Stall) || never_stalls),
            (Unrecorded::SAFEPOINTS, recorded(Kind::Operation)),
            (Unrecorded::MONITORS, recorded(Kind::MonitorEnter)),
            (Unrecorded::PARKS, recorded(Kind::Park)),
        ];
        kinds.into_iter().filter(|(_, recorded)| !recorded).map(|(kind, _)| kind).collect()
    }
}

impl Jvm {
    fn describe(&mut self, event: &Event) {
        let started_ns = event.values.quantity(0).and_then(|ms| (ms as i64).checked_mul(1_000_000));
        self.started_ns = started_ns.filter(|ns| (1..=event.header.end_ns).contains(ns));
        self.pid = event.values.quantity(1);
        // HotSpot writes "OpenJDK 64-Bit Server VM (17.0.15+6) for linux-amd64 JRE ...".
        let text = event.text(2);
        let version = text.split(['(', ')']).find(|part| part.starts_with(char::is_numeric));
        let plain = |character: char| character.is_ascii_alphanumeric() || "._".contains(character);
        let version = version.and_then(|version| version.split(|c| !plain(c)).next());
        self.version = version.filter(|version| version.len() <= 32).map(str::to_owned);
    }
}

fn gauge(name: &str, event: &Event, slot: usize) -> Result<Option<Reading>> {
    let time_ns = event.time_ns()?;
    Ok(event.values.quantity(slot).map(|value| Reading::gauge(name, time_ns, value as f64)))
}
