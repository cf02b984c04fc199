//! The built-in scenarios, run for real: what each is meant to show, and that no event goes
//! missing.

use std::thread::sleep;
use std::time::{Duration, Instant};

use heapgauge_model::{Batcher, Records, TimedKind};
use heapgauge_runtime::{Options, Reservation, Sampler, Scenario, Simulation, Totals};

/// Runs a scenario until its records show `enough`, and checks them against its own counters.
fn run_until(
    scenario: &Scenario,
    options: &Options,
    enough: impl Fn(&Records) -> bool,
) -> (Records, Totals) {
    let mut simulation = Simulation::start(scenario, options).unwrap();
    let (mut all, mut batcher, start) = (Records::default(), Batcher::default(), Instant::now());
    while !enough(&all) {
        assert!(start.elapsed() < Duration::from_secs(120), "{} never showed it", scenario.name());
        sleep(Duration::from_millis(100));
        simulation.drain(&mut batcher);
        append(&mut all, batcher.take_uncut());
    }
    let totals = simulation.finish(&mut batcher);
    append(&mut all, batcher.take_uncut());

    assert_eq!(all.exact.iter().map(|count| count.objects).sum::<u64>(), totals.objects_allocated);
    assert_eq!(all.exact.iter().map(|count| count.bytes).sum::<u64>(), totals.bytes_allocated);
    assert_eq!(timed(&all, TimedKind::Pause), totals.gc_pauses);
    assert_eq!(timed(&all, TimedKind::Cycle), totals.young_cycles + totals.old_cycles);
    assert_eq!(timed(&all, TimedKind::Stall), totals.stalls);
    assert_eq!(timed(&all, TimedKind::Trim), totals.trims);
    assert_eq!(timed(&all, TimedKind::Monitor), totals.lock_waits);
    assert_eq!(timed(&all, TimedKind::Cancellation), totals.lock_cancellations);
    assert_eq!((totals.dropped_events, all.losses.len()), (0, 0));
    assert!(all.spans.windows(2).all(|pair| pair[0].end_ns == pair[1].start_ns));
    (all, totals)
}

fn built_in(name: &str) -> Scenario {
    Scenario::built_in(name).unwrap()
}

fn append(all: &mut Records, more: Records) {
    all.spans.extend(more.spans);
    all.losses.extend(more.losses);
    all.timed.extend(more.timed);
    all.readings.extend(more.readings);
    all.exact.extend(more.exact);
    all.allocations.extend(more.allocations);
}

fn timed(records: &Records, kind: TimedKind) -> u64 {
    records.timed.iter().filter(|event| event.kind == kind).map(|event| event.sum().count).sum()
}

fn series(records: &Records, name: &str) -> Vec<f64> {
    let readings = records.readings.iter().filter(|reading| reading.name.as_str() == name);
    readings.map(|reading| reading.value).collect()
}

#[test]
fn mixed_gives_every_kind_of_event_under_every_sampler() {
    for sampler in [Sampler::Poisson, Sampler::Tlab, Sampler::Exact] {
        let mut options = Options::default();
        options.sampler = sampler;
        let (records, totals) = run_until(&built_in("mixed"), &options, |records| {
            let trims = !cfg!(target_env = "gnu") || timed(records, TimedKind::Trim) > 0;
            trims && timed(records, TimedKind::Cycle) > 0 && timed(records, TimedKind::Monitor) > 0
        });
        let estimate: f64 = records.allocations.iter().map(|record| record.bytes.sum).sum();
        assert!(
            (estimate / totals.bytes_allocated as f64 - 1.0).abs() < 0.5,
            "{sampler}: {estimate} {totals:?}"
        );
        assert_eq!(totals.objects_scalar_replaced == 0, sampler == Sampler::Exact);
        assert_eq!(series(&records, "gc_pauses").first(), Some(&0.0));
        assert_eq!(series(&records, "gc_pauses").last(), Some(&(totals.gc_pauses as f64)));
    }
}

