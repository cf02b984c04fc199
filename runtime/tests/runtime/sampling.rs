//! The samplers' estimates against the exact counts.

use std::time::Duration;

use heapgauge_model::{Batcher, Estimate, LossReason, Records};
use heapgauge_runtime::{
    Config, Generation, Mutator, Options, Runtime, Sampler, Scenario, Technique, compare,
};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::counters::Counters;
use crate::site;

const INTERVAL_BYTES: u64 = 4096;

/// Sizes, and how many of each one round of the loop allocates.
const MIX: [(usize, u64); 8] =
    [(24, 200), (32, 12), (48, 1), (64, 100), (128, 40), (256, 25), (1024, 2), (5000, 1)];

struct Row {
    samples: u64,
    probability: f64,
    is_covered: bool,
}

/// One row for each site of a run. Odd seeds allocate in strict rotation, and even ones in random
/// order. A site with no sample counts as one whose interval missed the true count.
fn rows(seed: u64) -> Vec<Row> {
    let config = Config {
        heap_bytes: 8 << 20,
        sample_interval_bytes: INTERVAL_BYTES,
        seed,
        shares_process: true,
        ..Config::default()
    };
    let runtime = Runtime::new(config).unwrap();
    let sites = MIX.map(|(bytes, _)| site(&runtime, &bytes.to_string(), bytes));
    let round: Vec<_> = MIX
        .iter()
        .zip(sites)
        .flat_map(|(&(_, count), site)| (0..count).map(move |_| site))
        .collect();
    let mut random = SmallRng::seed_from_u64(seed);
    let work = |mutator: &mut Mutator<'_>| {
        for step in 0..150 * round.len() {
            let index = if seed % 2 == 1 {
                step % round.len()
            } else {
                random.random_range(0..round.len())
            };
            mutator.scope().allocate(round[index]).unwrap();
        }
    };
    runtime.attach("main", work).unwrap();
    let mut batcher = Batcher::default();
    runtime.finish(&mut batcher);
    let Records { exact, allocations, .. } = batcher.take_uncut();
    let rows = exact.iter().map(|truth| {
        let (mut samples, mut estimate) = (0, Estimate::default());
        for record in allocations.iter().filter(|record| record.class == truth.class) {
            samples += record.samples;
            estimate.merge(&record.objects);
        }
        let interval = estimate.interval(samples as f64);
        let is_covered = (interval.low..=interval.high).contains(&(truth.objects as f64));
        let bytes = (truth.bytes / truth.objects) as f64;
        Row { samples, probability: 1.0 - (-bytes / INTERVAL_BYTES as f64).exp(), is_covered }
    });
    rows.collect()
}

#[test]
fn poisson_intervals_cover_the_truth_as_often_as_they_claim_and_no_more() {
    let rows: Vec<_> = (0..400).flat_map(rows).collect();
    let coverage = |rows: Vec<&Row>| {
        (rows.iter().filter(|row| row.is_covered).count() as f64 / rows.len() as f64, rows.len())
    };
    let all = coverage(rows.iter().collect());
    let well_sampled =
        coverage(rows.iter().filter(|row| row.samples >= 100 && row.probability < 0.1).collect());
    println!("coverage and intervals: all {all:?}, well sampled {well_sampled:?}");
    assert!(all.1 >= 2000 && all.0 >= 0.93);
    assert!(well_sampled.1 >= 1000 && (0.93..=0.97).contains(&well_sampled.0));
}

#[test]
fn a_sample_carries_its_stack_and_a_variance_of_w_times_w_minus_one() {
    let runtime =
        Runtime::new(Config { sample_interval_bytes: 1024, ..Config::default() }).unwrap();
    let (inner, outer) = (site(&runtime, "inner", 256), runtime.call_site("outer", 9));
    let work = |mutator: &mut Mutator<'_>| (0..1000).for_each(|_| _ = mutator.allocate(inner));
    runtime.attach("main", |mutator| mutator.call(outer, work)).unwrap();
    let records = Counters::default().update(&runtime).allocations;
    let [record] = &records[..] else { panic!("{records:?}") };
    let frames: Vec<_> =
        record.stack.frames().iter().map(|frame| (frame.function.as_str(), frame.line)).collect();
    assert_eq!(frames, [("inner", 1), ("outer", 9)]);
    let (weight, samples) = (4.520_811_664, record.samples as f64);
    assert!((record.objects.sum / samples - weight).abs() < 1e-6);
    assert!((record.objects.variance / samples - weight * (weight - 1.0)).abs() < 1e-6);
}

