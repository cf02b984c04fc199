//! A recording that has expired can be imported again, and still counts once.

use heapgauge_model::*;
use heapgauge_proto::v1::Outcome::{self, Duplicate, Stored};
use serde_json::{Value, json};

use crate::batches::*;
use crate::harness::{DAY, Harness, pick};

/// A chunk in two batches, with one record of each shape at each of these seconds. An hour begins
/// at second 2800.
fn chunk(hash: u128, seconds: &[i64]) -> [Batch; 2] {
    let whole = seconds[0]..seconds[seconds.len() - 1] + 5;
    let first = batch("a", whole.clone(), |records| {
        for &second in seconds {
            records.timed.push(pause(second, MS));
            records.timed.push(wait(LockKind::Monitor, "Cart", "main", second, MS));
            records.losses.push(loss(LossReason::BufferFull, second..second + 1, 1));
        }
    });
    let second = batch("a", whole, |records| {
        records.spans.clear();
        records.allocations.extend(seconds.iter().map(|at| allocation(*at, "f", "C", 16, 1)));
    });
    let name = |sequence| BatchName {
        last: sequence == 1,
        ..BatchName::new(Origin::Chunk(hash), sequence)
    };
    [Batch { name: name(0), ..first }, Batch { name: name(1), ..second }]
}

fn import(server: &Harness, chunk: &[Batch; 2]) -> [Outcome; 2] {
    chunk.each_ref().map(|batch| server.send(batch))
}

fn stored(server: &Harness) -> Value {
    json!({
        "samples": server.get("allocations")["total"]["samples"],
        "pauses": server.get("gc/pauses")["total"]["count"],
        "waits": server.get("locks")["total"]["count"],
        "observed": server.get("gc/pauses")["observed_ns"],
        "dropped": pick(&server.get("instances")["instances"], "dropped_events"),
    })
}

fn check_whole_expiry(before_expiry: &str) {
    let (server, chunks) = (Harness::start(), [chunk(1, &[0]), chunk(2, &[5])]);
    let import_all = || chunks.each_ref().map(|chunk| import(&server, chunk));
    assert_eq!(import_all(), [[Stored; 2]; 2]);
    let expected = stored(&server);
    server.sql(before_expiry);
    for _ in 0..2 {
        server.pass(10 * DAY);
        assert_eq!(import_all(), [[Duplicate; 2]; 2]);
        server.pass(5 * DAY);
        assert_eq!(stored(&server)["samples"], 0);
        assert_eq!(import_all(), [[Stored; 2]; 2]);
        assert_eq!(import_all(), [[Duplicate; 2]; 2]);
        assert_eq!(stored(&server), expected);
    }
}

#[test]
fn chunks_that_have_expired_are_stored_again_once() {
    check_whole_expiry("SELECT ''");
}

#[test]
fn so_are_chunks_whose_receipts_name_no_hours() {
    check_whole_expiry("UPDATE receipts SET hours = '{}'");
}

#[test]
fn of_a_chunk_that_has_partly_expired_only_that_part_is_stored_again() {
    let (server, across) = (Harness::start(), chunk(1, &[2795, 2800]));
    import(&server, &across);
    server.pass(10 * DAY);
    // New data in the second hour makes that hour expire later than the first.
    import(&server, &chunk(2, &[2805]));
    let expected = stored(&server);
    server.pass(5 * DAY);
    assert_eq!(stored(&server)["samples"], 2);

    assert_eq!(import(&server, &across), [Stored; 2]);
    assert_eq!(import(&server, &across), [Duplicate; 2]);
    assert_eq!(stored(&server), expected);
}
