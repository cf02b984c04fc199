//! Weighs the overflows of a simulated allocator that follows HotSpot's rules.

mod loops;
mod short_threads;
mod simulation;
mod slices;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use self::simulation::{EQUAL_BYTES, RESERVE, Simulation};
use super::*;

#[test]
fn every_size_is_counted_with_or_without_the_byte_counter() {
    for counters in [true, false] {
        let mut simulation = Simulation { counters, ..Simulation::new(1) };
        simulation.shuffled(&EQUAL_BYTES, 100 << 20);
        simulation.close(1.0, true);
        simulation.assert_within(0.06);
        assert_eq!(simulation.trust, Trust::empty());
    }
}

#[test]
fn objects_larger_than_any_tlab_are_counted_exactly() {
    let mut simulation = Simulation::new(2);
    simulation.shuffled(&[(24, 2000), (1024, 50), (65536, 1)], 100 << 20);
    simulation.close(1.0, true);
    simulation.assert_within(0.06);
    assert_eq!(simulation.estimates[&65536].estimate, Estimate::certain(simulation.truth[&65536]));
}

#[test]
fn bursts_of_large_objects_are_counted() {
    for burst in [3, 10, 100] {
        let mut simulation = Simulation::new(3);
        while simulation.now_ns < 100 << 20 {
            simulation.shuffled(&EQUAL_BYTES[..2], burst * 3 * 8192);
            (0..burst).for_each(|_| simulation.allocate(8192));
        }
        simulation.close(1.0, true);
        simulation.assert_within(0.12);
    }
}

#[test]
fn windows_shorter_than_a_tlab_lose_nothing() {
    let mut simulation = Simulation::new(4);
    for _ in 0..10_000 {
        simulation.shuffled(&EQUAL_BYTES[..3], 10_000);
        simulation.close(1.0, false);
    }
    simulation.assert_within(0.08);
    let bytes: f64 =
        simulation.estimates.iter().map(|(&size, n)| size as f64 * n.estimate.sum).sum();
    assert!((bytes / simulation.now_ns as f64 - 1.0).abs() < 0.001, "{bytes}");
}

#[test]
fn intervals_cover_the_truth() {
    let runs = (0..50).map(|seed| {
        let mut simulation = Simulation::new(seed);
        simulation.shuffled(&EQUAL_BYTES, 4 << 20);
        simulation.close(1.0, true);
        simulation.covered()
    });
    let covered: usize = runs.sum();
    assert!(covered >= 186, "{covered} of 200");
}

#[test]
fn a_periodic_loop_is_flagged_and_long_phases_are_not() {
    for (repeats, expected) in [(1, Trust::ALIASING), (3, Trust::ALIASING), (9000, Trust::empty())]
    {
        let mut simulation = Simulation::new(5);
        while simulation.now_ns < 30 << 20 {
            for size in [24, 32, 128, 200] {
                (0..repeats).for_each(|_| simulation.allocate(size));
            }
        }
        simulation.close(1.0, true);
        assert_eq!(simulation.trust, expected, "{repeats} of each size in turn");
    }
}

/// Samples a fifth of each window. `mix` chooses what each fifth allocates.
fn part_time(seed: u64, mix: fn(&mut SmallRng) -> &'static [(u64, u64)]) -> Simulation {
    let mut simulation = Simulation::new(seed);
    for _ in 0..12 {
        let sampled = simulation.random.random_range(0..5);
        for fifth in 0..5 {
            simulation.reporting = fifth == sampled;
            simulation.weigher.retire_all(simulation.now_ns + 1);
            let mix = mix(&mut simulation.random);
            simulation.shuffled(mix, 1 << 20);
        }
        simulation.close(0.2, false);
    }
    simulation
}

#[test]
fn part_time_sampling_of_a_steady_program_is_scaled_up_and_stays_tight() {
    let simulation = part_time(6, |_| &EQUAL_BYTES[1..3]);
    simulation.assert_within(0.12);
    let interval = simulation.estimates[&128].interval(0.0);
    assert!(interval.high < 1.2 * interval.estimate, "{interval:?}");
}

#[test]
fn part_time_sampling_of_phases_widens_the_interval() {
    let phases = |random: &mut SmallRng| &EQUAL_BYTES[random.random_range(1..3)..][..1];
    let covered: usize = (0..20).map(|seed| part_time(seed, phases).covered()).sum();
    assert!(covered >= 36, "{covered} of 40");
}

