//! Carries events from the threads that they happen to, to the observer.
//!
//! The workload never waits for the observer: a full queue drops the event and counts it. Each kind
//! has a queue of its own, so a flood of lock waits cannot crowd out the event of a pause.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Instant, SystemTime};

use heapgauge_model::{LockWait, TimedEvent, TimedKind};

use super::tally::Sampled;

/// The most events of one kind that can wait to be drained. An empty queue takes no memory.
const QUEUE_EVENTS: usize = 1 << 18;

pub(crate) struct Events {
    /// One reading of both clocks. Later times follow the monotonic one, and so never step back.
    epoch: (Instant, i64),
    timed: Queue<TimedEvent>,
    locks: Queue<LockWait>,
    samples: Queue<Sampled>,
    dropped: AtomicU64,
}

/// The observer's end of [`Events`].
pub(crate) struct Inbox {
    pub timed: Outlet<TimedEvent>,
    pub locks: Outlet<LockWait>,
    pub samples: Outlet<Sampled>,
}

impl Events {
    pub fn new() -> (Self, Inbox) {
        let unix_ns = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as i64);
        let (timed, locks, samples) = (queue(), queue(), queue());
        let events = Self {
            epoch: (Instant::now(), unix_ns),
            timed: timed.0,
            locks: locks.0,
            samples: samples.0,
            dropped: AtomicU64::new(0),
        };
        (events, Inbox { timed: timed.1, locks: locks.1, samples: samples.1 })
    }

    pub fn time_ns(&self, instant: Instant) -> i64 {
        self.epoch.1 + (instant - self.epoch.0).as_nanos() as i64
    }

    pub fn now_ns(&self) -> i64 {
        self.time_ns(Instant::now())
    }

    pub fn between(&self, kind: TimedKind, name: &str, start: Instant, end: Instant) -> TimedEvent {
        TimedEvent::new(kind, name.into(), self.time_ns(start), (end - start).as_nanos() as u64)
    }

    /// An event that ends now.
    pub fn since(&self, kind: TimedKind, name: &str, start: Instant) -> TimedEvent {
        self.between(kind, name, start, Instant::now())
    }

    pub fn timed(&self, event: TimedEvent) {
        self.send(&self.timed, event);
    }

    pub fn lock(&self, wait: LockWait) {
        self.send(&self.locks, wait);
    }

    /// Returns whether there was room.
    pub fn sampled(&self, sampled: Sampled) -> bool {
        self.send(&self.samples, sampled)
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    fn send<T>(&self, queue: &Queue<T>, event: T) -> bool {
        let reserve = |length| (length < QUEUE_EVENTS).then_some(length + 1);
        let is_sent = queue.length.fetch_update(Relaxed, Relaxed, reserve).is_ok()
            && queue.sender.send(event).is_ok();
        if !is_sent {
            self.dropped.fetch_add(1, Relaxed);
        }
        is_sent
    }
}

struct Queue<T> {
    sender: Sender<T>,
    length: Arc<AtomicUsize>,
}

pub(crate) struct Outlet<T> {
    receiver: Receiver<T>,
    length: Arc<AtomicUsize>,
}

fn queue<T>() -> (Queue<T>, Outlet<T>) {
    let ((sender, receiver), length) = (mpsc::channel(), Arc::<AtomicUsize>::default());
    (Queue { sender, length: length.clone() }, Outlet { receiver, length })
}

impl<T> Outlet<T> {
    /// The events that are waiting now. Later ones are left for the next call, or a busy sender
    /// could keep the caller here for ever.
    pub fn take(&self) -> impl Iterator<Item = T> {
        let waiting = self.receiver.try_iter().take(self.length.load(Relaxed));
        waiting.inspect(|_| _ = self.length.fetch_sub(1, Relaxed))
    }
}
