//! Turns allowed events into records.
//!
//! Some events mean nothing alone: a sample needs its neighbours for a weight, and a pause needs
//! its cycle for a cause. So the recorder collects a window, which is a chunk of a file or a few
//! seconds of a live JVM, and gives its records when the window closes.

mod allocations;
mod async_profiler;
mod carriers;
mod collections;
mod object_samples;
mod settings;
mod sites;

use std::ops::Range;

use foldhash::HashMap;
use heapgauge_model::tlab::Window;
use heapgauge_model::{Batcher, LockKind, LockWait, Loss, LossReason, Reading, Span};

use self::allocations::Allocations;
use self::collections::Collections;
use self::settings::Settings;
use self::sites::Sites;
use crate::chunk::Event;
use crate::error::Result;
use crate::events::Kind;

#[derive(Debug, Default)]
pub(crate) struct Recorder {
    /// Whether the events come from a running JVM, with more windows to follow.
    live: bool,
    batcher: Batcher,
    sites: Sites,
    allocations: Allocations,
    collections: Collections,
    pub settings: Settings,
    pub jvm: Jvm,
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
    pub gauges: HashMap<&'static str, u64>,
}

impl Recorder {
    pub fn live() -> Self {
        Self { live: true, ..Self::default() }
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
        match event.kind {
            InNewTlab | OutsideTlab => {}
            ThreadTotal => self.allocations.thread_total(&event)?,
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
            MonitorEnter | Park | Revocation => self.lock_wait(&mut event)?,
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
            Jvm => self.jvm.describe(&event),
            Collector => self.jvm.collector = collections::collector(&event.text(0)),
            Shutdown => self.jvm.shutdown_ns = Some(event.time_ns()?),
        }
        Ok(())
    }

    fn lock_wait(&mut self, event: &mut Event) -> Result<()> {
        let (start_ns, duration_ns) = event.lasting()?;
        let [_, _, thread, stack, class, owner] = event.values.numbers();
        let class = event.pools.class(class);
        let kind = match event.kind {
            Kind::MonitorEnter => LockKind::Monitor,
            Kind::Revocation => LockKind::Cancellation,
            _ if is_lock(class.as_str()) => LockKind::Park,
            _ => LockKind::Idle,
        };
        self.batcher.lock(LockWait {
            kind,
            start_ns,
            duration_ns,
            class,
            stack: self.sites.stack(stack, event.pools),
            thread: self.sites.thread(thread, event.pools),
            owner: (owner != 0).then(|| self.sites.thread(owner, event.pools)),
        });
        Ok(())
    }

    /// Gives the records of the window from `start_ns` to `end_ns`.
    pub fn close(&mut self, start_ns: i64, end_ns: i64, last: bool) -> Batcher {
        let mut batcher = std::mem::take(&mut self.batcher);
        // In a file, allocations are scaled to no more than the time in which they were recorded.
        let sampled =
            if self.live { self.settings.sampled_share(start_ns, end_ns, last) } else { 1.0 };
        let window = Window { end_ns, duty_cycle: sampled, last };
        let any = self.allocations.close(window, &self.settings, &self.sites, &mut batcher);
        let pauses_from_cycles = !self.live && self.collections.replace_pauses(&self.settings);
        self.collections.close(start_ns, self.live && last, &mut batcher);
        self.sites.next_window(any);
        let duty_cycle = match self.live {
            true => self.settings.recent_share(),
            false => f64::from(u8::from(any || self.settings.allocations_enabled())),
        };
        if end_ns > start_ns {
            batcher.span(Span {
                start_ns,
                end_ns,
                duty_cycle,
                exact_counts: false,
                pauses_from_cycles,
                monitor_threshold_ns: self.settings.threshold_ns(Kind::MonitorEnter),
                park_threshold_ns: self.settings.threshold_ns(Kind::Park),
                ..Span::default()
            });
        }
        self.settings.next_window(end_ns, last);
        batcher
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

/// Whether a thread that parks on this class waits for a lock, rather than for work or a signal.
fn is_lock(class: &str) -> bool {
    class
        .strip_prefix("java.util.concurrent.locks.")
        .is_some_and(|name| !name.contains("Condition"))
}
