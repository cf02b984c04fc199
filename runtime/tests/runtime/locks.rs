//! The states that an object's lock goes through.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use heapgauge_model::{Family, TimedKind};
use heapgauge_runtime::{Config, Generation, Global, Local, Mutator, Reservation, Runtime, Site};

use crate::counters::Counters;
use crate::site;

fn start(reservation: Reservation) -> (Runtime, Site) {
    let runtime =
        Runtime::new(Config { heap_bytes: 16 << 20, reservation, ..Config::default() }).unwrap();
    let site = site(&runtime, "Account", 24);
    (runtime, site)
}

/// A new object that this thread has locked so many times.
fn used(mutator: &mut Mutator<'_>, site: Site, times: u32) -> Global {
    let object = mutator.allocate(site).unwrap();
    (0..times).for_each(|_| mutator.synchronized(object, |_| ()));
    mutator.global(mutator.get(object))
}

fn take(mutator: &mut Mutator<'_>, object: &Global, critical: impl FnOnce(&mut Mutator<'_>)) {
    let object = mutator.local(mutator.get_global(object));
    mutator.synchronized(object, critical);
}

fn acquisitions(counters: &Counters) -> [u64; 3] {
    ["reserved", "thin", "inflated"].map(|kind| counters[&format!("lock_acquisitions/{kind}")])
}

#[test]
fn each_mode_reserves_when_it_says_and_the_reservation_moves_with_the_object() {
    for (mode, reserved) in
        [(Reservation::Off, 0), (Reservation::Adaptive, 8), (Reservation::All, 10)]
    {
        let (runtime, site) = start(mode);
        let work = |mutator: &mut Mutator<'_>| {
            let object = used(mutator, site, 10);
            take(mutator, &object, |mutator| mutator.collect(Generation::Old));
        };
        runtime.attach("main", work).unwrap();
        assert_eq!(acquisitions(&Counters::of(&runtime)), [reserved, 11 - reserved, 0], "{mode}");
    }
}

#[test]
fn recursion_past_the_word_inflates_and_an_idle_monitor_deflates() {
    fn nest(mutator: &mut Mutator<'_>, object: Local<'_>, depth: u32) {
        if depth > 0 {
            mutator.synchronized(object, |mutator| nest(mutator, object, depth - 1));
        }
    }
    for (mode, expected) in [(Reservation::Off, [0, 31, 69]), (Reservation::All, [30, 1, 69])] {
        let (runtime, site) = start(mode);
        let object = runtime.attach("first", |mutator| {
            let object = mutator.allocate(site).unwrap();
            nest(mutator, object, 100);
            mutator.global(mutator.get(object))
        });
        let mut counters = Counters::of(&runtime);
        assert_eq!((acquisitions(&counters), counters["monitor_inflations"]), (expected, 1));
        let deflates = (0..6000).any(|_| {
            thread::sleep(Duration::from_millis(20));
            counters.update(&runtime);
            counters["monitor_deflations"] == 1
        });
        runtime.attach("second", |mutator| take(mutator, &object.unwrap(), |_| ())).unwrap();
        counters.update(&runtime);
        assert!(deflates && counters["lock_acquisitions/thin"] == expected[1] + 1, "{counters:?}");
    }
}

#[test]
fn a_lock_that_is_still_learning_changes_hands_for_free() {
    for (times, cancellations) in [(2, 0), (3, 1)] {
        let (runtime, site) = start(Reservation::Adaptive);
        let object = runtime.attach("first", |mutator| used(mutator, site, times)).unwrap();
        runtime.attach("second", |mutator| take(mutator, &object, |_| ())).unwrap();
        assert_eq!(runtime.totals().lock_cancellations, cancellations);
    }
}

#[test]
fn adaptive_mode_stops_reserving_only_the_class_that_keeps_being_cancelled() {
    for (mode, cancellations) in [(Reservation::Adaptive, 10), (Reservation::All, 50)] {
        let (runtime, shared) = start(mode);
        let private = site(&runtime, "Buffer", 24);
        for _ in 0..50 {
            let object = runtime.attach("producer", |mutator| used(mutator, shared, 3)).unwrap();
            runtime.attach("consumer", |mutator| take(mutator, &object, |_| ())).unwrap();
            runtime.attach("loner", |mutator| used(mutator, private, 3)).unwrap();
        }
        let counters = Counters::of(&runtime);
        assert_eq!(counters["lock_cancellations"], cancellations);
        assert_eq!(counters["lock_reservations"], cancellations + 50);
    }
}

#[test]
fn a_cancellation_stops_only_the_owner_and_a_waiter_parks_until_the_lock_is_free() {
    let (runtime, site) = start(Reservation::All);
    let (runtime, transfer) = (&runtime, runtime.call_site("bank.Teller.transfer", 7));
    let (is_released, (held, is_held), (done, is_done)) =
        (AtomicBool::new(false), channel(), channel());
    let (mut counters, mut waits) = (Counters::of(runtime), Vec::new());
    let own = |mutator: &mut Mutator<'_>| {
        let object = used(mutator, site, 1);
        take(mutator, &object, |mutator| {
            held.send(mutator.global(mutator.get_global(&object))).unwrap();
            while counters["monitor_inflations"] == 0 {
                mutator.poll();
                waits.extend(counters.update(runtime).timed);
            }
            is_released.store(true, Relaxed);
        });
    };
    let contend = |mutator: &mut Mutator<'_>| {
        let object = mutator.blocking(|| is_held.recv().unwrap());
        mutator.call(transfer, |mutator| {
            take(mutator, &object, |_| assert!(is_released.load(Relaxed)))
        });
        done.send(()).unwrap();
    };
    thread::scope(|scope| {
        // The bystander never polls, so a cancellation that stopped every thread would hang.
        scope.spawn(move || runtime.attach("bystander", |_| is_done.recv().unwrap()));
        scope.spawn(|| runtime.attach("owner", own));
        runtime.attach("contender", contend).unwrap();
    });
    waits.extend(counters.update(runtime).timed);
    waits.retain(|event| event.kind.family() == Family::Wait);
    assert_eq!(
        waits.iter().map(|wait| wait.kind).collect::<Vec<_>>(),
        [TimedKind::Cancellation, TimedKind::Monitor]
    );
    for wait in waits {
        assert_eq!(
            (wait.name, wait.thread.unwrap(), wait.owner),
            ("Account".into(), "contender".into(), Some("owner".into()))
        );
        assert_eq!(wait.stack.unwrap().frames()[0].function.as_str(), "bank.Teller.transfer");
        assert!(wait.duration_ns > 0);
    }
}

#[test]
fn a_panic_releases_the_lock() {
    let (runtime, site) = start(Reservation::Off);
    let object = runtime.attach("first", |mutator| {
        let object = used(mutator, site, 0);
        let fail = |mutator: &mut Mutator<'_>| mutator.blocking(|| panic!("on purpose"));
        assert!(catch_unwind(AssertUnwindSafe(|| take(mutator, &object, fail))).is_err());
        object
    });
    runtime.attach("second", |mutator| take(mutator, &object.unwrap(), |_| ())).unwrap();
    assert_eq!(acquisitions(&Counters::of(&runtime)), [0, 2, 0]);
}
