//! Taking and leaving an object's lock.
//!
//! The lock word moves with its object, and any stop can move the object. So after each call that
//! can stop the thread, the code finds the word again through a local handle.

use std::sync::atomic::{Ordering, compiler_fence};
use std::time::Instant;

use heapgauge_model::{LockKind, LockWait};

use super::monitor::Attempt;
use super::policy::Advice;
use super::word::{Entry, LockWord, MAX_DEPTH, State, ThreadId};
use crate::heap::{Object, SiteInfo};
use crate::mutator::{Global, Handle, Local, Thread};
use crate::observe::Counter;
use crate::sync::spin_until;

/// A learning lock is reserved when its one user takes it this many times.
const TAKES_TO_RESERVE: u32 = 3;

/// When a thread first found a lock held, and by whom.
type Contention = Option<(Instant, ThreadId)>;

impl Thread {
    /// The fast paths, which never stop the thread.
    #[inline(always)]
    pub fn lock_quickly(&self, object: Object) -> Option<Entry> {
        let word = LockWord(&self.context.words.at(object.byte_offset())[0]);
        let counters = &self.context.record.counters;
        if let Some(entry) = word.enter_reserved(self.id) {
            counters.add(Counter::ReservedAcquisitions, 1);
            return Some(entry);
        }
        std::hint::cold_path();
        let entry = word.enter_free(self.id)?;
        counters.add(Counter::ThinAcquisitions, 1);
        // This emits no instruction. Without it the compiler merges the two additions into one at a
        // computed address, whose store the processor is much slower to forward to the next load.
        compiler_fence(Ordering::Release);
        Some(entry)
    }

    #[inline(always)]
    pub fn unlock(&self, object: Local<'_>, entry: Entry) {
        let word = self.lock_word(object);
        if !word.exit_quickly(self.id, entry) {
            self.unlock_slowly(word);
        }
    }

