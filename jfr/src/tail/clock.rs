//! Puts a live JVM's events on the reader's wall clock, whatever the JVM's wall clock does.
//!
//! Events are timed in ticks, which run steadily. A chunk's header gives the chunk's start and its
//! length by the JVM's wall clock. When that clock steps forward, both figures leap. When it steps
//! back, both stand still, since the Flight Recorder never lets its time fall. So the header's
//! times are used only where they agree with the ticks.

use heapgauge_model::limits;

use crate::format::Header;

/// The wall clock and the ticks agree if they are this close, plus 1% of the time measured.
const TOLERANCE_NS: u64 = 300_000_000;

/// Over a shorter time, a clock that stands still cannot be told from a thread that was held up.
const SHORTEST_COMPARISON_NS: u64 = 500_000_000;

#[derive(Debug, Default)]
pub(super) struct Clock {
    /// A tick count and its time. Without one, the next header is believed.
    anchor: Option<(u64, i64)>,
    /// The ticks and the JVM's wall clock at an earlier flush.
    earlier_flush: Option<(u64, i64)>,
    /// The time at which the Flight Recorder's clock has been stuck since that flush, if it has.
    pub stopped_at_ns: Option<i64>,
}

impl Clock {
    pub fn set(&mut self, ticks: u64, time_ns: i64) {
        self.anchor = Some((ticks, time_ns));
    }

    /// Notes whether the JVM's wall clock has kept up with its ticks since an earlier flush.
    pub fn compare(&mut self, header: &Header, flush_ticks: u64) {
        let now = (flush_ticks, header.end_ns);
        let (earlier_ticks, earlier_ns) = *self.earlier_flush.get_or_insert(now);
        let ticked_ns = header.ns_until(flush_ticks).saturating_sub(header.ns_until(earlier_ticks));
        if ticked_ns.unsigned_abs() > SHORTEST_COMPARISON_NS {
            self.stopped_at_ns =
                (header.end_ns - earlier_ns < ticked_ns / 4).then_some(header.end_ns);
            self.earlier_flush = Some(now);
        }
    }

    /// The header with its times corrected. `flush_ticks` is when it was written, if that is known.
    pub fn correct(&self, header: &Header, flush_ticks: Option<u64>) -> Header {
        let start_ns = self.anchor.map_or(header.start_ns, |(ticks, time_ns)| {
            let since_start_ns = header.ns_until(ticks);
            choose(header.start_ns, time_ns.saturating_sub(since_start_ns), since_start_ns)
        });
        let stated_ns = header.end_ns - header.start_ns;
        let ticked_ns = flush_ticks.map(|ticks| header.ns_until(ticks)).filter(|&ns| ns > 0);
        let length_ns =
            ticked_ns.map_or(stated_ns, |ticked_ns| choose(stated_ns, ticked_ns, ticked_ns));
        let mut corrected = *header;
        corrected.start_ns = start_ns.clamp(0, limits::TIME_NS);
        corrected.end_ns = start_ns.saturating_add(length_ns).clamp(0, limits::TIME_NS);
        corrected
    }
}

fn choose(stated_ns: i64, ticked_ns: i64, measured_ns: i64) -> i64 {
    let agree = stated_ns.abs_diff(ticked_ns) < TOLERANCE_NS + measured_ns.unsigned_abs() / 100;
    if agree { stated_ns } else { ticked_ns }
}
