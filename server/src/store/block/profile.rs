//! The block of one profile's records and true counts in one slice, minute or hour.

use heapgauge_model::{AgeBucket, Allocation, Estimate, Estimator, ExactCount, SizeBucket, Trust};
use prost::Message;

use super::rounding::Precision;
use super::{Dictionary, Id, Level, Result, inconsistent, look_up, pack, unpack};

/// A decoded block of a profile.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Profile {
    /// The start of the block. For a profile of held memory, where a roll-up keeps only the latest
    /// slice, this is the start of that slice.
    pub time_ns: i64,
    pub records: Vec<StoredAllocation>,
    pub exact: Vec<StoredExact>,
}

impl Profile {
    /// Puts the records in the order in which they are stored.
    pub(crate) fn sort(&mut self) {
        self.records.sort_unstable_by_key(|record| {
            (record.stack, record.class, record.size, record.age, record.thread)
        });
    }
}

/// An [`Allocation`] with ids in place of its names and stack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct StoredAllocation {
    pub stack: Id,
    pub class: Id,
    pub thread: Id,
    pub size: SizeBucket,
    pub age: AgeBucket,
    pub samples: u64,
    pub objects: Estimate,
    pub bytes: Estimate,
    pub estimator: Estimator,
    pub trust: Trust,
}

/// An [`ExactCount`] with ids in place of its names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct StoredExact {
    pub site: Id,
    pub class: Id,
    pub size: SizeBucket,
    pub objects: u64,
    pub bytes: u64,
}

impl From<&Allocation> for StoredAllocation {
    fn from(record: &Allocation) -> Self {
        let Allocation { size, age, samples, objects, bytes, estimator, trust, .. } = *record;
        let [stack, class, thread] =
            [record.stack.id(), record.class.id(), record.thread.id()].map(|id| id as Id);
        Self { stack, class, thread, size, age, samples, objects, bytes, estimator, trust }
    }
}

impl From<&ExactCount> for StoredExact {
    fn from(count: &ExactCount) -> Self {
        let ExactCount { size, objects, bytes, .. } = *count;
        Self { site: count.site.id() as Id, class: count.class.id() as Id, size, objects, bytes }
    }
}

#[derive(Message)]
struct Columns {
    #[prost(sfixed64, repeated, tag = "1")]
    stack_ids: Vec<Id>,
    #[prost(sfixed64, repeated, tag = "2")]
    class_ids: Vec<Id>,
    #[prost(sfixed64, repeated, tag = "3")]
    thread_ids: Vec<Id>,
    /// The upper bounds of the size buckets in use, or 0 for unknown.
    #[prost(int64, repeated, tag = "4")]
    size_bytes: Vec<i64>,

    /// Whether each record takes the next entry of `stack_ids`, or has the same stack as the record
    /// before. Records are sorted by stack, so one flag is enough.
    #[prost(bool, repeated, tag = "5")]
    next_stack: Vec<bool>,
    #[prost(uint32, repeated, tag = "6")]
    class: Vec<u32>,
    #[prost(uint32, repeated, tag = "7")]
    thread: Vec<u32>,
    #[prost(uint32, repeated, tag = "8")]
    size: Vec<u32>,
    #[prost(uint64, repeated, tag = "9")]
    samples: Vec<u64>,
    #[prost(uint64, repeated, tag = "10")]
    estimator: Vec<u64>,
    #[prost(uint32, repeated, tag = "11")]
    trust: Vec<u32>,

    // The six weights of each record. Each is stored as a number of rounding steps from the value
    // that `weights` predicts for it.
    #[prost(sint32, repeated, tag = "12")]
    bytes: Vec<i32>,
    #[prost(sint32, repeated, tag = "13")]
    bytes_variance: Vec<i32>,
    #[prost(sint32, repeated, tag = "14")]
    bytes_next_weight: Vec<i32>,
    #[prost(sint32, repeated, tag = "15")]
    objects: Vec<i32>,
    #[prost(sint32, repeated, tag = "16")]
    objects_variance: Vec<i32>,
    #[prost(sint32, repeated, tag = "17")]
    objects_next_weight: Vec<i32>,
    /// The unrounded sum of each estimate that [`is_certain`]. Within a record, bytes come before
    /// objects.
    #[prost(double, repeated, tag = "18")]
    certain: Vec<f64>,

    #[prost(sfixed64, repeated, tag = "19")]
    exact_site: Vec<Id>,
    #[prost(uint32, repeated, tag = "20")]
    exact_class: Vec<u32>,
    #[prost(uint32, repeated, tag = "21")]
    exact_size: Vec<u32>,
    #[prost(uint64, repeated, tag = "22")]
    exact_objects: Vec<u64>,
    #[prost(uint64, repeated, tag = "23")]
    exact_bytes: Vec<u64>,

