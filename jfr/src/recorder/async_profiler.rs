//! async-profiler writes the TLAB events' names for three different samplers.

use heapgauge_model::tlab::Overflow;
use heapgauge_model::{Estimate, Trust};

/// The sampler that made a chunk's events.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    /// JVMTI's sampler, at random intervals with this mean. `tlabSize` is then no TLAB's size, but
    /// the larger of the interval and the object.
    Random { interval: f64 },
    /// Every TLAB overflow, as HotSpot's own events.
    EveryOverflow,
    /// The TLAB overflows at which a running total of their bytes passes another interval.
    Thinned { interval: f64, trust: Trust },
}

impl Mode {
    /// `setting` is the interval that the recording states, where 0 stands for a default.
    pub fn of(events: &[(u64, Overflow)], setting: u64) -> Self {
        let overflows = || events.iter().map(|(_, overflow)| overflow);
        let below_interval =
            overflows().find(|overflow| u64::from(overflow.tlab_size) > overflow.size);
        let interval = below_interval.map_or(setting, |overflow| overflow.tlab_size.into());
        let stand_in = |overflow: &Overflow| overflow.size.max(interval).min(u32::MAX.into());
        if overflows().all(|overflow| u64::from(overflow.tlab_size) == stand_in(overflow)) {
            return Self::Random { interval: interval as f64 };
        }
        if setting <= 1 {
            return Self::EveryOverflow;
        }
        let outside = overflows().filter(|overflow| overflow.tlab_size == 0).count();
        let trust = if outside * 10 > events.len() { Trust::LARGE_OBJECTS } else { Trust::empty() };
        Self::Thinned { interval: setting as f64, trust }
    }

    /// The objects that an event stands for, or `None` if that depends on its neighbours.
    pub fn weigh(self, overflow: &Overflow) -> Option<(Estimate, Trust)> {
        let size = overflow.size.max(1) as f64;
        match self {
            Self::Random { interval } => {
                Some((Estimate::sampled(-(-size / interval).exp_m1().recip()), Trust::empty()))
            }
            Self::EveryOverflow => None,
            // With neighbours missing, all that is left is to give each TLAB to what opened it.
            Self::Thinned { interval, trust } => {
                let bytes = size.max(overflow.tlab_size.into()).max(interval);
                Some((Estimate::sampled(bytes / size), trust))
            }
        }
    }
}
