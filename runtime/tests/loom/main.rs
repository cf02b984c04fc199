//! The interleavings of the runtime's small protocols, explored by loom.
//!
//! The modules below are the crate's own source files. Only `sync` is replaced.

#![cfg(test)]
#![allow(dead_code, reason = "each module has items that only the crate uses")]

#[path = "../../src/gc/forwarding.rs"]
mod forwarding;
#[path = "../../src/threads/gate.rs"]
mod gate;
#[path = "../../src/gc/mark_queue.rs"]
mod mark_queue;
#[path = "../../src/heap/reference.rs"]
mod reference;
mod sync;
#[path = "../../src/lock/word.rs"]
mod word;

use std::sync::Arc;

use loom::thread;

use self::forwarding::Forwarding;
use self::gate::Gate;
use self::mark_queue::{MarkQueue, Marking, mark_to_completion};
use self::reference::{Colour, Generation, Object, Slot, Tag};
use self::sync::Ordering::Relaxed;
use self::sync::{AtomicBool, AtomicU64};
use self::word::{LockWord, State, ThreadId};

/// Runs two threads on fresh state in each order that loom finds, and checks each outcome.
fn race<S: 'static, A: 'static, B: 'static>(
    state: fn() -> S,
    first: fn(&S) -> A,
    second: fn(&S) -> B,
    check: fn(&S, A, B),
) {
    loom::model(move || {
        let state = Arc::new(state());
        let shared = state.clone();
        let first = thread::spawn(move || first(&shared));
        let second = second(&state);
        check(&state, first.join().unwrap(), second);
    });
    // Each race is run twice, with the threads swapped. loom prunes interleavings by looking only
    // at each atomic's latest access, so what it finds depends on which thread it starts with.
    loom::model(move || {
        let state = Arc::new(state());
        let shared = state.clone();
        let second = thread::spawn(move || second(&shared));
        let first = first(&state);
        check(&state, first, second.join().unwrap());
    });
}

fn object(address: usize, nmt: bool) -> Object {
    Object::new(address, Tag::new(Colour::new(Generation::Young, nmt), false))
}

fn stale_slot() -> AtomicU64 {
    let word = AtomicU64::new(0);
    Slot(&word).store(Some(object(1, false)));
    word
}

fn poll(gate: &Gate) {
    if gate.is_wanted() {
        gate.stop();
        gate.resume();
    }
}

#[test]
fn a_heal_never_undoes_a_store() {
    race(
        stale_slot,
        |word| {
            let stale = Slot(word).load().filter(|seen| seen.address() == 1);
            stale.map(|seen| Slot(word).heal(seen, Some(object(2, true))))
        },
        // loom lets a plain store slip between the two halves of a compare-and-swap, which C11
        // forbids. It orders a swap correctly, so that stands in for the store.
        |word| word.swap(3 << 3 | 1, Relaxed),
        |word, _, _| assert_eq!(Slot(word).load().unwrap().assume_good(), object(3, true)),
    );
}

#[test]
fn whoever_sees_a_healed_reference_sees_the_copy() {
    race(
        || (stale_slot(), AtomicU64::new(0)),
        |(word, copy)| {
            copy.store(42, Relaxed);
            Slot(word).heal(Slot(word).load().unwrap(), Some(object(2, true)))
        },
        |(word, copy)| (Slot(word).load().unwrap().address() == 2).then(|| copy.load(Relaxed)),
        |_, healed, contents| assert!(healed && contents.is_none_or(|contents| contents == 42)),
    );
}

/// A page that holds one object, and room for two copies of it, at addresses 1 and 2.
struct Relocation {
    table: Forwarding,
    words: [AtomicU64; 3],
}

impl Relocation {
    fn new() -> Self {
        Self { table: Forwarding::new(1), words: [42, 0, 0].map(AtomicU64::new) }
    }

    fn copy_to(&self, address: usize) -> usize {
        let contents = self.words[0].load(Relaxed);
        assert_eq!(contents, 42, "a released page was read");
        self.words[address].store(contents, Relaxed);
        self.table.publish(0, address)
    }

    fn read(&self, address: usize) -> (usize, u64) {
        (address, self.words[address].load(Relaxed))
    }
}

#[test]
fn racing_copiers_agree_on_one_whole_copy_and_none_reads_a_released_page() {
    race(
        Relocation::new,
        |page| {
            let helped =
                page.table.get(0).or_else(|| page.table.retain().map(|_page| page.copy_to(1)));
            page.read(helped.or_else(|| page.table.get(0)).unwrap())
        },
        |page| {
            let address = page.table.get(0).unwrap_or_else(|| page.copy_to(2));
            let seen = page.read(address);
            assert!(page.table.close());
            page.words[0].store(0xdead, Relaxed);
            seen
        },
        |page, mutator, collector| {
            assert_eq!((mutator, mutator.1), (collector, 42));
            assert!(!page.table.close());
        },
    );
}

