//! The routes under `/api/v1`. Each reads its parameters, asks the query layer, and replies.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use heapgauge_model::TimedKind;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::handler::{Reply, StoreState};
use super::params::{Focusing, NoParams, Paging, Params, RowParams, Selection};
use super::problem::Failures;
use super::questions::{
    AllocationParams, CounterParams, CpuParams, EventParams, FlameParams, Flames, InstanceParams,
    LiveParams, LockParams, SeriesParams, TimedParams,
};
use super::reply::RowAnswer;
use super::{analysis, recordings};
use crate::query::allocations::Allocations;
use crate::query::counters::Counters;
use crate::query::cpu::CpuRow;
use crate::query::durations::DurationRow;
use crate::query::events::Events;
use crate::query::flamegraph::FlameGraph;
use crate::query::instances::{Instances, Services};
use crate::query::live::Live;
use crate::query::series::TimeSeries;
use crate::query::{self, Summary};
use crate::store::Store;

pub(super) fn api() -> OpenApiRouter<Arc<Store>> {
    OpenApiRouter::new()
        .routes(routes!(services))
        .routes(routes!(instances))
        .routes(routes!(allocations))
        .routes(routes!(live))
        .routes(routes!(cpu))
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
async fn services(State(store): StoreState, params: RowParams<NoParams>) -> Reply {
    Ok(query::instances::services(&store, &params.filter, params.limit).await?.reply(params.format))
}

/// The process lifetimes that were seen in the range.
#[utoipa::path(get, path = "/instances", params(Selection, Paging, InstanceParams), responses(
    (status = OK, description = "One page.", content((Instances), (String = "text/csv"))), Failures,
))]
async fn instances(State(store): StoreState, params: RowParams<InstanceParams>) -> Reply {
    let format = params.format;
    Ok(params.answer(&store).await?.reply(format))
}

/// CPU time, with intervals.
#[utoipa::path(get, path = "/cpu", params(Selection, Focusing, Paging, CpuParams), responses(
    (status = OK, description = "The summary.", content((Summary<CpuRow>), (String = "text/csv"))), Failures,
))]
async fn cpu(State(store): StoreState, params: RowParams<CpuParams, true>) -> Reply {
    Ok(params.answer(&store).await?.reply(params.format))
}

/// Objects and bytes that are still held, with intervals, ages and growth; and leak suspects.
#[utoipa::path(get, path = "/live", params(Selection, Focusing, Paging, LiveParams), responses(
    (status = OK, description = "The summary.", content((Live), (String = "text/csv"))), Failures,
))]
async fn live(State(store): StoreState, params: RowParams<LiveParams, true>) -> Reply {
    Ok(params.answer(&store).await?.reply(params.format))
}

/// Objects and bytes allocated, with intervals.
#[utoipa::path(get, path = "/allocations", params(Selection, Focusing, Paging, AllocationParams), responses(
    (status = OK, description = "The summary.", content((Allocations), (String = "text/csv"))), Failures,
))]
async fn allocations(State(store): StoreState, params: RowParams<AllocationParams, true>) -> Reply {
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
        async fn $name(State(store): StoreState, params: RowParams<TimedParams, true>) -> Reply {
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
async fn locks(State(store): StoreState, params: RowParams<LockParams, true>) -> Reply {
    Ok(params.answer(&store).await?.reply(params.format))
}

/// The named gauges and counters, with their values over the range.
#[utoipa::path(get, path = "/counters", params(Selection, Paging, CounterParams), responses(
    (status = OK, description = "The values.", content((Counters), (String = "text/csv"))), Failures,
))]
async fn counters(State(store): StoreState, params: RowParams<CounterParams>) -> Reply {
    let format = params.format;
    Ok(params.answer(&store).await?.reply(format))
}

/// Any metric over time.
#[utoipa::path(get, path = "/series", params(Selection, Focusing, Paging, SeriesParams), responses(
    (status = OK, description = "The series.", content((TimeSeries), (String = "text/csv"))), Failures,
))]
async fn series(State(store): StoreState, params: RowParams<SeriesParams, true>) -> Reply {
    let format = params.format;
    Ok(params.answer(&store).await?.reply(format))
}

/// Single events that overlap the range.
#[utoipa::path(get, path = "/events", params(Selection, Focusing, Paging, EventParams), responses(
    (status = OK, description = "One page.", content((Events), (String = "text/csv"))), Failures,
))]
async fn events(State(store): StoreState, params: RowParams<EventParams, true>) -> Reply {
    let format = params.format;
    Ok(params.answer(&store).await?.reply(format))
}

/// Stacks, merged.
#[utoipa::path(get, path = "/flamegraph", params(Selection, Focusing, FlameParams), responses(
    (status = OK, description = "The graph.",
        content((FlameGraph), (String = "text/plain"), ("application/octet-stream"))),
    Failures,
))]
async fn flamegraph(State(store): StoreState, params: Params<FlameParams>) -> Reply {
    Ok(match params.answer(&store).await? {
        Flames::Graph(graph) => Json(graph).into_response(),
        Flames::Folded(text) => text.into_response(),
        Flames::Pprof(file) => file.into_response(),
    })
}
