//! What each token opens, and what a foreign web page can do.

use heapgauge_proto::v1::ingest_service_client::IngestServiceClient;
use heapgauge_proto::v1::{Outcome, SendRequest};
use serde_json::{Value, json};
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::batches::batch;
use crate::harness::Harness;

const OPEN: [&str; 5] = ["/", "/app.js", "/app.css", "/healthz", "/readyz"];
const PUSH: &str = "/push.v1.PusherService/Push";
const WRITES: [&str; 4] = ["/ingest", "/api/v1/recordings", PUSH, SAVE_SETTINGS];
const GET_SETTINGS: &str = "/settings.v1.SettingsService/Get";
const SAVE_SETTINGS: &str = "/settings.v1.SettingsService/Set";
const PROFILE_TYPES: &str = "/querier.v1.QuerierService/ProfileTypes";

fn guarded() -> Harness {
    Harness::configured(|config| {
        config.ingest_tokens = vec!["write".into()];
        config.read_tokens = vec!["old".into(), "new".into()];
    })
}

/// The routes to test: all that `/openapi.json` describes, those that it does not describe, and
/// some that do not exist.
fn routes(server: &Harness) -> Vec<(String, String)> {
    let description = server.call("GET", "/openapi.json", &[("authorization", "Bearer new")]);
    let description: Value = serde_json::from_str(&description.body).unwrap();
    let mut routes = Vec::new();
    for (path, methods) in description["paths"].as_object().unwrap() {
        routes
            .extend(methods.as_object().unwrap().keys().map(|m| (m.to_uppercase(), path.clone())));
    }
    assert!(routes.len() >= 20, "{routes:?}");
    let odd = [
        "/openapi.json",
        "/later",
        "/pyroscope/render",
        "//metrics",
        "/healthz/../metrics",
        "/healthz/x",
    ];
    routes.extend(OPEN.iter().chain(&odd).map(|&path| ("GET".into(), path.into())));
    routes.extend(
        ["/ingest", PUSH, PROFILE_TYPES, GET_SETTINGS, SAVE_SETTINGS]
            .map(|path| ("POST".into(), path.into())),
    );
    routes
}

#[test]
fn every_route_is_open_or_takes_one_kind_of_token() {
    let server = guarded();
    for (method, path) in routes(&server) {
        let refusals = ["", "Bearer ", "Bearer ne", "Bearer write", "Bearer old", "Bearer new"]
            .map(|value| server.call(&method, &path, &[("authorization", value)]).status)
            .map(|status| if matches!(status, 401 | 403) { status } else { 0 });
        let expected = match path.as_str() {
            path if OPEN.contains(&path) => [0; 6],
            path if WRITES.contains(&path) => [401, 401, 401, 0, 403, 403],
            path => {
                assert!(
                    method == "GET" || [PROFILE_TYPES, GET_SETTINGS].contains(&path),
                    "a reader may {method} {path}"
                );
                [401, 401, 401, 403, 0, 0]
            }
        };
        assert_eq!(refusals, expected, "{method} {path}");
    }
}

#[test]
fn a_reader_gets_drilldowns_settings_and_cannot_change_them() {
    let server = Harness::configured(|config| {
        config.ingest_tokens = vec!["write".into(), "both".into()];
        config.read_tokens = vec!["read".into(), "both".into()];
    });
    let call = |path: &str, token: &str, request: Value| {
        let token = format!("Bearer {token}");
        let headers = [("authorization", &*token), ("content-type", "application/json")];
        server.call_with("POST", path, &headers, request.to_string())
    };
    let value = |token| json!({"savedBy": token}).to_string();
    for (path, token, status, saved_by) in [
        (SAVE_SETTINGS, "write", 200, "write"),
        (SAVE_SETTINGS, "read", 403, "write"),
        ("/settings.v1.SettingsService/%53et", "read", 501, "write"),
        (SAVE_SETTINGS, "both", 200, "both"),
    ] {
        let setting = json!({"setting": {"name": "pluginSettings", "value": value(token)}});
        assert_eq!(call(path, token, setting).status, status, "{path} {token}");
        let saved: Value =
            serde_json::from_str(&call(GET_SETTINGS, "read", json!({})).body).unwrap();
        assert_eq!(saved["settings"][0]["value"], value(saved_by));
    }
}