#[derive(Default)]
struct Mark {
    gate: Gate,
    queue: MarkQueue,
    has_ended: AtomicBool,
    is_marked: AtomicBool,
}

impl Marking for &Mark {
    fn drain(&mut self) -> bool {
        self.queue.next_batch().inspect(|_| self.is_marked.store(true, Relaxed)).is_some()
    }

    fn checkpoint(&mut self) {
        self.gate.ask_to_pass().wait();
    }

    fn try_end(&mut self) -> bool {
        let hold = self.gate.hold();
        hold.wait();
        self.has_ended.store(self.queue.is_empty(), Relaxed);
        self.has_ended.load(Relaxed)
    }
}

#[test]
fn a_mark_does_not_end_while_a_thread_holds_an_object_that_it_found() {
    race(
        Mark::default,
        |mark| {
            mark.gate.resume();
            poll(&mark.gate);
            let mut found = if mark.has_ended.load(Relaxed) { vec![] } else { vec![1] };
            let is_in_use = !found.is_empty();
            mark.queue.flush(&mut found);
            mark.gate.stop();
            is_in_use
        },
        |mut mark| mark_to_completion(&mut mark),
        |mark, is_in_use, ()| assert_eq!(mark.is_marked.load(Relaxed), is_in_use),
    );
}

#[test]
fn a_mark_does_not_end_while_an_assistant_has_work() {
    race(
        || {
            let mark = Mark::default();
            mark.queue.flush(&mut vec![1]);
            mark
        },
        |mark| {
            if let Some((_batch, _busy)) = mark.queue.await_batch() {
                assert!(!mark.has_ended.load(Relaxed));
                mark.is_marked.store(true, Relaxed);
            }
        },
        |mut mark| {
            mark_to_completion(&mut mark);
            assert!(mark.is_marked.load(Relaxed));
            mark.queue.close();
        },
        |mark, (), ()| assert!(mark.queue.is_empty()),
    );
}

#[test]
fn a_thread_that_stops_blocking_waits_for_the_safepoint_to_end() {
    race(
        || (Gate::default(), AtomicU64::new(0)),
        |(gate, step)| {
            gate.resume();
            let seen = [step.load(Relaxed), step.load(Relaxed)];
            gate.stop();
            seen
        },
        |(gate, step)| {
            let hold = gate.hold();
            hold.wait();
            step.store(1, Relaxed);
            step.store(2, Relaxed);
        },
        |_, seen, ()| assert!(seen == [0, 0] || seen == [2, 2], "{seen:?}"),
    );
}

/// A lock that is reserved for thread 1, and a count that it protects.
struct Reserved {
    owner: Gate,
    header: AtomicU64,
    count: AtomicU64,
}

fn id(number: u32) -> ThreadId {
    ThreadId::new(number).unwrap()
}

impl Reserved {
    fn new() -> Self {
        let header = AtomicU64::new(7 << 32);
        LockWord(&header).change(State::Fresh, State::Reserved { owner: id(1), depth: 0 });
        Self { owner: Gate::default(), header, count: AtomicU64::new(0) }
    }

    /// Adds to the count if the lock is free, and returns how much.
    fn try_add(&self, me: ThreadId, while_held: impl Fn()) -> u64 {
        let word = LockWord(&self.header);
        let Some(entry) = word.enter_reserved(me).or_else(|| word.enter_free(me)) else { return 0 };
        let count = self.count.load(Relaxed);
        while_held();
        self.count.store(count + 1, Relaxed);
        assert!(word.exit_quickly(me, entry));
        1
    }
}

#[test]
fn cancelling_a_reservation_keeps_the_lock_exclusive_and_its_depth_right() {
    race(
        Reserved::new,
        |lock| {
            lock.owner.resume();
            let added = lock.try_add(id(1), || poll(&lock.owner));
            lock.owner.stop();
            added
        },
        |lock| {
            let hold = lock.owner.hold();
            hold.wait();
            assert!(LockWord(&lock.header).cancel(id(1)));
            drop(hold);
            lock.try_add(id(2), || ())
        },
        |lock, owner, canceller| {
            assert!(owner + canceller > 0);
            assert_eq!(lock.count.load(Relaxed), owner + canceller);
            assert_eq!(LockWord(&lock.header).state(), State::Free);
            assert_eq!(lock.header.load(Relaxed) >> 32, 7);
        },
    );
}
