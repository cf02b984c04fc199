//! The kinds of event that a source can record or not, each apart from the others.

use heapgauge_model::{LockKind, Span, TimedKind, Unrecorded};

/// What a span must have recorded to count as observed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Observing {
    /// What the agent reads or does by itself, such as gauges and trims.
    Anything,
    Allocations,
    Pauses,
    Phases,
    Stalls,
    Safepoints,
    Monitors,
    Parks,
    Cancellations,
    Pins,
}

impl Observing {
    /// In the order of their numbers, which index arrays.
    pub(crate) const ALL: [Self; 10] = [
        Self::Anything,
        Self::Allocations,
        Self::Pauses,
        Self::Phases,
        Self::Stalls,
        Self::Safepoints,
        Self::Monitors,
        Self::Parks,
        Self::Cancellations,
        Self::Pins,
    ];

    pub(crate) fn is_recorded_in(self, span: &Span) -> bool {
        let missing = match self {
            Self::Anything => return true,
            Self::Allocations => return span.duty_cycle > 0.0,
            Self::Pauses => Unrecorded::PAUSES,
            Self::Phases => Unrecorded::PHASES,
            Self::Stalls => Unrecorded::STALLS,
            Self::Safepoints => Unrecorded::SAFEPOINTS,
            Self::Monitors => Unrecorded::MONITORS,
            Self::Parks => Unrecorded::PARKS,
            // Spans do not speak of these, so they go with lock events as a whole.
            Self::Cancellations | Self::Pins => Unrecorded::MONITORS | Unrecorded::PARKS,
        };
        !span.unrecorded.contains(missing)
    }

    /// The name that is stored, and that `/metrics` shows.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Anything => "anything",
            Self::Allocations => "allocation",
            Self::Pauses => "pause",
            Self::Phases => "phase",
            Self::Stalls => "stall",
            Self::Safepoints => "safepoint",
            Self::Monitors => "monitor",
            Self::Parks => "park",
            Self::Cancellations => "cancellation",
            Self::Pins => "pinned",
        }
    }
}

impl From<TimedKind> for Observing {
    fn from(kind: TimedKind) -> Self {
        match kind {
            TimedKind::Pause | TimedKind::Cycle => Self::Pauses,
            TimedKind::Phase => Self::Phases,
            TimedKind::Stall => Self::Stalls,
            TimedKind::Safepoint => Self::Safepoints,
            TimedKind::Trim | TimedKind::Attach => Self::Anything,
        }
    }
}

impl From<LockKind> for Observing {
    fn from(kind: LockKind) -> Self {
        match kind {
            LockKind::Monitor => Self::Monitors,
            LockKind::Park | LockKind::Idle => Self::Parks,
            LockKind::Cancellation => Self::Cancellations,
            LockKind::Pinned => Self::Pins,
        }
    }
}
