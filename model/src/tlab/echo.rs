//! Stands in for samples where a thread allocated only while sampling was off.
//!
//! Its counter gives the bytes, and its last samples are the best guess at what they were.

use std::collections::BTreeMap;

use super::{Overflow, Weighed};

/// The samples of a thread's last window, merged by site and size.
#[derive(Debug, Default)]
pub(super) struct Echo {
    samples: BTreeMap<(u32, u64), Weighed>,
    bytes: f64,
    /// How many times their own bytes the samples have been made to stand for since.
    repeated: f64,
}

impl Echo {
    pub fn remember(&mut self, weighed: &Weighed) {
        self.bytes += weighed.objects.sum * weighed.overflow.size as f64;
        self.samples
            .entry((weighed.overflow.site, weighed.overflow.size))
            .and_modify(|known| known.objects.merge(&weighed.objects))
            .or_insert(*weighed);
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0.0
    }

    /// Shares `bytes` among the samples.
    pub fn repeat(&mut self, bytes: f64, time_ns: i64, mut emit: impl FnMut(Weighed)) {
        let (factor, before) = (bytes / self.bytes, 1.0 + self.repeated);
        self.repeated += factor;
        for sample in self.samples.values() {
            let mut objects = sample.objects.scaled(factor);
            // Every use of a sample errs the same way, so the covariances count too.
            objects.variance += 2.0 * factor * before * sample.objects.variance;
            let overflow = Overflow { time_ns, ..sample.overflow };
            emit(Weighed { overflow, samples: 0, objects, ..*sample });
        }
    }
}
