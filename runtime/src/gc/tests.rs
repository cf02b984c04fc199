//! Interlocks whose races are too narrow for the stress tests to hit. Each test plays one side of a
//! race, and checks what the other side does.

use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use super::marker::Marker;
use super::selection::{Candidate, select};
use super::weak;
use crate::Generation::{Old, Young};
use crate::context::Context;
use crate::heap::{Budget, Space};
use crate::threads::{Registry, Role};
use crate::{Config, Layout, Mutator, Reservation, Runtime};

/// Checks that `action`, on another thread, ends only after `release`. On a slow machine the check
/// may miss a fault, but it never fails without one.
fn waits_for(action: impl FnOnce() + Send, release: impl FnOnce(&dyn Fn())) {
    let (done, is_done) = channel();
    let mut ended_early = false;
    thread::scope(|scope| {
        scope.spawn(move || {
            action();
            done.send(())
        });
        ended_early = is_done.recv_timeout(Duration::from_millis(200)).is_ok();
        release(&|| _ = is_done.recv());
    });
    assert!(!ended_early, "it did not wait");
}

fn runtime() -> Runtime {
    Runtime::new(Config { reservation: Reservation::All, ..Config::default() }).unwrap()
}

#[test]
fn weak_clearing_ends_only_after_every_thread_has_polled() {
    let check = |mutator: &mut Mutator<'_>| {
        let shared = mutator.thread.context.shared.clone();
        let mut collector = Context::join(&shared, "collector", Role::Service).unwrap();
        let clear = move || weak::clear_dead(&mut collector, &shared, Young);
        waits_for(clear, |end| mutator.blocking(end));
    };
    runtime().attach("main", check).unwrap();
}

#[test]
fn scanning_the_remembered_set_and_freeing_an_old_page_exclude_each_other() {
    let runtime = runtime();
    let shared = runtime.attach("main", |mutator| mutator.thread.context.shared.clone()).unwrap();
    let (gc, heap) = (&shared.gc, &shared.heap);

    let freeing = gc.remembered_scan.lock();
    waits_for(|| gc.control.collect(Young), |_| drop(freeing));

    heap.grow(1, Space::Old, Budget::Ordinary, 0).unwrap();
    let page = heap.members[Old].lock().pop().unwrap();
    let mut collector = Context::join(&shared, "collector", Role::Service).unwrap();
    let (scanning, shared) = (gc.remembered_scan.lock(), &shared);
    let empty = vec![Candidate { page, live_words: 0 }];
    waits_for(move || drop(select(&mut collector, shared, empty, false)), |_| drop(scanning));
}

#[test]
fn a_batch_that_an_assistant_took_first_still_calls_for_another_checkpoint() {
    // With collection off no marker threads run, so this thread can play both parts.
    let config = Config { collection: false, markers: 2, ..Config::default() };
    let runtime = Runtime::new(config).unwrap();
    let shared = runtime.attach("main", |mutator| mutator.thread.context.shared.clone()).unwrap();
    let mut collector = Context::join(&shared, "collector", Role::Service).unwrap();
    let (queue, mut marker) = (&shared.gc.mark_queues[Young], Marker::new(&shared, Young));

    queue.flush(&mut vec![1]);
    drop(queue.await_batch());
    assert!(marker.drain(&mut collector, &shared));
    assert!(!marker.drain(&mut collector, &shared));
}

#[test]
fn nothing_joins_or_starts_another_safepoint_during_one() {
    let registry = Registry::default();
    let actions: [&(dyn Fn() + Sync); 2] =
        [&|| drop(registry.join("late", Role::Mutator)), &|| _ = registry.safepoint(|| ())];
    for action in actions {
        let ((entered, has_entered), (end, must_end)) = (channel(), channel());
        thread::scope(|scope| {
            let operation = move || entered.send(()).map(|()| must_end.recv());
            scope.spawn(|| registry.safepoint(operation).0);
            has_entered.recv().unwrap();
            waits_for(action, |_| end.send(()).unwrap());
        });
    }
}

#[test]
fn a_reservation_is_cancelled_only_once_its_owner_has_stopped() {
    let runtime = runtime();
    let site = runtime.site("f", 1, "Object", Layout { references: 0, data_words: 0 }).unwrap();
    let own = |mutator: &mut Mutator<'_>| {
        let object = mutator.allocate(site).unwrap();
        mutator.synchronized(object, |_| ());
        let object = mutator.global(mutator.get(object));
        let take = |mutator: &mut Mutator<'_>| {
            let object = mutator.local(mutator.get_global(&object));
            mutator.synchronized(object, |_| ());
        };
        waits_for(|| runtime.attach("other", take).unwrap(), |end| mutator.blocking(end));
    };
    runtime.attach("owner", own).unwrap();
}
