//! Weighs samples of running threads, by the settings that the recording states.

use foldhash::HashMap;
use heapgauge_model::{
    Batcher, Estimate, Estimator, Name, ProfileKind, Sample, SizeBucket, Stack, Trust, limits,
    slice_start,
};

use super::settings::nanoseconds;
use super::sites::Sites;
use crate::chunk::Event;
use crate::error::Result;
use crate::events::Role;

/// The period in the JDK's `default` settings.
const USUAL_PERIOD_NS: u64 = 20_000_000;

const ASYNC_PROFILER_INTERVAL_NS: u64 = 10_000_000;

/// The values of async-profiler's `event` option that measure CPU time. It also writes
/// `ExecutionSample` for a wall clock, a hardware counter or a traced method.
const CPU_EVENTS: [&str; 6] = ["", "cpu", "itimer", "ctimer", "cpu-clock", "task-clock"];

/// What a recording says of its `ExecutionSample`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CpuOptions {
    /// The JDK's setting.
    period_ns: Option<u64>,
    /// async-profiler's setting, where 0 means its default.
    interval_ns: Option<u64>,
    counts_something_else: bool,
    has_wall_clock_too: bool,
}

#[derive(Debug, Default)]
pub(super) struct CpuSamples {
    /// In the order in which they were first seen, so that a chunk always gives the same batches.
    sums: Vec<CpuSum>,
    places: HashMap<(i64, u64, u64, SampleType), usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum SampleType {
    /// `CPUTimeSample`, which states the time that it stands for.
    Timed { period_ns: u64 },
    /// `ExecutionSample` of a thread that could run. async-profiler's wall clock gives these too.
    Runnable,
    /// `ExecutionSample` with no state, as async-profiler's CPU timer gives it.
    Stateless,
}

#[derive(Debug)]
struct CpuSum {
    slice_ns: i64,
    stack: Stack,
    thread: Name,
    sample_type: SampleType,
    samples: u64,
}

impl CpuOptions {
    pub fn set(&mut self, role: Role, name: &str, value: &str) {
        match (name, role) {
            ("period", Role::ExecutionSample) => self.period_ns = nanoseconds(value),
            ("interval", Role::ExecutionSample) => self.interval_ns = nanoseconds(value),
            ("wall", Role::ExecutionSample) => self.has_wall_clock_too = !value.starts_with('-'),
            ("event", Role::Recording) => self.counts_something_else = !CPU_EVENTS.contains(&value),
            _ => {}
        }
    }

    /// The CPU time that a sample of this type stands for, with its estimator and trust flags.
    /// `None` if the sample does not measure CPU time.
    fn weigh(&self, sample_type: SampleType) -> Option<(u64, Estimator, Trust)> {
        match (sample_type, self.interval_ns) {
            (SampleType::Timed { period_ns }, _) => {
                Some((period_ns, Estimator::CpuTimer, Trust::empty()))
            }
            _ if self.counts_something_else => None,
            (SampleType::Runnable, _) if self.has_wall_clock_too => None,
            (_, Some(0)) => Some((ASYNC_PROFILER_INTERVAL_NS, Estimator::CpuTimer, Trust::empty())),
            (_, Some(interval_ns)) => Some((interval_ns, Estimator::CpuTimer, Trust::empty())),
            (_, None) => Some(match self.period_ns.filter(|ns| *ns > 0) {
                Some(period_ns) => (period_ns, Estimator::JavaThreads, Trust::empty()),
                None => (USUAL_PERIOD_NS, Estimator::JavaThreads, Trust::BIASED_SAMPLER),
            }),
        }
    }

    pub fn measures_cpu(&self) -> bool {
        !self.counts_something_else && (self.period_ns.or(self.interval_ns)).is_some()
    }
}

impl CpuSamples {
    pub fn record(&mut self, event: &mut Event, sites: &mut Sites) -> Result<()> {
        let [time, thread, stack, period] = event.values.numbers();
        let sample_type = match (event.role, &*event.text(3)) {
            (Role::CpuTimeSample, _) => {
                let (_, period_ns) = event.header.lasting(time, period)?;
                SampleType::Timed { period_ns: period_ns.clamp(1, limits::DURATION_NS) }
            }
            (_, "STATE_RUNNABLE") => SampleType::Runnable,
            (_, "STATE_DEFAULT" | "") => SampleType::Stateless,
            _ => return Ok(()),
        };
        let (stack, thread) = (sites.stack(stack, event.pools), sites.thread(thread, event.pools));
        let slice_ns = slice_start(event.time_ns()?);
        let key = (slice_ns, stack.id(), thread.id(), sample_type);
        let place = *self.places.entry(key).or_insert_with(|| {
            self.sums.push(CpuSum { slice_ns, stack, thread, sample_type, samples: 0 });
            self.sums.len() - 1
        });
        self.sums[place].samples += 1;
        Ok(())
    }

    /// Records the window's samples, and says whether there were any.
    pub fn close(&mut self, options: &CpuOptions, batcher: &mut Batcher) -> bool {
        let (Self { sums, .. }, class, mut any) = (std::mem::take(self), Name::new(""), false);
        // With both of the JDK's samplers on, the same CPU time would count twice. Only the
        // `CPUTimeSample`s are then used.
        let is_timed = |sum: &CpuSum| matches!(sum.sample_type, SampleType::Timed { .. });
        let has_timed = sums.iter().any(is_timed);
        for sum in sums.iter().filter(|sum| is_timed(sum) == has_timed) {
            let Some((period_ns, estimator, trust)) = options.weigh(sum.sample_type) else {
                continue;
            };
            let count = sum.samples as f64;
            let objects = Estimate { sum: count, variance: count, next_weight: 1.0 };
            let sample = Sample {
                time_ns: sum.slice_ns,
                stack: &sum.stack,
                class: &class,
                thread: &sum.thread,
                size: SizeBucket::of(period_ns),
                objects,
                bytes: objects.scaled(period_ns as f64),
                estimator,
                trust,
            };
            batcher.profile(ProfileKind::Cpu, sum.samples, &sample);
            any = true;
        }
        any
    }
}
