//! Sums allocation records, and judges how far the sums can be trusted.

use heapgauge_model::{AgeBucket, Estimate, Estimator, Interval, SizeBucket, Total, Trust};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::grouping::Merge;
use super::observed::Seconds;
use super::summary::{Warning, WarningCode};
use crate::store::{StoredAllocation, StoredExact};

/// An answer warns of one of [`DOUBTS`] once the records that carry it hold this share of the
/// objects or of the bytes.
const DOUBTFUL_SHARE: f64 = 0.1;

/// An interval that reaches further than this share of its estimate on each side gets the warning
/// `few_samples`. That happens below about 65 samples.
const WIDE: f64 = 0.25;

const RECORD_SIZES: &str = "To count objects, watch the JVM with `heapgauge-agent watch`, or record with \
    `jcmd PID JFR.start duration=60s filename=app.jfr +jdk.ObjectAllocationInNewTLAB#enabled=true \
    +jdk.ObjectAllocationOutsideTLAB#enabled=true`.";

const DOUBTS: [Trust; 4] =
    [Trust::ALIASING, Trust::LARGE_OBJECTS, Trust::FEW_SAMPLES, Trust::BIASED_SAMPLER];

/// What allocations are counted in. Where any object sizes are unknown, `objects` gives way to `bytes`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    #[default]
    Objects,
    Bytes,
}

impl Measure {
    /// The measure to use for an answer with this total. If some object sizes are unknown it is
    /// bytes, because ranking by objects would hide the rows that have no count.
    pub(super) fn known_in(self, total: &Allocated) -> Self {
        if total.sized_share == 1.0 { self } else { Self::Bytes }
    }
}

/// An estimate with its 95% interval.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, ToSchema)]
pub struct Amount {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
    /// For one instance, over the time observed. Null if no time was observed.
    pub per_second: Option<f64>,
    /// For all instances together.
    pub fleet_per_second: Option<f64>,
}

impl Amount {
    fn new(Interval { low, estimate, high }: Interval, seconds: Seconds) -> Self {
        let per_second = seconds.per_second(estimate);
        Self {
            estimate,
            low,
            high,
            per_second,
            fleet_per_second: seconds.fleet_per_second(estimate),
        }
    }

    fn half_width(&self) -> f64 {
        (self.high - self.low) / 2.0
    }
}

/// What was allocated.
#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Allocated {
    /// Every event of the kind used, whatever its weight.
    pub samples: u64,
    /// The true count, where the source knows it.
    pub exact_objects: Option<u64>,
    /// The true size of those objects.
    pub exact_bytes: Option<u64>,
    /// Null where no object's size is known.
    pub objects: Option<Amount>,
    pub bytes: Amount,
    /// The share of the bytes whose objects are counted in `objects`.
    pub sized_share: f64,
    /// The doubts about these figures alone.
    pub warnings: Vec<WarningCode>,
    /// Whether every sample has an object size. If so, any bytes without a size come from threads
    /// that have given no sample.
    #[serde(skip)]
    samples_are_sized: bool,
    /// Whether most of the error comes from guessed weights, so that more samples would not narrow
    /// the interval.
    #[serde(skip)]
    is_guessed: bool,
    /// Whether any bytes come from a GC log that mixes the collector's copies into them.
    #[serde(skip)]
    has_rough_log: bool,
    /// Whether any bytes without a size come from samples, and not from a GC log.
    #[serde(skip)]
    has_unsized_samples: bool,
    #[serde(skip)]
    sampled: Sampled,
}

/// What was sampled. It selects the wording of warnings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Sampled {
    #[default]
    Allocations,
    HeldMemory,
    CpuTime,
    JavaThreads,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct AllocationSums {
    pub samples: u64,
    sized_samples: u64,
    has_sized: bool,
    has_unsized: bool,
    has_unsized_samples: bool,
    has_rough_log: bool,
    sampled: Sampled,
    objects: Total,
    bytes: Total,
    unsized_bytes: f64,
    /// Bytes that only a thread's counter shows, because the thread has not yet given a sample.
    unsampled_bytes: f64,
    /// For each of [`DOUBTS`], the objects and the bytes of the records that carry it.
    doubted: [[f64; 2]; DOUBTS.len()],
    exact_objects: u64,
    exact_bytes: u64,
    smallest_exact_size: Option<f64>,
    lightest_sample_bytes: Option<f64>,
}

