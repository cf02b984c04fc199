//! What each part of the collector does, one at a time.

use std::thread::sleep;
use std::time::Duration;

use heapgauge_model::{TimedEvent, TimedKind};
use heapgauge_runtime::Generation::{Old, Young};
use heapgauge_runtime::{Config, HeapFull, Layout, Local, Mutator, Runtime, Site};

use crate::counters::Counters;
use crate::{runtime, site};

/// Puts `count` new objects after `head`, keeping one in `keep_one_in`.
fn extend(
    mutator: &mut Mutator<'_>,
    head: Local<'_>,
    site: Site,
    count: u64,
    keep_one_in: u64,
) -> Result<(), HeapFull> {
    for number in 0..count {
        let mut scope = mutator.scope();
        let node = scope.allocate(site)?;
        if number % keep_one_in == 0 {
            let (head, node) = (scope.get(head), scope.get(node));
            scope.store(node, 0, scope.load(head, 0));
            scope.store(head, 0, Some(node));
        }
    }
    Ok(())
}

fn length(mutator: &Mutator<'_>, head: Local<'_>) -> usize {
    std::iter::successors(mutator.load(mutator.get(head), 0), |&node| mutator.load(node, 0)).count()
}

#[test]
fn an_object_is_promoted_by_its_second_cycle_and_then_keeps_young_ones_alive() {
    let runtime = runtime(16);
    let node = site(&runtime, "Node", 24);
    let check = |mutator: &mut Mutator<'_>| {
        let head = mutator.allocate(node).unwrap();
        for expected in [Young, Old] {
            mutator.collect(Young);
            assert_eq!(mutator.get(head).generation(), expected);
        }
        extend(mutator, head, node, 10, 1).unwrap();
        (0..3).for_each(|_| mutator.collect(Young));
        assert_eq!(length(mutator, head), 10);
    };
    runtime.attach("main", check).unwrap();
    let counters = Counters::of(&runtime);
    assert_eq!(counters["gc_promoted_bytes"], 11 * 24);
    assert_eq!(counters["gc_relocated_bytes"], 2 * 11 * 24);
}

#[test]
fn sparse_pages_are_evacuated_and_dense_and_large_ones_stay() {
    for (bytes, count, keep_one_in, moved) in
        [(64, 8192, 8, 65_536), (64, 8192, 1, 0), (100_000, 8, 2, 0)]
    {
        let runtime = runtime(16);
        let (head, node) = (site(&runtime, "Head", 30_000), site(&runtime, "Node", bytes));
        let check = |mutator: &mut Mutator<'_>| {
            let head = mutator.allocate(head).unwrap();
            extend(mutator, head, node, count, keep_one_in).unwrap();
            mutator.collect(Young);
            assert_eq!(length(mutator, head) as u64, count / keep_one_in);
        };
        runtime.attach("main", check).unwrap();
        // The last page is only partly filled, and so may count as sparse.
        let relocated = Counters::of(&runtime)["gc_relocated_bytes"];
        assert!((moved..=moved.max(48 << 10)).contains(&relocated), "{bytes} B: {relocated}");
    }
}

#[test]
fn a_slot_traps_once_and_is_then_healed() {
    let runtime = runtime(16);
    let (node, mut counters) = (site(&runtime, "Node", 24), Counters::default());
    let check = |mutator: &mut Mutator<'_>| {
        let head = mutator.allocate(node).unwrap();
        extend(mutator, head, node, 100, 1).unwrap();
        mutator.collect(Young);
        for expected in [100, 0] {
            counters.update(&runtime);
            let before = [counters["barrier_traps/relocation"], counters["barrier_heals"]];
            assert_eq!(length(mutator, head), 100);
            counters.update(&runtime);
            let after = [counters["barrier_traps/relocation"], counters["barrier_heals"]];
            assert_eq!(after, before.map(|count| count + expected));
        }
    };
    runtime.attach("main", check).unwrap();
}

#[test]
fn a_weak_reference_follows_its_object_until_that_generation_finds_it_dead() {
    let runtime = runtime(16);
    let node = site(&runtime, "Node", 24);
    let check = |mutator: &mut Mutator<'_>| {
        for (cycles_held, freed_by) in [(0, Young), (1, Young), (3, Old)] {
            let mut scope = mutator.scope();
            let object = scope.allocate(node).unwrap();
            let weak = scope.weak(scope.get(object));
            (0..cycles_held).for_each(|_| scope.collect(Young));
            assert_eq!(scope.get_weak(&weak), Some(scope.get(object)));
            mutator.collect(Young);
            assert_eq!(mutator.get_weak(&weak).is_some(), freed_by == Old);
            mutator.collect(Old);
            assert_eq!(mutator.get_weak(&weak), None);
        }
    };
    runtime.attach("main", check).unwrap();
}

