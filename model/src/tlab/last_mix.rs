//! Stands in for samples where a thread allocated only while sampling was off.
//!
//! The thread's counter gives the bytes. Its last sampled window is the best guess at their mix of
//! sites and sizes.

use std::collections::BTreeMap;

use super::{Overflow, Weighed};

/// The samples of a thread's last window, merged by site and size.
#[derive(Debug, Default)]
pub(super) struct LastMix {
    samples: BTreeMap<(u32, u64), Weighed>,
    bytes: f64,
    /// The bytes that the samples have been reused for so far, as a multiple of `bytes`.
    repeated: f64,
}

impl LastMix {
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
            // Each reuse of a sample repeats its error. Variances are later added as if
            // independent, so the covariance with the earlier uses is added here.
            objects.variance += 2.0 * factor * before * sample.objects.variance;
            let overflow = Overflow { time_ns, ..sample.overflow };
            emit(Weighed { overflow, samples: 0, objects, ..*sample });
        }
    }
}
