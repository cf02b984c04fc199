//! The values of gauges and counters.

use std::collections::BTreeMap;

use foldhash::HashMap;
use heapgauge_model::ReadingKind;
use serde::Serialize;
use utoipa::ToSchema;

use super::coverage::Coverage;
use super::observed::{Observed, Seconds};
use super::scan::{Instance, Scan};
use super::summary::{Warning, Window, keep_first};
use super::{Filter, GroupBy, Result};
use crate::observing::Observing;
use crate::store::{SeriesRow, Store};

/// Gauges and counters, by name.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Counters {
    #[serde(flatten)]
    pub window: Window,
    pub counters: Vec<CounterRow>,
    /// How many rows `limit` left out.
    pub omitted_rows: usize,
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct CounterRow {
    #[serde(flatten)]
    pub series: SeriesKey,
    #[serde(flatten)]
    pub values: Values,
}

/// Tells one gauge or counter from the others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, ToSchema)]
pub(crate) struct SeriesKey {
    pub name: String,
    /// `gauge` or `counter`.
    pub kind: String,
    pub attributes: BTreeMap<String, String>,
    /// The group of instances, under `group_by`.
    pub group: Option<String>,
}

impl SeriesKey {
    pub(super) fn is_counter(&self) -> bool {
        self.kind == ReadingKind::Counter.as_str()
    }
}

/// What the readings of a gauge or counter come to.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Values {
    /// How many readings there were.
    pub readings: u64,
    /// The latest reading. This and the next three are null if there was none.
    pub last: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub mean: Option<f64>,
    /// How much a counter rose, added up over the instances. Null for a gauge.
    pub increase: Option<f64>,
    /// That increase for one instance, over the time observed of those that have the counter.
    pub per_second: Option<f64>,
}

/// One reading, with its rise since the one before in its series.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub time_ns: i64,
    pub value: f64,
    pub increase: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ReadingSums {
    count: u64,
    last: Option<(i64, f64)>,
    min: Option<f64>,
    max: Option<f64>,
    sum: f64,
    increase: f64,
}

impl ReadingSums {
    pub(super) fn add(&mut self, Point { time_ns, value, increase }: Point) {
        self.count += 1;
        self.last = self.last.filter(|(latest, _)| *latest > time_ns).or(Some((time_ns, value)));
        self.min = Some(self.min.map_or(value, |min| min.min(value)));
        self.max = Some(self.max.map_or(value, |max| max.max(value)));
        self.sum += value;
        self.increase += increase;
    }

    pub(super) fn finish(&self, is_counter: bool, seconds: Seconds) -> Values {
        let increase = is_counter.then_some(self.increase);
        Values {
            readings: self.count,
            last: self.last.map(|(_, value)| value),
            min: self.min,
            max: self.max,
            mean: (self.count > 0).then(|| self.sum / self.count as f64),
            increase,
            per_second: increase.and_then(|increase| seconds.per_second(increase)),
        }
    }
}

pub(crate) async fn summarize(
    store: &Store,
    filter: &Filter,
    name: Option<&str>,
    group_by: Option<&GroupBy>,
    limit: usize,
) -> Result<Counters> {
    let mut scan = Scan::open(store, filter, 1).await?;
    let mut coverage = Coverage::new([Observing::Anything]);
    let mut observed = HashMap::<SeriesKey, Observed>::default();
    let mut sums = BTreeMap::<SeriesKey, ReadingSums>::new();
    while let Some(instance) = scan.next().await? {
        let group = group_by.and_then(|group_by| group_by.group_of(&instance));
        let mut own = Observed::default();
        coverage.add(&mut scan, &instance, None, |span| own.add(span)).await?;
        for key in fold(&mut scan, &instance, name, group, &mut sums, ReadingSums::add).await? {
            observed.entry(key).or_default().merge(&own);
        }
    }
    let row = |(series, sums): (SeriesKey, ReadingSums)| {
        let seconds = observed.get(&series).map(Observed::seconds).unwrap_or_default();
        CounterRow { values: sums.finish(series.is_counter(), seconds), series }
    };
    let mut counters = sums.into_iter().map(row).collect();
    Ok(Counters {
        window: scan.window(),
        omitted_rows: keep_first(&mut counters, limit),
        counters,
        warnings: coverage.doubts().collect(),
    })
}

/// Adds an instance's readings to the sums of their series, and lists the counters that it has.
///
/// A series that began before the range gets its entry even with no reading in it, since sources
/// need not repeat a counter that has not changed.
pub(super) async fn fold<Sums: Default>(
    scan: &mut Scan<'_>,
    instance: &Instance,
    name: Option<&str>,
    group: Option<&str>,
    sums: &mut BTreeMap<SeriesKey, Sums>,
    add: impl Fn(&mut Sums, Point),
) -> Result<Vec<SeriesKey>> {
    let mut own = HashMap::default();
    for series in scan.snapshot.series(&instance.row, name, &scan.range).await? {
        let SeriesRow { series_id, name, kind, attributes, before } = series;
        let key =
            SeriesKey { name, kind, attributes: attributes.0, group: group.map(str::to_owned) };
        let so_far = sums.remove(&key).or_else(|| before.map(|_| Sums::default()));
        own.insert(series_id, (key, before, so_far));
    }
    let reading = |id, time_ns, value: f64| {
        if let Some((_, before, sums)) = own.get_mut(&id) {
            let increase = before.replace(value).map_or(0.0, |before| (value - before).max(0.0));
            add(sums.get_or_insert_default(), Point { time_ns, value, increase });
        }
    };
    scan.snapshot.for_each_reading(&instance.row, name, &scan.range, reading).await?;
    let was_read = own.values().filter(|(key, latest, _)| key.is_counter() && latest.is_some());
    let counters = was_read.map(|(key, ..)| key.clone()).collect();
    sums.extend(own.into_values().filter_map(|(key, _, sums)| Some((key, sums?))));
    Ok(counters)
}