    /// How long after the start of the block [`Profile::time_ns`] is, as one entry. Empty if they
    /// are equal.
    #[prost(int64, repeated, tag = "24")]
    offset_ns: Vec<i64>,
    /// Only in the totals cut: the unrounded bytes and objects of every record, in pairs.
    #[prost(double, repeated, tag = "25")]
    unrounded: Vec<f64>,
    /// The upper bound of each record's age bucket in milliseconds, or 0. Empty if no age is known.
    #[prost(uint64, repeated, tag = "26")]
    age_ms: Vec<u64>,
}

impl Columns {
    /// The six columns of weights, in the order in which [`weights`] numbers them.
    fn weight_columns(&mut self) -> [&mut Vec<i32>; 6] {
        [
            &mut self.bytes,
            &mut self.bytes_variance,
            &mut self.bytes_next_weight,
            &mut self.objects,
            &mut self.objects_variance,
            &mut self.objects_next_weight,
        ]
    }
}

/// Works through a record's six weights, and predicts each from the ones before it. `rounded` takes
/// a column's index, its precision and the prediction, and returns the value as stored. The encoder
/// and the decoder both call this function, so their predictions cannot drift apart.
fn weights(
    level: Level,
    samples: u64,
    size: SizeBucket,
    last_sample_bytes: &mut f64,
    mut rounded: impl FnMut(usize, Precision, f64) -> Option<f64>,
) -> Option<[Estimate; 2]> {
    let [fine, coarse] = Precision::at(level);
    let samples = samples.max(1) as f64;
    let sum = rounded(0, fine, *last_sample_bytes * samples)?;
    *last_sample_bytes = sum / samples;
    let variance = rounded(1, coarse, sum * sum / samples)?;
    let bytes = Estimate { sum, variance, next_weight: rounded(2, coarse, sum / samples)? };

    let sum = rounded(3, fine, bytes.sum / size.max_bytes().unwrap_or(0) as f64)?;
    let like_bytes = bytes.scaled(sum / bytes.sum);
    let variance = rounded(4, coarse, like_bytes.variance)?;
    Some([
        bytes,
        Estimate { sum, variance, next_weight: rounded(5, coarse, like_bytes.next_weight)? },
    ])
}

/// Whether an estimate is an exact count. Its sum is stored unrounded, because rounding would add
/// an error that its interval, of width zero, does not show.
fn is_certain(estimate: &Estimate) -> bool {
    estimate.variance == 0.0 && estimate.sum > 0.0
}

impl StoredAllocation {
    /// The record with its sums rounded, just as decoding a block of this level would give them.
    pub(super) fn rounded(self, level: Level) -> Self {
        let [fine, _] = Precision::at(level);
        let [objects, bytes] = [self.objects, self.bytes].map(|estimate| match estimate {
            _ if is_certain(&estimate) => estimate,
            _ => Estimate { sum: fine.round(estimate.sum), ..estimate },
        });
        Self { objects, bytes, ..self }
    }
}

/// Encodes a profile. Unless its records are [sorted](Profile::sort), their stack ids are repeated
/// and the block is larger.
pub(crate) fn encode_profile(profile: &Profile, level: Level) -> Vec<u8> {
    pack(&columns(profile, level))
}

/// Encodes the totals cut. Its sums are stored unrounded, since a second rounding would make them
/// differ from the sums of the whole cut's records.
pub(super) fn encode_totals(totals: &Profile, level: Level) -> Vec<u8> {
    let sums = totals.records.iter().flat_map(|record| [record.bytes.sum, record.objects.sum]);
    pack(&Columns { unrounded: sums.collect(), ..columns(totals, level) })
}

