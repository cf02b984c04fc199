//! The parameters of the lists and series, and the query that each set of them makes.

use serde::Deserialize;
use utoipa::IntoParams;

use crate::http::params::{self, RowParams, parse};
use crate::query::counters::Counters;
use crate::query::events::{Events, Listing, Sort};
use crate::query::instances::Instances;
use crate::query::series::TimeSeries;
use crate::query::{self, Length, QueryError};
use crate::store::Store;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct InstanceParams {
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

impl RowParams<InstanceParams> {
    pub(crate) async fn answer(self, store: &Store) -> Result<Instances, QueryError> {
        let after = parse("cursor", self.own.cursor)?;
        query::instances::instances(store, &self.filter, after, self.limit).await
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct CounterParams {
    /// Only the gauge or counter of this name.
    name: Option<String>,
    /// `service`, `instance` or `label:NAME`.
    group_by: Option<String>,
}

impl RowParams<CounterParams> {
    pub(crate) async fn answer(self, store: &Store) -> Result<Counters, QueryError> {
        let Self { filter, limit, own, .. } = self;
        let (name, group_by) = (own.name.as_deref(), params::instance_group(own.group_by)?);
        query::counters::summarize(store, &filter, name, group_by.as_ref(), limit).await
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct SeriesParams {
    /// `objects` (the default), `bytes`, `gc_pauses`, `gc_cycles`, `gc_phases`, `gc_stalls`,
    /// `safepoints`, `trims`, `lock_wait`, `lock_cancellations`, or the name of a gauge or counter.
    metric: Option<String>,
    /// Such as `10s`. For allocations it is rounded up to a multiple of 5s. Absent: up to 300 points.
    step: Option<String>,
    /// `service`, `instance` or `label:NAME`.
    group_by: Option<String>,
}

impl RowParams<SeriesParams, true> {
    pub(crate) async fn answer(self, store: &Store) -> Result<TimeSeries, QueryError> {
        let Self { filter, limit, own, .. } = self;
        let metric = own.metric.as_deref().unwrap_or("objects");
        let (step, group_by) = (parse("step", own.step)?, params::instance_group(own.group_by)?);
        query::series::query(store, &filter, metric, step, group_by.as_ref(), limit).await
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct EventParams {
    /// One or more of `pause`, `safepoint`, `cycle`, `phase`, `stall`, `trim`, `attach`, `deadlock`,
    /// `exhaustion`, `unresponsive`, `monitor`, `park`, `pool`, `cancellation`, `idle`, `pinned`, `hold`
    /// and `loss`, with commas between. Absent: all but `idle` and `hold`.
    kind: Option<String>,
    /// Such as `10ms`.
    min_duration: Option<String>,
    #[param(inline)]
    sort: Option<Sort>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

impl RowParams<EventParams, true> {
    pub(crate) async fn answer(self, store: &Store) -> Result<Events, QueryError> {
        let Self { filter, limit, own, .. } = self;
        let listing = Listing {
            kinds: parse("kind", own.kind)?.unwrap_or_default(),
            min_duration_ns: parse("min_duration", own.min_duration)?.map_or(0, |Length(ns)| ns),
            sort: own.sort.unwrap_or_default(),
            after: parse("cursor", own.cursor)?,
            limit,
        };
        query::events::list(store, &filter, &listing).await
    }
}