#[test]
fn a_full_heap_gives_an_error_and_is_then_as_good_as_new() {
    let runtime = runtime(8);
    let (node, giant) = (site(&runtime, "Node", 1024), site(&runtime, "Giant", 9 << 20));
    let check = |mutator: &mut Mutator<'_>| {
        assert_eq!(mutator.allocate(giant).err(), Some(HeapFull { bytes: 9 << 20 }));
        for _ in 0..3 {
            let mut scope = mutator.scope();
            let head = scope.allocate(node).unwrap();
            // Half of it is garbage, so the heap has to be compacted to be filled.
            assert_eq!(extend(&mut scope, head, node, u64::MAX, 2), Err(HeapFull { bytes: 1024 }));
            assert!(length(&scope, head) > 6 << 10, "only {} KiB fitted", length(&scope, head));
        }
    };
    runtime.attach("main", check).unwrap();
    let totals = runtime.totals();
    assert!(totals.heap_full_errors == 4 && totals.peak_heap_bytes <= 8 << 20, "{totals:?}");
    let events = Counters::default().update(&runtime).timed;
    let failed = |event: &&TimedEvent| {
        event.kind == TimedKind::Stall && event.cause == Some("Heap Full".into())
    };
    assert_eq!(events.iter().filter(failed).count(), 3);
}

#[test]
fn addresses_are_recycled_and_memory_goes_back_once_allocation_stops() {
    let runtime = runtime(8);
    let sites = [site(&runtime, "Node", 512), site(&runtime, "Large", 1 << 20)];
    let churn = |mutator: &mut Mutator<'_>| {
        // This allocates twenty times the heap, which is five times its address space, so addresses
        // must be reused.
        for _ in 0..80 {
            let mut scope = mutator.scope();
            let head = scope.allocate(sites[1]).unwrap();
            extend(&mut scope, head, sites[0], 2048, 16).unwrap();
        }
        (0..3).for_each(|_| mutator.collect(Old));
    };
    runtime.attach("main", churn).unwrap();
    let mut counters = Counters::of(&runtime);
    assert_eq!(counters["heap_used_bytes"], 0);
    assert!(counters["gc_released_bytes"] >= runtime.totals().bytes_allocated);
    let gives_back = (0..1200).any(|_| {
        sleep(Duration::from_millis(100));
        counters.update(&runtime);
        counters["heap_committed_bytes"] == 0
    });
    assert!(gives_back, "{counters:?}");
}

#[test]
fn a_cycle_reports_its_pauses_and_phases_in_order_and_apart_from_the_time_to_safepoint() {
    let runtime = runtime(16);
    runtime.attach("main", |mutator| mutator.collect(Old)).unwrap();
    let mut events = Counters::default().update(&runtime).timed;
    events.sort_by_key(|event| event.start_ns);
    let names = |id| {
        let of_cycle = events.iter().filter(|event| event.cycle_id == Some(id));
        of_cycle.map(|event| event.name.as_str()).collect::<Vec<_>>().join(", ")
    };
    let rest = "G Concurrent Mark, G Pause Mark End, G Concurrent Clear Weak, G Concurrent Select, \
                G Pause Relocate Start, G Concurrent Relocate";
    assert_eq!(names(1), format!("G, G Pause Mark Start, {rest}").replace('G', "Young"));
    assert_eq!(names(2), format!("G, {rest}").replace('G', "Old"));
    for event in &events {
        assert_eq!(event.time_to_safepoint_ns.is_some(), event.kind == TimedKind::Pause);
        assert_eq!(event.cause, Some("Requested".into()));
    }
}

#[test]
fn markers_that_share_a_tree_count_each_object_once() {
    fn build<'s>(
        mutator: &mut Mutator<'s>,
        node: Site,
        shared: Local<'_>,
        depth: u32,
    ) -> Local<'s> {
        let parent = mutator.allocate(node).unwrap();
        mutator.store(mutator.get(parent), 2, Some(mutator.get(shared)));
        for side in (0..2).filter(|_| depth > 0) {
            let mut scope = mutator.scope();
            let child = build(&mut scope, node, shared, depth - 1);
            scope.store(scope.get(parent), side, Some(scope.get(child)));
        }
        parent
    }
    let runtime = Runtime::new(Config { markers: 9, ..Config::default() }).unwrap();
    let node = runtime.site("build", 1, "Node", Layout { references: 3, data_words: 0 }).unwrap();
    let mut counters = Counters::of(&runtime);
    let check = |mutator: &mut Mutator<'_>| {
        let shared = mutator.allocate(node).unwrap();
        build(mutator, node, shared, 16);
        for cycles in 1.. {
            mutator.collect(Old);
            mutator.blocking(|| counters.update(&runtime));
            assert_eq!(counters["heap_marked_bytes"], 32 << 17);
            if counters["gc_assisted_mark_batches"] >= 50 {
                break;
            }
            assert!(cycles < 2000, "the assistants hardly ran");
        }
    };
    runtime.attach("main", check).unwrap();
}
