//! Answers over more stacks or rows than a query may hold.

use heapgauge_model::*;
use serde_json::json;

use crate::batches::*;
use crate::harness::{Harness, pick};

#[test]
fn stacks_past_the_budget_become_other_and_totals_stay_exact() {
    let outer: Vec<_> = (0..1999).map(|line| Frame { function: "deep".into(), line }).collect();
    let record = |index: u32| {
        let frames =
            [&[Frame { function: format!("site{index}").into(), line: 1 }], &outer[..]].concat();
        let samples = if index == 599 { 100 } else { 1 };
        Allocation { stack: Stack::new(frames, false), ..allocation(0, "", "Item", 32, samples) }
    };
    let server = Harness::with([batch("a", 0..5, |records| {
        records.allocations.extend((0..600).map(record))
    })]);
    let graph = server.get("flamegraph?invert=true&limit=2");
    assert_eq!(
        pick(&graph["nodes"], "name total"),
        json!([
            ["total", 699.0 * 1024.0],
            ["site599", 102400.0],
            ["other", 102400.0],
            ["other", 599.0 * 1024.0]
        ])
    );
    assert_eq!(pick(&graph["warnings"], "code"), json!(["over_budget"]));
    assert!(server.text("flamegraph?format=folded").ends_with(&format!("\nother {}\n", 88 * 1024)));

    // A summary by site keeps no stacks in memory, so the budget of stacks does not cut it.
    let sites = server.get("allocations?limit=1");
    assert_eq!((&sites["omitted_rows"], &sites["warnings"]), (&json!(599), &json!([])));
}

#[test]
fn rows_past_the_budget_become_other_and_the_heaviest_stay_whole() {
    let stall = |index: u64| TimedEvent {
        thread: Some(format!("thread-{index}").into()),
        ..timed(TimedKind::Stall, "Stall", 1, if index == 7 { 900 * MS } else { 1000 })
    };
    let server =
        Harness::with([batch("a", 0..5, |records| records.timed.extend((0..12_000).map(stall)))]);
    let answer = server.get("gc/stalls?group_by=thread&limit=2");
    assert_eq!(pick(&answer["rows"], "key count"), json!([["thread-7", 1], ["other", 5000]]));
    assert_eq!(answer["total"]["sum_ns"], 900 * MS + 11_999_000);
    assert_eq!(pick(&answer["warnings"], "code"), json!(["over_budget"]));
}

#[test]
fn a_hotspot_of_many_light_stacks_is_found_in_thinned_blocks() {
    let slice = |number: i64| {
        let second = number * 5;
        let record = |index| {
            let site = if index < 120 { "hot".into() } else { format!("cold{index}") };
            allocation(second, &format!("caller{index};{site}"), "Item", 32, 20)
        };
        batch("a", second..second + 5, |records| records.allocations.extend((0..200).map(record)))
    };
    let server = Harness::with((0..30).map(slice));
    // With the whole cut deleted, the finding can only come from the thinned blocks.
    server.sql("DELETE FROM blocks WHERE kind = 'allocations'");
    let finding = server.get("findings")["findings"][0].take();
    assert!(finding["title"].as_str().unwrap().starts_with("hot:7 allocates"), "{finding}");
    assert!((finding["evidence"]["share"].as_f64().unwrap() - 0.6).abs() < 0.05, "{finding}");
}
