//! Allocation samples, the records that sum them, and true counts.

use std::fmt;

use crate::{AgeBucket, Estimate, Name, ProfileKind, Stack};

/// The length of the time slices that allocations are summed over. Slices start at its multiples.
pub const SLICE_NS: i64 = 5_000_000_000;

/// The start of the slice that holds `time_ns`.
#[inline]
pub fn slice_start(time_ns: i64) -> i64 {
    time_ns.saturating_sub(time_ns.rem_euclid(SLICE_NS))
}

/// One sampled allocation, with the final weights that its source gave it.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// When the object was allocated.
    pub time_ns: i64,
    /// Where it was allocated.
    pub stack: &'a Stack,
    /// Its class, spelled as in Java source.
    pub class: &'a Name,
    /// The allocating thread.
    pub thread: &'a Name,
    /// Its size, or [`SizeBucket::UNKNOWN`].
    pub size: SizeBucket,
    /// The number of objects that the sample stands for. Without a size this is left at its
    /// default.
    pub objects: Estimate,
    /// The number of bytes that the sample stands for.
    pub bytes: Estimate,
    /// The method that gave the sample its weights.
    pub estimator: Estimator,
    /// The estimator's doubts about those weights.
    pub trust: Trust,
}

/// The sum of the [`Sample`]s of one slice, stack, class, thread, size, age and estimator.
#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    /// The profile that it is part of.
    pub kind: ProfileKind,
    /// The start of the slice.
    pub slice_ns: i64,
    /// See [`Sample::stack`].
    pub stack: Stack,
    /// See [`Sample::class`].
    pub class: Name,
    /// See [`Sample::thread`].
    pub thread: Name,
    /// See [`Sample::size`].
    pub size: SizeBucket,
    /// In a profile of what is held: how long ago the objects were allocated.
    pub age: AgeBucket,
    /// How many samples were summed, whatever their weight.
    pub samples: u64,
    /// The number of objects that the samples stand for. It means nothing if the size is unknown.
    pub objects: Estimate,
    /// The bytes that they stand for.
    pub bytes: Estimate,
    /// See [`Sample::estimator`].
    pub estimator: Estimator,
    /// Every doubt about any of the samples.
    pub trust: Trust,
}

/// What one site truly allocated of one class and size, from a source that counts every object.
#[derive(Clone, Debug, PartialEq)]
pub struct ExactCount {
    /// A time at which the objects were allocated. The batcher makes it the start of its slice.
    pub time_ns: i64,
    /// The allocating function: the innermost frame of the matching samples.
    pub site: Name,
    /// The objects' class.
    pub class: Name,
    /// Their size.
    pub size: SizeBucket,
    /// How many there were since the last count.
    pub objects: u64,
    /// Their total size.
    pub bytes: u64,
}

/// A range of object sizes. The upper bounds are 16, 24, 32, 48, 64, 96, 128 bytes and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SizeBucket(u8);

impl SizeBucket {
    /// The bucket of objects whose size the source does not know.
    pub const UNKNOWN: Self = Self(0);

    const LARGEST_BYTES: u64 = 1 << 48;

    /// The bucket that holds objects of this size.
    #[inline]
    pub fn of(bytes: u64) -> Self {
        let below = bytes.clamp(16, Self::LARGEST_BYTES) - 1;
        let power = below.ilog2();
        let upper_half = (below >> (power - 1)) & 1;
        Self((2 * power + upper_half as u32 - 6) as u8)
    }

    /// The largest size in the bucket, or `None` for [`Self::UNKNOWN`].
    pub fn max_bytes(self) -> Option<u64> {
        let steps = self.0.checked_sub(1)?;
        Some([16, 24][usize::from(steps % 2)] << (steps / 2))
    }

    /// The inverse of [`Self::max_bytes`], with 0 for unknown. Other sizes go to their bucket.
    pub fn from_max_bytes(bytes: u64) -> Self {
        if bytes == 0 { Self::UNKNOWN } else { Self::of(bytes) }
    }
}

impl fmt::Display for SizeBucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(max) = self.max_bytes() else { return f.write_str("unknown") };
        let min = Self(self.0 - 1).max_bytes().unwrap_or(0) + 1;
        write!(f, "{min}-{max} B")
    }
}

