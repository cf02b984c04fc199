//! Where CPU time went. A CPU profile is summed by the code for allocations, with nanoseconds in
//! place of bytes, and only the answer's field names differ.

use heapgauge_model::ProfileKind;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::allocations::{self, AllocationRow};
use super::amounts::{Allocated, Amount};
use super::mainly::Mainly;
use super::summary::WarningCode;
use super::{Filter, GroupBy, Measure, Result, Summary};
use crate::store::Store;

/// What CPU time can be grouped by, beside groups of instances. The first is the default.
pub(crate) const GROUPS: &[GroupBy] =
    &[GroupBy::Site, GroupBy::Line, GroupBy::Origin, GroupBy::OriginLine, GroupBy::Thread];

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct CpuRow {
    pub key: String,
    #[serde(flatten)]
    pub time: CpuTime,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub mainly: Option<Mainly>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct CpuTime {
    pub samples: u64,
    /// Its rates are nanoseconds a second, so 1e9 is one core.
    pub cpu_ns: Amount,
    /// The doubts about these figures alone.
    pub warnings: Vec<WarningCode>,
}

impl From<Allocated> for CpuTime {
    fn from(Allocated { samples, bytes, warnings, .. }: Allocated) -> Self {
        Self { samples, cpu_ns: bytes, warnings }
    }
}

pub(crate) async fn summarize(
    store: &Store,
    filter: &Filter,
    group_by: &GroupBy,
    limit: usize,
) -> Result<Summary<CpuRow>> {
    let rows = (ProfileKind::Cpu, group_by);
    let Summary { window, observed_ns, total, rows, omitted_rows, warnings } =
        allocations::summarize(store, filter, rows, Measure::Bytes, limit).await?.summary;
    let row =
        |AllocationRow { key, allocated, mainly }| CpuRow { key, time: allocated.into(), mainly };
    let rows = rows.into_iter().map(row).collect();
    Ok(Summary { window, observed_ns, total: row(total), rows, omitted_rows, warnings })
}
