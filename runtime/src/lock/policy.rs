//! Learns, for each class, whether reserving its locks pays. The thresholds are OpenJ9's.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::Reservation;

/// A class needs this many reservations to skip the learning, or cancellations to be denied.
const EVIDENCE: u64 = 10;
/// With this many reservations for each cancellation, a class's locks are reserved at first use.
const EAGER_RATIO: u64 = 1024;
/// With fewer reservations than this for each cancellation, a class gets no more reservations.
const WORTHWHILE_RATIO: u64 = 256;

#[derive(Default)]
pub(crate) struct ClassPolicy {
    reservations: AtomicU64,
    cancellations: AtomicU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Advice {
    Reserve,
    Learn,
    Never,
}

impl ClassPolicy {
    pub(super) fn advice(&self, mode: Reservation) -> Advice {
        let (reserved, cancelled) =
            (self.reservations.load(Relaxed), self.cancellations.load(Relaxed));
        match mode {
            Reservation::Off => Advice::Never,
            Reservation::All => Advice::Reserve,
            _ if cancelled >= EVIDENCE && reserved < cancelled * WORTHWHILE_RATIO => Advice::Never,
            _ if reserved >= EVIDENCE && reserved >= cancelled * EAGER_RATIO => Advice::Reserve,
            Reservation::Adaptive => Advice::Learn,
        }
    }

    pub(super) fn reserved(&self) {
        self.reservations.fetch_add(1, Relaxed);
    }

    pub(super) fn cancelled(&self) {
        self.cancellations.fetch_add(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_follows_the_record_of_the_class() {
        for (reservations, cancellations, expected) in [
            (9, 0, Advice::Learn),
            (10, 0, Advice::Reserve),
            (1023, 1, Advice::Learn),
            (1024, 1, Advice::Reserve),
            (9, 9, Advice::Learn),
            (2559, 10, Advice::Never),
            (2560, 10, Advice::Learn),
        ] {
            let policy = ClassPolicy {
                reservations: reservations.into(),
                cancellations: cancellations.into(),
            };
            assert_eq!(
                policy.advice(Reservation::Adaptive),
                expected,
                "{reservations}:{cancellations}"
            );
        }
    }
}
