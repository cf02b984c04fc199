//! Every batch is stored exactly once, whole, or is refused without harm to the others.

use std::thread;

use heapgauge_model::*;
use heapgauge_proto::encode;
use heapgauge_proto::v1::Outcome::{Duplicate, Refused, Stored, Unsupported};
use heapgauge_proto::v1::SendResponse;
use prost::Message;
use serde_json::json;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::batches::*;
use crate::harness::{Harness, pick};

fn one_pause(second: i64) -> Batch {
    batch("a", second..second + 1, |records| {
        records.timed.push(pause(second, MS));
        records.allocations.push(allocation(second, &format!("main;f{second}"), "C", 16, 1));
    })
}

fn pauses(server: &Harness) -> u64 {
    server.get("gc/pauses")["total"]["count"].as_u64().unwrap()
}

#[test]
fn batches_count_once_in_any_order_and_on_any_server() {
    let server = Harness::start();
    let outcomes = [5, 0, 5, 3, 0, 4].map(|second| server.send(&one_pause(second)));
    assert_eq!(outcomes, [Stored, Stored, Duplicate, Stored, Duplicate, Stored]);
    let replica = server.replica();
    assert_eq!([4, 2].map(|second| replica.send(&one_pause(second))), [Duplicate, Stored]);
    assert_eq!(pauses(&server), 5);
    assert_eq!(server.get("allocations"), replica.get("allocations"));
}

#[test]
fn racing_repeats_are_stored_once() {
    let servers = [Harness::start()];
    let servers = [&servers[0], &servers[0].replica()];
    let stored: usize = thread::scope(|scope| {
        let race = |racer: usize| {
            let batches = (0..20).map(|second| encode(&one_pause(second))).collect();
            scope.spawn(move || servers[racer % 2].stream(batches).unwrap())
        };
        let racers: Vec<_> = (0..4).map(race).collect();
        let answers = racers.into_iter().flat_map(|racer| racer.join().unwrap());
        answers.filter(|answer| answer.outcome() == Stored).count()
    });
    assert_eq!((stored, pauses(servers[0])), (20, 20));
}

#[test]
fn instances_that_share_new_stacks_do_not_deadlock() {
    let server = &Harness::start();
    thread::scope(|scope| {
        for instance in ["a", "b", "c", "d"] {
            let mut batch = batch(instance, 0..5, |records| {
                records
                    .allocations
                    .extend((0..600).map(|f| allocation(0, &format!("f{f}"), "C", 16, 1)));
            });
            batch.records.allocations.rotate_left(usize::from(instance.as_bytes()[0] - b'a') * 150);
            scope.spawn(move || assert_eq!(server.send(&batch), Stored));
        }
    });
    let answer = server.get("allocations?limit=1");
    assert_eq!((&answer["rows"][0]["samples"], &answer["omitted_rows"]), (&json!(4), &json!(599)));
}

#[test]
fn a_live_batch_is_named_by_its_instance_and_run_too() {
    let server = Harness::with([one_pause(0)]);
    let (mut other_run, mut other_instance) = (one_pause(0), one_pause(0));
    other_run.name.origin = Origin::Run(2);
    other_instance.instance.id = "b".into();
    assert_eq!([server.send(&other_run), server.send(&other_instance)], [Stored, Stored]);
    assert_eq!(pauses(&server), 3);
}

#[test]
fn a_chunk_counts_once_in_a_service_however_it_is_labelled_or_cut() {
    let part = |sequence, last| {
        let name = BatchName { last, ..BatchName::new(Origin::Chunk(9), sequence) };
        Batch { name, ..one_pause(sequence.into()) }
    };
    let server = Harness::with([part(1, true), part(0, false)]);
    let (mut renamed, mut elsewhere) = (part(0, false), part(0, false));
    renamed.instance.id = "b".into();
    elsewhere.instance.service = "other".into();
    let outcomes = [renamed, part(2, true), elsewhere].map(|batch| server.send(&batch));
    assert_eq!(outcomes, [Duplicate, Duplicate, Stored]);
}

