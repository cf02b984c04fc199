//! The values of gauges and counters.

mod combined;

use std::collections::BTreeMap;

use heapgauge_model::ReadingKind;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(super) use self::combined::{CombinedReadings, InstanceReadings, LAG_NS, presence};
use super::coverage::Coverage;
use super::observed::Observed;
use super::readings::ReadingReader;
use super::scan::Scan;
use super::summary::{Warning, Window, keep_first};
use super::{Filter, GroupBy, Result};
use crate::store::{Level, Store};

/// Gauges and counters, by name.
#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Counters {
    #[serde(flatten)]
    pub window: Window,
    pub counters: Vec<CounterRow>,
    /// How many rows `limit` left out.
    pub omitted_rows: usize,
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct CounterRow {
    #[serde(flatten)]
    pub series: SeriesKey,
    #[serde(flatten)]
    pub values: Values,
}

/// Tells one gauge or counter from the others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, ToSchema)]
pub struct SeriesKey {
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
#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Values {
    /// How many readings there were.
    pub readings: u64,
    /// The first value in the range of each instance that was there at its end, as their mean. This
    /// and the next four are null if there was none.
    pub first: Option<f64>,
    /// The same for their last values.
    pub last: Option<f64>,
    /// Of any instance.
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// The mean of the instances' means, each for as long as it was there.
    pub mean: Option<f64>,
    /// How much a counter rose, added up over the instances. Null for a gauge.
    pub increase: Option<f64>,
    /// That increase for one instance, over the time observed of those that have the counter.
    pub per_second: Option<f64>,
}

pub(crate) async fn summarize(
    store: &Store,
    filter: &Filter,
    name: Option<&str>,
    group_by: Option<&GroupBy>,
    limit: usize,
) -> Result<Counters> {
    let mut scan = Scan::of_blocks(store, filter, 1).await?;
    let mut coverage = Coverage::new(Vec::new());
    let mut sums = BTreeMap::<SeriesKey, (CombinedReadings, Observed)>::new();
    while let Some(instance) = scan.next().await? {
        let group = group_by.and_then(|group_by| group_by.group_of(&instance));
        let mut observed = Observed::default();
        coverage.add(&mut scan, &instance, None, |span| observed.add(span)).await?;
        let reader = ReadingReader::open(&mut scan, &instance, name, group).await?;
        let mut own = vec![InstanceReadings::default(); reader.tracks.len()];
        reader.for_each(&mut scan, Level::Hour, |place, reading| own[place].add(reading)).await?;
        // A series that was read before the range gets a row even if it has no reading inside the
        // range, since sources need not repeat a value that has not changed.
        for (track, own) in reader
            .tracks
            .iter()
            .zip(own)
            .filter(|(track, own)| own.last().or(track.before).is_some())
        {
            let (combined, all_observed) = sums.entry(track.key.clone()).or_default();
            combined.add_whole(&instance, track, own);
            all_observed.merge(&observed);
        }
    }
    let row = |(series, (sums, observed)): (SeriesKey, (CombinedReadings, Observed))| CounterRow {
        values: sums.finish(series.is_counter(), observed.seconds()),
        series,
    };
    let mut counters = sums.into_iter().map(row).collect();
    Ok(Counters {
        window: scan.window(),
        omitted_rows: keep_first(&mut counters, limit),
        counters,
        warnings: coverage.doubts().collect(),
    })
}
