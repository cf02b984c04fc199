//! What a source observed and what it lost, so that idle differs from absent.

use crate::{Kind, Recorded};

/// A stretch of time that a source observed, whether or not anything happened in it.
///
/// Rates divide by the length of spans. If two spans of one instance overlap, both count. The
/// exception is a pair that recorded different kinds of event, which counts as one span that
/// recorded them all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    /// Its start.
    pub start_ns: i64,
    /// Its end.
    pub end_ns: i64,
    /// The share of the span in which allocations were sampled: 1 for all of it, 0 for none.
    /// Weights are already scaled to the whole span.
    pub duty_cycle: f64,
    /// Whether every allocation was also counted in an [`ExactCount`](crate::ExactCount).
    pub exact_counts: bool,
    /// Whether pauses were not recorded, and each cycle's total pause time stands in for them.
    pub pauses_from_cycles: bool,
    /// Shorter monitor waits were not recorded. `None` if the threshold is unknown.
    pub monitor_threshold_ns: Option<u64>,
    /// Shorter parks were not recorded. `None` if the threshold is unknown.
    pub park_threshold_ns: Option<u64>,
    /// The kinds of event that were not being recorded. Allocations have no flag here: a
    /// `duty_cycle` of 0 says that they were not recorded.
    pub unrecorded: Unrecorded,
    /// The optional kinds that were being recorded, as the bits of their [`Recorded::IfListed`]
    /// rules.
    pub also_recorded: u32,
    /// Why a watched process was not being recorded, if that is known.
    pub obstacle: Option<Obstacle>,
    /// Whether virtual threads ran. Most of their lock waits leave no event.
    pub virtual_threads: bool,
    /// Whether short lock waits were sampled, which makes their counts and sums estimates.
    pub waits_sampled: bool,
}

impl Span {
    /// Marks an optional kind as recorded in this span. Does nothing for a kind whose rule is not
    /// [`Recorded::IfListed`].
    pub fn list(&mut self, kind: impl Into<Kind>) {
        if let Recorded::IfListed(bit) = kind.into().row().recorded {
            self.also_recorded |= bit;
        }
    }
}

bitflags::bitflags! {
    /// Kinds of event that a source was not recording. The bits are sent and stored.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Unrecorded: u32 {
        /// The collector's pauses and cycles.
        const PAUSES = 1;
        /// The concurrent phases of cycles.
        const PHASES = 1 << 1;
        /// Allocation stalls.
        const STALLS = 1 << 2;
        /// Stops of the world that are not the collector's.
        const SAFEPOINTS = 1 << 3;
        /// Waits for monitors.
        const MONITORS = 1 << 4;
        /// Parks, whether for a lock or idle.
        const PARKS = 1 << 5;
    }
}

/// What keeps an agent from recording a process. Meanwhile the agent still sends the counters that
/// it can read at no cost to the process. The numbers are sent and stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Obstacle {
    /// The heap, metaspace or container has too little memory free.
    LowMemory = 1,
    /// The temporary folder has too little room.
    LowDisk = 2,
    /// The process does not accept attaching.
    AttachDisabled = 3,
    /// The process has no Flight Recorder that can be used.
    NoRecorder = 4,
    /// The process does not answer.
    NoAnswer = 5,
    /// The process is near its limit of open files.
    FewDescriptors = 6,
    /// The clock has stepped back, and recording would hang the process until it has caught up.
    ClockBehind = 7,
}

impl Obstacle {
    /// The obstacle with this number.
    pub fn from_id(id: u64) -> Option<Self> {
        use Obstacle::*;
        [LowMemory, LowDisk, AttachDisabled, NoRecorder, NoAnswer, FewDescriptors, ClockBehind]
            .into_iter()
            .find(|obstacle| *obstacle as u64 == id)
    }
}

/// Data that is known to be missing. Amounts that are unknown are 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    /// Where it was lost.
    pub reason: LossReason,
    /// The start of the time that it came from.
    pub start_ns: i64,
    /// The end of that time.
    pub end_ns: i64,
    /// How many events were lost.
    pub events: u64,
    /// How many bytes of events were lost.
    pub bytes: u64,
}

/// Where data was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LossReason {
    /// A place that this release has no name for.
    Other,
    /// The observed process filled a buffer, and dropped events rather than wait.
    BufferFull,
    /// The agent's spool was full or could not be written.
    SpoolFull,
    /// A spooled batch could not be read back.
    SpoolDamaged,
    /// The server can never accept the batch.
    Refused,
    /// No agent was watching, and the process no longer had the events when one returned.
    Unobserved,
}

impl LossReason {
    /// The name that is stored and shown.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Other => "other",
            Self::BufferFull => "buffer_full",
            Self::SpoolFull => "spool_full",
            Self::SpoolDamaged => "spool_damaged",
            Self::Refused => "refused",
            Self::Unobserved => "unobserved",
        }
    }
}