fn columns(Profile { time_ns, records, exact }: &Profile, level: Level) -> Columns {
    let offset_ns = Some(time_ns - level.start_of(*time_ns)).filter(|ns| *ns > 0);
    let mut columns = Columns { offset_ns: offset_ns.into_iter().collect(), ..Columns::default() };
    let [mut classes, mut threads, mut sizes] = <[Dictionary; 3]>::default();
    let size_id = |size: SizeBucket| size.max_bytes().unwrap_or(0) as Id;
    let mut last_sample_bytes = 0.0;
    for record in records {
        let next_stack = columns.stack_ids.last() != Some(&record.stack);
        columns.stack_ids.extend(next_stack.then_some(record.stack));
        columns.next_stack.push(next_stack);
        columns.class.push(classes.index(record.class));
        columns.thread.push(threads.index(record.thread));
        columns.size.push(sizes.index(size_id(record.size)));
        columns.samples.push(record.samples);
        columns.estimator.push(record.estimator as u64);
        columns.trust.push(record.trust.bits());

        let estimates = [record.bytes, record.objects];
        let actual =
            estimates.map(|estimate| [estimate.sum, estimate.variance, estimate.next_weight]);
        let write = |column: usize, precision: Precision, predicted| {
            let steps = precision.steps(predicted, actual.as_flattened()[column]);
            columns.weight_columns()[column].push(steps);
            precision.value(predicted, steps)
        };
        let rounded = weights(level, record.samples, record.size, &mut last_sample_bytes, write);
        let rounded = rounded.expect("the protocol refuses weights that cannot be stored");
        let certain = estimates.iter().zip(rounded).filter(|(_, rounded)| is_certain(rounded));
        columns.certain.extend(certain.map(|(estimate, _)| estimate.sum));
    }
    if records.iter().any(|record| record.age != AgeBucket::UNKNOWN) {
        let age_ms = |record: &StoredAllocation| record.age.max_ns().unwrap_or(0) / 1_000_000;
        columns.age_ms = records.iter().map(age_ms).collect();
    }
    for count in exact {
        columns.exact_site.push(count.site);
        columns.exact_class.push(classes.index(count.class));
        columns.exact_size.push(sizes.index(size_id(count.size)));
        columns.exact_objects.push(count.objects);
        columns.exact_bytes.push(count.bytes);
    }
    Columns { class_ids: classes.ids, thread_ids: threads.ids, size_bytes: sizes.ids, ..columns }
}

pub(crate) fn decode_profile(data: &[u8], level: Level, block_ns: i64) -> Result<Profile> {
    let mut columns: Columns = unpack(data)?;
    let time_ns = block_ns + columns.offset_ns.first().map_or(0, |ns| ns.rem_euclid(level.ns()));
    let read = records(&mut columns, level).zip(exact_counts(&columns));
    read.map(|(records, exact)| Profile { time_ns, records, exact }).ok_or_else(inconsistent)
}

fn records(columns: &mut Columns, level: Level) -> Option<Vec<StoredAllocation>> {
    let steps = columns.weight_columns().map(std::mem::take);
    let (mut stacks, mut certain) = (columns.stack_ids.iter(), columns.certain.iter());
    let (mut stack, mut last_sample_bytes) = (None, 0.0);
    let mut records = Vec::with_capacity(columns.samples.len());
    for (row, &samples) in columns.samples.iter().enumerate() {
        if *columns.next_stack.get(row)? {
            stack = stacks.next();
        }
        let size = size(columns, &columns.size, row)?;
        let read = |column: usize, precision: Precision, predicted| {
            precision.value(predicted, *steps[column].get(row)?)
        };
        let mut estimates = weights(level, samples, size, &mut last_sample_bytes, read)?;
        for estimate in estimates.iter_mut().filter(|estimate| is_certain(estimate)) {
            estimate.sum = *certain.next()?;
        }
        if let Some(&[bytes, objects]) = columns.unrounded.as_chunks().0.get(row) {
            (estimates[0].sum, estimates[1].sum) = (bytes, objects);
        }
        let ([bytes, objects], age_ms) = (estimates, columns.age_ms.get(row).unwrap_or(&0));
        records.push(StoredAllocation {
            stack: *stack?,
            class: look_up(&columns.class_ids, &columns.class, row)?,
            thread: look_up(&columns.thread_ids, &columns.thread, row)?,
            size,
            age: AgeBucket::from_max_ns(age_ms.saturating_mul(1_000_000)),
            samples,
            objects,
            bytes,
            estimator: Estimator::from_id(*columns.estimator.get(row)?),
            trust: Trust::from_bits_retain(*columns.trust.get(row)?),
        });
    }
    Some(records)
}

fn exact_counts(columns: &Columns) -> Option<Vec<StoredExact>> {
    let count = |(row, &site): (usize, &Id)| {
        Some(StoredExact {
            site,
            class: look_up(&columns.class_ids, &columns.exact_class, row)?,
            size: size(columns, &columns.exact_size, row)?,
            objects: *columns.exact_objects.get(row)?,
            bytes: *columns.exact_bytes.get(row)?,
        })
    };
    columns.exact_site.iter().enumerate().map(count).collect()
}

fn size(columns: &Columns, column: &[u32], row: usize) -> Option<SizeBucket> {
    look_up(&columns.size_bytes, column, row).map(|bytes| SizeBucket::from_max_bytes(bytes as u64))
}