#[test]
fn each_troubled_scenario_shows_its_trouble() {
    let shows = |name, trouble: &dyn Fn(&Records) -> bool| {
        run_until(&built_in(name), &Options::default(), trouble)
    };
    shows("contention", &|records| timed(records, TimedKind::Monitor) >= 50);
    shows("handoff", &|records| timed(records, TimedKind::Cancellation) >= 500);
    shows("overload", &|records| timed(records, TimedKind::Stall) >= 3);
    let (_, leak) = shows("leak", &|records| {
        let live = series(records, "heap_live_bytes");
        live.last().zip(live.first()).is_some_and(|(last, first)| last - first > 1e6)
    });
    assert_eq!(leak.heap_full_errors, 0);
}

#[test]
fn quiet_collects_with_no_waiting_and_keeps_next_to_nothing() {
    let (records, totals) = run_until(&built_in("quiet"), &Options::default(), |records| {
        timed(records, TimedKind::Cycle) > 0
    });
    assert_eq!((totals.lock_waits, totals.lock_cancellations, totals.trims), (0, 0, 0));
    assert!(series(&records, "heap_live_bytes").iter().all(|&live| live < 1e6));
}

#[test]
fn options_override_the_file() {
    let mut options = Options::default();
    (options.reservation, options.heap_bytes) = (Some(Reservation::Off), Some(8 << 20));
    (options.no_tlabs, options.shares_process) = (true, true);
    let (records, totals) =
        run_until(&built_in("handoff"), &options, |records| timed(records, TimedKind::Cycle) > 0);
    assert_eq!(totals.lock_cancellations, 0);
    assert_eq!(series(&records, "heap_max_bytes")[0], f64::from(8 << 20));
    assert_eq!(
        (series(&records, "tlab_refills"), series(&records, "rss_bytes")),
        (vec![0.0], vec![])
    );
}

#[test]
fn a_scenario_that_fills_its_heap_carries_on_and_one_that_never_ends_can_be_stopped() {
    let text = "
        version = 1
        name = 'greedy'
        runtime.heap = '4MiB'
        classes.Block.size = '4KiB'
        threads = [{ name = 'greedy', run = 'hoard', count = 2 }, { name = 'endless', run = 'spin' }]
        functions.hoard.steps = [{ new = 'Block', to = 'block' }, { keep = 'block', for = '1h' }]
        functions.spin.steps = [{ repeat = 1e9, steps = [{ work = 1e9 }] }]";
    run_until(&Scenario::parse(text).unwrap(), &Options::default(), |records| {
        series(records, "heap_full_errors").last() >= Some(&4.0)
    });
}

#[test]
fn a_scenario_that_deadlocks_still_finishes_and_says_so() {
    let text = "
        version = 1
        name = 'deadlock'
        setup = 'start'
        classes.Fork = {}
        globals = { left = {}, right = {} }
        threads = [{ name = 'a', run = 'dine' }, { name = 'b', run = 'dine' }]
        functions.start.steps = [
            { new = 'Fork', to = 'x' }, { store = 'x', to = 'left' },
            { new = 'Fork', to = 'x' }, { store = 'x', to = 'right' },
        ]
        functions.dine.steps = [
            { load = 'left', to = 'x' }, { load = 'right', to = 'y' },
            { chance = 0.5, then = [{ load = 'right', to = 'x' }, { load = 'left', to = 'y' }] },
            { lock = 'x', steps = [{ work = 100000 }, { lock = 'y', steps = [] }] },
        ]";
    let scenario = Scenario::parse(text).unwrap();
    let deadlocks = (0..1000).any(|_| {
        let simulation = Simulation::start(&scenario, &Options::default()).unwrap();
        sleep(Duration::from_millis(100));
        simulation.finish(&mut Batcher::default()).blocked_threads == 2
    });
    assert!(deadlocks);
}

#[test]
fn a_setup_that_would_never_end_can_be_stopped() {
    let text = "
        version = 1
        name = 'endless'
        setup = 'start'
        classes.Cell = {}
        globals.sink = {}
        threads = [{ name = 'main', run = 'main' }]
        functions.start.steps = [{ repeat = 1000000000, steps = [{ work = 1000000000 }] }]
        functions.main.steps = [{ new = 'Cell', to = 'x' }, { store = 'x', to = 'sink' }]";
    let scenario = Scenario::parse(text).unwrap();
    let simulation = Simulation::start_unless(&scenario, &Options::default(), || true).unwrap();
    let only_the_global = 1;
    assert_eq!(simulation.finish(&mut Batcher::default()).objects_allocated, only_the_global);
}
