//! A client that has never seen our `.proto` files can find the ingest service and use it.

use std::env;
use std::process::Command;

use heapgauge_system::{Server, run};

#[test]
fn grpcurl_lists_the_services_and_sends_a_batch() {
    let server = Server::start();
    let address = server.url().replace("http://", "");
    let grpcurl = |arguments: &[&str]| {
        let program =
            env::var("HEAPGAUGE_TEST_GRPCURL").expect("HEAPGAUGE_TEST_GRPCURL names grpcurl");
        run(Command::new(program).arg("-plaintext").args(arguments)).exited(0).stdout
    };
    let services = grpcurl(&[&address, "list"]);
    assert!(
        services.contains("heapgauge.v1.IngestService")
            && services.contains("grpc.health.v1.Health")
    );

    let request = r#"{"batch": {
        "name": {"run": 1},
        "instance": {"service": "by-hand", "id": "a"},
        "names": ["Full"],
        "timed_events": [{"kind": "TIMED_KIND_PAUSE", "name": 0, "start_ns": 5, "duration_ns": 70}]
    }}"#;
    assert!(
        grpcurl(&["-d", request, &address, "heapgauge.v1.IngestService/Send"])
            .contains("OUTCOME_STORED")
    );
    assert_eq!(server.get("gc/pauses?service=by-hand")["total"]["sum_ns"], 70);
}
