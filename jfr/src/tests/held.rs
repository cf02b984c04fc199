//! What recordings say of memory that is still held.

use heapgauge_model::{ProfileKind, Trust};

use super::*;

const EVENTS: &str = "profiler.Log
    profiler.Malloc startTime:long stackTrace:*jdk.types.StackTrace address:long size:long
    profiler.Free startTime:long address:long
    profiler.LiveObject startTime:long stackTrace:*jdk.types.StackTrace objectClass:*java.lang.Class allocationSize:long allocationTime:long
    jdk.DataLoss";

fn chunk(second: u64) -> Writer {
    let mut writer = Writer::with_change("jdk.DataLoss", EVENTS);
    writer.start_ns += (second * SECOND) as i64;
    writer
}

fn malloc(writer: &mut Writer, time: u64, caller: &str, address: u64, size: u64) {
    let stack = format!("libasyncProfiler.so.malloc_hook {caller}");
    writer.event("Malloc", &[N(time), S(&stack), N(address), N(size)]);
}

/// Each record's innermost function and bytes.
fn held(records: &Records, kind: ProfileKind) -> Vec<(String, f64)> {
    let own = records.allocations.iter().filter(|record| record.kind == kind);
    let mut held =
        Vec::from_iter(own.map(|record| {
            (record.stack.frames()[0].function.to_string(), record.bytes.sum.round())
        }));
    held.sort_by(|a, b| a.0.cmp(&b.0));
    held
}

#[test]
fn a_block_is_held_until_a_later_free_in_any_chunk() {
    let mut first = chunk(0);
    first.setting(0, "Malloc", "nativemem", "1000");
    first.event("Free", &[N(20), N(1)]).event("Free", &[N(5), N(2)]).event("Free", &[N(10), N(4)]);
    for (caller, address, size) in
        [("A.freed", 1, 10), ("A.reused", 2, 10), ("A.long", 3, 5000), ("A.realloc", 4, 10)]
    {
        malloc(&mut first, 10, caller, address, size);
    }
    let mut second = chunk(10);
    second.event("Free", &[N(1), N(3)]);
    let chunks = [first.finish(10 * SECOND), second.finish(10 * SECOND)].concat();
    let (batches, _) = import(&chunks);
    let [realloc, reused] = ["A.realloc", "A.reused"].map(|name| (name.to_owned(), 1000.0));
    assert_eq!(
        held(&batches[0].records, ProfileKind::Native),
        [("A.long".into(), 5000.0), realloc.clone(), reused.clone()]
    );
    assert_eq!(held(&batches[1].records, ProfileKind::Native), [realloc, reused]);
    assert!(batches[1].records.allocations.iter().all(|record| record.trust.is_empty()));
}

#[test]
fn too_many_blocks_are_thinned_fairly_and_with_no_frees_all_are_doubted() {
    let mut writer = chunk(0);
    (0..250_000).for_each(|address| malloc(&mut writer, 10, "A.take", 16 * address, 100));
    let [record] = &records(&mut writer).allocations[..] else { panic!() };
    assert!(record.samples < 130_000 && (record.objects.sum / 250_000.0 - 1.0).abs() < 0.01);
    assert_eq!(record.trust, Trust::BIASED_SAMPLER);
}

#[test]
fn a_live_object_is_weighed_by_the_interval_and_has_an_age() {
    let mut writer = chunk(0);
    writer.setting(0, "InNewTLAB", "alloc", "1000");
    writer.event("LiveObject", &[N(900 * MS), S("A.keep"), S("[J"), N(100), N(200 * MS)]);
    let records = records(&mut writer);
    assert_eq!(held(&records, ProfileKind::Live), [("A.keep".into(), 1051.0)]);
    let record = &records.allocations[0];
    assert_eq!((record.age.max_ns(), record.trust), (Some(1024 * MS), Trust::BIASED_SAMPLER));
    assert!(heapgauge_model::Kind::from(ProfileKind::Live).is_recorded_in(&records.spans[0]));
}
