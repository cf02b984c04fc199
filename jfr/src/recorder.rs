//! Turns allowed events into records.
//!
//! Some events mean nothing alone: a sample needs its neighbours for a weight, and a pause needs
//! its cycle for a cause. So the recorder collects a window, which is a chunk of a file or a few
//! seconds of a live JVM, and gives its records when the window closes.

mod allocations;
mod async_profiler;
mod borrowers;
mod carriers;
mod collections;
mod cpu;
mod detail;
mod explanations;
mod generations;
mod holders;
mod jvm;
mod mallocs;
mod object_samples;
mod parks;
mod settings;
mod sites;
mod sums;
mod survivors;
mod waits;

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use heapgauge_model::tlab::{SpareEvents, Window};
use heapgauge_model::{Batcher, Loss, LossReason, ProfileKind, Reading, Span, Stack, Unrecorded};

use self::allocations::Allocations;
use self::collections::Collections;
use self::cpu::CpuSamples;
pub use self::detail::Detail;
use self::generations::{Exhaustion, Generations};
pub(crate) use self::jvm::Jvm;
use self::mallocs::Mallocs;
use self::settings::Settings;
use self::sites::Sites;
use self::survivors::Survivors;
use self::waits::Waits;
use crate::chunk::{Decoded, Event};
use crate::error::Result;
use crate::events::Kind;
use crate::format::Pools;
use crate::read_thread_dump;

/// A live JVM starts sampling within this time of starting to record, unless it samples part-time.
const ATTACH_NS: i64 = 3_000_000_000;

const EPSILON: &str = "Epsilon";

#[derive(Debug)]
pub(crate) struct Recorder {
    /// Whether the events come from a running JVM, with more windows to follow.
    live: bool,
    batcher: Batcher,
    sites: Sites,
    allocations: Allocations,
    collections: Collections,
    generations: Generations,
    waits: Waits,
    cpu: CpuSamples,
    survivors: Survivors,
    mallocs: Mallocs,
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
    exhaustion: Exhaustion,
    survivors: Survivors,
    mallocs: Mallocs,
    /// These two only save work: stacks that need not be made again, and memory for the weigher.
    stacks: HashMap<u64, Stack>,
    spare: SpareEvents,
}

impl Recorder {
    pub fn live() -> Self {
        Self::new(true, Detail::live())
    }

    /// For a chunk of a file, which may continue a recording.
    pub fn of_chunk(by_async_profiler: bool, earlier: Option<Earlier>) -> Self {
        let mut recorder = Self::new(false, Detail::recorded());
        let Some(earlier) = earlier else { return recorder };
        recorder.sites.earlier_stacks = earlier.stacks;
        recorder.allocations.weigher.spare = earlier.spare;
        recorder.settings.profiler.jdk = earlier.settings.profiler.jdk;
        // With `jfrsync`, one file holds the JDK's recording and then async-profiler's.
        if earlier.by_async_profiler == by_async_profiler {
            (recorder.seen, recorder.jvm.exhaustion) = (earlier.seen, earlier.exhaustion);
            (recorder.survivors, recorder.mallocs) = (earlier.survivors, earlier.mallocs);
            // The JDK states its settings in every chunk, and async-profiler only in the first.
            if by_async_profiler {
                recorder.settings = earlier.settings;
            }
        }
        recorder
    }

