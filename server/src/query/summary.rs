//! The shape that answers share: the range used, a total, rows and warnings.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Time;

/// The key of a summary's total.
pub(super) const TOTAL: &str = "total";

/// The key of the row, and the name of the frame, that stands for what was too light to keep.
pub(crate) const OTHER: &str = "other";

/// A total and its rows, largest first.
#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Summary<Row> {
    #[serde(flatten)]
    pub window: Window,
    /// The time observed, added up over the instances.
    pub observed_ns: i64,
    /// Everything that matched, including the rows that `limit` left out.
    pub total: Row,
    pub rows: Vec<Row>,
    /// How many rows `limit` left out.
    pub omitted_rows: usize,
    pub warnings: Vec<Warning>,
}

/// The range that was really used.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, ToSchema)]
pub struct Window {
    /// Null if no start was given and nothing matched.
    pub from: Option<Time>,
    /// The first moment left out. Null if no end was given and nothing matched.
    pub to: Option<Time>,
    /// The range is widened to multiples of this. 0 means that it was used as given.
    pub resolution_ms: i64,
}

/// A reason to read an answer with care.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
pub struct Warning {
    pub code: WarningCode,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WarningCode {
    FewSamples,
    Aliasing,
    LargeObjects,
    SizesUnknown,
    Threshold,
    TruncatedStacks,
    PausesFromCycles,
    DataLoss,
    FewSlices,
    ClockSkew,
    NotRecorded,
    VirtualThreads,
    BiasedSampler,
    SampledWaits,
    SummedWaits,
    DetailExpired,
    OverBudget,
    NoFullView,
    JavaOnly,
    /// What a client makes of a newer server's code.
    #[serde(other, skip_serializing)]
    Unknown,
}

impl WarningCode {
    pub(super) fn saying(self, message: impl Into<String>) -> Warning {
        Warning { code: self, message: message.into() }
    }
}

/// Keeps the first `limit` rows, and says how many that leaves out.
pub(super) fn keep_first<Row>(rows: &mut Vec<Row>, limit: usize) -> usize {
    rows.drain(limit.min(rows.len())..).len()
}
