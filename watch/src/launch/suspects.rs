//! Has a launched JVM write its leak suspects from time to time.
//!
//! Whether that is safe is not known at launch, so they cannot be in its own recording's settings.
//! The JVM writes them, into every recording, when one that asks for them stops.

use std::ops::Range;
use std::time::{Duration, Instant};

use heapgauge_delivery::now_ns;

use crate::cgroup::Cgroup;
use crate::jfr_control::{JfrControl, RecordingId};
use crate::starter;

/// A JVM that lives no longer than this is left alone. Later intervals double up to the longest.
const FIRST_INTERVAL: Duration = Duration::from_secs(4);
const LONGEST_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Suspects {
    running: Option<RecordingId>,
    interval: Duration,
    due: Instant,
}

impl Suspects {
    pub fn new() -> Self {
        Self { running: None, interval: FIRST_INTERVAL, due: Instant::now() + FIRST_INTERVAL }
    }

    /// Returns when its commands were under way, if it sent any.
    pub fn ask_if_due(&mut self, jfr: &mut JfrControl, cgroup: &Cgroup) -> Option<Range<i64>> {
        if Instant::now() < self.due {
            return None;
        }
        self.interval = (2 * self.interval).min(LONGEST_INTERVAL);
        self.due = Instant::now() + self.interval;
        starter::check_from_outside(jfr.attach.jvm(), cgroup).ok()?;
        jfr.check_version().ok().filter(|()| jfr.can_keep_suspects())?;
        // The JVM forgets its suspects when no recording asks for them, so the next starts first.
        let start_ns = now_ns();
        if let Ok(next) = jfr.start_suspects(3 * LONGEST_INTERVAL) {
            self.stop(jfr);
            self.running = Some(next);
        }
        Some(start_ns..now_ns())
    }

    /// If this fails, the recording ends by itself.
    pub fn stop(&mut self, jfr: &mut JfrControl) {
        if let Some(id) = self.running.take() {
            let _ = jfr.stop(id);
        }
    }
}
