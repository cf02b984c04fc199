//! What an application thread does when the JVM has sampled its allocation, or made it wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};

use super::clock;
use super::jvm::{Jni, Jvmti, Object, Weak};
use super::stacks::{MemoryCharge, Stack, Stacks};
use super::throttle::Throttle;

/// The mean number of bytes between samples. It never changes, because a sample does not say at
/// which interval it was drawn, and would get the wrong weight after a change. The throttle skips
/// samples instead.
pub const INTERVAL_BYTES: i32 = 512 << 10;

/// Waits that are shorter than this are not reported.
const WAIT_THRESHOLD_NS: u64 = 1_000_000;

const QUEUE_LENGTH: usize = 8192;

pub struct Sampler {
    pub jvmti: Jvmti,
    pub stacks: Stacks,
    pub allocations: Throttle,
    pub waits: Throttle,
    /// Set after each collection, to tell the keeper to check its weak references. It is only a
    /// hint, so relaxed ordering is enough.
    pub has_collected: AtomicBool,
    pub lost: AtomicU64,
    queue: SyncSender<Queued>,
}

pub enum Queued {
    Sample { objects: f64, bytes: u64, weak: Weak, event: OwnedEvent },
    Wait { count: u64, duration_ns: u64, event: OwnedEvent },
}

/// The owned form of a [`wire::Event`](crate::wire::Event).
pub struct OwnedEvent {
    pub time_ns: u64,
    pub stack: Arc<Stack>,
    pub class: Box<[u8]>,
    pub thread: Option<Box<[u8]>>,
    _charge: MemoryCharge,
}

impl Sampler {
    pub fn new(jvmti: Jvmti) -> (Self, Receiver<Queued>) {
        let (queue, receiver) = mpsc::sync_channel(QUEUE_LENGTH);
        let [allocations, waits] = [0, 1].map(|salt| Throttle::new(clock::steady_ns() + salt));
        let (stacks, has_collected, lost) = Default::default();
        (Self { jvmti, stacks, allocations, waits, has_collected, lost, queue }, receiver)
    }

    pub fn allocated(&self, jni: Jni, thread: Object, object: Object, class: Object, bytes: u64) {
        self.allocations.sometimes(|one_in| {
            let Some(weak) = (!jni.is_throwing()).then(|| jni.follow(object)).flatten() else {
                return self.lose();
            };
            let name = (!jni.is_virtual(thread)).then(|| self.jvmti.thread_name(jni, thread));
            let event = self.describe(jni, clock::steady_ns(), class, name);
            let chance = -(-(bytes as f64) / f64::from(INTERVAL_BYTES)).exp_m1();
            self.send(jni, Queued::Sample { objects: one_in as f64 / chance, bytes, weak, event });
        });
    }

    /// Notes when a virtual thread begins to wait for a monitor. Platform threads are ignored,
    /// because the Flight Recorder already reports their waits.
    pub fn begins_to_wait(&self, jni: Jni, thread: Object) {
        if !jni.is_throwing() && jni.is_virtual(thread) {
            self.jvmti.set_note(clock::steady_ns() as usize);
        }
    }

    pub fn has_waited(&self, jni: Jni, thread: Object, monitor: Object) {
        if jni.is_throwing() || !jni.is_virtual(thread) {
            return;
        }
        let (began, now_ns) = (self.jvmti.note(), clock::steady_ns());
        // The JVM also makes this call when `Object.wait` ends, without having reported a
        // beginning. That is not contention.
        if began == 0 {
            return;
        }
        self.jvmti.set_note(0);
        let duration_ns = (now_ns as usize).wrapping_sub(began) as u64;
        if duration_ns >= WAIT_THRESHOLD_NS {
            self.waits.sometimes(|count| {
                let event = self.describe(jni, now_ns - duration_ns, jni.class_of(monitor), None);
                self.send(jni, Queued::Wait { count, duration_ns, event });
            });
        }
    }

    fn describe(
        &self,
        jni: Jni,
        time_ns: u64,
        class: Object,
        thread: Option<Box<[u8]>>,
    ) -> OwnedEvent {
        let (stack, class) = (self.stacks.current(self.jvmti, jni), self.jvmti.signature(class));
        let _charge = MemoryCharge::new(class.len() + thread.as_ref().map_or(0, |name| name.len()));
        OwnedEvent { time_ns, stack, class, thread, _charge }
    }

    fn send(&self, jni: Jni, queued: Queued) {
        if let Err(TrySendError::Full(queued) | TrySendError::Disconnected(queued)) =
            self.queue.try_send(queued)
        {
            if let Queued::Sample { weak, .. } = queued {
                jni.release(weak);
            }
            self.lose();
        }
    }

    fn lose(&self) {
        self.lost.fetch_add(1, Ordering::Relaxed);
    }
}
