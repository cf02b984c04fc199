//! The routes under `/api/v1`. Each reads its parameters, asks the query layer, and replies.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use heapgauge_model::TimedKind;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::params::{
    self, Focusing, Nothing, Params, Selection, Table as Paging, TableParams, parse,
};
use super::problem::{Failures, Problem};
use super::questions::{AllocationParams, LockParams, TimedParams};
use super::reply::Table;
use super::{analysis, recordings};
use crate::pprof;
use crate::query::allocations::Allocations;
use crate::query::counters::Counters;
use crate::query::durations::DurationRow;
use crate::query::events::{Events, Listing, Sort};
use crate::query::flamegraph::{FlameGraph, FlameMetric, MOST_NODES};
use crate::query::instances::{Instances, Services};
use crate::query::series::TimeSeries;
use crate::query::stacks::Profile;
use crate::query::{self, Length, QueryError, Summary};
use crate::store::Store;

const USUAL_NODES: usize = 20_000;

pub(super) type Shared = State<Arc<Store>>;
pub(super) type Reply = Result<Response, Problem>;

pub(super) fn api() -> OpenApiRouter<Arc<Store>> {
    OpenApiRouter::new()
        .routes(routes!(services))
        .routes(routes!(instances))
        .routes(routes!(allocations))
        .routes(routes!(gc_pauses))
        .routes(routes!(gc_cycles))
        .routes(routes!(gc_phases))
        .routes(routes!(gc_stalls))
        .routes(routes!(safepoints))
        .routes(routes!(trims))
        .routes(routes!(locks))
        .routes(routes!(counters))
        .routes(routes!(series))
        .routes(routes!(events))
        .routes(routes!(flamegraph))
        .routes(routes!(analysis::diff))
        .routes(routes!(analysis::findings))
        .routes(routes!(analysis::gc_mmu))
        .routes(routes!(recordings::recordings))
}

/// The services that have matching instances.
#[utoipa::path(get, path = "/services", params(Selection, Paging), responses(
    (status = OK, description = "The services.", content((Services), (String = "text/csv"))), Failures,
))]
async fn services(State(store): Shared, params: TableParams<Nothing>) -> Reply {
    Ok(query::instances::services(&store, &params.filter, params.limit).await?.reply(params.format))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct InstanceParams {
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

/// The process lifetimes that were seen in the range.
#[utoipa::path(get, path = "/instances", params(Selection, Paging, InstanceParams), responses(
    (status = OK, description = "One page.", content((Instances), (String = "text/csv"))), Failures,
))]
async fn instances(State(store): Shared, params: TableParams<InstanceParams>) -> Reply {
    let TableParams { filter, limit, format, own, .. } = params;
    let after = parse("cursor", own.cursor)?;
    Ok(query::instances::instances(&store, &filter, after, limit).await?.reply(format))
}

/// Objects and bytes allocated, with intervals.
#[utoipa::path(get, path = "/allocations", params(Selection, Focusing, Paging, AllocationParams), responses(
    (status = OK, description = "The summary.", content((Allocations), (String = "text/csv"))), Failures,
))]
async fn allocations(State(store): Shared, params: TableParams<AllocationParams, true>) -> Reply {
    Ok(params.answer(&store).await?.reply(params.format))
}

/// Declares the routes that summarise one kind of timed event each.
macro_rules! timed_routes {
    ($(#[doc = $doc:tt] $name:ident, $path:tt, $kind:ident;)*) => {$(
        #[doc = $doc]
        #[utoipa::path(get, path = $path, params(Selection, Focusing, Paging, TimedParams), responses(
            (status = OK, description = "The summary.",
                content((Summary<DurationRow>), (String = "text/csv"))),
            Failures,
        ))]
        async fn $name(State(store): Shared, params: TableParams<TimedParams, true>) -> Reply {
            Ok(params.answer(&store, TimedKind::$kind).await?.reply(params.format))
        }
    )*};
}

timed_routes! {
    /// The times that the collector stopped every thread.
    gc_pauses, "/gc/pauses", Pause;
    /// Whole collections. They contain their pauses, so never add the two.
    gc_cycles, "/gc/cycles", Cycle;
    /// The parts of collections that ran beside the application.
    gc_phases, "/gc/phases", Phase;
    /// The times that a thread waited for the collector to free memory.
    gc_stalls, "/gc/stalls", Stall;
    /// The stops of every thread that were not GC pauses, by operation.
    safepoints, "/safepoints", Safepoint;
    /// Native heap trims, and the memory that they released.
    trims, "/trims", Trim;
}

