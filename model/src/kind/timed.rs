//! The kinds of timed event.

use super::{KindRow, Recorded, table_of_kinds};
use crate::Unrecorded;

/// The row of a [`TimedKind`].
#[derive(Debug)]
pub struct TimedRow {
    /// What every kind has.
    pub kind: KindRow,
    /// Its family, which decides how its events are sent and for how long they are kept singly.
    pub family: Family,
    /// Its number within the family, which is sent and stored.
    pub number: u8,
    /// Its name as the `metric` of a series. Kinds that share a name are added up.
    pub metric: Option<&'static str>,
    /// Pyroscope's profile types for its count and its time. The second and third parts of each are
    /// pprof's name and unit. Every wait has a stack, and a runtime event has one only if its kind
    /// has profile types.
    pub profile_types: Option<[&'static str; 2]>,
}

/// Timed events that are sent and kept in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    /// What the runtime did, such as a pause. These events are few, so each is kept singly for the
    /// whole retention.
    Runtime,
    /// What threads waited for. Waits can come in floods, so each slice has a budget for them, and
    /// only their sums outlast the slices. An event's name is the class of the lock.
    Wait,
}

impl Family {
    /// Both of them.
    pub const ALL: [Self; 2] = [Self::Runtime, Self::Wait];
}

/// Spans have no flags for the rarer kinds of wait. Those count as recorded whenever monitors or
/// parks are.
const LOCK_EVENTS: Unrecorded = Unrecorded::MONITORS.union(Unrecorded::PARKS);

const BLOCK_PROFILES: [&str; 2] =
    ["block:contentions:count:contentions:count", "block:delay:nanoseconds:contentions:count"];

