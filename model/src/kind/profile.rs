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
    /// The names of its two weights, as the `metric` of a series or a flame graph.
    pub metrics: [&'static str; 2],
    /// The same as Pyroscope's profile types. The second and third parts are pprof's name and unit.
    pub profile_types: [&'static str; 2],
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
        metrics: ["objects", "bytes"],
        profile_types: [
            "memory:alloc_objects:count:space:bytes",
            "memory:alloc_space:bytes:space:bytes",
        ],
    },

    /// A level that exists to show that a row is all that the server needs.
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
        metrics: ["hoarded_objects", "hoarded_bytes"],
        profile_types: ["hoard:held_objects:count:space:bytes", "hoard:held_space:bytes:space:bytes"],
    },
}

impl ProfileKind {
    /// The kind with this number.
    pub fn from_number(number: u64) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| u64::from(kind.row().number) == number)
    }
}