impl AllocationSums {
    #[inline]
    pub(super) fn add(&mut self, record: &StoredAllocation) {
        self.samples = self.samples.saturating_add(record.samples);
        self.bytes.add(&record.bytes, record.estimator);
        lower(&mut self.lightest_sample_bytes, Some(record.bytes.next_weight));
        self.sampled = self.sampled.max(match record.estimator {
            Estimator::JavaThreads => Sampled::JavaThreads,
            Estimator::CpuTimer => Sampled::CpuTime,
            _ if record.age != AgeBucket::UNKNOWN => Sampled::HeldMemory,
            _ => Sampled::Allocations,
        });
        self.has_rough_log |= record.estimator == Estimator::RoughGcLog;
        let sized = record.size != SizeBucket::UNKNOWN;
        if sized {
            self.has_sized = true;
            self.sized_samples = self.sized_samples.saturating_add(record.samples);
            self.objects.add(&record.objects, record.estimator);
        } else if matches!(record.estimator, Estimator::Tlab | Estimator::TlabGuess) {
            self.unsampled_bytes += record.bytes.sum;
        } else {
            self.has_unsized = true;
            self.has_unsized_samples |=
                !matches!(record.estimator, Estimator::GcLog | Estimator::RoughGcLog);
            self.unsized_bytes += record.bytes.sum;
        }
        for (doubt, [objects, bytes]) in DOUBTS.iter().zip(&mut self.doubted) {
            if record.trust.contains(*doubt) {
                *objects += if sized { record.objects.sum } else { 0.0 };
                *bytes += record.bytes.sum;
            }
        }
    }

    pub(super) fn add_exact(&mut self, count: &StoredExact) {
        self.exact_objects = self.exact_objects.saturating_add(count.objects);
        self.exact_bytes = self.exact_bytes.saturating_add(count.bytes);
        let size = (count.objects > 0 && count.bytes > 0)
            .then(|| count.bytes as f64 / count.objects as f64);
        lower(&mut self.smallest_exact_size, size);
    }

    /// Widens the interval for the smallest objects that true counts show in this row, since
    /// sampling may have missed them all. One sample of such an object would have stood for as many
    /// bytes as the lightest sample in `total`.
    pub(super) fn allow_for_unsampled(&mut self, total: &Self) {
        if let Some((size, bytes)) = self.smallest_exact_size.zip(total.lightest_sample_bytes) {
            let unsampled = Estimate { next_weight: bytes, ..Estimate::default() };
            self.bytes.estimate.merge(&unsampled);
            self.objects.estimate.merge(&unsampled.scaled(size.recip()));
        }
    }

    pub(super) fn total(&self, measure: Measure) -> &Total {
        match measure {
            Measure::Objects => &self.objects,
            Measure::Bytes => &self.bytes,
        }
    }

    /// What one more sample could add to this row in another run. It is at least the mean weight of
    /// a sample, even if the sampler misses nothing. If it were 0, a diff would report one stray
    /// object as a certain change.
    pub(super) fn one_more(&self, measure: Measure) -> f64 {
        let Estimate { sum, next_weight, .. } = self.total(measure).estimate;
        next_weight.max(sum / self.samples.max(1) as f64)
    }

    /// Whether there are records, and none of them knows its objects' size.
    pub(super) fn lacks_sizes(&self) -> bool {
        (self.has_unsized || self.unsampled_bytes > 0.0) && !self.has_sized
    }

    /// The interval of the object count. Its upper end allows for the objects in the unsampled
    /// bytes, by assuming that they have the mean size of the sampled ones.
    fn objects_interval(&self) -> Interval {
        let interval = self.objects.interval(self.sized_samples as f64);
        let sized_bytes = self.bytes.estimate.sum - self.unsized_bytes - self.unsampled_bytes;
        let high = interval.high * (1.0 + self.unsampled_bytes / sized_bytes.max(1.0));
        Interval { high, ..interval }
    }