    fn new(live: bool, detail: Detail) -> Self {
        let (batcher, allocations, collections, generations) = Default::default();
        let (survivors, mallocs, seen_in_window, seen, settings, jvm) = Default::default();
        let sites = Sites::new(detail);
        Self {
            live,
            batcher,
            sites,
            allocations,
            collections,
            generations,
            waits: Waits::new(live),
            cpu: CpuSamples::default(),
            survivors,
            mallocs,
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
        self.sites.earlier_stacks = HashMap::default();
        let stacks = self.sites.detail.take_stacks();
        let batcher = self.close(times_ns.start, times_ns.end, true);
        let spare = self.allocations.weigher.spare;
        let Self { jvm, seen, survivors, mallocs, .. } = self;
        let exhaustion = jvm.exhaustion;
        (
            batcher,
            jvm,
            Earlier {
                by_async_profiler,
                settings,
                seen,
                exhaustion,
                survivors,
                mallocs,
                stacks,
                spare,
            },
        )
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

    /// Says what the holders of monitors were doing. It needs all of a chunk, and that chunk's pools.
    pub fn sight_holders(&mut self, pools: &mut Pools) {
        self.waits.holders.sight(|key| self.sites.stack(key, pools), &mut self.batcher);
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

    pub fn record(&mut self, decoded: Decoded) -> Result<()> {
        match decoded {
            Decoded::Overflows(run) => self.allocations.overflows(run, &mut self.sites),
            Decoded::Event(event) => self.record_event(event),
        }
    }

    fn record_event(&mut self, mut event: Event) -> Result<()> {
        use Kind::*;
        self.seen_in_window.insert(event.kind);
        match event.kind {
            InNewTlab | OutsideTlab => {}
            ThreadTotal => self.allocations.thread_total(&mut event, &mut self.sites)?,
            // We record a live JVM's TLAB events; these would be someone else's, and count twice.
            AllocationSample | PromotedObject | ObjectCount if self.live => {}
            // The agent takes its own thread dumps, which say more.
            BlockingCall if self.live => {}
            AllocationSample => self.allocations.samples.sample(&mut event, &mut self.sites)?,
            PromotedObject | ObjectCount => self.allocations.samples.size(&mut event),
            OldObject | LiveObject => {
                if event.kind == OldObject && !self.live {
                    self.allocations.samples.size(&mut event);
                }
                self.survivors.record(&mut event, &mut self.sites)?;
            }
            ExecutionSample | CpuTimeSample => self.cpu.record(&mut event, &mut self.sites)?,
            Malloc | Free => self.mallocs.record(&mut event, &mut self.sites)?,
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
            G1Summary | ParallelSummary => {
                let used_bytes = self.collections.used_after(&event);
                self.generations.summary(&event, used_bytes, &mut self.batcher)?;
            }
            G1Type => {
                let id = collections::cycle_id(event.values.numbers::<1>()[0]);
                self.collections.explanations.g1_type(id, &event.text(1));
            }
            SystemGc => {
                let ((start_ns, duration_ns), [_, _, thread, stack]) =
                    (event.lasting()?, event.values.numbers());
                let (thread, stack) =
                    (self.sites.thread(thread, event.pools), self.sites.stack(stack, event.pools));
                let time_ns = start_ns..start_ns.saturating_add_unsigned(duration_ns);
                self.collections.explanations.system_gc(time_ns, thread, stack);
            }
            MetaspaceFull => self.generations.metaspace_ran_out(event.time_ns()?),
            ThreadDump => {
                let text = Pools::long_text(&event.values, 1).unwrap_or_default();
                read_thread_dump(&text, event.time_ns()?)
                    .into_iter()
                    .for_each(|seen| self.batcher.timed(seen));
            }
            Flag if event.text(2) == "G1HeapRegionSize" => {
                let size = gauge("heap_region_bytes", &event, 1)?.filter(|size| size.value > 0.0);
                size.into_iter().for_each(|size| self.batcher.reading(size));
            }
            // Its `GCConfiguration` is that of Serial.
            Flag if event.text(2) == "UseEpsilonGC" && event.values.quantity(1) == Some(1) => {
                self.jvm.collector = Some(EPSILON);
            }
            Flag => {}
            Collector if self.jvm.collector == Some(EPSILON) => {}
            MonitorEnter | Park | Revocation | Pinned | MonitorWait | BlockingCall => {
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
        let outcomes = self.collections.close(start_ns, self.live && last, &mut batcher);
        let Jvm { collector, gauges, exhaustion, .. } = &mut self.jvm;
        self.generations.close(&outcomes, (*collector, gauges), exhaustion, &mut batcher);
        self.waits.close(&mut batcher);
        let listed = self.close_profiles(start_ns.max(end_ns - 1), &mut batcher);
        if self.live {
            self.sites.next_window(any);
        }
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
            let mut span = Span {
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
            };
            listed.into_iter().flatten().for_each(|kind| span.list(kind));
            batcher.span(span);
        }
        self.seen.extend(self.seen_in_window.drain());
        self.settings.next_window(end_ns, last);
        batcher
    }

    /// Records the profiles beside that of allocations, and gives the kinds that the window has.
    fn close_profiles(&mut self, last_ns: i64, batcher: &mut Batcher) -> [Option<ProfileKind>; 3] {
        let (options, cpu) = (&self.settings.profiler, &self.settings.cpu);
        let has_mallocs = self.mallocs.close(last_ns, options.malloc_bytes, batcher);
        let was_on = |kind| self.settings.was_enabled(kind) == Some(true);
        let has_cpu = self.cpu.close(cpu, batcher)
            || was_on(Kind::ExecutionSample) && cpu.measures_cpu()
            || was_on(Kind::CpuTimeSample);
        [
            self.survivors.close(last_ns, options, batcher),
            has_mallocs.then_some(ProfileKind::Native),
            has_cpu.then_some(ProfileKind::Cpu),
        ]
    }

    fn unrecorded(&self) -> Unrecorded {
        // Where a file has no settings, only an event can show that its kind was on.
        let unstated = |kind| self.live || self.seen.contains(&kind);
        let recorded = |kind| {
            self.seen_in_window.contains(&kind)
                || self.settings.was_enabled(kind).unwrap_or_else(|| unstated(kind))
        };
        let collector = self.jvm.collector;
        let never_concurrent = matches!(collector, Some("Serial" | "Parallel" | EPSILON));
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

fn gauge(name: &str, event: &Event, slot: usize) -> Result<Option<Reading>> {
    let time_ns = event.time_ns()?;
    Ok(event.values.quantity(slot).map(|value| Reading::gauge(name, time_ns, value as f64)))
}
