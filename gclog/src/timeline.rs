//! Turns one JVM's entries into records.
//!
//! A longer copy of a log must add only what is new. For that, a server keeps only the records that
//! end at a time for which it has no span of the JVM. Three rules here make that work: no two
//! events end in the same nanosecond, each event ends within its batch's spans, and the spans stop
//! short of any event that a longer copy could add.

mod stops;

use std::ops::Range;

use heapgauge_model::{
    ALLOCATED_BYTES, End, EndReason, MIXED_WITH_COPIES, Reading, ReadingKind, Records, Span,
    TimedEvent, TimedKind, Unrecorded, limits,
};

use self::stops::Stops;
use crate::entry::{Entry, Heap};
use crate::heap::HeapSizes;
use crate::names::Names;
use crate::text::{MILLISECOND, SECOND};

/// A batch is closed at about this many records. A log's names are short, so the batch stays far
/// below the limit in bytes.
const BATCH_RECORDS: usize = 6_000;

/// A batch is also closed once it covers this much time, because the server makes an allocation
/// record for every slice of it.
const BATCH_NS: i64 = 6 * 3600 * SECOND as i64;

/// Times are logged in whole milliseconds, so an event on the next line can seem to end up to this
/// much before the latest line. The last span stops short by this much, or a longer copy would lose
/// that event.
const ROUNDING_NS: i64 = 2 * MILLISECOND as i64;

/// If two lines are further apart than this, lines between them are taken to be missing.
const LONGEST_SILENCE_NS: i64 = 30 * 86_400 * SECOND as i64;

/// If a JVM exits within this time of running out of memory, that is recorded as the reason for its
/// end.
const FATAL_WITHIN_NS: i64 = 10 * SECOND as i64;

#[derive(Debug, Default)]
pub(crate) struct Timeline {
    pub sizes: HeapSizes,
    pub version: Option<String>,
    /// Whether the log has no times, so that ours are made up to keep events in order. No time then
    /// counts as recorded, since rates would be meaningless.
    pub is_made_up: bool,
    records: Records,
    name_bytes: usize,
    names: Names,
    stops: Stops,
    logged: Vec<TimedKind>,
    now_ns: i64,
    /// The end of the latest event.
    latest_ns: i64,
    /// From the start of the open batch to the end of its spans so far.
    batch_ns: Range<i64>,
    /// The longest interval between two lines since the last numbered line. If the next number
    /// shows that lines are missing, they are taken to be from this interval.
    silence_ns: Range<i64>,
    /// Whether lines are known to be missing between the latest line and the next.
    expects_gap: bool,
    is_at_numbered_line: bool,
    /// The time up to which allocated bytes have been counted, and their sum in this batch.
    allocated: (i64, u64),
    /// The time of the last reading of [`ALLOCATED_BYTES`] that was written.
    counted_ns: i64,
    mixes_copies: bool,
    exhausted_ns: Option<i64>,
    has_exited: bool,
}

impl Timeline {
    /// Starts the time that is observed.
    pub fn start(&mut self, time_ns: i64) {
        (self.now_ns, self.latest_ns, self.allocated) = (time_ns, time_ns, (time_ns, 0));
        (self.batch_ns, self.expects_gap) = (time_ns..time_ns, false);
    }

    pub fn tick(&mut self, time_ns: i64) {
        let silence_ns = self.now_ns..time_ns;
        self.now_ns = time_ns.max(self.now_ns);
        if std::mem::take(&mut self.expects_gap) || length(&silence_ns) > LONGEST_SILENCE_NS {
            self.leave_out(silence_ns);
        } else if length(&silence_ns) > length(&self.silence_ns) {
            self.silence_ns = silence_ns;
        }
    }

    pub fn add(&mut self, entry: Entry) {
        match entry {
            Entry::Tick(_) | Entry::Break | Entry::Beginning => {}
            Entry::Numbered => (self.silence_ns, self.is_at_numbered_line) = (0..0, true),
            // JDK 8's header reveals a gap before the first line after it, so the gap ends at the
            // next tick. Collection numbers reveal a gap only once it has passed.
            Entry::Gap if !self.is_at_numbered_line => self.expects_gap = true,
            Entry::Gap => self.leave_out(self.silence_ns.clone()),
            Entry::Exit => self.has_exited = true,
            Entry::Collector(collector) => self.sizes.collector = Some(collector),
            Entry::Version(version) => self.version = Some(version),
            Entry::Limit(gauge, bytes) => drop(self.sizes.limits.insert(gauge, bytes)),
            Entry::Logs(kind) => self.note_logged(kind),
            Entry::Event(event) => self.event(event),
            Entry::Stop(stop) => {
                self.note_logged(TimedKind::Safepoint);
                let safepoint = self.stops.settle(stop, self.now_ns, &mut self.records.timed);
                safepoint.into_iter().for_each(|safepoint| self.event(safepoint));
            }
            Entry::Heap(heap) => self.heap(&heap),
            Entry::FreedOld(bytes) => {
                if let Some(left) = self.sizes.free_old(bytes) {
                    self.gauge("heap_old_bytes", self.latest_ns, left);
                }
            }
            Entry::Gauge(name, bytes) => self.gauge(name, self.now_ns, bytes),
            Entry::Allocated(bytes) => self.allocated(bytes),
            Entry::MixesCopies => self.mixes_copies = true,
        }
    }