    fn is_guessed(&self) -> bool {
        let Estimate { sum, variance, .. } = self.objects.estimate;
        let systematic = self.objects.with_all_error().variance - variance;
        systematic > variance.max((DOUBTFUL_SHARE * sum).powi(2))
    }

    pub(super) fn finish(&self, seconds: Seconds, exact: bool) -> Allocated {
        let objects = Amount::new(self.objects_interval(), seconds);
        let objects = (!self.lacks_sizes()).then_some(objects);
        let bytes = Amount::new(self.bytes.interval(0.0), seconds);
        // Nearly every JVM has a quiet thread that has given no sample. So unsampled bytes count as
        // unknown sizes only past a share of the total. Otherwise almost every answer would switch
        // from objects to bytes.
        let sizes_unknown =
            self.has_unsized || self.unsampled_bytes > DOUBTFUL_SHARE * bytes.estimate;
        let sized_share = match (self.has_sized, sizes_unknown) {
            (_, false) => 1.0,
            (true, true) if bytes.estimate > 0.0 => {
                (1.0 - (self.unsized_bytes + self.unsampled_bytes) / bytes.estimate).max(0.0)
            }
            _ => 0.0,
        };

        let totals = [self.objects.estimate.sum, bytes.estimate];
        let [aliasing, large_objects, few_samples, biased] = self.doubted.map(|doubted| {
            doubted
                .iter()
                .zip(totals)
                .any(|(part, whole)| *part > 0.0 && *part >= whole * DOUBTFUL_SHARE)
        });
        let main = objects.filter(|_| self.sampled != Sampled::HeldMemory).unwrap_or(bytes);
        let warnings = [
            (WarningCode::FewSamples, few_samples || main.half_width() > main.estimate * WIDE),
            (WarningCode::Aliasing, aliasing),
            (WarningCode::BiasedSampler, biased),
            (WarningCode::LargeObjects, large_objects),
            (WarningCode::SizesUnknown, sizes_unknown),
            (WarningCode::JavaOnly, self.sampled == Sampled::JavaThreads),
        ];
        Allocated {
            samples: self.samples,
            exact_objects: exact.then_some(self.exact_objects),
            exact_bytes: exact.then_some(self.exact_bytes),
            objects,
            bytes,
            sized_share,
            warnings: warnings
                .into_iter()
                .filter(|(_, raised)| *raised)
                .map(|(code, _)| code)
                .collect(),
            samples_are_sized: !self.has_unsized,
            is_guessed: self.is_guessed(),
            has_rough_log: self.has_rough_log,
            has_unsized_samples: self.has_unsized_samples,
            sampled: self.sampled,
        }
    }
}

impl Merge for AllocationSums {
    const MOST_ROWS: usize = 50_000;

    /// A row's bytes, plus 64 bytes for each of its objects. Counting both keeps a row of many
    /// small objects, and a row of a few large ones, from being merged into `other`.
    fn weight(&self) -> f64 {
        self.bytes.estimate.sum + 64.0 * self.objects.estimate.sum
    }

    fn merge(&mut self, other: &Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.sized_samples = self.sized_samples.saturating_add(other.sized_samples);
        self.has_sized |= other.has_sized;
        self.has_unsized |= other.has_unsized;
        self.has_unsized_samples |= other.has_unsized_samples;
        self.has_rough_log |= other.has_rough_log;
        self.sampled = self.sampled.max(other.sampled);
        self.objects.merge(&other.objects);
        self.bytes.merge(&other.bytes);
        self.unsized_bytes += other.unsized_bytes;
        self.unsampled_bytes += other.unsampled_bytes;
        for (sum, more) in
            self.doubted.as_flattened_mut().iter_mut().zip(other.doubted.as_flattened())
        {
            *sum += more;
        }
        self.exact_objects = self.exact_objects.saturating_add(other.exact_objects);
        self.exact_bytes = self.exact_bytes.saturating_add(other.exact_bytes);
        lower(&mut self.smallest_exact_size, other.smallest_exact_size);
        lower(&mut self.lightest_sample_bytes, other.lightest_sample_bytes);
    }
}