/// Time spent waiting for locks.
#[utoipa::path(get, path = "/locks", params(Selection, Focusing, Paging, LockParams), responses(
    (status = OK, description = "The summary.", content((Summary<DurationRow>), (String = "text/csv"))),
    Failures,
))]
async fn locks(State(store): Shared, params: TableParams<LockParams, true>) -> Reply {
    Ok(params.answer(&store).await?.reply(params.format))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct CounterParams {
    /// Only the gauge or counter of this name.
    name: Option<String>,
    /// `service`, `instance` or `label:NAME`.
    group_by: Option<String>,
}

/// The named gauges and counters, with their values over the range.
#[utoipa::path(get, path = "/counters", params(Selection, Paging, CounterParams), responses(
    (status = OK, description = "The values.", content((Counters), (String = "text/csv"))), Failures,
))]
async fn counters(State(store): Shared, params: TableParams<CounterParams>) -> Reply {
    let TableParams { filter, limit, format, own, .. } = params;
    let (name, group_by) = (own.name.as_deref(), params::instance_group(own.group_by)?);
    Ok(query::counters::summarize(&store, &filter, name, group_by.as_ref(), limit)
        .await?
        .reply(format))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SeriesParams {
    /// `objects` (the default), `bytes`, `gc_pauses`, `gc_cycles`, `gc_phases`, `gc_stalls`,
    /// `safepoints`, `trims`, `lock_wait`, `lock_cancellations`, or the name of a gauge or counter.
    metric: Option<String>,
    /// Such as `10s`. For allocations it is rounded up to a multiple of 5s. Absent: up to 300 points.
    step: Option<String>,
    /// `service`, `instance` or `label:NAME`.
    group_by: Option<String>,
}

/// Any metric over time.
#[utoipa::path(get, path = "/series", params(Selection, Focusing, Paging, SeriesParams), responses(
    (status = OK, description = "The series.", content((TimeSeries), (String = "text/csv"))), Failures,
))]
async fn series(State(store): Shared, params: TableParams<SeriesParams, true>) -> Reply {
    let TableParams { filter, limit, format, own, .. } = params;
    let metric = own.metric.as_deref().unwrap_or("objects");
    let (step, group_by) = (parse("step", own.step)?, params::instance_group(own.group_by)?);
    Ok(query::series::query(&store, &filter, metric, step, group_by.as_ref(), limit)
        .await?
        .reply(format))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct EventParams {
    /// One or more of `pause`, `safepoint`, `cycle`, `phase`, `stall`, `trim`, `attach`, `monitor`,
    /// `park`, `cancellation`, `idle`, `pinned` and `loss`, with commas between. Absent: all but `idle`.
    kind: Option<String>,
    /// Such as `10ms`.
    min_duration: Option<String>,
    #[param(inline)]
    sort: Option<Sort>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

/// Single events that overlap the range.
#[utoipa::path(get, path = "/events", params(Selection, Focusing, Paging, EventParams), responses(
    (status = OK, description = "One page.", content((Events), (String = "text/csv"))), Failures,
))]
async fn events(State(store): Shared, params: TableParams<EventParams, true>) -> Reply {
    let TableParams { filter, limit, format, own, .. } = params;
    let listing = Listing {
        kinds: parse("kind", own.kind)?.unwrap_or_default(),
        min_duration_ns: parse("min_duration", own.min_duration)?.map_or(0, |Length(ns)| ns),
        sort: own.sort.unwrap_or_default(),
        after: parse("cursor", own.cursor)?,
        limit,
    };
    Ok(query::events::list(&store, &filter, &listing).await?.reply(format))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FlameParams {
    /// Absent: `objects`, or `bytes` where any object sizes are unknown. The answer says which.
    #[param(inline)]
    metric: Option<FlameMetric>,
    #[param(inline)]
    format: Option<FlameFormat>,
    /// Puts the innermost frames at the root, with their callers beneath them.
    invert: Option<bool>,
    /// The most nodes to return. Absent: 20,000 as JSON, and the maximum as folded stacks.
    #[param(minimum = 1, maximum = 250_000)]
    limit: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum FlameFormat {
    #[default]
    Json,
    Folded,
    Pprof,
}

/// Stacks, merged.
#[utoipa::path(get, path = "/flamegraph", params(Selection, Focusing, FlameParams), responses(
    (status = OK, description = "The graph.",
        content((FlameGraph), (String = "text/plain"), ("application/octet-stream"))),
    Failures,
))]
async fn flamegraph(State(store): Shared, Params(filter, own): Params<FlameParams>) -> Reply {
    let format = own.format.unwrap_or_default();
    let usual = if format == FlameFormat::Json { USUAL_NODES } else { MOST_NODES };
    let limit = params::limit(own.limit, usual, MOST_NODES)?;
    if format == FlameFormat::Pprof && own.limit.is_some() {
        return Err(QueryError::parameter(
            "limit",
            "a pprof file holds whole stacks, and no nodes",
        )
        .into());
    }
    let inverted = own.invert.unwrap_or(false);
    if format == FlameFormat::Pprof && inverted {
        return Err(QueryError::parameter("invert", "pprof's own viewers invert a file").into());
    }
    let profile = Profile::read(&store, &filter, FlameMetric::subject(own.metric)).await?;
    let metric = FlameMetric::choose(own.metric, &profile);
    Ok(match format {
        FlameFormat::Json => {
            Json(FlameGraph::new(profile, metric, inverted, limit)).into_response()
        }
        FlameFormat::Pprof => pprof::encode(&profile, metric.0).into_response(),
        // Folded stacks cannot say what they count.
        FlameFormat::Folded if own.metric.is_some_and(|asked| asked != metric) => {
            return Err(QueryError::parameter(
                "metric",
                "no object sizes are known; ask for bytes",
            )
            .into());
        }
        FlameFormat::Folded => {
            FlameGraph::new(profile, metric, inverted, limit).folded()?.into_response()
        }
    })
}