    pub fn events(&self) -> &[TimedEvent] {
        &self.records.timed
    }

    /// Whether it is time for [`Self::take`]. Just after a pause the batch stays open a little
    /// longer, because the safepoint's line that follows adds the time to safepoint to that pause.
    pub fn is_full(&self) -> bool {
        let records =
            self.records.timed.len() + self.records.readings.len() + self.records.spans.len();
        let load = records.max(self.name_bytes / 256);
        let is_due = load >= BATCH_RECORDS || self.latest_ns - self.batch_ns.start > BATCH_NS;
        is_due && !self.stops.is_waiting(self.now_ns) || load >= BATCH_RECORDS * 3 / 2
    }

    /// The records up to the latest event. With `is_last`, the spans go on to the latest line.
    pub fn take(&mut self, is_last: bool) -> Records {
        let quiet_until_ns = self.now_ns - if self.has_exited { 0 } else { ROUNDING_NS };
        self.observe(
            if is_last { self.latest_ns.max(quiet_until_ns) } else { self.latest_ns },
            false,
        );
        let (batch_ns, unrecorded) = (self.batch_ns.clone(), self.unrecorded());
        let levels = std::mem::take(&mut self.records.readings);
        self.state_limits(batch_ns.start);
        self.records.readings.extend(levels);
        self.state_limits(batch_ns.end);
        let mut records = std::mem::take(&mut self.records);
        records.spans.iter_mut().for_each(|span| span.unrecorded = unrecorded);
        records
            .readings
            .iter_mut()
            .for_each(|reading| reading.time_ns = reading.time_ns.min(batch_ns.end));
        records.readings.sort_by_key(|reading| reading.time_ns);
        (self.batch_ns.start, self.allocated.1, self.name_bytes) = (batch_ns.end, 0, 0);
        self.stops.forget_records();
        records
    }

    pub fn end(&self) -> Option<End> {
        let ran_out =
            self.exhausted_ns.is_some_and(|time_ns| self.now_ns - time_ns < FATAL_WITHIN_NS);
        let reason = if ran_out { EndReason::OutOfMemory } else { EndReason::Exited };
        self.has_exited.then_some(End { time_ns: self.now_ns.max(self.latest_ns), reason })
    }

    fn event(&mut self, mut event: TimedEvent) {
        self.latest_ns = self.now_ns.max(self.latest_ns.max(self.batch_ns.end) + 1);
        event.duration_ns = event.duration_ns.min(self.latest_ns as u64);
        event.start_ns = self.latest_ns - event.duration_ns as i64;
        match event.kind {
            TimedKind::Pause => {
                self.stops.add_pause(self.records.timed.len(), &event);
                // If the log starts with the line that ends a pause, the observed time is moved
                // back to that pause's start. Otherwise the pause would take more time than was
                // observed.
                if self.logged.is_empty()
                    && self.records.spans.is_empty()
                    && event.start_ns < self.batch_ns.start
                {
                    self.batch_ns = event.start_ns..event.start_ns;
                }
            }
            TimedKind::Exhaustion => self.exhausted_ns = Some(self.latest_ns),
            _ => {}
        }
        self.note_logged(event.kind);
        self.name_bytes += event.names().map(|name| name.as_str().len()).sum::<usize>();
        // JDK 8 prints its closing summary of the heap in thread dumps too. No pause can follow a
        // real exit, so a pause shows that the JVM was still running.
        self.has_exited &= event.kind != TimedKind::Pause;
        self.records.timed.push(event);
    }

    fn heap(&mut self, heap: &Heap) {
        self.gauge(
            "heap_used_bytes",
            self.latest_ns - heap.duration_ns.max(1) as i64,
            heap.whole.before,
        );
        for (name, bytes) in self.sizes.gauges(heap) {
            self.gauge(name, self.latest_ns, bytes);
        }
        if self.sizes.is_exhausted(heap) {
            self.event(self.names.event(TimedKind::Exhaustion, "heap", None, None, 0));
        }
    }

