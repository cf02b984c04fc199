//! What a source observed and what it lost, so that idle differs from absent.

/// A stretch of time that a source observed, whether or not anything happened in it.
///
/// Rates divide by these. The spans of one instance should not overlap.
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
