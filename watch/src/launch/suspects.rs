//! Has a launched JVM write its leak suspects from time to time.
//!
//! Leak suspects are safe only on some collectors and versions, which we do not know before the
//! launch. So the main recording does not ask for them, and we start small extra recordings that
//! do. When one of those stops, the JVM writes its suspects into every running recording.

use std::ops::Range;
use std::time::{Duration, Instant};

use heapgauge_delivery::now_ns;

use crate::cgroup::Cgroup;
use crate::jfr_control::{JfrControl, RecordingId};
use crate::starter;

/// The first request comes after this long, so a short-lived JVM gets none. The interval then
/// doubles up to the longest.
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

    /// Asks for the suspects if that is due, and returns the time during which the commands ran.
    pub fn ask_if_due(&mut self, jfr: &mut JfrControl, cgroup: &Cgroup) -> Option<Range<i64>> {
        if Instant::now() < self.due {
            return None;
        }
        self.interval = (2 * self.interval).min(LONGEST_INTERVAL);
        self.due = Instant::now() + self.interval;
        starter::check_from_outside(jfr.attach.jvm(), cgroup).ok()?;
        jfr.check_version().ok().filter(|()| jfr.can_keep_suspects())?;
        // The JVM forgets its suspects when no recording asks for them, so start the next recording
        // before stopping the last.
        let start_ns = now_ns();
        if let Ok(next) = jfr.start_suspects(3 * LONGEST_INTERVAL) {
            self.stop(jfr);
            self.running = Some(next);
        }
        Some(start_ns..now_ns())
    }

    /// Stops the extra recording. An error is ignored, because the recording has a duration and
    /// ends by itself.
    pub fn stop(&mut self, jfr: &mut JfrControl) {
        if let Some(id) = self.running.take() {
            let _ = jfr.stop(id);
        }
    }
}
