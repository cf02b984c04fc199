//! The tables `events` and `readings`, which exist for people who write their own SQL. Their rows
//! expire with the slices. Queries never read them, because the same data is in blocks.

use heapgauge_model::{Family, Name, Records, TimedKind};

use super::hours::Hour;
use super::transaction::{Transaction, values};
use super::{Id, Result, series};

pub(super) async fn insert(
    tx: &mut Transaction,
    [service_id, instance_id]: [Id; 2],
    records: &Records,
    first_event_id: Id,
) -> Result<()> {
    let insert = "INSERT INTO events (service_id, instance_id, kind, start_ns, event_id,
                  duration_ns, name, cause, thread, cycle_id, time_to_safepoint_ns,
                  before_bytes, after_bytes)";
    let events = records.timed.iter().filter(|event| event.kind.family() == Family::Runtime);
    let rows = events.zip(0..).map(|(event, index)| {
        values![
            service_id,
            instance_id,
            event.kind.as_str(),
            event.start_ns,
            first_event_id.wrapping_add(index),
            event.duration_ns,
            event.name.as_str(),
            event.cause.as_ref().map(Name::as_str),
            event.thread.as_ref().map(Name::as_str),
            event.cycle_id,
            event.time_to_safepoint_ns,
            event.memory.map(|memory| memory.before_bytes),
            event.memory.map(|memory| memory.after_bytes),
        ]
    });
    let rows: Vec<_> = rows.collect();
    tx.insert(insert, &rows).await?;

    let rows = records.readings.iter().map(|reading| {
        values![service_id, series::id(instance_id, reading), reading.time_ns, reading.value]
    });
    let insert = "INSERT INTO readings (service_id, series_id, time_ns, value)";
    tx.insert(insert, &rows.collect::<Vec<_>>()).await.map(drop)
}

pub(super) async fn delete(tx: &mut Transaction, hour: &Hour) -> Result<()> {
    let (Hour { service_id, instance_id, .. }, range) = (*hour, hour.range());
    // The kind, or the series, comes before the time in these tables' keys. Deleting one at a time
    // lets the database seek to the hour, instead of reading all the other rows.
    let delete = "DELETE FROM events WHERE service_id = $1 AND instance_id = $2 AND kind = $3
                  AND start_ns >= $4 AND start_ns < $5";
    for kind in TimedKind::of(Family::Runtime).map(TimedKind::as_str).collect::<Vec<_>>() {
        tx.execute(delete, &values![service_id, instance_id, kind, range.start, range.end]).await?;
    }
    let delete = "DELETE FROM readings WHERE service_id = $1 AND series_id = $2
                  AND time_ns >= $3 AND time_ns < $4";
    for series_id in series::ids(tx, [service_id, instance_id]).await? {
        tx.execute(delete, &values![service_id, series_id, range.start, range.end]).await?;
    }
    Ok(())
}
