//! Takes thread dumps, which alone show a deadlock or the code that holds a monitor.
//!
//! A dump stops every thread, and takes longer the more threads there are. So after each dump we
//! wait many times as long as its stop lasted.

use std::ops::Range;
use std::time::{Duration, Instant};

use heapgauge_delivery::now_ns;
use heapgauge_model::{Batcher, TimedKind};

use crate::attach::Attach;
use crate::jfr_control::TIMEOUT;

/// The wait after a dump is this many times its stop, so dumps stop the JVM for under 0.1% of the
/// time.
const COST_PARTS: u32 = 1500;

/// The shortest waits: after a dump that showed threads waiting for a monitor, and after any other.
const CONTENDED_WAIT: Duration = Duration::from_secs(1);
const USUAL_WAIT: Duration = Duration::from_secs(5);

/// About how much one thread with a deep stack adds to a stop. Before the first dump there is no
/// measured stop, so the first wait is estimated from this.
const STOP_FOR_A_THREAD: Duration = Duration::from_micros(50);

/// A dump of more threads would not fit in a reply.
const MOST_THREADS: u64 = 5_000;

pub(crate) struct Dumps {
    began: Instant,
    /// `None` until the first has been taken.
    due: Option<Instant>,
}

impl Dumps {
    pub fn new() -> Self {
        Self { began: Instant::now(), due: None }
    }

    /// Takes a dump if one is due, and returns the time during which the command ran.
    pub fn take_if_due(
        &mut self,
        attach: &mut Attach,
        batcher: &mut Batcher,
    ) -> Option<Range<i64>> {
        let (jvm, asked) = (attach.jvm(), Instant::now());
        if self.due.is_some_and(|due| asked < due) {
            return None;
        }
        let threads = Some(jvm.process.status().ok()?.threads).filter(|&n| n <= MOST_THREADS)?;
        if self.due.is_none()
            && asked < self.began + STOP_FOR_A_THREAD * threads as u32 * COST_PARTS
        {
            return None;
        }
        let (start_ns, stopped_before) = (now_ns(), jvm.counters().safepoint_time());
        let dump = attach.command("Thread.print", TIMEOUT);
        let (end_ns, took) = (now_ns(), asked.elapsed());
        // Both measures can overstate the stop, so take the smaller. The command's duration
        // includes sending the reply, and the JVM's safepoint time includes any collection during
        // the command.
        let stopped = jvm.counters().safepoint_time().zip(stopped_before);
        let stop = stopped.map_or(took, |(after, before)| took.min(after.saturating_sub(before)));

        let events = heapgauge_jfr::read_thread_dump(dump.as_deref().unwrap_or_default(), end_ns);
        let is_contended = events.iter().any(|event| event.kind == TimedKind::Hold);
        // A command that was not answered says nothing of what a dump costs.
        let payment = if dump.is_ok() { stop * COST_PARTS } else { 4 * USUAL_WAIT };
        let wait = payment.max(if is_contended { CONTENDED_WAIT } else { USUAL_WAIT });
        // Vary the wait. At a fixed interval, dumps could always hit or always miss a periodic
        // task.
        self.due = Some(asked + wait.mul_f64(rand::random_range(1.0..1.25)));
        events.into_iter().for_each(|event| batcher.timed(event));
        Some(start_ns..end_ns)
    }
}
