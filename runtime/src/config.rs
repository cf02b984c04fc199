//! The settings of a runtime.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::thread::available_parallelism;
use std::time::Duration;

use bytesize::ByteSize;

use crate::Error;
use crate::os::{HUGE_PAGE_BYTES, malloc, os_page_bytes};

/// The largest heap has 32,768 pages of address space. Each can become a mapping of its own, and
/// Linux allows a process 65,530 mappings by default.
pub(crate) const HEAP_BYTES: RangeInclusive<u64> = 4 << 20..=16 << 30;

pub(crate) const SAMPLE_INTERVAL_BYTES: RangeInclusive<u64> = 8..=1 << 30;

pub(crate) const SHORTEST_TRIM_INTERVAL: Duration = Duration::from_millis(10);

const MOST_MARKERS: usize = 64;

/// How a [`Runtime`](crate::Runtime) is set up.
#[derive(Clone, Debug)]
pub struct Config {
    /// The most memory that objects may take, from 4 MiB to 16 GiB.
    pub heap_bytes: u64,
    /// Whether the whole heap gets its memory at the start, and keeps it. Only the memory of
    /// objects larger than a page is still returned to the operating system.
    pub pretouch: bool,
    /// How allocations are sampled, if at all. Exact counts are kept either way.
    pub sampler: Option<Sampler>,
    /// The mean distance between [`Sampler::Poisson`]'s samples.
    pub sample_interval_bytes: u64,
    /// Seeds the sampler.
    pub seed: u64,
    /// Whether threads allocate from buffers of their own, rather than under a shared lock.
    pub tlabs: bool,
    /// Whether garbage is collected. With collection off, [`census`](crate::Runtime::census) can
    /// count every object that was allocated.
    pub collection: bool,
    /// How many threads mark each generation, from 1 to 64. The default is one for every four
    /// cores, and at most 8.
    pub markers: usize,
    /// Which object locks are reserved for one thread.
    pub reservation: Reservation,
    /// How often free native memory is returned to the operating system, if ever.
    pub trim_interval: Option<Duration>,
    /// Whether other runtimes report from this process too. If so, the gauges that describe the
    /// whole process (RSS and the native heap) are left out.
    pub shares_process: bool,
    /// Settings that make the collector's rare paths common.
    pub stress: Stress,
}

/// Settings for testing the runtime. All of them make it slower.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stress {
    /// Use the operating system's page size, so that objects are spread over many pages.
    pub tiny_pages: bool,
    /// Start each cycle of each generation as soon as the last has ended.
    pub back_to_back: bool,
    /// Evacuate even full pages. The heap may then briefly pass its limit.
    pub relocate_all: bool,
    /// Treat every copy that the barrier attempts as having found no memory.
    pub fail_copies: bool,
    /// Try to end each mark without first asking threads for what they have found.
    pub skip_checkpoints: bool,
    /// Check the whole heap in every pause, and overwrite memory as it is freed.
    pub verify: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            heap_bytes: 256 << 20,
            pretouch: false,
            sampler: Some(Sampler::default()),
            sample_interval_bytes: 512 << 10,
            seed: 0,
            tlabs: true,
            collection: true,
            markers: available_parallelism().map_or(1, |cores| (cores.get() / 4).clamp(1, 8)),
            reservation: Reservation::default(),
            trim_interval: None,
            shares_process: false,
            stress: Stress::default(),
        }
    }
}

impl Config {
    /// Whether sampled objects are followed until they die, to estimate what is alive.
    pub(crate) fn follows_samples(&self) -> bool {
        self.collection && self.sampler == Some(Sampler::Poisson)
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        for (setting, value, range) in [
            ("the heap size", self.heap_bytes, HEAP_BYTES),
            ("the sample interval", self.sample_interval_bytes, SAMPLE_INTERVAL_BYTES),
        ] {
            if !range.contains(&value) {
                let expected =
                    format!("from {} to {}", ByteSize(*range.start()), ByteSize(*range.end()));
                return Err(Error::Setting { setting, expected });
            }
        }
        if !(1..=MOST_MARKERS).contains(&self.markers) {
            let expected = format!("from 1 to {MOST_MARKERS}");
            return Err(Error::Setting { setting: "the number of markers", expected });
        }
        match self.trim_interval {
            Some(_) if !malloc::IS_GLIBC => Err(Error::TrimUnsupported),
            Some(interval) if interval < SHORTEST_TRIM_INTERVAL => {
                let expected = format!("at least {SHORTEST_TRIM_INTERVAL:?}");
                Err(Error::Setting { setting: "the trim interval", expected })
            }
            _ => Ok(()),
        }
    }

    /// A heap has 256 pages or more, unless that would make them smaller than the system's own.
    pub(crate) fn page_bytes(&self) -> usize {
        let share = match self.stress.tiny_pages {
            true => (self.heap_bytes / 8192).next_power_of_two(),
            false => 1 << (self.heap_bytes / 256).ilog2(),
        };
        (share as usize).clamp(os_page_bytes(), HUGE_PAGE_BYTES)
    }
}

/// A way of choosing the allocations that are recorded with their stacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sampler {
    /// At random byte intervals, each weighted by the inverse of its probability.
    #[default]
    Poisson,
    /// Those that do not fit their thread's TLAB, as HotSpot's flight recorder does it.
    Tlab,
    /// All of them, each followed by a weak reference until it dies. Every object then escapes.
    Exact,
}

/// When an object's lock is reserved for the thread that uses it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reservation {
    /// Never.
    Off,
    /// Once one thread has taken it three times, unless its class keeps being cancelled.
    #[default]
    Adaptive,
    /// The first time that it is taken.
    All,
}

/// A word that is not one of a setting's choices.
#[derive(Debug, thiserror::Error)]
#[error("expected {0}")]
pub struct UnknownChoice(pub(crate) &'static str);

impl FromStr for Sampler {
    type Err = UnknownChoice;

    fn from_str(text: &str) -> Result<Self, UnknownChoice> {
        let mut choices = [Self::Poisson, Self::Tlab, Self::Exact].into_iter();
        let choice = choices.find(|choice| choice.to_string().eq_ignore_ascii_case(text.trim()));
        choice.ok_or(UnknownChoice("poisson, tlab or exact"))
    }
}

impl fmt::Display for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Poisson => "poisson",
            Self::Tlab => "tlab",
            Self::Exact => "exact",
        })
    }
}

impl FromStr for Reservation {
    type Err = UnknownChoice;

    fn from_str(text: &str) -> Result<Self, UnknownChoice> {
        let mut choices = [Self::Off, Self::Adaptive, Self::All].into_iter();
        let choice = choices.find(|choice| choice.to_string().eq_ignore_ascii_case(text.trim()));
        choice.ok_or(UnknownChoice("off, adaptive or all"))
    }
}

impl fmt::Display for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Off => "off",
            Self::Adaptive => "adaptive",
            Self::All => "all",
        })
    }
}
