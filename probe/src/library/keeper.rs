//! The probe's own thread: takes the queued samples, finds which have been freed, and tells the outlet.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::{Duration, Instant};

use super::clock;
use super::held::{Followed, Held};
use super::jvm::{Jni, Weak};
use super::outlet::Outlet;
use super::sampler::{OwnedEvent, Queued, Sampler};
use super::stacks::MemoryCharge;
use super::throttle::ThrottleHistory;
use crate::wire::Message;

const TICK: Duration = Duration::from_millis(200);

/// How soon a write is tried again when the socket was full.
const RETRY: Duration = Duration::from_millis(10);

/// Weak references are checked after each collection, and also every this many ticks. A concurrent
/// collector can free objects after its last pause, and the JVM sends no event for that.
const SWEEP_TICKS: u64 = 5;

const MOST_SAMPLES: usize = 16_384;

/// When stacks and names take more than `HIGH_BYTES`, samples are given up until they take less
/// than `LOW_BYTES`.
const HIGH_BYTES: usize = 9 << 20;
const LOW_BYTES: usize = 7 << 20;

pub struct Keeper<'a> {
    jni: Jni<'a>,
    sampler: &'a Sampler,
    queue: Receiver<Queued>,
    held: Held<HeldObject>,
    outlet: Outlet,
    histories: [ThrottleHistory; 2],
    next_id: u64,
    ticks: u64,
    /// The steady time and the process's CPU time at the last tick.
    last_ns: [u64; 2],
}

struct HeldObject {
    id: u64,
    weak: Weak,
    event: OwnedEvent,
}

impl<'a> Keeper<'a> {
    pub fn new(
        jni: Jni<'a>,
        sampler: &'a Sampler,
        queue: Receiver<Queued>,
        outlet: Outlet,
    ) -> Self {
        let held = Held::new(clock::wall_ns() as u64, outlet.hello.keeps_young);
        let (histories, last_ns) =
            (Default::default(), [clock::steady_ns(), clock::process_cpu_ns()]);
        Self { jni, sampler, queue, held, outlet, histories, next_id: 0, ticks: 0, last_ns }
    }

    pub fn run(mut self, is_off: &AtomicBool) {
        let mut due = Instant::now();
        while !is_off.load(Relaxed) {
            if Instant::now() >= due {
                self.tick();
                due = Instant::now() + TICK;
            }
            let left = due.saturating_duration_since(Instant::now());
            thread::park_timeout(if self.outlet.flush() { left } else { left.min(RETRY) });
        }
        self.tick();
        self.outlet.flush();
    }

    fn tick(&mut self) {
        let (now_ns, wall_ns) = ([clock::steady_ns(), clock::process_cpu_ns()], clock::wall_ns());
        let [passed_ns, cpu_ns] = [0, 1].map(|at| now_ns[at].saturating_sub(self.last_ns[at]));
        self.sampler.allocations.steer(&mut self.histories[0], passed_ns, cpu_ns);
        self.sampler.waits.steer(&mut self.histories[1], passed_ns, cpu_ns);
        self.held.pass(passed_ns);
        (self.last_ns, self.ticks) = (now_ns, self.ticks + 1);

        if self.outlet.begin_tick() {
            self.held.samples.iter().for_each(|sample| announce(&mut self.outlet, sample));
        }
        self.take_queued();
        if self.sampler.has_collected.swap(false, Relaxed) || self.ticks.is_multiple_of(SWEEP_TICKS)
        {
            self.sweep();
        }
        self.make_room();
        match self.sampler.lost.swap(0, Relaxed) {
            0 => {}
            events => self.outlet.say(Message::Lost { events }),
        }
        self.outlet.end_tick(now_ns[0], wall_ns);
    }

    fn take_queued(&mut self) {
        for queued in self.queue.try_iter().take(MOST_SAMPLES) {
            match queued {
                Queued::Sample { objects, bytes, weak, event } => {
                    self.outlet.report(&event, |event| Message::Allocated {
                        objects,
                        bytes,
                        event,
                    });
                    self.next_id += 1;
                    let item = HeldObject { id: self.next_id, weak, event };
                    match self.held.admit(Followed { objects, bytes, item }) {
                        Ok(sample) => announce(&mut self.outlet, sample),
                        Err(item) => self.jni.release(item.weak),
                    }
                }
                Queued::Wait { count, duration_ns, event } => {
                    self.outlet.report(&event, |event| Message::Waited {
                        count,
                        duration_ns,
                        event,
                    });
                }
            }
        }
    }

    fn sweep(&mut self) {
        let jni = self.jni;
        for freed in self.held.samples.extract_if(.., |sample| jni.is_freed(&sample.item.weak)) {
            self.outlet.say(Message::Freed { id: freed.item.id });
            jni.release(freed.item.weak);
        }
    }

    fn make_room(&mut self) {
        while self.held.samples.len() > MOST_SAMPLES {
            self.thin();
        }
        if MemoryCharge::total() > HIGH_BYTES {
            self.sampler.stacks.purge();
            // Samples that are still queued count against the budget too, and thinning cannot free
            // those. So the loop stops at a minimum of samples, instead of giving them all up in
            // vain.
            while MemoryCharge::total() > LOW_BYTES && self.held.samples.len() > MOST_SAMPLES / 32 {
                self.thin();
                self.sampler.stacks.purge();
            }
        }
    }

    fn thin(&mut self) {
        let (released, bytes) = self.held.thin();
        for item in released {
            self.outlet.say(Message::Released { id: item.id });
            self.jni.release(item.weak);
        }
        self.outlet.say(Message::Thinned { bytes });
    }
}

impl Drop for Keeper<'_> {
    fn drop(&mut self) {
        self.held.samples.drain(..).for_each(|sample| self.jni.release(sample.item.weak));
    }
}

fn announce(outlet: &mut Outlet, &Followed { objects, bytes, ref item }: &Followed<HeldObject>) {
    outlet.report(&item.event, |event| Message::Held { id: item.id, objects, bytes, event });
}