fn lower(lowest: &mut Option<f64>, value: Option<f64>) {
    *lowest = lowest.iter().copied().chain(value).reduce(f64::min);
}

impl Allocated {
    pub(super) fn amount(&self, measure: Measure) -> Option<Amount> {
        match measure {
            Measure::Objects => self.objects,
            Measure::Bytes => Some(self.bytes),
        }
    }

    /// Its warnings, in words.
    pub(super) fn explain_warnings(&self) -> impl Iterator<Item = Warning> {
        self.warnings.iter().map(|code| code.saying(self.explain(*code)))
    }

    fn explain(&self, code: WarningCode) -> String {
        match code {
            WarningCode::BiasedSampler if self.sampled == Sampled::HeldMemory => {
                "These figures can be far outside their intervals. Before JDK 25 the JVM samples large \
                 objects too seldom. async-profiler's `live` mode counts garbage that no collection has \
                 reached and follows at most 1,024 objects, and with `nofree` every block looks held."
                    .into()
            }
            WarningCode::BiasedSampler if self.sampled != Sampled::Allocations => {
                "The recording does not say how often it sampled, so the JDK's usual 20 ms is assumed. \
                 Shares are right, but times may not be."
                    .into()
            }
            WarningCode::JavaOnly => {
                "The JDK's sampler sees only threads that are in Java code, and at most five at each \
                 tick. It misses the collector, the compiler, native code and the kernel, and counts a \
                 thread that waits for a core as running. So read shares, not totals. async-profiler \
                 measures true CPU time, as does jdk.CPUTimeSample from JDK 25."
                    .into()
            }
            WarningCode::FewSamples if self.sampled != Sampled::Allocations => format!(
                "These estimates rest on few samples ({} in all), so they are rough.",
                self.samples
            ),
            WarningCode::FewSamples if self.has_rough_log && self.objects.is_none() => {
                "This ZGC log mixes the collector's own copies into the bytes allocated, so they are \
                 good only to about 30%. A longer range does not narrow that."
                    .into()
            }
            WarningCode::Aliasing => {
                "The sampler fell into step with a periodic loop, so the split \
                between sites and the object counts can be far outside their intervals."
                    .into()
            }
            WarningCode::BiasedSampler => format!(
                "The profiler that made this recording is known to sample such data wrongly, so \
                 counts and bytes can be far outside their intervals. {RECORD_SIZES}"
            ),
            WarningCode::LargeObjects => {
                "Objects that are large beside the TLAB carry much of the \
                weight. If they come in bursts, counts can be outside their intervals."
                    .into()
            }
            WarningCode::SizesUnknown if self.samples_are_sized => format!(
                "Object counts cover {:.1}% of the bytes; the rest are from threads that have not \
                 yet filled a TLAB, and so have no sample. A longer range or smaller TLABs give more.",
                self.sized_share * 100.0
            ),
            WarningCode::SizesUnknown if !self.has_unsized_samples && self.objects.is_none() => {
                format!("A GC log holds no object sizes, so only bytes are known. {RECORD_SIZES}")
            }
            WarningCode::SizesUnknown if !self.has_unsized_samples => format!(
                "Object counts cover {:.1}% of the bytes; the GC logs in this range hold no object \
                 sizes. {RECORD_SIZES}",
                self.sized_share * 100.0
            ),
            WarningCode::SizesUnknown if self.objects.is_none() => {
                format!(
                    "These samples hold no object sizes, so only bytes are known. {RECORD_SIZES}"
                )
            }
            WarningCode::SizesUnknown => format!(
                "Object counts cover {:.1}% of the bytes; the other samples hold no object sizes. \
                 {RECORD_SIZES}",
                self.sized_share * 100.0
            ),
            _ if self.is_guessed => "These estimates are rough, because many threads ended before \
                their bytes were read, or objects are large beside the TLABs. A longer range does \
                not narrow them."
                .into(),
            _ => format!(
                "These estimates rest on few samples ({} in all), so they are rough. \
                 A longer range or smaller TLABs give more.",
                self.samples
            ),
        }
    }
}
