//! Takes thread dumps, which alone show a deadlock or the code that holds a monitor.
//!
//! A dump stops every thread, for longer the more there are. So each is paid for with a wait that is
//! many times as long as its stop.

use std::ops::Range;
use std::time::{Duration, Instant};

use heapgauge_delivery::now_ns;
use heapgauge_model::{Batcher, TimedKind};

use crate::attach::Attach;
use crate::jfr_control::TIMEOUT;

/// Dumps stop the JVM for at most one part in this many of the time.
const COST_PARTS: u32 = 1500;

/// The shortest waits: after a dump that showed threads waiting for a monitor, and after any other.
const CONTENDED_WAIT: Duration = Duration::from_secs(1);
const USUAL_WAIT: Duration = Duration::from_secs(5);

/// What a thread with a deep stack adds to a stop. It sets the wait before the first dump.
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

    /// Takes one if it is due, and says from when to when the command ran.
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
        // The reply also takes time to send, and a collection can fall within the command.
        let stopped = jvm.counters().safepoint_time().zip(stopped_before);
        let stop = stopped.map_or(took, |(after, before)| took.min(after.saturating_sub(before)));

        let events = heapgauge_jfr::read_thread_dump(dump.as_deref().unwrap_or_default(), end_ns);
        let is_contended = events.iter().any(|event| event.kind == TimedKind::Hold);
        // A command that was not answered says nothing of what a dump costs.
        let payment = if dump.is_ok() { stop * COST_PARTS } else { 4 * USUAL_WAIT };
        let wait = payment.max(if is_contended { CONTENDED_WAIT } else { USUAL_WAIT });
        // Dumps at a fixed interval could fall into step with a task that runs at one too.
        self.due = Some(asked + wait.mul_f64(rand::random_range(1.0..1.25)));
        events.into_iter().for_each(|event| batcher.timed(event));
        Some(start_ns..end_ns)
    }
}
