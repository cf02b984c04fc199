//! Answers Grafana's bundled Pyroscope data source and Profiles Drilldown, so that no plug-in is needed.

mod connect;
mod diff;
mod dot;
mod labels;
mod levels;
mod profile_types;
mod profiles;
mod render;
mod selection;
mod series;
mod settings;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

use self::connect::{Call, Code, Failure};
use crate::store::Store;

/// The generated types. The modules mirror the protobuf packages, because generated code refers to
/// another package's types by a relative path.
#[allow(clippy::all, reason = "generated")]
mod wire {
    pub(super) use self::querier::v1::*;
    pub(super) use self::settings::v1::*;
    pub(super) use crate::pprof::wire as pprof;

    mod querier {
        pub(crate) mod v1 {
            include!(concat!(env!("OUT_DIR"), "/querier.v1.rs"));
            include!(concat!(env!("OUT_DIR"), "/querier.v1.serde.rs"));
        }
    }

    mod settings {
        pub(crate) mod v1 {
            include!(concat!(env!("OUT_DIR"), "/settings.v1.rs"));
            include!(concat!(env!("OUT_DIR"), "/settings.v1.serde.rs"));
        }
    }
}

const MILLISECOND: i64 = 1_000_000;

const QUERIER: &str = "/querier.v1.QuerierService/";
const SETTINGS: &str = "/settings.v1.SettingsService/";
const RENDER: &str = "/pyroscope/render";

/// Where Drilldown saves its settings.
pub(crate) const SAVE_SETTINGS: &str = "/settings.v1.SettingsService/Set";

/// Where Alloy and Pyroscope's other collectors send pprof.
pub(crate) const PUSH: &str = "/push.v1.PusherService/Push";

type Result<T> = std::result::Result<T, Failure>;

pub(crate) fn routes() -> Router<Arc<Store>> {
    Router::new()
        .route(&format!("{QUERIER}{{method}}"), post(querier))
        .route(&format!("{SETTINGS}{{method}}"), post(settings))
        .route(SAVE_SETTINGS, post(save_settings))
        .route(RENDER, get(render::single))
        .route(&format!("{RENDER}-diff"), get(render::double))
        .route(PUSH, post(push))
}

pub(crate) fn is_query(path: &str) -> bool {
    path.starts_with(QUERIER) || path.starts_with(RENDER)
}

/// Whether the caller of this path expects its errors as Connect spells them.
pub(crate) fn speaks_connect(path: &str) -> bool {
    is_query(path) || path.starts_with(SETTINGS) || path == PUSH
}

/// A 401 or a 403, as Connect spells it.
pub(crate) fn refusal(status: StatusCode, cause: String) -> Response {
    let is_unknown = status == StatusCode::UNAUTHORIZED;
    if is_unknown { Code::Unauthenticated } else { Code::PermissionDenied }
        .because(cause)
        .into_response()
}

async fn querier(
    State(store): State<Arc<Store>>,
    Path(method): Path<String>,
    request: Request,
) -> Result<Response> {
    let (call, store) = (Call::read(request).await?, &*store);
    match method.as_str() {
        "ProfileTypes" => call.answer(async { call.message().map(profile_types::list) }).await,
        "GetProfileStats" => call.answer(labels::stats(store, call.message()?)).await,
        "LabelNames" => call.answer(labels::names(store, call.message()?)).await,
        "LabelValues" => call.answer(labels::values(store, call.message()?)).await,
        "Series" => call.answer(labels::sets(store, call.message()?)).await,
        "SelectMergeStacktraces" => call.answer(profiles::stacks(store, call.message()?)).await,
        "SelectMergeProfile" => call.answer(profiles::pprof(store, call.message()?)).await,
        "Diff" => call.answer(diff::query(store, call.message()?)).await,
        "SelectSeries" => call.answer(series::query(store, call.message()?)).await,
        _ => Err(not_served(&method)),
    }
}

async fn settings(
    State(store): State<Arc<Store>>,
    Path(method): Path<String>,
    request: Request,
) -> Result<Response> {
    let call = Call::read(request).await?;
    match method.as_str() {
        "Get" => call.answer(settings::get(&store, call.message()?)).await,
        _ => Err(not_served(&method)),
    }
}

/// This has a route of its own because access is decided by the path as it was sent. A `{method}`
/// is decoded first, so `%53et` would be taken for a read there, and then write.
async fn save_settings(State(store): State<Arc<Store>>, request: Request) -> Result<Response> {
    let call = Call::read(request).await?;
    call.answer(settings::set(&store, call.message()?)).await
}

/// Refuses pushed pprof profiles. Estimates need each sample's size and time, and a collector's
/// pprof holds only their sums.
async fn push(request: Request) -> Failure {
    connect::discard(request).await;
    Code::Unimplemented.because(
        "heapgauge takes JFR, not pprof. In place of Alloy's pyroscope.java, run `heapgauge-agent \
         watch --all` on the node, or point pyroscope-java at this server with PYROSCOPE_FORMAT=jfr",
    )
}

fn not_served(method: &str) -> Failure {
    Code::Unimplemented.because(format!("{method} is not served"))
}

/// Refuses a call that sets an option which is not supported. Ignoring the option would return
/// unfiltered data that the caller takes for filtered.
fn refuse_if_set<const N: usize>(options: [(&str, bool); N]) -> Result<()> {
    match options.into_iter().find(|(_, is_set)| *is_set) {
        Some((option, _)) => Err(Code::Unimplemented.because(format!("{option} is not supported"))),
        None => Ok(()),
    }
}
