//! What is still held: live objects or native blocks, with their ages and how they have changed.

mod course;
mod history;
mod suspects;

use heapgauge_model::human::Lapse;
use heapgauge_model::{ProfileKind, SLICE_NS};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::course::{Ages, Change};
use self::course::{Course, Courses};
pub(super) use self::history::{History, Holding};
pub use self::suspects::Suspect;
pub(super) use self::suspects::Suspects;
use super::allocations::{AllocationRow, AllocationSummaryBuilder};
use super::coverage::Coverage;
use super::grouping::{Groups, Merge};
use super::records::ProfileReader;
use super::scan::{Instance, Scan};
use super::summary::{Warning, WarningCode, keep_first};
use super::{Filter, GroupBy, Measure, Result, Subject, Summary, Time};
use crate::store::{Level, Store};

/// A view that is older than this at the end of the range gets a warning.
const STALE_NS: i64 = 300_000_000_000;

/// What was held at the latest full view in the range, most bytes first.
#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Live {
    #[serde(flatten)]
    pub summary: Summary<LiveRow>,
    /// The start of the slice of the latest view; of several instances, the oldest such. Null if
    /// there is none, and then the total's zeros say nothing.
    pub as_of: Option<Time>,
    /// The same for the early view that `change` counts from. Null if there is only one view.
    pub since: Option<Time>,
    /// How many instances had a view.
    pub instances: u64,
    /// The methods that made the estimates.
    pub estimators: Vec<String>,
    /// The origins of the old objects that the JVM itself picked out, the likeliest leak first.
    pub suspects: Vec<Suspect>,
    pub suspects_as_of: Option<Time>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct LiveRow {
    #[serde(flatten)]
    pub held: AllocationRow,
    pub age: Option<Ages>,
    /// From `since` to `as_of`.
    pub change: Option<Change>,
}

/// `growth` ranks by the low end of `change`, so that chance does not put a large row first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LiveOrder {
    #[default]
    Bytes,
    Objects,
    Growth,
}

pub(crate) async fn query(
    store: &Store,
    filter: &Filter,
    (kind, group_by): (ProfileKind, &GroupBy),
    order: LiveOrder,
    limit: usize,
) -> Result<Live> {
    let (mut scan, subject) =
        (Scan::of_blocks(store, filter, SLICE_NS).await?, Subject::Profile(kind));
    scan.require(subject, group_by.granularity(subject))?;
    if *group_by != GroupBy::Instance {
        scan.leave_out_replaced().await?;
    }
    let (mut coverage, mut builder) =
        (Coverage::new(subject.kinds()), AllocationSummaryBuilder::new(kind, group_by));
    let (mut views, mut suspects) = (Views::default(), Suspects::default());
    while let Some(instance) = scan.next().await? {
        let mut is_recorded = false;
        let group = group_by.group_of(&instance);
        coverage.add(&mut scan, &instance, group, |_| is_recorded = true).await?;
        if is_recorded {
            let granularity = scan.granularity;
            let history =
                History::read(&mut scan, &instance, (kind, group_by), granularity).await?;
            builder.add_blocks(&mut scan.snapshot, &instance, &history.latest).await?;
            views.add(&mut scan, &instance, (kind, group_by), &history).await?;
        }
        if kind == ProfileKind::Live {
            suspects.add(&mut scan, &instance).await?;
        }
    }

    let rank_by = if order == LiveOrder::Objects { Measure::Objects } else { Measure::Bytes };
    let wanted = if order == LiveOrder::Growth { usize::MAX } else { limit };
    let held = builder.finish(&mut scan, (&coverage, false), rank_by, wanted).await?;
    let Summary { window, observed_ns, total, rows, omitted_rows, mut warnings } = held.summary;
    warnings.extend(views.warning());
    let courses = views.rows.into_rows(&mut scan.snapshot).await?;
    let row = |held: AllocationRow, courses: Option<&Courses>| LiveRow {
        held,
        age: courses.and_then(Courses::ages),
        change: courses.and_then(Courses::change),
    };
    let with_course = |held: AllocationRow| {
        let own = courses.get(&held.key).map(|own| &own.sums);
        row(held, own)
    };
    let mut rows: Vec<_> = rows.into_iter().map(with_course).collect();
    if order == LiveOrder::Growth {
        let least = |row: &LiveRow| row.change.map_or(f64::MIN, |change| change.low);
        rows.sort_by(|a, b| least(b).total_cmp(&least(a)));
    }
    let omitted_rows = omitted_rows + keep_first(&mut rows, limit);
    let total = row(total, Some(&views.total));
    Ok(Live {
        summary: Summary { window, observed_ns, total, rows, omitted_rows, warnings },
        as_of: views.as_of_ns.map(Time),
        since: views.since_ns.map(Time),
        instances: views.instances,
        estimators: held.estimators,
        suspects_as_of: suspects.as_of_ns.map(Time),
        suspects: suspects.finish(&mut scan, limit).await?,
    })
}

