//! Threads that start and end between two readings of the counters.

use super::*;
use crate::{Interval, Total};

const THREADS: u64 = 300;

/// Estimates the bytes of short threads that each allocate about 160 kB, and alternate between the
/// two TLAB sizes. Returns the interval as shares of the truth, and the trust flags.
fn estimate(tlab_sizes: [u32; 2]) -> (Interval, Trust) {
    let (mut weigher, mut random) = (Weigher::new(RESERVE), SmallRng::seed_from_u64(1));
    let (mut now_ns, mut bytes, mut trust) = (1, Total::default(), Trust::empty());
    weigher.allocated(0, 0, 0);
    for thread in 1..=THREADS {
        let tlab_size = tlab_sizes[thread as usize % 2];
        let end_ns = now_ns + random.random_range(80_000..240_000);
        for time_ns in (now_ns..end_ns).step_by(tlab_size as usize) {
            weigher.overflow(thread, Overflow { time_ns, size: 32, tlab_size, site: 0 });
        }
        now_ns = end_ns;
    }
    weigher.allocated(0, now_ns, 0);
    weigher.close(Window { end_ns: now_ns, duty_cycle: 1.0, last: true }, |weighed| {
        bytes.add(&weighed.objects.scaled(32.0 / now_ns as f64), weighed.estimator);
        trust |= weighed.trust;
    });
    (bytes.interval(0.0), trust)
}

#[test]
fn the_last_tlab_of_a_short_thread_is_counted() {
    for sizes in [[30_000; 2], [100_000; 2], [160_000; 2], [200_000; 2], [60_000, 2 << 20]] {
        let (bytes, _) = estimate(sizes);
        assert!((bytes.estimate - 1.0).abs() < 0.25, "TLABs of {sizes:?}: {bytes:?}");
        assert!((bytes.low..bytes.high).contains(&1.0), "TLABs of {sizes:?}: {bytes:?}");
    }
}

#[test]
fn threads_that_never_fill_a_tlab_get_an_interval_that_holds_and_a_warning() {
    for tlab_size in [260_000, 1 << 20, 32 << 20] {
        let (bytes, trust) = estimate([tlab_size; 2]);
        assert!((bytes.low..bytes.high).contains(&1.0), "TLABs of {tlab_size}: {bytes:?}");
        assert_eq!(trust, Trust::FEW_SAMPLES);
    }
}

#[test]
fn one_stray_thread_does_not_get_the_bytes_of_the_rest() {
    let (mut weigher, mut objects) = (Weigher::new(RESERVE), [0.0; 2]);
    weigher.allocated(0, 0, 0);
    let overflow = |time_ns, site| Overflow { time_ns, size: 32, tlab_size: 1 << 20, site };
    (1..=THREADS).for_each(|thread| weigher.overflow(thread, overflow(thread as i64, 0)));
    (1..=2).for_each(|time_ns| weigher.overflow(THREADS + 1, overflow(time_ns, 1)));
    weigher.close(Window { end_ns: 1000, duty_cycle: 1.0, last: true }, |weighed| {
        objects[weighed.overflow.site as usize] += weighed.objects.sum;
    });
    assert!(objects[0] > 10.0 * objects[1], "{objects:?}");
}
