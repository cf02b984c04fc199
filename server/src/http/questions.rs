//! Each route's own parameters, and the query that they make. They are kept apart from the
//! handlers, because commands that open a store in their own process use them too.

mod flames;
mod lists;

use heapgauge_model::{Family, ProfileKind, TimedKind};
use serde::Deserialize;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{ObjectBuilder, Schema, Type};
use utoipa::{IntoParams, PartialSchema, ToSchema};

pub(crate) use self::flames::{FlameParams, Flames};
pub(crate) use self::lists::{CounterParams, EventParams, InstanceParams, SeriesParams};
use super::params::{self, RowParams, Selection, parse};
use crate::query::allocations::Allocations;
use crate::query::cpu::CpuRow;
use crate::query::diff::{Compare, Comparison, Diff, DiffMetric};
use crate::query::durations::{self, DurationRow};
use crate::query::live::{Live, LiveOrder};
use crate::query::{self, Length, Measure, QueryError, Subject, Summary};
use crate::store::Store;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct AllocationParams {
    /// `site` (the default), `line`, `origin`, `origin_line`, `class`, `size`, `thread`, `service`,
    /// `instance` or `label:NAME`.
    group_by: Option<String>,
    #[param(inline)]
    sort: Option<Measure>,
}

impl RowParams<AllocationParams, true> {
    pub(crate) async fn answer(&self, store: &Store) -> Result<Allocations, QueryError> {
        let group_by = params::group_by(self.own.group_by.clone(), query::allocations::GROUPS)?;
        let (rows, sort) =
            ((ProfileKind::Allocation, &group_by), self.own.sort.unwrap_or_default());
        query::allocations::summarize(store, &self.filter, rows, sort, self.limit).await
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct LiveParams {
    #[param(inline)]
    kind: Option<HeldChoice>,
    /// As for `/allocations`.
    group_by: Option<String>,
    #[param(inline)]
    sort: Option<LiveOrder>,
}

/// `live` is the heap's objects, and `native` is blocks from malloc.
#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum HeldChoice {
    #[default]
    Live,
    Native,
}

impl RowParams<LiveParams, true> {
    pub(crate) async fn answer(&self, store: &Store) -> Result<Live, QueryError> {
        let group_by = params::group_by(self.own.group_by.clone(), query::allocations::GROUPS)?;
        let kind = match self.own.kind.unwrap_or_default() {
            HeldChoice::Live => ProfileKind::Live,
            HeldChoice::Native => ProfileKind::Native,
        };
        let order = self.own.sort.unwrap_or_default();
        query::live::query(store, &self.filter, (kind, &group_by), order, self.limit).await
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct CpuParams {
    /// `site` (the default), `line`, `origin`, `origin_line`, `thread`, `service`, `instance` or
    /// `label:NAME`.
    group_by: Option<String>,
}

impl RowParams<CpuParams, true> {
    pub(crate) async fn answer(&self, store: &Store) -> Result<Summary<CpuRow>, QueryError> {
        let group_by = params::group_by(self.own.group_by.clone(), query::cpu::GROUPS)?;
        query::cpu::summarize(store, &self.filter, &group_by, self.limit).await
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct TimedParams {
    /// `name` (the default), `cause`, `thread`, `origin`, `origin_line`, `service`, `instance` or `label:NAME`.
    group_by: Option<String>,
}

impl RowParams<TimedParams, true> {
    pub(crate) async fn answer(
        &self,
        store: &Store,
        kind: TimedKind,
    ) -> Result<Summary<DurationRow>, QueryError> {
        let group_by =
            params::group_by(self.own.group_by.clone(), durations::groups(kind.family()))?;
        durations::summarize(store, &self.filter, kind.into(), &group_by, self.limit).await
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct LockParams {
    #[param(inline)]
    kind: Option<LockChoice>,
    /// `class` (the default), `site`, `line`, `origin`, `origin_line`, `thread`, `holder`, `service`,
    /// `instance` or `label:NAME`.
    group_by: Option<String>,
}

/// A kind of wait, by its name.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct LockChoice(TimedKind);

impl LockChoice {
    fn names() -> Vec<&'static str> {
        TimedKind::of(Family::Wait).map(TimedKind::as_str).collect()
    }
}

impl TryFrom<String> for LockChoice {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let kind = TimedKind::of(Family::Wait).find(|kind| kind.as_str() == name);
        kind.map(Self).ok_or_else(|| format!("expected one of {}", Self::names().join(", ")))
    }
}

impl PartialSchema for LockChoice {
    fn schema() -> RefOr<Schema> {
        let about = "Absent: `monitor`, `park` and `pool` together. `idle` is parking for anything else. \
                     `hold` counts sightings of the code that held a monitor while others waited. \
                     `pinned` is a virtual thread that blocked on its carrier, and can overlap the other kinds.";
        ObjectBuilder::new()
            .schema_type(Type::String)
            .enum_values(Some(Self::names()))
            .description(Some(about))
            .into()
    }
}

impl ToSchema for LockChoice {}

impl RowParams<LockParams, true> {
    pub(crate) async fn answer(&self, store: &Store) -> Result<Summary<DurationRow>, QueryError> {
        let kinds = self.own.kind.map_or_else(Subject::lock_waits, |LockChoice(kind)| kind.into());
        let group_by =
            params::group_by(self.own.group_by.clone(), durations::groups(Family::Wait))?;
        durations::summarize(store, &self.filter, kinds, &group_by, self.limit).await
    }
}

#[derive(Clone, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct DiffParams {
    /// Like the other `base_` parameters, this takes its counterpart's value if it is absent.
    base_service: Option<String>,
    base_instance: Option<String>,
    base_selector: Option<String>,
    base_from: Option<String>,
    base_to: Option<String>,
    #[param(inline)]
    compare: Option<Compare>,
    #[param(inline)]
    metric: Option<DiffMetric>,
    /// As for `/allocations`.
    group_by: Option<String>,
    /// How much of the start of each instance's life to leave out, such as `30s`.
    warm_up: Option<String>,
    /// With `compare=total`, the work that this side did. Totals are divided by it.
    operations: Option<f64>,
    /// The same for the base. Give both or neither.
    base_operations: Option<f64>,
}

impl RowParams<DiffParams, true> {
    pub(crate) async fn answer(&self, store: &Store) -> Result<Diff, QueryError> {
        let (Self { filter, now, limit, .. }, own) = (self, self.own.clone());
        let (compare, metric) = (own.compare.unwrap_or_default(), own.metric.unwrap_or_default());
        let groups =
            if metric == DiffMetric::Cpu { query::cpu::GROUPS } else { query::allocations::GROUPS };
        let base = Selection {
            service: own.base_service,
            instance: own.base_instance,
            selector: own.base_selector,
            from: own.base_from,
            to: own.base_to,
            app: None,
        };
        let comparison = Comparison {
            filters: [base.over(filter, "base_", *now)?, filter.clone()],
            operations: operations(compare, own.base_operations, own.operations)?,
            group_by: params::group_by(own.group_by, groups)?,
            metric,
            compare,
            warm_up_ns: parse("warm_up", own.warm_up)?.map_or(0, |Length(ns)| ns),
        };
        query::diff::query(store, &comparison, *limit).await
    }
}

fn operations(
    compare: Compare,
    base: Option<f64>,
    current: Option<f64>,
) -> Result<[f64; 2], QueryError> {
    if (base, current) == (None, None) {
        return Ok([1.0; 2]);
    }
    let checked = |name, count: Option<f64>| match count {
        None => {
            Err(QueryError::parameter(name, "give the operations of both sides, or of neither"))
        }
        Some(_) if compare != Compare::Total => {
            Err(QueryError::parameter(name, "it needs compare=total"))
        }
        Some(count) if (1e-9..=1e18).contains(&count) => Ok(count),
        Some(_) => Err(QueryError::parameter(name, "expected a number above 0")),
    };
    Ok([checked("base_operations", base)?, checked("operations", current)?])
}
