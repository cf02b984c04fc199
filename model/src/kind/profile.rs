//! The kinds of profile.

use super::{KindRow, Recorded, table_of_kinds};

/// The row of a [`ProfileKind`]. A profile has two weights: a count, and an amount.
#[derive(Debug)]
pub struct ProfileRow {
    /// What every kind has.
    pub kind: KindRow,
    /// Its number on the wire.
    pub number: u8,
    /// How its slices combine over time.
    pub merge: MergeRule,
    /// Whether its amount, and the size of each thing counted, are nanoseconds and not bytes.
    pub amount_is_time: bool,
    /// The names of its two weights, as the `metric` of a series or a flame graph. A kind whose
    /// samples have no weights has none.
    pub metrics: Option<[&'static str; 2]>,
    /// Pyroscope's profile type for each of the two weights. The second and third parts of each are
    /// pprof's name and unit.
    pub profile_types: Option<[&'static str; 2]>,
}

/// How the slices of one instance combine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeRule {
    /// Each slice says what happened in it, so they add up.
    Sum,
    /// Each slice says what was there at the time, so the latest stands for them all.
    Latest,
}

table_of_kinds! {
    /// The kinds of profile.
    ProfileKind: ProfileRow;

    /// The objects and bytes that were allocated.
    Allocation => ProfileRow {
        kind: KindRow {
            name: "allocation",
            plural: "allocations",
            recorded: Recorded::WhileSampling,
            jfr_events: &["ObjectAllocationInNewTLAB", "ObjectAllocationOutsideTLAB"],
        },
        number: 0,
        merge: MergeRule::Sum,
        amount_is_time: false,
        metrics: Some(["objects", "bytes"]),
        profile_types: Some([
            "memory:alloc_objects:count:space:bytes",
            "memory:alloc_space:bytes:space:bytes",
        ]),
    },

    /// The objects that a collection of the whole heap found alive, by where they were allocated.
    Live => ProfileRow {
        kind: KindRow {
            name: "live",
            plural: "live objects",
            recorded: Recorded::IfListed(1),
            jfr_events: &[],
        },
        number: 1,
        merge: MergeRule::Latest,
        amount_is_time: false,
        metrics: Some(["live_objects", "live_bytes"]),
        profile_types: Some([
            "memory:inuse_objects:count:space:bytes",
            "memory:inuse_space:bytes:space:bytes",
        ]),
    },

    /// Old objects that the JVM picked out by rules of its own. They are not a fair sample, so they
    /// are only counted and have no weights.
    Suspect => ProfileRow {
        kind: KindRow {
            name: "suspect",
            plural: "leak suspects",
            recorded: Recorded::IfListed(1 << 1),
            jfr_events: &["OldObjectSample"],
        },
        number: 2,
        merge: MergeRule::Latest,
        amount_is_time: false,
        metrics: None,
        profile_types: None,
    },

    /// The blocks that were taken from malloc while recording, and not freed.
    Native => ProfileRow {
        kind: KindRow {
            name: "native",
            plural: "native allocations",
            recorded: Recorded::IfListed(1 << 2),
            jfr_events: &[],
        },
        number: 3,
        merge: MergeRule::Latest,
        amount_is_time: false,
        metrics: Some(["native_blocks", "native_bytes"]),
        profile_types: Some([
            "native:inuse_objects:count:space:bytes",
            "native:inuse_space:bytes:space:bytes",
        ]),
    },

    /// The time that threads spent running.
    Cpu => ProfileRow {
        kind: KindRow {
            name: "cpu",
            plural: "CPU samples",
            recorded: Recorded::IfListed(1 << 3),
            jfr_events: &[],
        },
        number: 4,
        merge: MergeRule::Sum,
        amount_is_time: true,
        metrics: Some(["cpu_samples", "cpu"]),
        profile_types: Some([
            "process_cpu:samples:count:cpu:nanoseconds",
            "process_cpu:cpu:nanoseconds:cpu:nanoseconds",
        ]),
    },

    /// A profile of held memory for tests, which shows that a new row is all that the server needs.
    #[cfg(feature = "test-kinds")]
    Hoard => ProfileRow {
        kind: KindRow {
            name: "hoard",
            plural: "hoards",
            recorded: Recorded::IfListed(1 << 30),
            jfr_events: &[],
        },
        number: 200,
        merge: MergeRule::Latest,
        amount_is_time: false,
        metrics: Some(["hoarded_objects", "hoarded_bytes"]),
        profile_types: Some([
            "hoard:held_objects:count:space:bytes",
            "hoard:held_space:bytes:space:bytes",
        ]),
    },
}

impl ProfileKind {
    /// The kind with this number.
    pub fn from_number(number: u64) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| u64::from(kind.row().number) == number)
    }
}
