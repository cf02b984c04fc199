//! The unit of delivery: stored whole, exactly once, or not at all.

use crate::{
    Allocation, ExactCount, Instance, LogOrigin, Loss, Reading, SLICE_NS, Span, TimedEvent,
};

/// Records with everything that a server needs to store them. It refers to no other batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    /// The name by which a server recognises a batch that it has already stored.
    pub name: BatchName,
    /// The process that the records came from.
    pub instance: Instance,
    /// The records.
    pub records: Records,
}

/// Names a [`Batch`] within its service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchName {
    /// The series of batches that it is part of.
    pub origin: Origin,
    /// Its place in that series, from 0.
    pub sequence: u32,
    /// Whether this is the last batch of its series. The server then ignores any later number.
    /// Otherwise a release that cuts a chunk into more batches would add the extra ones to a chunk
    /// that is already stored.
    pub last: bool,
    /// If not 0, this batch is a notice that this many batches were lost, starting with number
    /// `sequence`. It holds one [`Loss`] for each. The server counts only the batches that had not
    /// reached it after all.
    pub lost: u32,
}

/// A series of batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// One agent's run on one instance, by a random number.
    Run(u64),
    /// One chunk of a recording, by the hash of its bytes.
    Chunk(u128),
    /// One JVM's GC log.
    Log(LogOrigin),
}

impl BatchName {
    /// The name of an ordinary batch that is not known to be the last.
    pub fn new(origin: Origin, sequence: u32) -> Self {
        Self { origin, sequence, last: false, lost: 0 }
    }
}

/// What a [`Batcher`](crate::Batcher) collects.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Records {
    /// The time that was observed.
    pub spans: Vec<Span>,
    /// Data that is known to be missing.
    pub losses: Vec<Loss>,
    /// Pauses, lock waits and the other [`TimedKind`](crate::TimedKind)s.
    pub timed: Vec<TimedEvent>,
    /// Gauges and counters.
    pub readings: Vec<Reading>,
    /// True allocation counts.
    pub exact: Vec<ExactCount>,
    /// Sampled allocations.
    pub allocations: Vec<Allocation>,
}

impl Records {
    /// How many events the records stand for: samples, timed events and readings.
    pub fn event_count(&self) -> u64 {
        let samples = self.allocations.iter().map(|record| record.samples);
        let timed = self.timed.iter().map(|event| event.sum().count);
        samples.chain(timed).fold(self.readings.len() as u64, u64::saturating_add)
    }

    /// The time that the records' spans and losses cover, or [`Self::time_range`] if they have no
    /// spans. An event can have begun long before this range.
    pub fn covered_range(&self) -> Option<(i64, i64)> {
        let spans = self.spans.iter().map(|span| (span.start_ns, span.end_ns));
        let losses = self.losses.iter().map(|loss| (loss.start_ns, loss.end_ns));
        if self.spans.is_empty() { self.time_range() } else { spans.chain(losses).reduce(hull) }
    }

    /// The shortest range that holds every event and touches every slice.
    pub fn time_range(&self) -> Option<(i64, i64)> {
        let lasting = |start: i64, duration| (start, start.saturating_add_unsigned(duration));
        let fine = (self.spans.iter().map(|span| (span.start_ns, span.end_ns)))
            .chain(self.losses.iter().map(|loss| (loss.start_ns, loss.end_ns)))
            .chain(self.timed.iter().map(|event| lasting(event.start_ns, event.duration_ns)))
            .chain(self.readings.iter().map(|reading| (reading.time_ns, reading.time_ns)));
        let slices = (self.allocations.iter().map(|record| record.slice_ns))
            .chain(self.exact.iter().map(|count| count.time_ns));
        let slices = slices.map(|start| (start.saturating_add(SLICE_NS - 1), start));
        fine.chain(slices).reduce(hull).map(|(first, last)| (first.min(last), last))
    }
}

fn hull(a: (i64, i64), b: (i64, i64)) -> (i64, i64) {
    (a.0.min(b.0), a.1.max(b.1))
}
