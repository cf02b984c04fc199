//! An unbroken part of one JVM's log. It gives lines their times, and gives batches the origin by
//! which a server recognises another copy of the log.

use heapgauge_model::{
    Batch, BatchName, Instance, LogOrigin, Origin, TimedEvent, TimedKind, limits,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::entry::{Entry, Stamp};
use crate::text::{MILLISECOND, SECOND};
use crate::timeline::Timeline;

/// The latest time that a line may have. It is a day short of the limit, because events that share
/// a time are moved apart by nanoseconds.
const LATEST_NS: i64 = limits::TIME_NS - 86_400 * SECOND as i64;

/// Every time zone's offset is a multiple of this.
const QUARTER_HOUR_NS: i64 = 900 * SECOND as i64;

#[derive(Default)]
pub(super) struct Run {
    timeline: Timeline,
    /// The times on its first line.
    first: Option<Stamp>,
    started_ns: i64,
    is_from_the_beginning: bool,
    /// A hash of the first event, by which a server recognises the log. If the log says when its
    /// JVM started, that is the JVM's first event. Otherwise it is each file's first.
    fingerprint: Option<u64>,
    id: Option<String>,
    sequence: u32,
}

impl Run {
    pub fn has_started(&self) -> bool {
        self.first.is_some()
    }

    pub fn start(&mut self, first: Stamp, assumed_start_ns: Option<i64>) {
        let start_ns =
            assumed_start_ns.or(first.started_ns()).or(first.date_ns).or(first.received_ns);
        (self.first, self.started_ns) = (Some(first), start_ns.unwrap_or(0).clamp(1, LATEST_NS));
        self.timeline.is_made_up = first.is_made_up;
        // If the log has its JVM's first lines, observed time begins when the JVM started. JDK 8's
        // header carries no time, and the first line that does can come much later.
        let first_ns = self.time_of(first).unwrap_or(self.started_ns);
        self.timeline.start(
            if self.is_from_the_beginning { self.started_ns.min(first_ns) } else { first_ns } - 1,
        );
    }

    pub fn tick(&mut self, stamp: Stamp) {
        self.time_of(stamp).into_iter().for_each(|time_ns| self.timeline.tick(time_ns));
    }

    pub fn add(&mut self, entry: Entry) {
        match entry {
            Entry::Beginning => self.is_from_the_beginning = true,
            Entry::Heap(_) | Entry::Gauge(..) | Entry::Allocated(_) if !self.has_started() => {}
            entry => self.timeline.add(entry),
        }
    }

    pub fn is_full(&self) -> bool {
        self.timeline.is_full()
    }

    /// Moves on to the next file of a rotation. That file may later be imported by itself, so
    /// unless the JVM's start time identifies the log, the file needs its own fingerprint.
    pub fn next_file(&mut self) {
        if self.stated_start_ns().is_none() {
            self.fingerprint = None;
        }
    }

    pub fn take(&mut self, template: &Instance, is_last: bool) -> Option<Batch> {
        let first = self.first?;
        self.fingerprint = self.fingerprint.or_else(|| self.find_fingerprint());
        // Nothing identifies this log yet, so its records are not sent. A server could not
        // recognise them in a longer copy, and would store them twice.
        if self.fingerprint.is_none() && self.stated_start_ns().is_none() && self.id.is_none() {
            self.is_full().then(|| self.timeline.take(false));
            return None;
        }
        let records = Some(self.timeline.take(is_last)).filter(|records| !records.spans.is_empty());
        let end = self.timeline.end().filter(|_| is_last);
        let records = records.or(end.map(|_| Default::default()))?;
        let origin = LogOrigin {
            started_ms: self.stated_start_ns().map_or(0, |ns| ns as u64 / MILLISECOND),
            fingerprint: self.fingerprint.unwrap_or(0),
            is_dated: first.date_ns.is_some() && !first.is_zone_assumed
                || first.clock_ns() == first.received_ns,
        };
        let id = self.id.get_or_insert_with(|| origin.instance_id());
        let found = [
            ("jvm_version", self.timeline.version.as_deref()),
            ("collector", self.timeline.sizes.collector),
        ];
        let found =
            found.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into())));
        let labels = found.chain(template.labels.clone()).collect();
        let instance = Instance {
            service: template.service.clone(),
            id: id.clone(),
            labels,
            started_ns: self.started_ns,
            end,
        };
        self.sequence += 1;
        Some(Batch {
            name: BatchName::new(Origin::Log(origin), self.sequence - 1),
            instance,
            records,
        })
    }

    fn stated_start_ns(&self) -> Option<i64> {
        self.first?.started_ns().map(|_| self.started_ns)
    }

    fn find_fingerprint(&self) -> Option<u64> {
        let (first, events) = (self.first?, self.timeline.events());
        let hash = |numbers: [u64; 2]| xxh3_64(numbers.map(u64::to_le_bytes).as_flattened()).max(1);
        if self.stated_start_ns().is_some() {
            // The start time already identifies the log. The fingerprint only has to tell apart
            // JVMs that started in the same millisecond, so one duration is enough.
            let is_collection =
                |event: &&TimedEvent| matches!(event.kind, TimedKind::Pause | TimedKind::Cycle);
            let event = events
                .iter()
                .find(is_collection)
                .filter(|_| self.is_from_the_beginning && self.sequence == 0)?;
            return Some(hash([event.duration_ns, 0]));
        }
        // A concurrent collector's pauses all take a few microseconds, so two JVMs could easily
        // have the same first pause. A longer event is preferred.
        let is_telling = |event: &&TimedEvent| {
            event.kind != TimedKind::Pause || event.duration_ns > MILLISECOND / 10
        };
        let event = events.iter().find(is_telling).or(events.first())?;
        let end_ns = event.start_ns + event.duration_ns as i64;
        // Only the part of the time that is written in the log is hashed: the uptime, or the time
        // within the quarter hour. An assumed start or time zone can differ between two imports of
        // the same log.
        let own_ns = if first.uptime_ns.is_some() {
            end_ns - self.started_ns
        } else {
            end_ns % QUARTER_HOUR_NS
        };
        Some(hash([event.duration_ns, own_ns as u64 / MILLISECOND]))
    }

    /// Dates are used where there are any, since they are the same in every copy of the log.
    fn time_of(&self, stamp: Stamp) -> Option<i64> {
        let by_uptime =
            stamp.uptime_ns.filter(|_| self.first.is_some_and(|first| first.uptime_ns.is_some()));
        let time_ns = stamp
            .date_ns
            .or(by_uptime.map(|ns| self.started_ns.saturating_add(ns)))
            .or(stamp.received_ns)?;
        Some(time_ns.clamp(2, LATEST_NS))
    }
}
