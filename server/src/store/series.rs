//! The list of each instance's gauges and counters, with the latest value of each.

use std::collections::BTreeMap;

use heapgauge_model::Reading;
use xxhash_rust::xxh3::xxh3_64;

use super::block::{Point, StoredReading};
use super::instances::Labels;
use super::transaction::{Transaction, values};
use super::{Id, InstanceRow, Result, Snapshot, StoreError};

/// The most combinations of name and attributes on one instance.
const MOST_SERIES: i64 = 10_000;

/// One gauge or counter of one instance.
#[derive(Debug, sqlx::FromRow)]
pub(crate) struct SeriesRow {
    pub series_id: Id,
    pub name: String,
    pub kind: String,
    #[sqlx(try_from = "String")]
    pub attributes: Labels,
    /// The time of the series' first reading. The reading itself may have expired.
    pub first_ns: i64,
    pub last_ns: i64,
    pub last_value: f64,
}

pub(super) fn id(instance_id: Id, reading: &Reading) -> Id {
    let (name, kind) = (reading.name.as_str(), reading.kind.as_str());
    xxh3_64(format!("{instance_id}\0{name}\0{kind}\0{}", attributes(reading)).as_bytes()) as Id
}

fn attributes(reading: &Reading) -> String {
    let pairs =
        reading.attributes.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    Labels(pairs.collect()).to_json()
}

pub(super) fn stored(instance_id: Id, reading: &Reading) -> StoredReading {
    let point = Point { time_ns: reading.time_ns, value: reading.value };
    StoredReading::single(id(instance_id, reading), point)
}

/// Adds a row for each series that is new, and updates the first time and the last reading of the
/// others.
pub(super) async fn merge(
    tx: &mut Transaction,
    [service_id, instance_id]: [Id; 2],
    readings: &[Reading],
) -> Result<()> {
    let mut series = BTreeMap::new();
    for reading in readings {
        let new = || (attributes(reading), reading.time_ns, reading);
        let (_, first_ns, last) = series.entry(id(instance_id, reading)).or_insert_with(new);
        *first_ns = reading.time_ns.min(*first_ns);
        *last = if reading.time_ns > last.time_ns { reading } else { *last };
    }
    let rows = series.iter().map(|(id, (attributes, first_ns, last))| {
        let (name, kind) = (last.name.as_str(), last.kind.as_str());
        values![
            service_id,
            instance_id,
            id,
            name,
            kind,
            attributes,
            first_ns,
            last.time_ns,
            last.value
        ]
    });
    let insert = "INSERT INTO series (service_id, instance_id, series_id, name, kind, attributes,
                  first_ns, last_ns, last_value)";
    let update = "(service_id, instance_id, series_id) DO UPDATE SET
        first_ns = CASE WHEN excluded.first_ns < series.first_ns THEN excluded.first_ns ELSE series.first_ns END,
        last_ns = CASE WHEN excluded.last_ns > series.last_ns THEN excluded.last_ns ELSE series.last_ns END,
        last_value = CASE WHEN excluded.last_ns > series.last_ns THEN excluded.last_value ELSE series.last_value END";
    if tx.upsert(insert, &rows.collect::<Vec<_>>(), update).await? > 0 {
        let count = "SELECT count(*) FROM series WHERE service_id = $1 AND instance_id = $2";
        let (count,): (i64,) = tx.fetch_one(count, &values![service_id, instance_id]).await?;
        if count > MOST_SERIES {
            return Err(StoreError::Refused(format!(
                "the instance would have {count} gauge and counter series; the limit is {MOST_SERIES}"
            )));
        }
    }
    Ok(())
}

pub(super) async fn ids(
    tx: &mut Transaction,
    [service_id, instance_id]: [Id; 2],
) -> Result<Vec<Id>> {
    let select = "SELECT series_id FROM series WHERE service_id = $1 AND instance_id = $2";
    let rows = tx.fetch_all(select, &values![service_id, instance_id]).await?;
    Ok(rows.into_iter().map(|(id,)| id).collect())
}

impl Snapshot {
    /// Whether any instance of any service has a gauge or counter of this name.
    pub(crate) async fn has_series(&mut self, name: &str) -> Result<bool> {
        let select = "SELECT EXISTS (SELECT 1 FROM series WHERE name = $1)";
        Ok(self.tx.fetch_one::<(bool,)>(select, &values![name]).await?.0)
    }

    /// An instance's series, or those of one name.
    pub(crate) async fn series(
        &mut self,
        instance: &InstanceRow,
        name: Option<&str>,
    ) -> Result<Vec<SeriesRow>> {
        let select = "SELECT series_id, name, kind, attributes, first_ns, last_ns, last_value
                      FROM series WHERE service_id = $1 AND instance_id = $2 AND name = coalesce($3, name)";
        self.tx.fetch_all(select, &values![instance.service_id, instance.instance_id, name]).await
    }
}
