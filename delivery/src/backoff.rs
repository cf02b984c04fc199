//! Delays between attempts to reach the server.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(5);

/// The delay after `failures` earlier failures in a row. It doubles up to a cap, and `jitter` (0 to
/// 1) takes up to half of it off, so that a fleet does not reconnect all at the same moment.
pub(crate) fn delay(failures: u32, jitter: f64) -> Duration {
    FIRST.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST).mul_f64(1.0 - jitter / 2.0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn it_doubles_up_to_the_cap() {
        let delays = [0, 1, 2, 5, 6, u32::MAX].map(|failures| delay(failures, 0.0).as_millis());
        assert_eq!(delays, [100, 200, 400, 3200, 5000, 5000]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn jitter_stays_within_the_bounds(failures in 0u32..100, jitter in 0f64..1.0) {
            prop_assert!((FIRST / 2..=LONGEST).contains(&delay(failures, jitter)));
        }
    }
}