    fn state_limits(&mut self, time_ns: i64) {
        for (name, bytes) in self.sizes.limits.clone() {
            self.gauge(name, time_ns, bytes);
        }
    }

    fn gauge(&mut self, name: &str, time_ns: i64, bytes: u64) {
        let time_ns = time_ns.max(self.batch_ns.start + 1);
        self.records.readings.push(self.reading(name, ReadingKind::Gauge, time_ns, bytes));
    }

    fn reading(&self, name: &str, kind: ReadingKind, time_ns: i64, bytes: u64) -> Reading {
        Reading {
            name: self.names.of(name),
            kind,
            attributes: Vec::new(),
            time_ns,
            value: bytes as f64,
        }
    }

    fn allocated(&mut self, bytes: Option<u64>) {
        // The reading takes a nanosecond of its own, as an event does. If the next event ended at
        // the same time, a copy of the log that stops here would already cover that time, and the
        // server would drop the event from a longer copy.
        self.latest_ns = self.now_ns.max(self.latest_ns.max(self.batch_ns.end) + 1);
        let ((since_ns, sum), bytes) = (self.allocated, bytes.filter(|_| !self.is_made_up));
        self.observe(self.latest_ns, bytes.is_some());
        let new_sum = (sum + bytes.unwrap_or(0)).min(limits::COUNT);
        self.allocated = (self.latest_ns, new_sum);
        if bytes.is_some() {
            // The server takes rises between pairs of readings. The first rise of a batch, and a
            // rise after a time of unknown allocation, have no previous reading, so their starting
            // point is written too.
            let has_start =
                std::mem::replace(&mut self.counted_ns, self.latest_ns) == since_ns && sum > 0;
            for (time_ns, sum) in
                [(since_ns, sum), self.allocated].into_iter().skip(usize::from(has_start))
            {
                let mut reading = self.reading(ALLOCATED_BYTES, ReadingKind::Counter, time_ns, sum);
                if self.mixes_copies {
                    reading
                        .attributes
                        .push((self.names.of(MIXED_WITH_COPIES), self.names.of("true")));
                }
                self.records.readings.push(reading);
            }
        }
    }

    /// Extends the spans up to a time.
    fn observe(&mut self, end_ns: i64, shows_allocation: bool) {
        let (start_ns, duty_cycle) = (self.batch_ns.end, f64::from(u8::from(shows_allocation)));
        if end_ns <= start_ns {
            return;
        }
        match self.records.spans.last_mut() {
            Some(last) if last.end_ns == start_ns && last.duty_cycle == duty_cycle => {
                last.end_ns = end_ns
            }
            _ => self.records.spans.push(Span { start_ns, end_ns, duty_cycle, ..Span::default() }),
        }
        self.batch_ns.end = end_ns;
    }

    /// Skips an interval whose lines are missing, so that it does not count as observed time.
    fn leave_out(&mut self, silence_ns: Range<i64>) {
        if length(&silence_ns) > 2 * ROUNDING_NS {
            // Events that were logged in the same millisecond end a few nanoseconds after it, and
            // so inside the silence. The span is first extended to cover them.
            let ends = self
                .records
                .timed
                .iter()
                .rev()
                .map(|event| event.start_ns + event.duration_ns as i64);
            let last_ns =
                ends.chain([self.latest_ns]).filter(|end_ns| *end_ns < silence_ns.end).max();
            self.observe(last_ns.unwrap_or(0), false);
            self.batch_ns.end = self.batch_ns.end.max(silence_ns.end - 1);
            self.allocated.0 = self.batch_ns.end;
        }
    }

    fn note_logged(&mut self, kind: TimedKind) {
        if !self.logged.contains(&kind) {
            self.logged.push(kind);
        }
    }

    fn unrecorded(&self) -> Unrecorded {
        let (logs, collector) = (|kind| self.logged.contains(&kind), self.sizes.collector);
        // ZGC alone leaves its pauses out of the shortest form of the log.
        let logs_pauses = logs(TimedKind::Pause) || collector.is_some_and(|name| name != "ZGC");
        let phases_are_plain = matches!(collector, Some("Serial" | "Parallel" | "Shenandoah"));
        let kinds = [
            (Unrecorded::PAUSES, logs_pauses),
            (Unrecorded::PHASES, logs(TimedKind::Phase) || phases_are_plain),
            (Unrecorded::STALLS, logs_pauses || collector.is_some()),
            (Unrecorded::SAFEPOINTS, logs(TimedKind::Safepoint)),
        ];
        let recorded = kinds.into_iter().filter(|(_, is_logged)| *is_logged && !self.is_made_up);
        Unrecorded::all() - recorded.map(|(kind, _)| kind).collect()
    }
}

fn length(time_ns: &Range<i64>) -> i64 {
    time_ns.end - time_ns.start
}
