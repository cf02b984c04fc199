//! Turns allowed events into records.
//!
//! Some events mean nothing alone: a sample needs its neighbours for a weight, and a pause needs
//! its cycle for a cause. So the translator collects a *window*, which is a chunk of a file or a
//! few seconds of a live JVM, and gives its records when the window closes.

mod allocations;
mod async_profiler;
mod borrowers;
mod carriers;
mod carry_over;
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
mod window;

use std::ops::Range;

use foldhash::HashSet;
use heapgauge_model::{Batcher, Loss, LossReason, Reading};

use self::allocations::Allocations;
pub(crate) use self::carry_over::CarryOver;
use self::collections::Collections;
use self::cpu::CpuSamples;
pub use self::detail::Detail;
use self::generations::Generations;
pub(crate) use self::jvm::Jvm;
use self::mallocs::Mallocs;
use self::settings::Settings;
use self::sites::Sites;
use self::survivors::Survivors;
use self::waits::Waits;
use crate::chunk::{Decoded, Event};
use crate::error::Result;
use crate::events::Role;
use crate::format::Pools;
use crate::read_thread_dump;

const EPSILON: &str = "Epsilon";

#[derive(Debug)]
pub(crate) struct Translator {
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
    /// The roles that have had an event in this window, and in any earlier one.
    seen_in_window: HashSet<Role>,
    seen: HashSet<Role>,
    pub settings: Settings,
    pub jvm: Jvm,
}

impl Translator {
    pub fn live() -> Self {
        Self::new(true, Detail::live())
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

    pub fn expect_own_safepoints(&mut self, times_ns: Range<i64>) {
        self.collections.own_ns.push(times_ns);
    }

    /// Records what the holders of monitors were doing while others waited. Call it after all of a
    /// chunk's events, with that chunk's pools.
    pub fn sight_holders(&mut self, pools: &mut Pools) {
        self.waits.holders.sight(|key| self.sites.stack(key, pools), &mut self.batcher);
    }

    /// Forgets the last chunk's pool keys, since the next chunk may use them for other constants.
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
        use Role::*;
        self.seen_in_window.insert(event.role);
        match event.role {
            InNewTlab | OutsideTlab => {}
            ThreadTotal => self.allocations.thread_total(&mut event, &mut self.sites)?,
            // A live JVM's allocations come from the TLAB events that we turn on. These events
            // would be from someone else's recording, and would count the same allocations twice.
            AllocationSample | PromotedObject | ObjectCount if self.live => {}
            // Blocking calls only show what a monitor's holder was doing. For a live JVM the agent
            // learns more of that from its own thread dumps.
            BlockingCall if self.live => {}
            AllocationSample => self.allocations.samples.sample(&mut event, &mut self.sites)?,
            PromotedObject | ObjectCount => self.allocations.samples.size(&mut event),
            OldObject | LiveObject => {
                if event.role == OldObject && !self.live {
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
            // Epsilon's `GCConfiguration` event names Serial, so only this flag identifies it.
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
}

fn gauge(name: &str, event: &Event, slot: usize) -> Result<Option<Reading>> {
    let time_ns = event.time_ns()?;
    Ok(event.values.quantity(slot).map(|value| Reading::gauge(name, time_ns, value as f64)))
}
