//! async-profiler writes the JDK's event names for samplers of its own, and its options say which.

use heapgauge_model::tlab::Overflow;
use heapgauge_model::{Estimate, Trust, limits, poisson_weight};

use crate::events::Role;

/// Before this JDK, JVMTI's sampler loses count of the objects that go outside a TLAB
/// (JDK-8356372).
const FIRST_JDK_WITH_FAIR_SAMPLER: u32 = 25;

/// Objects this large often go outside a TLAB.
const LARGE_OBJECT_BYTES: u64 = 32 << 10;

/// While large objects are no more than this share of the bytes, the bias of JVMTI's sampler stays
/// within the estimate's confidence interval.
const HARMLESS_LARGE_SHARE: f64 = 0.05;

const DEFAULT_ALLOC_BYTES: u64 = 524_287;

/// Before this release of async-profiler, `lock` was a threshold.
const FIRST_TO_SAMPLE_LOCKS: u32 = 4;

/// The options that a recording states, in its first chunk only. 0 stands for a default or none.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ProfilerOptions {
    release: u32,
    alloc_bytes: u64,
    pub malloc_bytes: u64,
    lock_ns: Option<u64>,
    /// The events a second past which async-profiler drops them.
    alloc_limit: usize,
    pub lock_limit: usize,
    /// The feature release of the JVM that was profiled.
    pub jdk: u32,
}

impl ProfilerOptions {
    /// Takes a setting of the events with this role, if the setting is one of async-profiler's.
    pub fn set(&mut self, role: Role, name: &str, value: &str) {
        match (name, role) {
            ("version", Role::Recording) => self.release = leading_number(value),
            ("alloc", _) => self.alloc_bytes = value.parse().unwrap_or(0),
            ("nativemem", _) => self.malloc_bytes = value.parse().unwrap_or(0),
            ("lock", _) => {
                self.lock_ns = value.parse().ok().filter(|&ns| ns <= limits::DURATION_NS)
            }
            ("ratelimit", Role::InNewTlab) => self.alloc_limit = value.parse().unwrap_or(0),
            ("ratelimit", Role::MonitorEnter) => self.lock_limit = value.parse().unwrap_or(0),
            _ => {}
        }
    }

    /// The objects that one sample of JVMTI's stands for.
    pub fn objects_per_sample(&self, bytes: u64) -> f64 {
        let interval = if self.alloc_bytes > 0 { self.alloc_bytes } else { DEFAULT_ALLOC_BYTES };
        poisson_weight(bytes, interval as f64)
    }

    /// One wait is recorded each time that the waiting of all threads adds up to this much.
    pub fn lock_interval_ns(&self) -> Option<u64> {
        self.lock_ns.filter(|&ns| ns > 0 && self.release >= FIRST_TO_SAMPLE_LOCKS)
    }

    pub fn lock_threshold_ns(&self) -> Option<u64> {
        if self.lock_interval_ns().is_some() { Some(0) } else { self.lock_ns }
    }
}

/// The number that a version starts with, such as 17 for `17.0.15`. JDK 8's `1.8.0` gives 1, which
/// is good enough to compare with any later release.
pub(super) fn leading_number(version: &str) -> u32 {
    let digits = version.split(|character: char| !character.is_ascii_digit()).next();
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(0)
}

/// Whether events at these times came fast enough to reach async-profiler's rate limit. It then
/// drops events, and does not record how many.
pub(super) fn reached_limit(times_ns: impl Iterator<Item = i64>, per_second: usize) -> bool {
    if per_second == 0 {
        return false;
    }
    let mut times_ns: Vec<_> = times_ns.collect();
    times_ns.sort_unstable();
    // The limit is renewed by a timer, whose seconds can be a little long.
    times_ns.windows(per_second).any(|run| run[per_second - 1] - run[0] < 1_200_000_000)
}

/// The sampler that made a chunk's allocation events, and the trust flags for all of its weights.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sampler {
    mode: Mode,
    pub trust: Trust,
}

#[derive(Clone, Copy, Debug)]
enum Mode {
    /// JVMTI's sampler, at random intervals with this mean. `tlabSize` is then no TLAB's size, but
    /// the larger of the interval and the object.
    Random { interval: f64 },
    /// Every TLAB overflow, as HotSpot's own events.
    EveryOverflow,
    /// The TLAB overflows at which a running total of their bytes passes another interval.
    Thinned { interval: f64 },
}

impl Sampler {
    pub fn of(events: &[(u64, Overflow)], options: &ProfilerOptions) -> Self {
        let overflows = || events.iter().map(|(_, overflow)| overflow);
        let mode = Mode::of(overflows, options.alloc_bytes);
        let biased = match mode {
            Mode::Random { .. } => {
                options.jdk < FIRST_JDK_WITH_FAIR_SAMPLER
                    && mode.large_share(overflows()) > HARMLESS_LARGE_SHARE
            }
            Mode::EveryOverflow => false,
            // The object that opens a TLAB is not a random sample of what then fills it. The
            // weigher corrects for that from the neighbouring overflows, but thinning has dropped
            // those.
            Mode::Thinned { .. } => true,
        };
        let limited = reached_limit(overflows().map(|event| event.time_ns), options.alloc_limit);
        Self { mode, trust: if biased || limited { Trust::BIASED_SAMPLER } else { Trust::empty() } }
    }

    /// The objects that an event stands for, or `None` if that depends on its neighbours.
    pub fn weigh(self, overflow: &Overflow) -> Option<Estimate> {
        self.mode.weight(overflow).map(Estimate::sampled)
    }
}

impl Mode {
    fn of<'a, I: Iterator<Item = &'a Overflow>>(overflows: impl Fn() -> I, stated: u64) -> Self {
        let below_interval =
            overflows().find(|overflow| u64::from(overflow.tlab_size) > overflow.size);
        let interval = below_interval.map_or(stated, |overflow| overflow.tlab_size.into());
        let stated_tlab_size =
            |overflow: &Overflow| overflow.size.max(interval).min(u32::MAX.into());
        if overflows().all(|overflow| u64::from(overflow.tlab_size) == stated_tlab_size(overflow)) {
            Self::Random { interval: interval as f64 }
        } else if stated <= 1 {
            Self::EveryOverflow
        } else {
            Self::Thinned { interval: stated as f64 }
        }
    }

    fn weight(self, overflow: &Overflow) -> Option<f64> {
        let size = overflow.size.max(1) as f64;
        match self {
            Self::Random { interval } => Some(poisson_weight(overflow.size, interval)),
            Self::EveryOverflow => None,
            // Without the neighbouring overflows, the best guess is that a TLAB was filled with
            // objects like the one that opened it.
            Self::Thinned { interval } => {
                Some(size.max(overflow.tlab_size.into()).max(interval) / size)
            }
        }
    }

    /// The share of the estimated bytes that is in large objects.
    fn large_share<'a>(self, overflows: impl Iterator<Item = &'a Overflow>) -> f64 {
        let (mut large, mut all) = (0.0, 0.0);
        for overflow in overflows {
            let bytes = self.weight(overflow).unwrap_or(0.0) * overflow.size as f64;
            all += bytes;
            large += if overflow.size >= LARGE_OBJECT_BYTES { bytes } else { 0.0 };
        }
        large / all.max(1.0)
    }
}
