//! One profile's records in one slice, minute or hour.

use std::collections::BTreeMap;

use foldhash::HashMap;
use heapgauge_model::{AgeBucket, Estimate, Estimator, MergeRule, ProfileKind, SizeBucket, Trust};
use xxhash_rust::xxh3::xxh3_64;

use crate::store::block::{
    Cut, DROPPED, Profile, StoredAllocation, StoredExact, encode_profile, encode_totals,
};
use crate::store::{Id, Level};

/// About how many records the thinned cut keeps in a slice, a minute and an hour. That many are
/// drawn by their share of the objects, and as many again by their share of the bytes.
const THINNED: [f64; 3] = [16.0, 128.0, 384.0];

#[derive(Default)]
pub(super) struct ProfileStep {
    time_ns: i64,
    /// A slice's records. The source has already summed them, so they are stored as they came.
    unmerged: Profile,
    by_stack: Sums,
    by_thread: Sums,
}

#[derive(Default)]
struct Sums {
    records: HashMap<([Id; 3], SizeBucket, AgeBucket, Estimator, Trust), StoredAllocation>,
    exact: BTreeMap<([Id; 2], SizeBucket), StoredExact>,
}

impl ProfileStep {
    pub(super) fn add(&mut self, profile: Profile, kind: ProfileKind, level: Level) {
        match kind.row().merge {
            MergeRule::Sum => self.time_ns = level.start_of(profile.time_ns),
            MergeRule::Latest if profile.time_ns < self.time_ns => return,
            MergeRule::Latest if profile.time_ns == self.time_ns => {}
            MergeRule::Latest => *self = Self { time_ns: profile.time_ns, ..Self::default() },
        }
        if level == Level::Minute {
            self.by_thread.add_without_code(profile.records.iter().copied(), &profile.exact);
        }
        if level == Level::Slice {
            self.unmerged.records.extend(profile.records);
            self.unmerged.exact.extend(profile.exact);
        } else {
            self.by_stack.add_without_threads(&profile);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.unmerged.records.len() + self.by_stack.len() + self.by_thread.len()
    }

    /// Ends the step, and returns a function that encodes any one of its cuts.
    pub(super) fn finish(self, level: Level) -> impl Fn(Cut) -> Vec<u8> {
        let Self { time_ns, unmerged, by_stack, by_thread } = self;
        let mut whole = if level == Level::Slice {
            Profile { time_ns, ..unmerged }
        } else {
            by_stack.finish(time_ns)
        };
        let mut by_thread = by_thread.finish(time_ns);
        [&mut whole, &mut by_thread].into_iter().for_each(Profile::sort);
        move |cut| match cut {
            Cut::Whole => encode_profile(&whole, level),
            Cut::Threads => encode_profile(&by_thread, level),
            Cut::Thinned => encode_profile(&thinned(&whole, THINNED[level as usize]), level),
            Cut::Totals => encode_totals(&totals(&whole, level), level),
        }
    }
}

/// Makes the totals cut. Each record is first rounded as the whole cut will round it. Otherwise a
/// query would get slightly different totals from the two cuts.
fn totals(whole: &Profile, level: Level) -> Profile {
    let stored =
        |record: &StoredAllocation| StoredAllocation { thread: DROPPED, ..record.rounded(level) };
    let mut sums = Sums::default();
    sums.add_without_code(whole.records.iter().map(stored), &whole.exact);
    let mut totals = sums.finish(whole.time_ns);
    totals.sort();
    totals
}

/// Makes the thinned cut. Each record is kept with a probability that follows its share of the
/// total, and its weights are divided by that probability. A sum over any set of stacks is then
/// right on average, and its variance includes the error that thinning added.
fn thinned(whole: &Profile, wanted: f64) -> Profile {
    let total = |weight: fn(&StoredAllocation) -> f64| {
        whole.records.iter().map(weight).sum::<f64>().max(f64::MIN_POSITIVE)
    };
    let (objects, bytes) = (total(|record| record.objects.sum), total(|record| record.bytes.sum));
    // This is systematic sampling: draws are evenly spaced from one random start. The start is a
    // hash of the data, so the same records always give the same block, on any server.
    let seed = xxh3_64(&(bytes.to_bits() ^ whole.time_ns as u64).to_le_bytes());
    let mut due = seed as f64 / u64::MAX as f64;
    let draw = |record: &StoredAllocation| {
        let chance = (wanted * (record.objects.sum / objects + record.bytes.sum / bytes)).min(1.0);
        due += chance;
        if due < 1.0 || chance == 0.0 {
            return None;
        }
        due -= 1.0;
        let weigh = |Estimate { sum, variance, next_weight }| Estimate {
            sum: sum / chance,
            variance: variance / chance + (sum / chance).powi(2) * (1.0 - chance),
            next_weight: next_weight / chance,
        };
        let (objects, bytes) = (weigh(record.objects), weigh(record.bytes));
        let samples = (record.samples as f64 / chance).round() as u64;
        Some(StoredAllocation { thread: DROPPED, samples, objects, bytes, ..*record })
    };
    let records = whole.records.iter().filter_map(draw).collect();
    Profile { time_ns: whole.time_ns, records, exact: Vec::new() }
}

impl Sums {
    fn add(&mut self, record: StoredAllocation) {
        let StoredAllocation { stack, class, thread, size, age, estimator, trust, .. } = record;
        let merge = |sum: &mut StoredAllocation| {
            sum.samples = sum.samples.saturating_add(record.samples);
            sum.objects.merge(&record.objects);
            sum.bytes.merge(&record.bytes);
        };
        let key = ([stack, class, thread], size, age, estimator, trust);
        self.records.entry(key).and_modify(merge).or_insert(record);
    }

    fn add_exact(&mut self, count: StoredExact) {
        let merge = |sum: &mut StoredExact| {
            sum.objects = sum.objects.saturating_add(count.objects);
            sum.bytes = sum.bytes.saturating_add(count.bytes);
        };
        let key = ([count.site, count.class], count.size);
        self.exact.entry(key).and_modify(merge).or_insert(count);
    }

    fn add_without_code(
        &mut self,
        records: impl Iterator<Item = StoredAllocation>,
        exact: &[StoredExact],
    ) {
        let [stack, class, site] = [DROPPED; 3];
        records.for_each(|record| self.add(StoredAllocation { stack, class, ..record }));
        exact.iter().for_each(|count| self.add_exact(StoredExact { site, class, ..*count }));
    }

    fn add_without_threads(&mut self, Profile { records, exact, .. }: &Profile) {
        records.iter().for_each(|record| self.add(StoredAllocation { thread: DROPPED, ..*record }));
        exact.iter().for_each(|count| self.add_exact(*count));
    }

    fn len(&self) -> usize {
        self.records.len() + self.exact.len()
    }

    fn finish(self, time_ns: i64) -> Profile {
        let (records, exact) =
            (self.records.into_values().collect(), self.exact.into_values().collect());
        Profile { time_ns, records, exact }
    }
}
