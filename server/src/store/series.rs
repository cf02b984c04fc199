//! Gauges and counters.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use heapgauge_model::Reading;
use sqlx::AssertSqlSafe;
use xxhash_rust::xxh3::xxh3_64;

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
    /// The last value before the range that was asked for.
    pub before: Option<f64>,
}

pub(super) async fn insert(
    tx: &mut Transaction,
    service_id: Id,
    instance_id: Id,
    readings: &[Reading],
) -> Result<()> {
    let mut series = BTreeMap::new();
    let mut rows = Vec::with_capacity(readings.len());
    for reading in readings {
        let pairs =
            reading.attributes.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        let (name, kind) = (reading.name.as_str(), reading.kind.as_str());
        let attributes = Labels(pairs.collect()).to_json();
        let id = xxh3_64(format!("{instance_id}\0{name}\0{kind}\0{attributes}").as_bytes()) as Id;
        series.insert(id, (name, kind, attributes));
        rows.push(values![service_id, id, reading.time_ns, reading.value]);
    }

    let series = series.iter().map(|(id, (name, kind, attributes))| {
        values![service_id, instance_id, *id, *name, *kind, &**attributes]
    });
    let insert = "INSERT INTO series (service_id, instance_id, series_id, name, kind, attributes)";
    if tx.insert(insert, &series.collect::<Vec<_>>()).await? > 0 {
        let count = "SELECT count(*) FROM series WHERE service_id = $1 AND instance_id = $2";
        let (count,): (i64,) = tx.fetch_one(count, &values![service_id, instance_id]).await?;
        if count > MOST_SERIES {
            return Err(StoreError::Refused(format!(
                "the instance would have {count} gauge and counter series; the limit is {MOST_SERIES}"
            )));
        }
    }
    tx.insert("INSERT INTO readings (service_id, series_id, time_ns, value)", &rows).await.map(drop)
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
        range: &Range<i64>,
    ) -> Result<Vec<SeriesRow>> {
        let select = "SELECT series_id, name, kind, attributes,
                          (SELECT value FROM readings r
                           WHERE r.service_id = s.service_id AND r.series_id = s.series_id
                           AND time_ns < $4 ORDER BY time_ns DESC LIMIT 1) AS before
                      FROM series s
                      WHERE service_id = $1 AND instance_id = $2 AND name = coalesce($3, name)";
        let values = values![instance.service_id, instance.instance_id, name, range.start];
        self.tx.fetch_all(select, &values).await
    }

    /// Visits the id, time and value of the readings of those series, each series in order of time.
    pub(crate) async fn for_each_reading(
        &mut self,
        instance: &InstanceRow,
        name: Option<&str>,
        range: &Range<i64>,
        mut visit: impl FnMut(Id, i64, f64),
    ) -> Result<()> {
        // Each form stops its database from scanning the readings of the whole service first.
        let readings = self.tx.either(
            "readings r WHERE r.service_id = s.service_id AND r.series_id = s.series_id
             AND time_ns >= $4 AND time_ns < $5 AND",
            "LATERAL (SELECT * FROM readings WHERE service_id = $1 AND series_id = s.series_id
                      AND time_ns >= $4 AND time_ns < $5 OFFSET 0) r WHERE",
        );
        let select = AssertSqlSafe(format!(
            "SELECT s.series_id, time_ns, value FROM series s CROSS JOIN {readings}
             s.service_id = $1 AND instance_id = $2 AND name = coalesce($3, name)
             ORDER BY s.series_id, time_ns"
        ));
        let values =
            values![instance.service_id, instance.instance_id, name, range.start, range.end];
        let row = |(id, time_ns, value)| {
            visit(id, time_ns, value);
            Ok(ControlFlow::Continue(()))
        };
        self.tx.for_each(select, &values, row).await
    }
}
