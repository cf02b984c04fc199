//! Instances: what their batches say of them, and lists of them.

use std::collections::BTreeMap;
use std::ops::Range;

use heapgauge_model::{Batch, EndReason, Name, limits};

use super::longest::Longest;
use super::transaction::{Transaction, values};
use super::{Id, Level, LossRow, Result, Snapshot, StoreError, now_ns};

/// How many instances a scan holds in memory.
const PAGE: i64 = 256;

/// Pyroscope's label for the profiler that uploads an instance's recordings.
pub(crate) const UPLOADER_LABEL: &str = "pyroscope_spy";

/// A Pyroscope client uploads every ten seconds by default. After this long without an upload, it
/// is taken to have stopped.
const UPLOADER_GONE_NS: i64 = 60_000_000_000;

#[derive(Clone, Debug, sqlx::FromRow)]
pub(crate) struct InstanceRow {
    pub service_id: Id,
    pub instance_id: Id,
    pub name: String,
    pub source: String,
    #[sqlx(try_from = "String")]
    pub labels: Labels,
    pub started_ns: i64,
    /// While the instance has no data, this is a nanosecond after `last_seen_ns`, which makes its
    /// range empty.
    pub first_seen_ns: i64,
    pub last_seen_ns: i64,
    pub ended_ns: Option<i64>,
    pub end_reason: Option<String>,
    pub lost_batches: i64,
    pub dropped_events: i64,
    pub dropped_bytes: i64,
    pub(super) batches: i64,
    no_slices_ns: i64,
    no_minutes_ns: i64,
    #[sqlx(try_from = "String")]
    pub(super) longest: Longest,
}

impl InstanceRow {
    /// Shows an uploading instance that has gone quiet as detached. Pyroscope's clients never say
    /// that they are stopping, so otherwise every normal exit would be reported as a silent
    /// instance.
    fn detach_if_uploads_stopped(&mut self, now_ns: i64) {
        let is_uploading = self.source == "live" && self.labels.0.contains_key(UPLOADER_LABEL);
        if is_uploading && self.ended_ns.is_none() && self.last_seen_ns < now_ns - UPLOADER_GONE_NS
        {
            self.ended_ns = Some(self.last_seen_ns);
            self.end_reason = Some(EndReason::Detached.as_str().into());
        }
    }

    /// The time from which every hour of the instance still has this level. Before it, retention
    /// may have dropped the level.
    pub(crate) fn keeps_from(&self, level: Level) -> i64 {
        [self.no_slices_ns.max(self.no_minutes_ns), self.no_minutes_ns, 0][level as usize]
    }

    /// The finest level that every hour of the instance still has, from `time_ns` on.
    pub(crate) fn finest_from(&self, time_ns: i64) -> Level {
        match time_ns.max(self.first_seen_ns) {
            time_ns if time_ns < self.no_minutes_ns => Level::Hour,
            time_ns if time_ns < self.no_slices_ns => Level::Minute,
            _ => Level::Slice,
        }
    }
}

/// Names and values, stored as a JSON object.
#[derive(Clone, Debug)]
pub(crate) struct Labels(pub BTreeMap<String, String>);

impl TryFrom<String> for Labels {
    type Error = serde_json::Error;

    fn try_from(json: String) -> serde_json::Result<Self> {
        serde_json::from_str(&json).map(Self)
    }
}

impl Labels {
    pub(super) fn to_json(&self) -> String {
        serde_json::json!(self.0).to_string()
    }
}

pub(super) fn instance_id(name: &str) -> Id {
    Name::new(name).id() as Id
}

