//! What each row held at a few of one instance's views, spread over the range.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use heapgauge_model::{AgeBucket, Estimate, Name, ProfileKind, SLICE_NS};

use crate::query::allocations::RowChooser;
use crate::query::blame::Blame;
use crate::query::grouping::Key;
use crate::query::records::ProfileReader;
use crate::query::scan::{Instance, Scan};
use crate::query::time::round_up;
use crate::query::{GroupBy, Result};
use crate::store::{Granularity, Id, Level, Profile, StoredAllocation};

/// The range is cut into about this many steps, and only the latest view in each is read.
const STEPS: i64 = 16;

#[derive(Default)]
pub(in crate::query) struct History {
    /// The slices of the views, earliest first.
    pub times_ns: Vec<i64>,
    pub total: Holding,
    pub rows: HashMap<Key, Holding>,
    /// The blocks of the latest view, for an answer that needs more of it than its bytes.
    pub latest: Vec<Profile>,
}

#[derive(Clone, Default)]
pub(in crate::query) struct Holding {
    /// The row's key as text, if that need not be looked up.
    pub name: Option<Name>,
    /// Its bytes at each view.
    pub bytes: Vec<Estimate>,
    /// Its bytes at the latest view, by age.
    pub ages: BTreeMap<AgeBucket, f64>,
    /// Its bytes at the latest view by class, and for a row of code, by line.
    pub classes: BTreeMap<Id, f64>,
    lines: Vec<(Arc<Blame>, f64)>,
}

impl History {
    pub(in crate::query) async fn read(
        scan: &mut Scan<'_>,
        instance: &Instance,
        (kind, group_by): (ProfileKind, &GroupBy),
        granularity: Granularity,
    ) -> Result<Self> {
        let Instance { row, range, .. } = instance;
        let length_ns = row.last_seen_ns.min(range.end) - row.first_seen_ns.max(range.start);
        let step_ns = (length_ns / STEPS).max(SLICE_NS);
        let level = Level::coarsest(|ns| ns <= step_ns).min(granularity.level);
        let (granularity, step_ns) =
            (Granularity { level, ..granularity }, round_up(step_ns, level.ns()));
        let mut reader = ProfileReader::open_at(scan, instance, kind, granularity, step_ns).await?;
        let (times_ns, mut row_chooser) = (reader.times_ns(), RowChooser::new(group_by));
        let empty =
            Holding { bytes: vec![Estimate::default(); times_ns.len()], ..Holding::default() };
        let (mut total, mut rows) = (empty.clone(), HashMap::<Key, Holding>::default());
        let mut latest = Vec::new();
        while let Some((time, profile)) = reader.next(scan).await? {
            let view = times_ns.partition_point(|time_ns| *time_ns < time.start);
            row_chooser.learn_stacks(&mut scan.snapshot, instance, &profile).await?;
            for record in &profile.records {
                total.add(view, record, None);
                let Some((key, name)) = row_chooser.of(record) else { continue };
                let new = || Holding { name: name.cloned(), ..empty.clone() };
                rows.entry(key).or_insert_with(new).add(view, record, row_chooser.blame(record));
            }
            if view + 1 == times_ns.len() {
                latest.push(profile);
            }
        }
        Ok(Self { times_ns, total, rows, latest })
    }
}

impl Holding {
    fn add(&mut self, view: usize, record: &StoredAllocation, blame: Option<&Arc<Blame>>) {
        self.bytes[view].merge(&record.bytes);
        if view + 1 < self.bytes.len() {
            return;
        }
        let bytes = record.bytes.sum;
        *self.ages.entry(record.age).or_default() += bytes;
        *self.classes.entry(record.class).or_default() += bytes;
        let Some(blame) = blame else { return };
        match self.lines.iter_mut().find(|(known, _)| known == blame) {
            Some((_, sum)) => *sum += bytes,
            None => self.lines.push((blame.clone(), bytes)),
        }
    }

    /// The line of code that holds the most bytes at the latest view.
    pub(in crate::query) fn main_line(&self) -> Option<&Arc<Blame>> {
        self.lines.iter().max_by(|(_, a), (_, b)| a.total_cmp(b)).map(|(blame, _)| blame)
    }

    pub(in crate::query) fn main_class(&self) -> Option<Id> {
        self.classes.iter().max_by(|(_, a), (_, b)| a.total_cmp(b)).map(|(class, _)| *class)
    }

    pub(in crate::query) fn latest(&self) -> Estimate {
        self.bytes.last().copied().unwrap_or_default()
    }

    /// An upper bound on the age of the row's oldest object.
    pub(in crate::query) fn oldest_ns(&self) -> Option<u64> {
        self.ages.keys().next_back()?.max_ns()
    }

    /// The change in the row's bytes, if they rose as a leak's do.
    pub(in crate::query) fn leak(&self, times_ns: &[i64]) -> Option<super::Change> {
        let change = super::Courses::from(super::Course::new(times_ns, self)).change();
        change.filter(|change| change.leaking > 0)
    }
}