#[test]
fn one_kind_of_token_closes_the_other_kinds_routes_too() {
    let server = Harness::configured(|config| config.ingest_tokens = vec!["write".into()]);
    assert_eq!(server.call("GET", "/metrics", &[]).status, 401);
}

#[test]
fn basic_carries_the_token_as_its_password_or_its_only_part() {
    let server = guarded();
    for (value, status) in [
        ("bearer  new", 200),
        ("Basic Z3JhZmFuYTpuZXc=", 200), // grafana:new
        ("Basic bmV3Og==", 200),         // new:
        ("Basic bmV3Ong=", 401),         // new:x
        ("Basic Og==", 401),             // :
        ("Basic new", 401),
        ("new", 401),
    ] {
        assert_eq!(
            server.call("GET", "/metrics", &[("authorization", value)]).status,
            status,
            "{value}"
        );
    }
}

#[test]
fn a_refusal_names_the_flag_in_the_callers_protocol() {
    let server = guarded();
    let rest = server.call("GET", "/api/v1/services", &[]);
    assert_eq!(rest.headers["content-type"], "application/problem+json");
    assert!(rest.headers.contains_key("www-authenticate") && rest.body.contains("--read-token"));
    assert!(server.call("POST", PROFILE_TYPES, &[]).body.contains(r#""code":"unauthenticated""#));
}

#[test]
fn alloy_is_told_what_to_use_in_its_place() {
    let reply = guarded().call("POST", PUSH, &[("authorization", "Bearer write")]);
    let error: Value = serde_json::from_str(&reply.body).unwrap();
    assert_eq!((reply.status, error["code"].as_str()), (501, Some("unimplemented")));
    assert!(reply.body.contains("heapgauge-agent watch") && reply.body.contains("pyroscope-java"));
    // The client gets the refusal even if it is still sending a large body.
    assert_eq!(Harness::start().post(PUSH, "application/proto", &vec![0; 8 << 20]).0, 501);
}

#[test]
fn grpc_ingest_takes_only_the_ingest_token_and_health_takes_none() {
    let server = guarded();
    let send = async |authorization: &str| {
        let batch = Some(heapgauge_proto::encode(&batch("eu-1", 0..5, |_| {})));
        let mut request =
            tonic::Request::new(tokio_stream::once(SendRequest { ticket: 1, batch, sent_ns: 0 }));
        request.metadata_mut().insert("authorization", authorization.parse().unwrap());
        let answers = IngestServiceClient::new(server.channel().await).send(request).await;
        let mut answers = answers.map_err(|status| status.code())?.into_inner();
        Ok(answers.message().await.unwrap().unwrap().outcome())
    };
    server.runtime.block_on(async {
        assert_eq!(send("").await, Err(Code::Unauthenticated));
        assert_eq!(send("Bearer new").await, Err(Code::PermissionDenied));
        assert_eq!(send("Bearer write").await, Ok(Outcome::Stored));
        let mut health = HealthClient::new(server.channel().await);
        health.check(HealthCheckRequest::default()).await.unwrap();
    });
}

#[test]
fn with_no_tokens_a_foreign_page_can_neither_read_nor_write() {
    let server = Harness::start();
    let (read, write) = (("GET", "/api/v1/services"), ("POST", "/api/v1/recordings"));
    let (site, foreign) = ("sec-fetch-site", ("origin", "http://pages.example"));
    let rebound = ("host", "pages.example");
    for ((method, path), headers, is_refused) in [
        (write, vec![foreign], true),
        (write, vec![("origin", "null")], true),
        (write, vec![(site, "same-site"), ("sec-fetch-mode", "navigate")], true),
        (write, vec![foreign, rebound], true),
        (read, vec![(site, "cross-site"), ("sec-fetch-mode", "no-cors")], true),
        (read, vec![rebound], true),
        (read, vec![("host", "localhost.pages.example:4780")], true),
        (read, vec![(site, "cross-site"), ("sec-fetch-mode", "navigate")], false),
        (read, vec![("host", "LocalHost:4780")], false),
        (read, vec![("host", "[::1]:4780")], false),
        (write, vec![("host", "localhost:1"), ("origin", "http://localhost:1")], false),
        (write, vec![("host", "this-machine")], false),
    ] {
        let status = server.call(method, path, &headers).status;
        assert_eq!(status == 403, is_refused, "{method} {headers:?}: {status}");
    }
    assert_eq!(
        guarded().call("GET", "/metrics", &[rebound, ("authorization", "Bearer new")]).status,
        200
    );
}