/// Merges what a batch says of its instance into what is stored. The order of batches does not matter.
///
/// This locks the instance's row until the transaction ends, so its batches commit in the order of
/// their numbers. Roll-ups rely on that: they would skip a lower number that committed after a
/// higher one.
pub(super) async fn merge(
    tx: &mut Transaction,
    service_id: Id,
    batch: &Batch,
    live: bool,
    losses: &[LossRow],
) -> Result<InstanceRow> {
    let instance = &batch.instance;
    let id = instance_id(&instance.id);
    let range = batch.records.time_range();
    // Until it has data, an instance has an empty range at its end or its start.
    let moment = instance.end.map_or(instance.started_ns, |end| end.time_ns);
    let (first_ns, last_ns) = range.unwrap_or((moment + 1, moment));
    let source = if live { "live" } else { "recording" };
    let lock = "INSERT INTO instances (service_id, instance_id, name, source, labels, started_ns,
                    first_seen_ns, last_seen_ns, lost_batches, dropped_events, dropped_bytes)
                VALUES ($1, $2, $3, $4, '{}', $5, $6, $7, 0, 0, 0)
                ON CONFLICT (service_id, instance_id) DO UPDATE SET name = excluded.name
                RETURNING *";
    let new =
        values![service_id, id, &*instance.id, source, instance.started_ns, first_ns, last_ns];
    let mut row: InstanceRow = tx.fetch_one(lock, &new).await?;

    for (name, value) in &instance.labels {
        row.labels.0.entry(name.clone()).or_insert_with(|| value.clone());
    }
    if row.labels.0.len() > limits::LABELS {
        let limit = limits::LABELS;
        return Err(StoreError::Refused(format!("the instance would have over {limit} labels")));
    }
    (row.first_seen_ns, row.last_seen_ns) = match range {
        None => (row.first_seen_ns, row.last_seen_ns),
        Some(range) if row.first_seen_ns > row.last_seen_ns => range,
        Some((first, last)) => (row.first_seen_ns.min(first), row.last_seen_ns.max(last)),
    };
    row.started_ns = row.started_ns.min(instance.started_ns);
    if let Some(end) = instance.end.filter(|end| Some(end.time_ns) > row.ended_ns) {
        (row.ended_ns, row.end_reason) = (Some(end.time_ns), Some(end.reason.as_str().into()));
    }
    let detached = row.end_reason.as_deref() == Some(EndReason::Detached.as_str());
    if detached && Some(row.last_seen_ns) > row.ended_ns {
        (row.ended_ns, row.end_reason) = (None, None);
    }
    row.batches += 1;
    batch
        .records
        .timed
        .iter()
        .for_each(|event| row.longest.add(event.kind, event.duration_ns as i64));
    for loss in losses {
        row.lost_batches += loss.batches;
        row.dropped_events = row.dropped_events.saturating_add(loss.events);
        row.dropped_bytes = row.dropped_bytes.saturating_add(loss.bytes);
    }

    let update = "UPDATE instances SET labels = $3, started_ns = $4, first_seen_ns = $5,
                      last_seen_ns = $6, ended_ns = $7, end_reason = $8, lost_batches = $9,
                      dropped_events = $10, dropped_bytes = $11, batches = $12, longest = $13
                  WHERE service_id = $1 AND instance_id = $2";
    let (labels, longest) = (row.labels.to_json(), row.longest.to_json());
    let merged = values![
        service_id,
        id,
        &*labels,
        row.started_ns,
        row.first_seen_ns,
        row.last_seen_ns,
        row.ended_ns,
        row.end_reason.as_deref(),
        row.lost_batches,
        row.dropped_events,
        row.dropped_bytes,
        row.batches,
        &*longest,
    ];
    tx.execute(update, &merged).await?;
    Ok(row)
}

impl Snapshot {
    /// The next page of a service's instances that were seen in a range. An empty page is the last.
    pub(crate) async fn instances(
        &mut self,
        service_id: Id,
        only: Option<&str>,
        range: &Range<i64>,
        after: Option<&InstanceRow>,
    ) -> Result<Vec<InstanceRow>> {
        let (last_seen_ns, id) =
            after.map_or((range.start - 1, Id::MAX), |row| (row.last_seen_ns, row.instance_id));
        let (select, fifth) = match only {
            Some(name) => (
                "SELECT * FROM instances WHERE service_id = $1 AND instance_id = $5
                 AND (last_seen_ns, instance_id) > ($2, $3) AND first_seen_ns < $4",
                instance_id(name),
            ),
            None => (
                // `batches >= 0` is always true. The index `instances_by_last_seen` is declared
                // with that condition, and a database uses such a partial index only for a
                // statement that repeats it.
                "SELECT * FROM instances WHERE service_id = $1 AND batches >= 0
                 AND (last_seen_ns, instance_id) > ($2, $3) AND first_seen_ns < $4
                 ORDER BY last_seen_ns, instance_id LIMIT $5",
                PAGE,
            ),
        };
        let values = values![service_id, last_seen_ns, id, range.end, fifth];
        let (mut rows, now_ns) =
            (self.tx.fetch_all::<InstanceRow>(select, &values).await?, now_ns());
        rows.iter_mut().for_each(|row| row.detach_if_uploads_stopped(now_ns));
        Ok(rows)
    }
}
