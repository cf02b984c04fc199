//! Loops that allocate the same sizes in the same order, again and again.

use super::*;

/// A few sizes, each with its number of objects in one turn of the loop. A turn allocates from 100
/// B to a few TLABs.
fn any_mix(random: &mut SmallRng) -> Vec<(u64, u64)> {
    let share: u64 = 64 << random.random_range(0..9);
    let site = |site: u64| {
        let size = (16u64 << random.random_range(0..7)) + 8 * site;
        (size, (random.random_range(share / 4..2 * share) / size).max(1))
    };
    (0..3).map(site).collect()
}

#[test]
fn periodic_loops_are_flagged_or_their_intervals_hold() {
    let mut missed = Vec::new();
    for seed in 0..60 {
        let mut simulation = Simulation::new(seed);
        let mix = any_mix(&mut simulation.random);
        simulation.periodic(&mix, 30 << 20);
        simulation.close(1.0, true);
        if simulation.trust.is_empty() && simulation.covered() < simulation.truth.len() {
            missed.push(mix);
        }
    }
    assert!(missed.len() <= 1, "{missed:?}");
}

#[test]
fn the_same_mixes_in_random_order_are_not_taken_for_loops() {
    for seed in 0..60 {
        let mut simulation = Simulation::new(seed);
        let mix = any_mix(&mut simulation.random);
        simulation.shuffled(&mix, 30 << 20);
        simulation.close(1.0, true);
        assert!(!simulation.trust.contains(Trust::ALIASING), "{mix:?}");
    }
}

#[test]
fn a_site_that_is_never_drawn_is_noticed_and_a_lone_site_is_not_flagged() {
    // With this room, every TLAB of the first two mixes ends on the larger size.
    for (mix, expected) in [
        (&[(24, 1), (128, 1)][..], Trust::ALIASING),
        (&[(64, 43), (1024, 5)], Trust::ALIASING),
        (&[(128, 1)], Trust::empty()),
        (&[(1024, 1)], Trust::empty()),
    ] {
        let mut simulation = Simulation { tlab_words: 3032..3033, ..Simulation::new(1) };
        simulation.periodic(mix, 30 << 20);
        simulation.close(1.0, true);
        assert_eq!(simulation.trust, expected, "{mix:?}");
    }
}

#[test]
fn tlabs_that_creep_round_a_loop_are_flagged() {
    // Each TLAB holds nearly a whole number of turns of the loop, so the draws come in long runs.
    for (mix, tlab_words) in
        [(&[(16, 188), (536, 8)], 7240..7384), (&[(32, 503), (376, 116)], 7344..7494)]
    {
        let mut simulation = Simulation { tlab_words, largest_tlab: 1 << 20, ..Simulation::new(2) };
        simulation.periodic(mix, 100 << 20);
        simulation.close(1.0, true);
        assert_eq!(simulation.trust, Trust::ALIASING, "{mix:?}");
    }
}
