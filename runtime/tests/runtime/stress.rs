//! The shadow model under each stress mode, with more threads than most machines have cores.

use heapgauge_runtime::{Config, Reservation, Runtime, Sampler, Stress};

use crate::counters::Counters;
use crate::shadow::World;

const VERIFIED: Stress = Stress {
    tiny_pages: true,
    back_to_back: true,
    relocate_all: false,
    fail_copies: false,
    skip_checkpoints: false,
    verify: true,
};

/// Runs rounds of new threads until each of the `paths` has been taken at least `times`.
fn check(config: Config, times: u64, paths: &[&str]) {
    let runtime = Runtime::new(config.clone()).unwrap();
    let (world, mut counters) = (World::new(&runtime), Counters::of(&runtime));
    for seed in 0.. {
        world.round(seed, 8, 4000);
        counters.update(&runtime);
        let missing: Vec<_> = paths.iter().filter(|&&path| counters[path] < times).collect();
        if missing.is_empty() && seed >= 10 {
            break;
        }
        assert!(seed < 2000, "{missing:?} hardly ran: {counters:#?}");
    }
    if !config.stress.relocate_all {
        assert!(runtime.totals().peak_heap_bytes <= config.heap_bytes, "{:?}", runtime.totals());
    }
}

fn config(heap_mib: u64, stress: Stress) -> Config {
    Config { heap_bytes: heap_mib << 20, stress, ..Config::default() }
}

#[test]
fn cycles_run_back_to_back_in_both_generations_at_once() {
    let paths = [
        "gc_cycles/young",
        "gc_cycles/old",
        "gc_young_cycles_within_old",
        "barrier_traps/mark",
        "barrier_traps/relocation",
        "barrier_heals",
        "barrier_copied_objects",
        "gc_promoted_in_place_pages",
        "gc_cleared_weak_references",
        "outside_tlab_allocations",
        "lock_acquisitions/reserved",
        "lock_acquisitions/inflated",
        "lock_cancellations",
        "lock_waits",
        "monitor_deflations",
    ];
    check(config(16, VERIFIED), 5, &paths);
}

#[test]
fn every_page_is_evacuated_in_every_cycle() {
    let config = config(16, Stress { relocate_all: true, ..VERIFIED });
    check(
        Config { reservation: Reservation::All, ..config },
        20,
        &["gc_cycles/old", "lock_cancellations"],
    );
}

#[test]
fn a_thread_with_no_room_for_a_copy_evacuates_the_page() {
    check(config(16, Stress { fail_copies: true, ..VERIFIED }), 20, &["gc_stalls/relocation"]);
}

#[test]
fn a_mark_that_ends_too_early_starts_again() {
    check(config(16, Stress { skip_checkpoints: true, ..VERIFIED }), 5, &["gc_mark_restarts"]);
}

#[test]
fn more_markers_than_cores_mark_the_same_heap() {
    let markers = 2 * std::thread::available_parallelism().unwrap().get().min(16) + 1;
    let paths = ["gc_assisted_mark_batches", "gc_cycles/old", "gc_young_cycles_within_old"];
    check(Config { markers, ..config(16, VERIFIED) }, 20, &paths);
    let hasty = Stress { skip_checkpoints: true, relocate_all: true, ..VERIFIED };
    check(Config { markers, ..config(16, hasty) }, 20, &paths);
}

#[test]
fn a_tight_heap_stalls_and_stays_within_its_limit() {
    let config = config(4, Stress { back_to_back: false, ..VERIFIED });
    check(config, 3, &["gc_stalls/allocation", "gc_cycles/old"]);
}

#[test]
fn the_other_allocators_and_samplers_keep_the_heap_sound() {
    let config = config(16, Stress { verify: false, ..VERIFIED });
    let paths = ["gc_cycles/old"];
    check(Config { tlabs: false, sampler: Some(Sampler::Tlab), ..config.clone() }, 5, &paths);
    check(
        Config { sampler: Some(Sampler::Exact), reservation: Reservation::Off, ..config },
        5,
        &paths,
    );
}
