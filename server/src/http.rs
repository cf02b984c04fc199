//! The HTTP side of the port: the REST API, its description, the dashboard and health checks.

mod analysis;
mod csv;
pub(crate) mod dashboard;
mod handler;
mod metrics;
pub(crate) mod params;
mod problem;
mod pyroscope;
pub(crate) mod questions;
mod receive;
mod recordings;
pub(crate) mod reply;
mod routes;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use tokio::time::{Instant, timeout};
use tower::ServiceExt;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::CompressionLayer;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) use self::problem::Problem;
use crate::grafana;
use crate::query::findings::OpenFindings;
use crate::query::{QUERY_TIME, apart};
use crate::store::Store;

/// How long `/readyz` waits for the database. A load balancer gives up on a health check long
/// before [`QUERY_TIME`].
const READY_TIME: Duration = Duration::from_secs(2);

#[derive(OpenApi)]
#[openapi(
    info(
        title = "heapgauge",
        description = "Allocations, GC pauses, lock waits and native memory of managed runtimes. \
                       Intervals are 95%, and units are in the names of fields."
    ),
    components(schemas(Problem))
)]
struct Description;

/// Everything that the port serves. Requests go to `grpc` by their content type.
pub(crate) fn routes(store: Arc<Store>, findings: Arc<OpenFindings>, grpc: Router) -> Router {
    let (router, description) = OpenApiRouter::with_openapi(Description::openapi())
        .nest("/api/v1", routes::api())
        .routes(routes!(healthz))
        .routes(routes!(readyz))
        .routes(routes!(metrics::metrics))
        .split_for_parts();
    let http = router
        .merge(dashboard::routes())
        .merge(grafana::routes())
        .route("/ingest", post(pyroscope::ingest))
        .route("/openapi.json", get(|| async { axum::Json(description) }))
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "no such route; /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .with_state(store)
        .layer(Extension(findings))
        .layer(middleware::from_fn(keep_queries_apart))
        .layer(CatchPanicLayer::custom(|_| Problem::internal().into_response()))
        .layer(middleware::from_fn(limit_and_log))
        .layer(CompressionLayer::new());
    Router::new().fallback_service(tower::service_fn(move |request: Request| {
        if is_grpc(&request) { grpc.clone() } else { http.clone() }.oneshot(request)
    }))
}

pub(crate) fn is_grpc(request: &Request) -> bool {
    let content_type = request.headers().get(header::CONTENT_TYPE);
    content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

async fn keep_queries_apart(request: Request, next: Next) -> Response {
    let path = request.uri().path();
    let is_query = grafana::is_query(path)
        || request.method() != Method::POST && (path.starts_with("/api/") || path == "/metrics");
    if is_query { apart(next.run(request)).await } else { next.run(request).await }
}

async fn limit_and_log(request: Request, next: Next) -> Response {
    let (method, path, started) =
        (request.method().clone(), request.uri().path().to_owned(), Instant::now());
    // POST requests are uploads and Grafana's calls. They have time limits of their own, and report
    // them in their own formats.
    let limit = if method == Method::POST { Duration::MAX } else { QUERY_TIME };
    let mut response = timeout(limit, next.run(request)).await.unwrap_or_else(|_| {
        let detail =
            format!("the query passed the limit of {QUERY_TIME:?}; narrow it with from and to");
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail).into_response()
    });
    // Answers contain users' text. Without this header a browser might guess that one is HTML, and
    // run a script in it.
    response
        .headers_mut()
        .insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    let (status, elapsed_ms) = (response.status().as_u16(), started.elapsed().as_millis() as u64);
    tracing::debug!(%method, path, status, elapsed_ms, "request");
    response
}

/// Whether the process is up.
#[utoipa::path(get, path = "/healthz", responses((status = OK, description = "It is.", body = String)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether the database answers, and takes writes.
#[utoipa::path(get, path = "/readyz", responses(
    (status = OK, description = "It does.", body = String),
    (status = SERVICE_UNAVAILABLE, description = "It does not.", body = Problem,
        content_type = "application/problem+json"),
))]
async fn readyz(State(store): State<Arc<Store>>) -> Result<&'static str, Problem> {
    match timeout(READY_TIME, store.ping()).await {
        Ok(Ok(())) => Ok("ok\n"),
        _ => Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the database does not answer, or cannot be written",
        )),
    }
}
