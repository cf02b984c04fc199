//! Collects what the lines say, and notices where one JVM's log ends and another's begins.

use heapgauge_model::{Extent, TimedEvent, TimedKind, limits};

use crate::entry::{Entry, Heap, Pause, SizeChange, Stamp};
use crate::names::Names;
use crate::text::{MILLISECOND, SECOND};

/// A thread reads the clock before it gets its turn to write, so lines can be this far out of order
/// within one JVM.
const DISORDER_NS: i64 = SECOND as i64;

/// If the date moves this much more or less than the uptime between two lines, either another JVM
/// has started or the clock was set.
const CLOCK_STEP_NS: u64 = 5 * SECOND;

#[derive(Debug, Default)]
pub(crate) struct Journal {
    pub entries: Vec<Entry>,
    /// The container runtime's time for the line that is being read.
    pub received_ns: Option<i64>,
    /// How many lines looked like a pause and could not be read.
    pub unreadable: u64,
    /// How many cycles were logged without their length.
    pub unmeasured_cycles: u64,
    /// The number of breaks so far. When it changes, a format's reader forgets what it knew of the
    /// previous JVM.
    pub breaks: u64,
    pub names: Names,
    jvm: SinceBreak,
}

/// What has been seen since the last break.
#[derive(Debug, Default)]
struct SinceBreak {
    stamp: Option<Stamp>,
    collector: Option<&'static str>,
    has_events: bool,
    /// What the last collection left in use, of the heap and of its young generation.
    left: Option<u64>,
    young_left: Option<u64>,
    shows_young: bool,
}

impl Journal {
    /// Moves to the time of a line. A line that has none is at the time of the one before.
    pub fn at(&mut self, stamp: Stamp) {
        let stamp = Stamp { received_ns: self.received_ns, ..stamp };
        if stamp.clock_ns().is_none() || self.jvm.stamp == Some(stamp) {
            return;
        }
        if let Some(last) = self.jvm.stamp {
            let is_by_the_jvm = |stamp: Stamp| stamp.uptime_ns.or(stamp.date_ns).is_some();
            if is_by_the_jvm(last) && !is_by_the_jvm(stamp) {
                return;
            }
            let goes_back = |last: Option<i64>, now: Option<i64>| {
                last.zip(now).is_some_and(|(last, now)| now < last - DISORDER_NS)
            };
            let starts = last.started_ns().zip(stamp.started_ns());
            if goes_back(last.uptime_ns, stamp.uptime_ns)
                || goes_back(last.date_ns, stamp.date_ns)
                || starts.is_some_and(|(last, now)| last.abs_diff(now) > CLOCK_STEP_NS)
                || last.is_made_up
            {
                self.break_off();
            }
        }
        self.jvm.stamp = Some(stamp);
        self.entries.push(Entry::Tick(stamp));
    }

    pub fn break_off(&mut self) {
        (self.jvm, self.breaks) = (SinceBreak::default(), self.breaks + 1);
        self.entries.push(Entry::Break);
    }

    /// Notes a line that a JVM writes only as it starts. If events came before it, they were
    /// another JVM's.
    pub fn beginning(&mut self, stamp: Stamp) {
        if self.jvm.has_events {
            self.break_off();
        }
        self.at(stamp);
        self.jvm.left = Some(0);
        self.entries.push(Entry::Beginning);
    }

    pub fn gap(&mut self) {
        (self.jvm.left, self.jvm.young_left) = (None, None);
        self.entries.push(Entry::Gap);
    }

    pub fn clock_ns(&self) -> i64 {
        self.jvm.stamp.and_then(|stamp| stamp.clock_ns()).unwrap_or(0)
    }

    /// The time since an earlier [`Self::clock_ns`].
    pub fn since(&self, earlier_ns: i64) -> u64 {
        ((self.clock_ns() - earlier_ns).max(0) as u64).min(limits::DURATION_NS)
    }

