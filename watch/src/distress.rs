//! Notices a JVM that has run out of memory, or has stopped answering. In both states its recording
//! stops or goes silent, so the evidence has to come from outside.

use heapgauge_delivery::now_ns;
use heapgauge_jfr::Tail;
use heapgauge_model::{Batcher, Reading, SLICE_NS, Silence, TimedEvent, TimedKind};

use crate::attach::Attach;
use crate::jvm::Jvm;

/// If a JVM ends this soon after running out of memory, we take that to be the cause.
const FATAL_WITHIN_NS: i64 = 10_000_000_000;

/// A healthy JVM flushes every second. If it still flushes this long after an unanswered command,
/// it is not frozen: its attach thread is just busy with another tool's command.
const FLUSH_NS: i64 = 2_000_000_000;

#[derive(Default)]
pub(crate) struct Distress {
    /// How many `OutOfMemoryError`s the JVM had thrown when last asked: for the heap, and for
    /// metaspace.
    errors: Option<[u64; 2]>,
    /// The JVM's count of collections when its heap was last found exhausted. Each exhaustion is
    /// recorded once, so another is recorded only after this count has changed.
    full_collections: u64,
    ran_out_ns: Option<i64>,
    /// While the JVM is silent: the end of the last `Unresponsive` event that we recorded.
    silent_until_ns: Option<i64>,
}

impl Distress {
    /// Takes the counts of errors from the reply to `VM.info`.
    pub fn count_errors(&mut self, info: &str, batcher: &mut Batcher) {
        let count = |name: &str| -> u64 {
            let counts = info
                .lines()
                .filter_map(|line| line.strip_prefix("OutOfMemoryError ")?.split_once('='));
            counts
                .filter(|(counter, _)| counter.ends_with(name))
                .filter_map(|(_, count)| count.trim().parse::<u64>().ok())
                .sum()
        };
        let errors = [count("java_heap_errors"), count("metaspace_errors")];
        // Errors that were thrown before our first look are not recorded, since we cannot tell when
        // they happened.
        let before = self.errors.replace(errors).unwrap_or(errors);
        for (area, index) in [("heap", 0), ("metaspace", 1)] {
            if errors[index] > before[index] {
                self.ran_out(area, Some("OutOfMemoryError"), batcher);
            }
        }
    }

    /// Returns whether the JVM's counters show an exhausted heap, and records that if it is new.
    pub fn check_heap(&mut self, jvm: &Jvm, batcher: &mut Batcher) -> bool {
        let counters = jvm.counters();
        let Some(used_bytes) = counters.exhausted_heap_bytes() else { return false };
        let collections = counters.collections().map(|collector| collector.count).sum();
        if std::mem::replace(&mut self.full_collections, collections) != collections {
            batcher.reading(Reading::gauge("heap_live_bytes", now_ns(), used_bytes as f64));
            self.ran_out("heap", None, batcher);
        }
        true
    }

    /// Whether a JVM that has just ended did so for lack of memory. We hold its counters' file
    /// open, so the counters can still be read.
    pub fn explains_end(&mut self, jvm: &Jvm, batcher: &mut Batcher) -> bool {
        let counters = jvm.counters();
        // HotSpot runs a collection with this cause as its last attempt to free metaspace, just
        // before it throws `OutOfMemoryError`.
        if counters
            .text("sun.gc.lastCause")
            .is_some_and(|cause| cause == "Metadata GC Clear Soft References")
        {
            self.ran_out("metaspace", None, batcher);
        }
        self.check_heap(jvm, batcher)
            || self.ran_out_ns.is_some_and(|ns| now_ns() - ns < FATAL_WITHIN_NS)
    }

    fn ran_out(&mut self, area: &str, cause: Option<&str>, batcher: &mut Batcher) {
        let event = TimedEvent::new(
            TimedKind::Exhaustion,
            area.into(),
            *self.ran_out_ns.insert(now_ns()),
            0,
        );
        batcher.timed(TimedEvent { cause: cause.map(Into::into), ..event });
    }

    /// Records the time since the last call, if the JVM has been silent for it.
    pub fn check_silence(
        &mut self,
        attach: &mut Attach,
        tail: Option<&Tail>,
        batcher: &mut Batcher,
    ) {
        let (jvm, now_ns, flushed_ns) = (attach.jvm(), now_ns(), tail.map_or(0, Tail::flushed_ns));
        let is_stopped = jvm.is_stopped();
        let asked_ns =
            attach.unanswered_since_ns().filter(|asked_ns| flushed_ns < asked_ns + FLUSH_NS);
        let Some(since_ns) = asked_ns.or(is_stopped.then_some(now_ns)) else {
            self.silent_until_ns = None;
            return;
        };
        // We send a command only once a slice, so the JVM may have frozen well before the
        // unanswered one. A flush shortly before that command is the better estimate of when the
        // silence began.
        let since_ns = if (since_ns - SLICE_NS - FLUSH_NS..since_ns).contains(&flushed_ns) {
            flushed_ns
        } else {
            since_ns
        };
        let start_ns = self.silent_until_ns.replace(now_ns).unwrap_or(since_ns);
        let why = match () {
            () if is_stopped => Silence::Stopped,
            () if jvm.counters().is_collecting() => Silence::Collecting,
            () => Silence::Unexplained,
        };
        if now_ns > start_ns {
            batcher.timed(TimedEvent::new(
                TimedKind::Unresponsive,
                why.as_str().into(),
                start_ns,
                (now_ns - start_ns) as u64,
            ));
        }
    }

    /// Forgets the stored times, which a step of the clock has made meaningless.
    pub fn follow_clock_step(&mut self) {
        (self.ran_out_ns, self.silent_until_ns) = (None, None);
    }
}
