//! The dashboard's files, which are built into the binary.

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use xxhash_rust::xxh3::xxh3_64;

const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("../../web/dist/index.html")),
    ("/app.js", "text/javascript; charset=utf-8", include_str!("../../web/dist/app.js")),
    ("/app.css", "text/css; charset=utf-8", include_str!("../../web/dist/app.css")),
];

/// The page loads nothing from other origins, so the policy forbids that. It limits the harm if
/// users' text were ever rendered as markup.
const POLICY: &str = "default-src 'self'; img-src 'self' data:";

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |router, (path, content_type, content)| {
        let tag = format!("W/\"{:016x}\"", xxh3_64(content.as_bytes()));
        let serve = move |request: HeaderMap| async move {
            let headers = [
                (header::CONTENT_TYPE, content_type),
                (header::CONTENT_SECURITY_POLICY, POLICY),
                (header::CACHE_CONTROL, "no-cache"),
                (header::ETAG, &tag),
            ];
            match request.get(header::IF_NONE_MATCH) {
                Some(cached) if *cached == *tag => {
                    (StatusCode::NOT_MODIFIED, headers).into_response()
                }
                _ => (headers, content).into_response(),
            }
        };
        router.route(path, get(serve))
    })
}

/// The script that draws the charts of `heapgauge report --html`.
pub const REPORT_SCRIPT: &str = include_str!("../../web/dist/report.js");

/// The style of those charts.
pub const REPORT_STYLE: &str = include_str!("../../web/dist/report.css");
