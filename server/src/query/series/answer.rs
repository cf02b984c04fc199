//! Time series as answers show them.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::query::Time;
use crate::query::amounts::Allocated;
use crate::query::counters::Values;
use crate::query::cpu::CpuTime;
use crate::query::durations::{Bucket, Durations};
use crate::query::summary::{Warning, Window};

/// Time series. `resolution_ms` is their step.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct TimeSeries {
    #[serde(flatten)]
    pub window: Window,
    pub metric: String,
    /// What each point's `value` is.
    pub unit: Unit,
    /// By key.
    pub series: Vec<Series>,
    /// How many series `limit` left out.
    pub omitted_series: usize,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    /// The rate of one instance: of objects, of bytes, or of a counter.
    PerSecond,
    /// The time that events took, or CPU time, over the time observed.
    TimeShare,
    /// The mean of the instances' levels.
    Mean,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Series {
    /// The group of instances under `group_by`, and otherwise `total`.
    pub key: String,
    /// The attributes of a gauge or counter.
    pub attributes: BTreeMap<String, String>,
    /// Of a gauge or counter, as in `/counters`: its first value in the range, whatever the step.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub first: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub last: Option<f64>,
    /// One for every step.
    pub points: Vec<Point>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Point {
    /// The start of the step.
    pub time: Time,
    pub observed_ns: i64,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub(crate) struct Figures {
    /// The figure to draw, in the answer's `unit`. Null where it is unknown.
    pub value: Option<f64>,
    /// The step's row, as in the metric's summary. Null in a gap.
    pub detail: Option<Detail>,
    /// For durations: the step's events by powers of two.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub histogram: Option<Vec<Bucket>>,
}

impl Figures {
    pub(super) fn new(value: Option<f64>, detail: Detail) -> Self {
        Self { value, detail: Some(detail), histogram: None }
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(untagged)]
pub(crate) enum Detail {
    Allocated(Allocated),
    Cpu(CpuTime),
    Durations(Durations),
    Values(Values),
}
