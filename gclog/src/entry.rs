//! The entries that every format's reader turns its lines into.

use heapgauge_model::{MemoryChange, Name, TimedEvent, TimedKind};

/// One thing that a log says. A tick sets the time, and every other entry happened at the time of
/// the latest tick.
#[derive(Debug)]
pub(crate) enum Entry {
    Tick(Stamp),
    /// The entries that follow are from another JVM, or from an earlier time.
    Break,
    /// The log has its JVM's first lines, so nothing before this point is missing.
    Beginning,
    /// This line carries its collection's number. Unless a `Gap` came just before, no lines are
    /// missing up to here.
    Numbered,
    /// Some lines are missing since the last numbered line.
    Gap,
    /// The JVM shut down.
    Exit,
    Collector(&'static str),
    Version(String),
    /// A size that stays as it is for the life of the JVM, by the name of its gauge.
    Limit(&'static str, u64),
    /// The log's settings include this kind of event, whether or not one has happened yet.
    Logs(TimedKind),
    /// An event that has just ended. The timeline gives it its start.
    Event(TimedEvent),
    /// A safepoint has ended. Every thread was stopped, either for the pauses logged just before or
    /// for something else.
    Stop(Stop),
    Heap(Heap),
    /// A pause of G1's concurrent cycle freed this many bytes, all of them in the old generation.
    FreedOld(u64),
    Gauge(&'static str, u64),
    /// The bytes that were allocated since the previous `Allocated` entry, or `None` if the log
    /// does not show them.
    Allocated(Option<u64>),
    /// This JVM's figures for allocation include the collector's own copies, so `Allocated` is rough.
    MixesCopies,
}

/// The times on a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub date_ns: Option<i64>,
    pub uptime_ns: Option<i64>,
    /// When a container runtime received the line, which is a little after it was written.
    pub received_ns: Option<i64>,
    /// Whether the date had no time zone, so that this machine's was assumed.
    pub is_zone_assumed: bool,
    /// Whether the line had no time at all. Its uptime is then made up, and only keeps events in
    /// order.
    pub is_made_up: bool,
}

impl Stamp {
    /// The line's time on whichever clock it has. Use it only to measure the time between lines.
    pub fn clock_ns(&self) -> Option<i64> {
        self.uptime_ns.or(self.date_ns).or(self.received_ns)
    }

    /// When the JVM started, if the line has both a date and an uptime.
    pub fn started_ns(&self) -> Option<i64> {
        Some(self.date_ns? - self.uptime_ns?)
    }

    pub fn later_by(self, ns: u64) -> Self {
        let later = |time_ns: Option<i64>| time_ns.map(|time_ns| time_ns + ns as i64);
        Self { date_ns: later(self.date_ns), uptime_ns: later(self.uptime_ns), ..self }
    }
}

#[derive(Debug)]
pub(crate) struct Stop {
    /// The VM operation. JDK 8 does not name it.
    pub operation: Option<Name>,
    pub duration_ns: u64,
    pub time_to_safepoint_ns: Option<u64>,
}

/// The bytes in use in some area before and after a collection, and its size after.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SizeChange {
    pub before: u64,
    pub after: u64,
    pub capacity: Option<u64>,
}

impl From<SizeChange> for MemoryChange {
    fn from(change: SizeChange) -> Self {
        Self { before_bytes: change.before, after_bytes: change.after }
    }
}

/// What a collection did to the heap.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Heap {
    pub whole: SizeChange,
    pub generations: Generations,
    pub duration_ns: u64,
    /// Whether it collected everything with every thread stopped.
    pub is_full: bool,
    /// Whether the collection ran because the heap had no room, and not because something asked for
    /// it.
    pub is_for_room: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Generations {
    pub young: Option<SizeChange>,
    pub old: Option<SizeChange>,
}

/// A pause, as a format's reader found it.
#[derive(Debug, Default)]
pub(crate) struct Pause<'a> {
    pub name: &'a str,
    pub cause: Option<&'a str>,
    pub id: Option<u64>,
    pub duration_ns: u64,
    pub heap: Option<SizeChange>,
    pub generations: Generations,
}