    pub fn collector(&self) -> Option<&'static str> {
        self.jvm.collector
    }

    /// Names the collector, unless an earlier line has.
    pub fn collector_is(&mut self, collector: &'static str) {
        if self.jvm.collector.is_none() {
            self.jvm.collector = Some(collector);
            self.entries.push(Entry::Collector(collector));
        }
    }

    pub fn push(&mut self, entry: Entry) {
        let lasted_ns = match &entry {
            Entry::Event(event) => Some(event.duration_ns),
            Entry::Stop(stop) => Some(stop.duration_ns),
            _ => None,
        };
        if let Some(lasted_ns) = lasted_ns {
            self.jvm.has_events = true;
            if self.jvm.stamp.is_none_or(|stamp| stamp.is_made_up) {
                let end_ns =
                    (self.clock_ns() as u64 + lasted_ns + MILLISECOND).min(limits::DURATION_NS);
                let stamp =
                    Stamp { uptime_ns: Some(end_ns as i64), is_made_up: true, ..Stamp::default() };
                self.jvm.stamp = Some(stamp);
                self.entries.push(Entry::Tick(stamp));
            }
        }
        self.entries.push(entry);
    }

    pub fn event(&mut self, event: TimedEvent) {
        self.push(Entry::Event(event));
    }

    /// A pause that is one step of a concurrent cycle.
    pub fn pause(&mut self, pause: &Pause) {
        self.event(self.names.event(
            TimedKind::Pause,
            pause.name,
            pause.cause,
            pause.id,
            pause.duration_ns,
        ));
    }

    /// A pause of the concurrent cycle of G1 or CMS.
    pub fn marking_pause(&mut self, pause: &Pause) {
        self.pause(pause);
        if let Some(heap) = pause.heap.filter(|heap| heap.after < heap.before) {
            self.push(Entry::FreedOld(heap.before - heap.after));
        }
    }

    /// A pause that is a whole collection, and so a cycle too.
    pub fn collection(&mut self, pause: &Pause) {
        let Pause { cause, id, duration_ns, generations, .. } = *pause;
        let is_full = Extent::of(pause.name) == Some(Extent::Full);
        let cycle =
            self.names.event(TimedKind::Cycle, self.cycle_name(is_full), cause, id, duration_ns);
        self.pause(pause);
        self.event(TimedEvent { memory: pause.heap.map(Into::into), ..cycle });
        if let Some(whole) = pause.heap {
            let for_room = ["Allocation", "Ergonomics", "G1 "];
            let is_for_room =
                cause.is_none_or(|cause| for_room.iter().any(|word| cause.starts_with(word)));
            self.push(Entry::Heap(Heap { whole, generations, duration_ns, is_full, is_for_room }));
        }
        // HotSpot gives these causes only after metaspace has failed to grow, so they mean that it
        // has run out.
        if matches!(cause, Some("Metadata GC Clear Soft References" | "Last ditch collection")) {
            self.ran_out("metaspace");
        }
    }

    pub fn ran_out(&mut self, area: &str) {
        self.event(self.names.event(TimedKind::Exhaustion, area, None, None, 0));
    }

    /// Works out the bytes allocated since the previous collection: the heap before this
    /// collection, less what the previous one left, plus what was allocated `during` this one.
    pub fn heap_changed(&mut self, whole: SizeChange, young: Option<SizeChange>, during: i64) {
        let grown = self.jvm.left.map(|left| whole.before as i64 - left as i64 + during);
        // CMS sweeps the old generation between collections, which hides some of the heap's growth.
        // The young generation's growth is used if it is larger.
        let young_grown =
            young.zip(self.jvm.young_left).map(|(young, left)| young.before as i64 - left as i64);
        (self.jvm.left, self.jvm.young_left) = (Some(whole.after), young.map(|young| young.after));
        self.jvm.shows_young |= young.is_some();
        let is_known = self.jvm.shows_young || self.jvm.collector != Some("CMS");
        let bytes = grown.max(young_grown).filter(|_| is_known);
        self.push(Entry::Allocated(bytes.map(|bytes| bytes.max(0) as u64)));
    }

    /// The name that JFR gives to such a collection.
    fn cycle_name(&self, is_full: bool) -> &'static str {
        let names = match self.jvm.collector {
            Some("G1") => ["G1New", "G1Full"],
            Some("Parallel") => ["ParallelScavenge", "ParallelOld"],
            Some("Serial") => ["DefNew", "SerialOld"],
            Some("CMS") => ["ParNew", "SerialOld"],
            Some("Shenandoah") => ["Shenandoah"; 2],
            _ => ["Young", "Full"],
        };
        names[usize::from(is_full)]
    }
}
