//! The answers that the `heapgauge` command shows. It reads a server's JSON into these same types.

pub use super::allocations::{AllocationRow, Allocations};
pub use super::amounts::{Allocated, Amount, Measure};
pub use super::counters::{CounterRow, Counters, SeriesKey, Values};
pub use super::cpu::{CpuRow, CpuTime};
pub use super::diff::{Compare, Diff, DiffMetric, DiffRow, Ratio, Verdict};
pub use super::durations::{DurationRow, Durations};
pub use super::events::{Details, EventItem, Events};
pub use super::findings::{Code, Finding, Findings, Severity};
pub use super::instances::{ServiceItem, Services};
pub use super::live::{Ages, Change, Live, LiveRow, Suspect};
pub use super::mainly::Mainly;
pub use super::summary::{Summary, Warning, WarningCode, Window};
pub use super::time::Time;