#[test]
fn the_exact_sampler_follows_each_object_until_it_dies() {
    let runtime =
        Runtime::new(Config { sampler: Some(Sampler::Exact), ..Config::default() }).unwrap();
    let node = site(&runtime, "Node", 24);
    let work = |mutator: &mut Mutator<'_>| {
        (0..10).for_each(|_| _ = mutator.allocate(node));
        (0..990).for_each(|_| _ = mutator.scope().allocate(node));
        mutator.collect(Generation::Young);
    };
    runtime.attach("main", work).unwrap();
    let mut counters = Counters::default();
    assert_eq!(counters.update(&runtime).allocations[0].objects, Estimate::certain(1000.0));
    assert_eq!(counters["gc_cleared_weak_references"], 990);
}

#[test]
fn the_tlab_sampler_counts_the_last_bytes_of_threads_that_leave() {
    let runtime =
        Runtime::new(Config { sampler: Some(Sampler::Tlab), ..Config::default() }).unwrap();
    let (cell, mut batcher) = (site(&runtime, "Cell", 32), Batcher::default());
    for objects in [100, 3000, 20_000, 7] {
        let work = |mutator: &mut Mutator<'_>| {
            (0..objects).for_each(|_| _ = mutator.scope().allocate(cell));
        };
        runtime.attach("brief", work).unwrap();
        runtime.drain(&mut batcher);
    }
    (0..3).for_each(|_| runtime.drain(&mut batcher));
    runtime.finish(&mut batcher);
    let bytes: f64 = batcher.take_uncut().allocations.iter().map(|record| record.bytes.sum).sum();
    assert!((bytes / (23_107.0 * 32.0) - 1.0).abs() < 0.001, "{bytes}");
}

#[test]
fn with_nobody_draining_events_are_dropped_and_counted() {
    let config = Config { heap_bytes: 4 << 20, sampler: Some(Sampler::Tlab), ..Config::default() };
    let runtime = Runtime::new(config).unwrap();
    let too_big_for_a_tlab = site(&runtime, "Buffer", 4200);
    let work = |mutator: &mut Mutator<'_>| {
        (0..270_000).for_each(|_| _ = mutator.scope().allocate(too_big_for_a_tlab))
    };
    runtime.attach("main", work).unwrap();
    let mut batcher = Batcher::default();
    let totals = runtime.finish(&mut batcher);
    let records = batcher.take_uncut();
    let losses: Vec<_> = records.losses.iter().map(|loss| (loss.reason, loss.events)).collect();
    assert_eq!(losses, [(LossReason::BufferFull, totals.dropped_events)]);
    assert_eq!(records.exact[0].objects, 270_000);
}

#[test]
fn a_comparison_shows_each_techniques_bias_and_its_correction() {
    let text = r#"
        version = 1
        name = "bias"
        runtime = { heap = "8MiB", sample_interval = "1KiB" }
        classes = { Small = { size = 32 }, Big = { size = 1024 }, Scratch = {} }
        globals = { sink = {} }
        threads = [{ name = "main", run = "main", rate = 0.001 }]
        functions.main.steps = [{ repeat = 20000, steps = [
            { chance = 0.5, then = [{ new = "Small", to = "x" }, { store = "x", to = "sink" }] },
            { chance = 0.5, then = [{ new = "Big", to = "x" }, { store = "x", to = "sink" }] },
            { new = "Scratch", to = "y" },
        ] }]"#;
    let rows =
        compare(&Scenario::parse(text).unwrap(), &Options::default(), Duration::from_millis(500))
            .unwrap();
    assert_eq!(rows.len(), 15);
    for rows in rows.chunks(3) {
        let [small, big, scratch] = rows else { unreachable!() };
        assert!(small.true_objects.abs_diff(10_000) < 400 && scratch.true_objects == 0, "{rows:?}");
        assert_eq!(scratch.samples, if scratch.technique == Technique::Exact { 20_000 } else { 0 });
        for row in [small, big] {
            let error = (row.estimate / row.true_objects as f64 - 1.0).abs();
            match row.technique {
                Technique::Poisson => assert!(error < 0.2 && small.raw_share < 0.1, "{row:?}"),
                Technique::Tlab => assert!(error < 0.9 && small.raw_share < 0.3, "{row:?}"),
                _ => assert_eq!(row.samples, row.true_objects),
            }
        }
    }
}

#[test]
fn a_comparison_does_not_replay_a_run_that_never_finished() {
    let text = "
        version = 1
        name = 'endless'
        threads = [{ name = 'main', run = 'main' }]
        functions.main.steps = [{ repeat = 1000000000, steps = [{ work = 1000000000 }] }]";
    let (scenario, duration) = (Scenario::parse(text).unwrap(), Duration::from_millis(50));
    let error = compare(&scenario, &Options::default(), duration).unwrap_err().to_string();
    assert!(error.contains("no thread finished its function once"), "{error}");
}