#[test]
fn a_batch_is_stored_or_counted_as_lost_but_never_both() {
    let server = Harness::with([one_pause(1)]);
    let mut notice = batch("a", 0..3, |records| {
        records.spans.clear();
        records.losses.extend((0..3).map(|n| loss(LossReason::SpoolFull, n..n + 1, 10 << n)));
    });
    notice.name.lost = 3;
    let outcomes = [&notice, &notice, &one_pause(2)].map(|batch| server.send(batch));
    assert_eq!(outcomes, [Stored, Duplicate, Duplicate]);

    let instances = &server.get("instances")["instances"];
    assert_eq!(pick(instances, "lost_batches dropped_events"), json!([[2, 50]]));
    assert_eq!(pick(&server.get("gc/pauses")["warnings"], "code"), json!(["data_loss"]));
    assert_eq!(server.get("gc/pauses?from=1700000004")["warnings"], json!([]));
    let losses = &server.get("events?kind=loss")["events"];
    assert_eq!(
        pick(losses, "name dropped_events"),
        json!([["spool_full", 10], ["spool_full", 40]])
    );
}

#[test]
fn a_malformed_batch_is_refused_and_its_stream_goes_on() {
    let server = Harness::start();
    let mut malformed = encode(&one_pause(0));
    malformed.allocations[0].class = 99;
    let answers =
        server.stream(vec![malformed, Default::default(), encode(&one_pause(0))]).unwrap();
    let outcomes: Vec<_> = answers.iter().map(|answer| (answer.ticket, answer.outcome())).collect();
    assert_eq!(outcomes, [(1, Refused), (2, Refused), (3, Stored)]);
    assert!(answers[0].reason.starts_with("allocations[0]: class refers to entry 99"));
}

/// A `SendRequest` whose batch can hold what this release has no field for.
#[derive(Clone, Message)]
struct NewerRequest {
    #[prost(bytes, tag = "2")]
    batch: Vec<u8>,
}

#[test]
fn a_batch_from_a_newer_agent_is_not_acknowledged_and_its_name_stays_free() {
    let server = Harness::start();
    let mut batch = encode(&one_pause(0)).encode_to_vec();
    prost::encoding::uint32::encode(99, &1, &mut batch);
    let answer: SendResponse = server.runtime.block_on(async {
        let mut client = tonic::client::Grpc::new(server.channel().await);
        client.ready().await.unwrap();
        let (request, path) =
            (tonic::Request::new(NewerRequest { batch }), "/heapgauge.v1.IngestService/Send");
        let answer =
            client.unary(request, path.parse().unwrap(), tonic_prost::ProstCodec::default());
        answer.await.unwrap().into_inner()
    });
    assert_eq!(answer.outcome(), Unsupported);
    assert!(answer.reason.ends_with("field 99 of Batch; upgrade the server"), "{answer:?}");

    let [mut kind, mut flag, known] = [(); 3].map(|()| encode(&one_pause(0)));
    kind.timed_events[0].kind = 99;
    flag.allocations[0].trust = 1 << 30;
    let answers = server.stream(vec![kind, flag, known]).unwrap();
    let outcomes: Vec<_> = answers.iter().map(SendResponse::outcome).collect();
    assert_eq!((outcomes, pauses(&server)), (vec![Unsupported, Unsupported, Stored], 1));
}

#[test]
fn a_batch_that_passes_a_limit_part_way_leaves_nothing() {
    let server = Harness::start();
    let mut flood = one_pause(0);
    let readings = (0..10_001).map(|n| Reading::gauge("g", at(0), 1.0).with("n", &n.to_string()));
    flood.records.readings.extend(readings);
    let answer = &server.stream(vec![encode(&flood)]).unwrap()[0];
    assert!(answer.reason.ends_with("the limit is 10000"), "{answer:?}");
    assert_eq!((pauses(&server), &server.get("services")["services"]), (0, &json!([])));

    assert_eq!(server.send(&one_pause(0)), Stored);
    assert_eq!(server.get("allocations")["rows"][0]["key"], "f0");
}

#[test]
fn a_message_that_expands_past_the_limit_ends_only_its_own_stream() {
    let server = Harness::start();
    let mut bomb = encode(&one_pause(0));
    bomb.names = vec!["x".repeat(1000); 5000];
    let status = server.stream(vec![bomb]).unwrap_err();
    assert!(status.message().contains("4194304"), "{status}");
    assert_eq!(server.send(&one_pause(0)), Stored);
}

#[test]
fn grpc_health_answers_on_the_same_port() {
    let server = Harness::start();
    for service in ["", "heapgauge.v1.IngestService"] {
        let request = HealthCheckRequest { service: service.into() };
        let check = async { HealthClient::new(server.channel().await).check(request).await };
        assert_eq!(
            server.runtime.block_on(check).unwrap().get_ref().status(),
            ServingStatus::Serving
        );
    }
}
