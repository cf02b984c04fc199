//! A server behind a proxy that serves it under a path, on a database that is named by its file
//! alone.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use axum::body::Body;
use axum::extract::Request;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use heapgauge_system::{Server, binary, http_get, run};
use tower::ServiceExt;

#[test]
fn an_agent_and_the_terminal_keep_the_path_of_the_address() {
    let (server, runtime) = (Server::start_on("hg.db"), tokio::runtime::Runtime::new().unwrap());
    assert!(server.folder().join("hg.db").exists());
    let (url, _context) = (server.url(), runtime.enter());
    let channel = tonic::transport::Endpoint::from_shared(url.clone()).unwrap().connect_lazy();
    let grpc = async move |request: Request| {
        channel.oneshot(request.map(tonic::body::Body::new)).await.unwrap().map(Body::new)
    };
    let rest = async move |request: Request| {
        http_get(&format!("{url}{}", request.uri())).1.into_response()
    };
    let routes =
        axum::Router::new().route("/api/{*route}", get(rest)).route("/{service}/Send", post(grpc));
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let proxy = format!("{}/tools/heapgauge/", listener.local_addr().unwrap());
    runtime.spawn(
        axum::serve(listener, axum::Router::new().nest("/tools/heapgauge", routes)).into_future(),
    );

    let log = server.folder().join("gc.log");
    std::fs::write(&log, "[1.000s] GC(0) Pause Young (Allocation Failure) 9M->2M(64M) 1.500ms\n")
        .unwrap();
    let mut agent = binary("heapgauge-agent");
    run(agent.env("XDG_STATE_HOME", server.folder()).args(["import", "--server", &proxy]).arg(log))
        .exited(0);
    let pauses =
        run(binary("heapgauge").args(["pauses", "--server", &proxy, "--from", "1h"])).exited(0);
    assert!(pauses.stdout.contains("Pause Young"), "{pauses:?}");
}