/// What the instances' views of the heap say beyond the amounts held: each row's ages and growth,
/// and how old the views are.
#[derive(Default)]
struct Views {
    rows: Groups<Courses>,
    total: Courses,
    instances: u64,
    as_of_ns: Option<i64>,
    since_ns: Option<i64>,
    /// The most by which an instance's latest view is older than the end of its data.
    most_stale_ns: i64,
    /// How many instances recorded held memory but had no view in the range. `earlier_view_ns` is
    /// the latest view that any of them had before it.
    without_view: u64,
    earlier_view_ns: Option<i64>,
}

impl Views {
    async fn add(
        &mut self,
        scan: &mut Scan<'_>,
        instance: &Instance,
        (kind, group_by): (ProfileKind, &GroupBy),
        history: &History,
    ) -> Result<()> {
        let (Some(&first_ns), Some(&last_ns)) = (history.times_ns.first(), history.times_ns.last())
        else {
            self.without_view += 1;
            let earlier_ns = view_before(scan, instance, kind).await?;
            self.earlier_view_ns = self.earlier_view_ns.max(earlier_ns);
            return Ok(());
        };
        self.instances += 1;
        let earliest = |own: Option<i64>, ns: i64| Some(own.map_or(ns, |own| own.min(ns)));
        self.as_of_ns = earliest(self.as_of_ns, last_ns);
        if first_ns < last_ns {
            self.since_ns = earliest(self.since_ns, first_ns);
        }
        let end_ns = instance.row.last_seen_ns.min(instance.range.end);
        self.most_stale_ns = self.most_stale_ns.max(end_ns - last_ns);

        let courses = |holding| Courses::from(Course::new(&history.times_ns, holding));
        self.total.merge(&courses(&history.total));
        if let Some(group) = group_by.group_of(instance) {
            self.rows.by_group(instance, group).merge(&courses(&history.total));
        }
        for (key, holding) in &history.rows {
            self.rows.by_key(instance, (*key, holding.name.as_ref())).merge(&courses(holding));
        }
        Ok(())
    }

    fn warning(&self) -> Option<Warning> {
        let what = match (self.without_view, self.instances) {
            (0, _) if self.most_stale_ns < STALE_NS => return None,
            (0, _) => format!(
                "The latest full view of the heap is {} older than the end of this range.",
                Lapse(self.most_stale_ns as f64)
            ),
            (_, 0) => {
                "There is no full view of the heap in this range, so what it holds is unknown."
                    .into()
            }
            (without, with) => format!(
                "{without} of {} instances have no full view of the heap in this range, and are left out.",
                without + with
            ),
        };
        let earlier = self
            .earlier_view_ns
            .map_or(String::new(), |ns| format!(" The last was at {}.", Time(ns)));
        Some(WarningCode::NoFullView.saying(format!(
            "{what}{earlier} Only a collection of the old generation tells live objects from garbage. \
             `jcmd PID GC.run` brings one about, at the cost of a pause."
        )))
    }
}

/// The time of an instance's latest view before its range.
async fn view_before(
    scan: &mut Scan<'_>,
    instance: &Instance,
    kind: ProfileKind,
) -> Result<Option<i64>> {
    let before = Instance { range: 0..instance.range.start, ..instance.clone() };
    let times_ns = ProfileReader::view_times(scan, &before, kind, Level::Hour, i64::MAX).await?;
    Ok(times_ns.into_values().max())
}
