//! The runtime's events outlast their rows: each is kept for the whole retention.

use heapgauge_model::*;
use serde_json::json;

use crate::batches::*;
use crate::harness::{DAY, Harness, MINUTE};

fn five_minutes(start: i64) -> Batch {
    batch("a", start..start + 300, |records| {
        for second in (start..start + 300).step_by(23) {
            let duration_ns = (second as u64 * 7919 % 40_000 + 1) * MS;
            records.timed.push(TimedEvent {
                cause: Some(format!("cause {}", second % 3).into()),
                ..pause(second, duration_ns / 100)
            });
            records.timed.push(TimedEvent {
                cycle_id: Some(second as u64),
                memory: Some(MemoryChange { before_bytes: 900, after_bytes: second as u64 % 1000 }),
                ..timed(TimedKind::Cycle, "Young", second, duration_ns)
            });
        }
        // Two identical events must both be listed.
        records.timed.extend([pause(start, MS), pause(start, MS)]);
    })
}

#[test]
fn every_answer_is_the_same_at_every_age_and_late_events_join_in() {
    let starts: Vec<i64> = (0..7500).step_by(300).collect();
    let whole = Harness::with(starts.iter().copied().map(five_minutes));
    let answers = |server: &Harness| {
        let ranges = [
            "",
            "from=1700000017.5&to=1700007003.25",
            "from=1700002800&to=1700006400",
            "from=1700002795&to=1700002805",
        ];
        ranges.map(|range| {
            let summaries = [
                "gc/pauses?group_by=cause",
                "gc/cycles?group_by=service",
                "gc/mmu?",
                "series?metric=gc_pauses&step=1h",
                "series?metric=gc_cycles&step=20m",
                "series?metric=gc_cycles&step=45s",
            ];
            let lists = ["sort=time", "sort=duration", "min_duration=30s"];
            let list =
                |order| server.all_pages(&format!("events?limit=97&{order}&{range}"), "events");
            json!([summaries.map(|route| server.get(&format!("{route}&{range}"))), lists.map(list)])
        })
    };
    let expected = answers(&whole);
    assert_eq!(expected[0][1][0].as_array().unwrap().len(), 25 * (2 * 14 + 2));

    let (late, aged) = (
        3000,
        Harness::with(starts.iter().filter(|start| **start != 3000).copied().map(five_minutes)),
    );
    aged.pass(9 * DAY);
    assert_eq!(aged.count("events"), 0);
    aged.send(&five_minutes(late));
    assert_eq!(answers(&aged), expected);
    aged.pass(2 * MINUTE);
    assert_eq!((answers(&aged), aged.count("events")), (expected.clone(), 0));

    for (time, rows) in [(2 * MINUTE, 750), (2 * DAY, 0), (7 * DAY, 0)] {
        whole.pass(time);
        assert_eq!((answers(&whole), whole.count("events")), (expected.clone(), rows));
    }
}