table_of_kinds! {
    /// The kinds of [`TimedEvent`](crate::TimedEvent).
    TimedKind: TimedRow;

    /// The collector stopped every thread.
    Pause => TimedRow {
        kind: KindRow {
            name: "pause",
            plural: "GC pauses",
            recorded: Recorded::Unless(Unrecorded::PAUSES),
            jfr_events: &["GarbageCollection", "GCPhasePause"],
        },
        family: Family::Runtime,
        number: 1,
        metric: Some("gc_pauses"),
        profile_types: None,
    },

    /// Something other than the collector stopped every thread.
    Safepoint => TimedRow {
        kind: KindRow {
            name: "safepoint",
            plural: "safepoints",
            recorded: Recorded::Unless(Unrecorded::SAFEPOINTS),
            jfr_events: &["ExecuteVMOperation"],
        },
        family: Family::Runtime,
        number: 2,
        metric: Some("safepoints"),
        profile_types: None,
    },

    /// One collection from start to end. It contains its pauses, so it is never added to them.
    Cycle => TimedRow {
        kind: KindRow {
            name: "cycle",
            plural: "GC pauses",
            recorded: Recorded::Unless(Unrecorded::PAUSES),
            jfr_events: &["GarbageCollection", "GCPhasePause"],
        },
        family: Family::Runtime,
        number: 3,
        metric: Some("gc_cycles"),
        profile_types: None,
    },

    /// A part of a cycle that ran beside the application.
    Phase => TimedRow {
        kind: KindRow {
            name: "phase",
            plural: "concurrent GC phases",
            recorded: Recorded::Unless(Unrecorded::PHASES),
            jfr_events: &["GCPhaseConcurrent"],
        },
        family: Family::Runtime,
        number: 4,
        metric: Some("gc_phases"),
        profile_types: None,
    },

    /// One thread waited for the collector to free memory.
    Stall => TimedRow {
        kind: KindRow {
            name: "stall",
            plural: "allocation stalls",
            recorded: Recorded::Unless(Unrecorded::STALLS),
            jfr_events: &["ZAllocationStall"],
        },
        family: Family::Runtime,
        number: 5,
        metric: Some("gc_stalls"),
        profile_types: None,
    },

    /// Freed native memory was returned to the operating system.
    Trim => TimedRow {
        kind: KindRow {
            name: "trim",
            plural: "trims",
            recorded: Recorded::Always,
            jfr_events: &[],
        },
        family: Family::Runtime,
        number: 6,
        metric: Some("trims"),
        profile_types: None,
    },

    /// The agent began to watch the process, which can disturb it for a moment.
    Attach => TimedRow {
        kind: KindRow {
            name: "attach",
            plural: "attaches",
            recorded: Recorded::Always,
            jfr_events: &[],
        },
        family: Family::Runtime,
        number: 7,
        metric: None,
        profile_types: None,
    },

    /// A thread was seen in a deadlock. Its name is the class of the lock that it waits for, and its
    /// cause the thread that holds that lock.
    Deadlock => TimedRow {
        kind: KindRow {
            name: "deadlock",
            plural: "deadlocks",
            recorded: Recorded::Always,
            jfr_events: &[],
        },
        family: Family::Runtime,
        number: 8,
        metric: None,
        profile_types: None,
    },

    /// The heap or metaspace was found to have run out. The event's name says which.
    Exhaustion => TimedRow {
        kind: KindRow {
            name: "exhaustion",
            plural: "exhaustions",
            recorded: Recorded::Always,
            jfr_events: &[],
        },
        family: Family::Runtime,
        number: 9,
        metric: None,
        profile_types: None,
    },

    /// The process did not answer. A long silence is sent as several events, so that it shows
    /// before it has ended.
    Unresponsive => TimedRow {
        kind: KindRow {
            name: "unresponsive",
            plural: "silences",
            recorded: Recorded::Always,
            jfr_events: &[],
        },
        family: Family::Runtime,
        number: 10,
        metric: None,
        profile_types: None,
    },

    /// A thread waited for an object's monitor.
    Monitor => TimedRow {
        kind: KindRow {
            name: "monitor",
            plural: "monitor waits",
            recorded: Recorded::Unless(Unrecorded::MONITORS),
            jfr_events: &["JavaMonitorEnter"],
        },
        family: Family::Wait,
        number: 1,
        metric: Some("lock_wait"),
        profile_types: Some([
            "mutex:contentions:count:contentions:count",
            "mutex:delay:nanoseconds:contentions:count",
        ]),
    },

    /// A thread waited for a `java.util.concurrent` lock.
    Park => TimedRow {
        kind: KindRow {
            name: "park",
            plural: "parks",
            recorded: Recorded::Unless(Unrecorded::PARKS),
            jfr_events: &["ThreadPark"],
        },
        family: Family::Wait,
        number: 2,
        metric: Some("lock_wait"),
        profile_types: Some(BLOCK_PROFILES),
    },

    /// A thread waited while another's reservation of a lock was cancelled.
    Cancellation => TimedRow {
        kind: KindRow {
            name: "cancellation",
            plural: "lock events",
            recorded: Recorded::Unless(LOCK_EVENTS),
            jfr_events: &["JavaMonitorEnter"],
        },
        family: Family::Wait,
        number: 3,
        metric: Some("lock_cancellations"),
        profile_types: None,
    },

    /// A thread parked for work, a condition or a timer. It is not contention.
    Idle => TimedRow {
        kind: KindRow {
            name: "idle",
            plural: "parks",
            recorded: Recorded::Unless(Unrecorded::PARKS),
            jfr_events: &["ThreadPark"],
        },
        family: Family::Wait,
        number: 4,
        metric: None,
        profile_types: None,
    },

    /// A virtual thread blocked and could not free its carrier. The same time can also be in a
    /// wait of another kind.
    Pinned => TimedRow {
        kind: KindRow {
            name: "pinned",
            plural: "lock events",
            recorded: Recorded::Unless(LOCK_EVENTS),
            jfr_events: &["ThreadPark", "VirtualThreadPinned"],
        },
        family: Family::Wait,
        number: 5,
        metric: None,
        profile_types: None,
    },

    /// A thread waited for a semaphore, or for a pooled resource such as a connection.
    Pool => TimedRow {
        kind: KindRow {
            name: "pool",
            plural: "parks",
            recorded: Recorded::Unless(Unrecorded::PARKS),
            jfr_events: &["ThreadPark"],
        },
        family: Family::Wait,
        number: 6,
        metric: Some("lock_wait"),
        profile_types: Some(BLOCK_PROFILES),
    },

    /// A thread was seen holding a monitor that another waited for. It has no length, and counts
    /// once for each thread that waited.
    Hold => TimedRow {
        kind: KindRow {
            name: "hold",
            plural: "holders",
            recorded: Recorded::Always,
            jfr_events: &[],
        },
        family: Family::Wait,
        number: 7,
        metric: None,
        profile_types: None,
    },

    /// An event for tests, which shows that a new row is all that the server needs.
    #[cfg(feature = "test-kinds")]
    Hiccup => TimedRow {
        kind: KindRow {
            name: "hiccup",
            plural: "hiccups",
            recorded: Recorded::IfListed(1 << 31),
            jfr_events: &[],
        },
        family: Family::Runtime,
        number: 200,
        metric: Some("hiccups"),
        profile_types: Some([
            "hiccup:contentions:count:contentions:count",
            "hiccup:delay:nanoseconds:contentions:count",
        ]),
    },
}

impl TimedKind {
    /// The kind with this number in a family.
    pub fn from_number(family: Family, number: u64) -> Option<Self> {
        Self::of(family).find(|kind| u64::from(kind.row().number) == number)
    }

    /// The kinds of a family.
    pub fn of(family: Family) -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(move |kind| kind.family() == family)
    }

    /// See [`TimedRow::family`].
    #[inline]
    pub const fn family(self) -> Family {
        self.row().family
    }

    /// Whether its events have stacks.
    pub fn has_stacks(self) -> bool {
        self.family() == Family::Wait || self.row().profile_types.is_some()
    }
}
