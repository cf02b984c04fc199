//! The estimates of what is alive against the marked heap.

use heapgauge_model::{Batcher, Estimate, ProfileKind};
use heapgauge_runtime::{Config, Generation, Mutator, Runtime};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::site;

/// Sizes, how many objects of each are allocated, and the share of those that stay alive.
const MIX: [(usize, u32, f64); 5] =
    [(24, 40_000, 0.5), (48, 20_000, 0.6), (64, 20_000, 0.4), (96, 10_000, 0.6), (256, 500, 0.0)];

struct Row {
    samples: u64,
    objects: Estimate,
    truth: f64,
}

/// The objects that do not stay alive are let go only after a first collection has promoted them,
/// so the estimate must leave out old garbage.
fn rows(seed: u64, sample_interval_bytes: u64) -> Vec<Row> {
    let config = Config {
        heap_bytes: 32 << 20,
        sample_interval_bytes,
        seed,
        shares_process: true,
        ..Config::default()
    };
    let runtime = Runtime::new(config).unwrap();
    let sites = MIX.map(|(bytes, ..)| site(&runtime, &bytes.to_string(), bytes));
    let (mut random, mut kept) = (SmallRng::seed_from_u64(seed), [0; MIX.len()]);
    let work = |mutator: &mut Mutator<'_>| {
        let heads = [0, 1].map(|_| mutator.allocate(sites[0]).unwrap());
        kept[0] += heads.len();
        for (index, (_, count, share)) in MIX.into_iter().enumerate() {
            for _ in 0..count {
                let (mut scope, stays) = (mutator.scope(), random.random_bool(share));
                let node = scope.allocate(sites[index]).unwrap();
                let (node, head) = (scope.get(node), scope.get(heads[usize::from(stays)]));
                scope.store(node, 0, scope.load(head, 0));
                scope.store(head, 0, Some(node));
                kept[index] += usize::from(stays);
            }
        }
        mutator.collect(Generation::Old);
        // Until a young cycle has remapped them, the fields of promoted objects count as roots, and
        // would keep the garbage alive through the next old cycle.
        mutator.collect(Generation::Young);
        mutator.store(mutator.get(heads[0]), 0, None);
        mutator.collect(Generation::Old);
    };
    runtime.attach("main", work).unwrap();
    let mut batcher = Batcher::default();
    runtime.finish(&mut batcher);
    let records = batcher.take_uncut();

    let marked =
        records.readings.iter().find(|reading| reading.name.as_str() == "heap_marked_bytes");
    let kept_bytes = MIX.iter().zip(kept).map(|((bytes, ..), count)| bytes * count).sum::<usize>();
    assert_eq!(marked.unwrap().value, kept_bytes as f64);
    let row = |((bytes, ..), truth): (&(usize, u32, f64), usize)| {
        let mut row = Row { samples: 0, objects: Estimate::default(), truth: truth as f64 };
        let live = records.allocations.iter().filter(|record| record.kind == ProfileKind::Live);
        for record in live.filter(|record| record.class.as_str() == bytes.to_string()) {
            row.samples += record.samples;
            row.objects.merge(&record.objects);
        }
        row
    };
    MIX.iter().zip(kept).map(row).collect()
}

#[test]
fn intervals_hold_the_marked_heap_as_often_as_they_claim_and_no_more() {
    let (dead, alive): (Vec<_>, Vec<_>) =
        (0..300).flat_map(|seed| rows(seed, 3072)).partition(|row| row.truth == 0.0);
    assert!(dead.len() == 300 && dead.iter().all(|row| row.samples == 0));
    let holds = |row: &&Row| {
        let interval = row.objects.interval(row.samples as f64);
        (interval.low..=interval.high).contains(&row.truth)
    };
    let well_sampled = Vec::from_iter(alive.into_iter().filter(|row| row.samples >= 100));
    let coverage = well_sampled.iter().filter(holds).count() as f64 / well_sampled.len() as f64;
    println!("{coverage} of {} intervals hold", well_sampled.len());
    assert!(well_sampled.len() >= 1000 && (0.93..=0.97).contains(&coverage));
}

#[test]
fn too_many_samples_are_thinned_fairly() {
    let rows = rows(1, 8);
    assert!(rows.iter().map(|row| row.samples).sum::<u64>() < 20_000);
    for Row { objects, truth, .. } in rows {
        assert!(
            (objects.sum - truth).abs() <= 4.0 * objects.variance.sqrt(),
            "{objects:?} {truth}"
        );
    }
}
