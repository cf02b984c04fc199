//! A slow thread whose TLAB lasts several slices.

use super::*;
use crate::{SLICE_NS, Total};

const SECOND_NS: i64 = 1_000_000_000;
const BYTES_A_SECOND: u64 = 3_200_000;
const TLAB_BYTES: u32 = 30_000_000;

/// Records a minute in which the counter is read every `reading_seconds`. Half of the first TLAB
/// was used before that. Returns the bytes of each slice.
fn bytes_by_slice(reading_seconds: i64, window_seconds: i64) -> BTreeMap<i64, Total> {
    let (mut weigher, mut slices) = (Weigher::new(RESERVE), BTreeMap::<i64, Total>::new());
    let tlab_ns = i64::from(TLAB_BYTES) * SECOND_NS / BYTES_A_SECOND as i64;
    for time_ns in (tlab_ns / 2 + SLICE_NS / 4..60 * SECOND_NS).step_by(tlab_ns as usize) {
        weigher.overflow(1, Overflow { time_ns, size: 32, tlab_size: TLAB_BYTES, site: 0 });
    }
    for second in 0..=60 {
        let now_ns = second * SECOND_NS;
        if second % reading_seconds == 0 {
            // The JVM's readings do not fall on the borders of the slices.
            let late_ns = if second % 60 == 0 { 0 } else { SECOND_NS * 3 / 10 };
            let total = (now_ns - late_ns) as u64 * BYTES_A_SECOND / SECOND_NS as u64;
            weigher.allocated(1, now_ns - late_ns, 10_000_000 + total);
        }
        if second > 0 && second % window_seconds == 0 {
            let window = Window { end_ns: now_ns, duty_cycle: 1.0, last: second == 60 };
            let mut add = |time_ns: i64, bytes: Estimate, estimator| {
                slices.entry(time_ns / SLICE_NS).or_default().add(&bytes, estimator);
            };
            let unexplained = weigher.close(window, |weighed| {
                add(weighed.overflow.time_ns, weighed.objects.scaled(32.0), weighed.estimator);
            });
            unexplained.iter().for_each(|rest| add(rest.time_ns, rest.bytes, Estimator::Tlab));
        }
    }
    slices
}

#[test]
fn each_slice_has_the_bytes_that_were_allocated_in_it() {
    // The cases are a live JVM, a file with frequent readings, and a file with the JDK's default of
    // two readings a chunk.
    for (reading_seconds, window_seconds) in [(1, 5), (1, 60), (60, 60)] {
        let slices = bytes_by_slice(reading_seconds, window_seconds);
        assert!(slices.keys().copied().eq(0..12), "{slices:?}");
        for (slice, bytes) in slices {
            let (bytes, truth) = (bytes.interval(0.0), 5.0 * BYTES_A_SECOND as f64);
            let case = format!("slice {slice} of ({reading_seconds}, {window_seconds}): {bytes:?}");
            assert!((bytes.estimate / truth - 1.0).abs() < 0.05, "{case}");
            assert!((bytes.low..bytes.high).contains(&truth), "{case}");
        }
    }
}

#[test]
fn the_second_before_the_first_reading_is_in_the_first_slice() {
    // The first slice ends before the first reading, before the second, or after it.
    for begun_ns in [4400, 3500, 1200].map(|ms| ms * 1_000_000) {
        let (mut weigher, mut slices) = (Weigher::new(RESERVE), [0.0; 2]);
        weigher.begin(begun_ns);
        for (index, end_ns) in [SLICE_NS, 2 * SLICE_NS].into_iter().enumerate() {
            let times = (1..10).map(|seconds| begun_ns + seconds * SECOND_NS);
            for time_ns in times.filter(|time_ns| time_ns / SLICE_NS == index as i64) {
                weigher.allocated(1, time_ns, time_ns as u64);
            }
            for rest in weigher.close(Window { end_ns, duty_cycle: 1.0, last: false }, |_| {}) {
                slices[(rest.time_ns / SLICE_NS) as usize] += rest.bytes.sum;
            }
        }
        for (bytes, truth) in slices.into_iter().zip([SLICE_NS - begun_ns, SLICE_NS]) {
            assert!((bytes / truth as f64 - 1.0).abs() < 0.01, "from {begun_ns}: {slices:?}");
        }
    }
}