/// The method that turned samples into weights. The numbers are sent and stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Estimator {
    /// A method that this release has no name for.
    Other = 0,
    /// Samples at random byte intervals, each weighted by the inverse of its probability.
    Poisson = 1,
    /// Every object was recorded.
    Exact = 2,
    /// Events at TLAB overflow, as HotSpot's JFR gives them.
    Tlab = 3,
    /// JFR's throttled `ObjectAllocationSample`, which carries bytes but no object size.
    ObjectSample = 4,
    /// async-profiler's samples.
    AsyncProfiler = 5,
    /// The part of a [`Self::Tlab`] weight that rests on a guess, such as how much of its last TLAB
    /// a thread used. Such guesses tend to be wrong in the same direction, so their error does not
    /// shrink as more are added up.
    TlabGuess = 6,
    /// The heap's growth between the collections in a GC log. It gives bytes alone.
    GcLog = 7,
    /// One sample each time that a thread has used a fixed amount of CPU time.
    CpuTimer = 8,
    /// JFR's `ExecutionSample`: at each tick of a clock, a few of the threads that are in Java code.
    JavaThreads = 9,
    /// Like [`Self::GcLog`], from a log that mixes the collector's own copies into the heap's
    /// growth. ZGC does so with generations, and on JDK 11.
    RoughGcLog = 10,
}

impl Estimator {
    /// The estimator with this number.
    pub fn from_id(id: u64) -> Self {
        use Estimator::*;
        [
            Poisson,
            Exact,
            Tlab,
            ObjectSample,
            AsyncProfiler,
            TlabGuess,
            GcLog,
            CpuTimer,
            JavaThreads,
            RoughGcLog,
        ]
        .into_iter()
        .find(|estimator| *estimator as u64 == id)
        .unwrap_or(Self::Other)
    }

    /// The standard error, as a share of the estimate, that no number of samples removes.
    ///
    /// A sampler that is not random rests on a model of the allocator. If the model is off, every
    /// record is off in the same direction. The records' variances cannot express that, because
    /// they add up as independent errors do.
    pub fn systematic_error(self) -> f64 {
        match self {
            Self::Tlab | Self::ObjectSample | Self::AsyncProfiler | Self::GcLog => 0.02,
            Self::TlabGuess => 3.0,
            // Against a program's own count these logs are within 30%, which is two such errors.
            Self::RoughGcLog => 0.15,
            Self::CpuTimer | Self::JavaThreads => 0.0,
            Self::Other | Self::Poisson | Self::Exact => 0.0,
        }
    }

    /// The name that answers show.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Other => "other",
            Self::Poisson => "poisson",
            Self::Exact => "exact",
            Self::Tlab | Self::TlabGuess => "tlab",
            Self::ObjectSample => "object_sample",
            Self::AsyncProfiler => "async_profiler",
            Self::GcLog | Self::RoughGcLog => "gc_log",
            Self::CpuTimer => "cpu_timer",
            Self::JavaThreads => "java_threads",
        }
    }
}

bitflags::bitflags! {
    /// Reasons to doubt a weight that its interval does not show. The bits are sent and stored.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Trust: u32 {
        /// The sampler fell into step with a periodic loop.
        const ALIASING = 1;
        /// Objects that are large beside the TLAB carry much of the weight.
        const LARGE_OBJECTS = 1 << 1;
        /// The estimation window held too few samples to calibrate the weights.
        const FEW_SAMPLES = 1 << 2;
        /// The sampler that made the recording is known to be off for data such as this.
        const BIASED_SAMPLER = 1 << 3;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_are_named_for_the_sizes_they_hold() {
        for (bytes, name) in [
            (0, "1-16 B"),
            (16, "1-16 B"),
            (17, "17-24 B"),
            (24, "17-24 B"),
            (32, "25-32 B"),
            (33, "33-48 B"),
            (128, "97-128 B"),
            (256 << 10, "196609-262144 B"),
        ] {
            assert_eq!(SizeBucket::of(bytes).to_string(), name);
        }
        assert_eq!(SizeBucket::UNKNOWN.to_string(), "unknown");
    }

    #[test]
    fn every_bucket_survives_the_trip_through_its_upper_bound() {
        for index in 0..=SizeBucket::of(u64::MAX).0 {
            let bucket = SizeBucket(index);
            assert_eq!(SizeBucket::from_max_bytes(bucket.max_bytes().unwrap_or(0)), bucket);
        }
    }

    #[test]
    fn slices_start_at_multiples_of_five_seconds() {
        assert_eq!(slice_start(14_999_999_999), 10_000_000_000);
        assert_eq!(slice_start(15_000_000_000), 15_000_000_000);
    }
}