    #[inline(always)]
    fn lock_word(&self, object: Local<'_>) -> LockWord<'_> {
        LockWord(&self.context.words.at(object.object().byte_offset())[0])
    }

    #[cold]
    pub fn lock_slowly(&mut self, object: Local<'_>) -> Entry {
        let mut contention = None;
        let counter = loop {
            if let Some(counter) = self.try_lock(object, &mut contention) {
                break counter;
            }
            self.poll();
        };
        self.context.count(counter, 1);
        if let Some((start, owner)) = contention {
            self.context.count(Counter::LockWaits, 1);
            self.report_wait(LockKind::Monitor, object, start, owner);
        }
        Entry::NOT_RESERVED
    }

    /// Makes one change of state. If that took the lock, returns the counter for how.
    fn try_lock(&mut self, object: Local<'_>, contention: &mut Contention) -> Option<Counter> {
        let (word, me) = (self.lock_word(object), self.id);
        let seen = word.state();
        let taken = match seen {
            State::Free => State::thin(me, 1),
            State::Fresh => self.learn(object, 0, 0),
            State::Learning { owner, depth, takes } if owner == me => {
                self.learn(object, depth, takes)
            }
            State::Thin { owner, depth } if owner == me && depth < MAX_DEPTH => {
                State::thin(me, depth + 1)
            }
            State::Inflated { monitor } => return self.enter_monitor(object, monitor, contention),
            State::Learning { owner, depth, .. } => {
                word.change(seen, State::thin(owner, depth));
                return None;
            }
            // The word has no room for a greater depth. The lock becomes thin now, and is inflated
            // on the next attempt.
            State::Reserved { owner, .. } if owner == me => {
                word.cancel(me);
                return None;
            }
            State::Reserved { owner, .. } => {
                self.cancel_reservation(object, owner);
                return None;
            }
            State::Thin { owner, depth } => {
                if owner != me {
                    contention.get_or_insert_with(|| (Instant::now(), owner));
                }
                if owner == me || !spin_until(|| word.state() != seen) {
                    let global = Global(Handle::new(&self.context.heap().globals, object.object()));
                    let is_inflated =
                        self.context.shared.monitors.inflate(global, word, owner, depth);
                    self.context.count(Counter::Inflations, is_inflated.into());
                }
                return None;
            }
        };
        word.change(seen, taken).then(|| {
            if let State::Reserved { .. } = taken {
                self.site_of(object).locks.reserved();
                self.context.count(Counter::Reservations, 1);
            }
            Counter::ThinAcquisitions
        })
    }

    /// The next state of a lock that no other thread has taken.
    fn learn(&self, object: Local<'_>, depth: u32, takes: u32) -> State {
        let (owner, depth, takes) = (self.id, depth + 1, takes + 1);
        match self.site_of(object).locks.advice(self.context.shared.config.reservation) {
            Advice::Never => State::thin(owner, depth),
            Advice::Learn if takes < TAKES_TO_RESERVE => State::Learning { owner, depth, takes },
            Advice::Learn | Advice::Reserve => State::Reserved { owner, depth },
        }
    }

    /// Turns another thread's reservation into a thin lock. Only the owner is stopped meanwhile,
    /// since its plain store to the word could otherwise undo the change.
    fn cancel_reservation(&mut self, object: Local<'_>, owner: ThreadId) {
        let (shared, start) = (self.context.shared.clone(), Instant::now());
        let record = shared.threads.find(owner);
        // Cancellations take turns. Otherwise two threads could each hold the other's gate, and
        // neither could resume.
        let halted = record.as_ref().map(|record| {
            self.blocking(|| {
                let turn = shared.cancellation.lock();
                let hold = record.gate.hold();
                hold.wait();
                (hold, turn)
            })
        });
        let cancelled = self.lock_word(object).cancel(owner);
        drop(halted);
        if cancelled {
            self.site_of(object).locks.cancelled();
            self.context.count(Counter::Cancellations, 1);
            self.report_wait(LockKind::Cancellation, object, start, owner);
        }
    }

    fn enter_monitor(
        &mut self,
        object: Local<'_>,
        index: usize,
        contention: &mut Contention,
    ) -> Option<Counter> {
        let (monitor, me) = (self.context.shared.monitors.get(index)?, self.id);
        match monitor.enter(me, self.lock_word(object), index) {
            Attempt::Stale => return None,
            Attempt::Taken => {}
            Attempt::MustPark { owner } => {
                contention.get_or_insert_with(|| (Instant::now(), owner));
                self.blocking(|| monitor.park(me));
            }
        }
        Some(Counter::InflatedAcquisitions)
    }

    #[cold]
    fn unlock_slowly(&self, word: LockWord<'_>) {
        loop {
            let seen = word.state();
            let left = match seen {
                State::Learning { owner, depth, takes } => {
                    State::Learning { owner, depth: depth - 1, takes }
                }
                // The entry that is being left made the reservation, so it has no header to
                // restore.
                State::Reserved { owner, depth } => State::Reserved { owner, depth: depth - 1 },
                State::Thin { owner, depth } => State::thin(owner, depth - 1),
                State::Inflated { monitor } => {
                    let monitor = self.context.shared.monitors.get(monitor);
                    return monitor.expect("a held monitor is never deflated").exit();
                }
                _ => unreachable!("leaving a lock that is {seen:?}"),
            };
            if word.change(seen, left) {
                return;
            }
        }
    }

    fn site_of(&self, object: Local<'_>) -> &SiteInfo {
        let heap = self.context.heap();
        heap.sites.of(heap.header(object.object().address()))
    }

    fn report_wait(&mut self, kind: LockKind, object: Local<'_>, start: Instant, owner: ThreadId) {
        let duration_ns = start.elapsed().as_nanos() as u64;
        let stack = self.profiler.stack(&self.context);
        let shared = &self.context.shared;
        shared.events.lock(LockWait {
            kind,
            start_ns: shared.events.time_ns(start),
            duration_ns,
            class: self.site_of(object).class.clone(),
            stack,
            thread: self.context.record.name.clone(),
            owner: Some(shared.threads.name_of(owner)),
        });
    }
}