#[test]
fn the_last_mix_stands_in_for_a_stretch_that_was_never_sampled() {
    let mut simulation = part_time(8, |_| &EQUAL_BYTES[1..3]);
    simulation.reporting = false;
    simulation.shuffled(&EQUAL_BYTES[1..3], 30 << 20);
    simulation.close(0.0, true);
    assert_eq!(simulation.covered(), 2);
    let bytes: f64 =
        simulation.estimates.iter().map(|(&size, n)| size as f64 * n.estimate.sum).sum();
    assert!((bytes / simulation.now_ns as f64 - 1.0).abs() < 0.001, "{bytes}");
}

fn weigh(mut weigher: Weigher) -> Vec<(f64, Trust)> {
    let mut weights = Vec::new();
    weigher.close(Window { end_ns: 100, duty_cycle: 1.0, last: true }, |weighed| {
        weights.push((weighed.objects.sum, weighed.trust));
    });
    weights
}

#[test]
fn a_thread_with_one_event_invents_no_objects() {
    let only = Overflow { time_ns: 5, size: 24, tlab_size: 1 << 20, site: 0 };
    let mut uncounted = Weigher::new(RESERVE);
    uncounted.overflow(1, only);
    assert_eq!(weigh(uncounted), [(1.0, Trust::FEW_SAMPLES)]);

    let mut counted = Weigher::new(RESERVE);
    counted.allocated(2, 0, 777);
    counted.overflow(1, only);
    counted.allocated(1, 9, 240);
    assert_eq!(weigh(counted), [(10.0, Trust::FEW_SAMPLES)]);
}

#[test]
fn threads_that_end_are_forgotten() {
    let mut weigher = Weigher::new(RESERVE);
    for thread in 1..100 {
        let time_ns = thread as i64 * 10;
        weigher.overflow(thread, Overflow { time_ns, size: 24, tlab_size: 4096, site: 0 });
        weigher.allocated(0, time_ns + 1, 0);
        weigher.allocated(0, time_ns + 2, 0);
        weigher.close(Window { end_ns: time_ns + 5, duty_cycle: 1.0, last: false }, |_| {});
    }
    assert_eq!(weigher.threads.keys().collect::<Vec<_>>(), [&0]);
}

#[test]
fn any_input_gives_finite_weights_of_at_least_one() {
    let mut random = SmallRng::seed_from_u64(7);
    let mut any = move || random.random::<u64>() >> random.random_range(0..64);
    let (mut weigher, mut weighed_count) = (Weigher::new(RESERVE), 0);
    for step in 0..50_000 {
        let (thread, time_ns) = (any() % 4, step + (any() % 100) as i64);
        let overflow = Overflow { time_ns, size: any(), tlab_size: any() as u32, site: 0 };
        match step % 50 {
            0 => weigher.retire_all(time_ns),
            1..5 => weigher.allocated(thread, time_ns, any()),
            5..30 => weigher.overflow(thread, overflow),
            30..49 => weigher.overflow(thread, Overflow { tlab_size: 0, ..overflow }),
            _ => {
                let duty_cycle = (any() % 3) as f64 / 2.0;
                weigher.close(Window { end_ns: step, duty_cycle, last: false }, |weighed| {
                    let Estimate { sum, variance, next_weight } = weighed.objects;
                    assert!(
                        sum >= weighed.samples as f64 && variance >= 0.0 && next_weight >= 0.0,
                        "{weighed:?}"
                    );
                    assert!((sum + variance + next_weight).is_finite(), "{weighed:?}");
                    weighed_count += 1;
                });
            }
        }
    }
    assert!(weighed_count > 40_000);
}

#[test]
fn intervals_hold_where_a_tlab_takes_only_a_few_objects() {
    // The TLABs have room for one to three of the largest.
    let covered = (1200..3200).step_by(100).map(|words| {
        let mut simulation = Simulation { tlab_words: words..words + 1, ..Simulation::new(words) };
        simulation.shuffled(&[128, 256, 1024, 8192].map(|size| (size, 1)), 100 << 20);
        simulation.close(1.0, true);
        simulation.covered()
    });
    let covered: usize = covered.sum();
    assert!(covered >= 74, "{covered} of 80");
}

#[test]
fn large_objects_that_close_most_tlabs_leave_the_small_ones_a_narrow_interval() {
    let mut simulation = Simulation::new(1);
    simulation.shuffled(&[(24, 100), (32, 100), (28_000, 1)], 300 << 20);
    simulation.close(1.0, true);
    let interval = simulation.estimates[&24].interval(0.0);
    assert!(interval.high < 1.2 * interval.estimate, "{interval:?}");
    assert_eq!(simulation.covered(), 3);
}
