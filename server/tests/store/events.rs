//! Single events.

use heapgauge_model::*;
use serde_json::json;

use crate::batches::*;
use crate::harness::{Harness, pick};

#[test]
fn an_event_shows_what_was_recorded_of_it() {
    let server = Harness::with([batch("a", 0..5, |records| {
        records.timed.push(TimedEvent {
            cause: Some("Warmup".into()),
            cycle_id: Some(4),
            time_to_safepoint_ns: Some(9),
            ..pause(1, 20)
        });
        let owner = Some("holder".into());
        records
            .timed
            .push(TimedEvent { owner, ..wait(LockKind::Monitor, "Cart", "main;add", 2, 30) });
        records.timed.push(wait(LockKind::Idle, "Queue", "main", 3, 40));
    })]);
    assert_eq!(
        server.get("events")["events"],
        json!([
            {
                "kind": "pause", "time": "2023-11-14T22:13:21Z", "duration_ns": 20, "name": "Mark Start",
                "service": "shop", "instance": "a", "cause": "Warmup", "cycle_id": 4, "time_to_safepoint_ns": 9,
            },
            {
                "kind": "monitor", "time": "2023-11-14T22:13:22Z", "duration_ns": 30, "name": "Cart",
                "service": "shop", "instance": "a", "thread": "worker", "owner": "holder", "site": "add",
                "stack": ["add:7", "main:7"],
            },
        ])
    );
    assert_eq!(
        pick(&server.get("events?kind=idle,pause&min_duration=21ns")["events"], "kind"),
        json!(["idle"])
    );
}

#[test]
fn pages_hold_every_event_once_and_in_order_even_when_many_tie() {
    let batches = [("a", 0), ("a", 20), ("b", 0), ("b", 3)].map(|(instance, from)| {
        batch(instance, from..from + 20, |records| {
            for n in 0..20 {
                let (second, duration_ns) = (from + n * 7 % 20 / 2 * 2, n as u64 % 3);
                records.timed.push(pause(second, duration_ns));
                records.timed.push(wait(LockKind::Monitor, "Cart", "main", second, duration_ns));
            }
        })
    });
    let mut expected: Vec<_> = (batches.iter().flat_map(|batch| &batch.records.timed))
        .map(|event| (event.start_ns, -(event.duration_ns as i64)))
        .collect();
    let server = Harness::with(batches);

    for sort in ["time", "duration"] {
        expected.sort_by_key(
            |&(time, duration)| if sort == "time" { (time, duration) } else { (duration, time) },
        );
        let whole = server.get(&format!("events?sort={sort}&limit=160"));
        assert_eq!(whole["next_cursor"], json!(null));
        let time = |ns: i64| jiff::Timestamp::from_nanosecond(ns.into()).unwrap().to_string();
        let expected: Vec<_> =
            expected.iter().map(|&(ns, duration)| json!([time(ns), -duration])).collect();
        assert_eq!(pick(&whole["events"], "time duration_ns"), json!(expected));
        assert_eq!(
            server.all_pages(&format!("events?sort={sort}&limit=7"), "events"),
            whole["events"]
        );
    }
}
