//! Finds a log's *twins*: other instances of the service that hold the same JVM. A twin is a
//! recording, a watched JVM, or a copy of the log that starts at another line. None of them shares
//! an id with the log, so they are recognised by having the same pauses.

use std::ops::Range;

use heapgauge_model::{Batch, Family, Kind, LogOrigin, Span, TimedKind, limits};
use rangemap::RangeSet;

use super::alignment::{Durations, Pause, Search};
use crate::store::{Granularity, Id, InstanceRow, Result, Snapshot, StoredEvent};

const SECOND_NS: i64 = 1_000_000_000;

/// Two sources that both have dates differ only by rounding and by the drift of their clocks.
const DATED_SLACK_NS: i64 = SECOND_NS / 20;

/// Archives round a file's time by up to two seconds, and a recording dates its JVM from the end of
/// its start-up, which can take about as long.
const UNDATED_SLACK_NS: i64 = 3 * SECOND_NS;

/// A copied file can lose its time, and its log is then placed too late. A twin is looked for this
/// far back.
const MISPLACED_BY_NS: i64 = 7 * 86_400 * SECOND_NS;

/// Two copies of a log can disagree on the JVM's start by up to this much, if one is dated by a
/// container runtime's prefix.
const SAME_START_MS: u64 = 1_000;

/// How many of another instance's pauses are compared with the log's.
const COMPARED_PAUSES: usize = 256;

/// An instance that holds a part of the same JVM's life as a batch of a log.
pub(in crate::store) struct Twin {
    instance_id: Id,
    /// When the twin recorded pauses, counted from the start of the log's instance. That start can
    /// still change before the batch is stored.
    uptimes_ns: Vec<Range<i64>>,
}

/// The time that a log's twins hold, now that its instance and start time are settled.
pub(super) fn time_of(twins: &[Twin], instance_id: Id, started_ns: i64) -> RangeSet<i64> {
    let others = twins.iter().filter(|twin| twin.instance_id != instance_id);
    let uptimes_ns = others.flat_map(|twin| &twin.uptimes_ns);
    uptimes_ns.map(|range| shifted(range, started_ns)).filter(|range| !range.is_empty()).collect()
}

/// The twins of a batch. The log's own instance can be among them.
pub(in crate::store) async fn find(
    snapshot: &mut Snapshot,
    service_id: Id,
    batch: &Batch,
    origin: LogOrigin,
) -> Result<Vec<Twin>> {
    let events = batch.records.timed.iter().map(StoredEvent::from);
    let mut pauses: Vec<_> = events.filter_map(|event| Pause::of(&event)).collect();
    pauses.sort_by_key(|pause| pause.end_ns);
    let Some((first_ns, last_ns)) = batch.records.time_range().filter(|_| !pauses.is_empty())
    else {
        return Ok(Vec::new());
    };
    let log = LogPart { pauses, time_ns: first_ns..last_ns, started_ns: batch.instance.started_ns };
    let slack_ns = if origin.is_dated { DATED_SLACK_NS } else { UNDATED_SLACK_NS };

    // Each list is one page of instances, which bounds the work in a large service.
    let beside = snapshot.instances(service_id, None, &log.time_ns, None).await?;
    let earlier = match origin.is_dated {
        true => Vec::new(),
        false => {
            let range = first_ns - MISPLACED_BY_NS..last_ns;
            snapshot.instances(service_id, None, &range, None).await?
        }
    };
    let at_the_same_time = beside.iter().map(|other| (other, 0));
    let at_the_same_uptime = earlier.iter().map(|other| (other, other.started_ns - log.started_ns));

    let mut twins = Vec::new();
    for (other, offset_ns) in at_the_same_time.chain(at_the_same_uptime) {
        if started_apart(origin, other) {
            continue;
        }
        let is_log = LogOrigin::is_log(&other.name);
        let durations = if is_log { Durations::Equal } else { Durations::Close };
        let search = Search { offset_ns, slack_ns, durations };
        twins.extend(log.as_twin(snapshot, other, search).await?);
    }
    Ok(twins)
}

/// Whether both are logs that say when their JVMs started, and those are clearly different times.
/// This spares the comparison of pauses for most of a service's replicas.
fn started_apart(origin: LogOrigin, other: &InstanceRow) -> bool {
    let is_apart = |other_ms: u64| other_ms.abs_diff(origin.started_ms) > SAME_START_MS;
    origin.is_dated
        && origin.started_ms > 0
        && LogOrigin::started_ms_of(&other.name).is_some_and(is_apart)
}

struct LogPart {
    /// Earliest first.
    pauses: Vec<Pause>,
    time_ns: Range<i64>,
    started_ns: i64,
}

impl LogPart {
    async fn as_twin(
        &self,
        snapshot: &mut Snapshot,
        other: &InstanceRow,
        search: Search,
    ) -> Result<Option<Twin>> {
        let their_time_ns = shifted(&self.time_ns, search.offset_ns);
        let theirs = first_pauses(snapshot, other, &their_time_ns).await?;
        let Some(offset_ns) = search.align(&self.pauses, &theirs, &self.time_ns) else {
            return Ok(None);
        };
        let mut uptimes_ns = Vec::new();
        let add = |span: Span, _| {
            if Kind::from(TimedKind::Pause).is_recorded_in(&span) {
                let time_ns = span.start_ns..span.end_ns;
                uptimes_ns.push(shifted(&time_ns, -offset_ns - self.started_ns));
            }
        };
        snapshot.for_each_span(other, &shifted(&self.time_ns, offset_ns), add).await?;
        Ok(Some(Twin { instance_id: other.instance_id, uptimes_ns }))
    }
}

/// An instance's first pauses in a range, earliest first.
async fn first_pauses(
    snapshot: &mut Snapshot,
    instance: &InstanceRow,
    range: &Range<i64>,
) -> Result<Vec<Pause>> {
    let mut pauses = Vec::new();
    if instance.last_seen_ns < range.start || instance.first_seen_ns >= range.end {
        return Ok(pauses);
    }
    let kinds = (Family::Runtime, TimedKind::Pause.into());
    let mut blocks = snapshot.event_blocks(instance, kinds, range, Granularity::FINEST).await?;
    while pauses.len() < COMPARED_PAUSES
        && let Some(block) = blocks.next(snapshot).await?
    {
        let events = block.events(Family::Runtime)?.events;
        let in_block = events.iter().filter_map(Pause::of);
        pauses.extend(in_block.filter(|pause| range.contains(&pause.end_ns)));
    }
    pauses.sort_by_key(|pause| pause.end_ns);
    pauses.truncate(COMPARED_PAUSES);
    Ok(pauses)
}

/// A range moved in time. What would lie past the latest time is cut off.
fn shifted(range: &Range<i64>, by_ns: i64) -> Range<i64> {
    let shift = |time_ns: i64| time_ns.saturating_add(by_ns).min(limits::TIME_NS);
    shift(range.start)..shift(range.end)
}
