//! The default limit on a JVM's allocation events, which follows the CPU time that the JVM uses.
//!
//! Each event costs the allocating thread about 9 µs, as measured on library code. A fixed limit
//! that suits a JVM on eight cores would therefore slow a JVM on one core by a tenth.

use std::time::{Duration, Instant};

/// The highest limit. It also applies until the JVM's CPU time has been measured.
pub(crate) const MOST_EVENTS_PER_SECOND: u64 = 10_000;

/// So many events cost about 1% of the CPU time in which they are made.
const EVENTS_PER_CPU_SECOND: f64 = 1_200.0;

const MEASURED_OVER: Duration = Duration::from_secs(4);

#[derive(Default)]
pub(crate) struct EventLimit {
    /// When the JVM's CPU time was last read, and what it was.
    last_reading: Option<(Instant, Duration)>,
}

impl EventLimit {
    /// A new limit in events a second, if enough time has passed since the last.
    pub fn update(
        &mut self,
        now: Instant,
        cpu_time: impl FnOnce() -> Option<Duration>,
    ) -> Option<u64> {
        if self.last_reading.is_some_and(|(then, _)| now - then < MEASURED_OVER) {
            return None;
        }
        let cpu_time = cpu_time()?;
        let (then, cpu_time_then) = self.last_reading.replace((now, cpu_time))?;
        let cores = cpu_time.saturating_sub(cpu_time_then).div_duration_f64(now - then);
        // Below one core's worth, a quiet JVM would get too few samples to name any line.
        Some(((cores.max(1.0) * EVENTS_PER_CPU_SECOND) as u64).min(MOST_EVENTS_PER_SECOND))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_follows_the_cores_in_use_between_a_floor_and_a_ceiling() {
        let (mut limit, start) = (EventLimit::default(), Instant::now());
        let readings = [(0, 100), (1, 101), (5, 102), (10, 117), (15, 500)];
        let limits = readings.map(|(seconds, cpu_seconds)| {
            limit.update(start + Duration::from_secs(seconds), || {
                Some(Duration::from_secs(cpu_seconds))
            })
        });
        assert_eq!(limits, [None, None, Some(1_200), Some(3_600), Some(10_000)]);
    }
}
