//! Inflated locks, on which threads can sleep.
//!
//! A monitor is found by the index in its object's header, never by the object's address, which
//! changes. Indices are reused, so a thread has the right monitor only if, holding its mutex, it finds
//! that it has not been deflated and that the header still has that index.

use std::sync::Arc;

use super::word::{LockWord, MAX_MONITORS, State, ThreadId};
use crate::heap::Object;
use crate::mutator::{Global, Handle};
use crate::observe::Counter;
use crate::sync::{Condvar, Mutex};
use crate::threads::Context;

#[derive(Default)]
pub(crate) struct Monitors(Mutex<Table>);

#[derive(Default)]
struct Table {
    monitors: Vec<Option<Arc<Monitor>>>,
    free: Vec<usize>,
}

pub(super) struct Monitor {
    /// Keeps the object until deflation has written its header.
    object: Global,
    holding: Mutex<Holding>,
    released: Condvar,
}

pub(super) enum Attempt {
    Taken,
    MustPark {
        owner: ThreadId,
    },
    /// This is not the object's monitor any more.
    Stale,
}

struct Holding {
    owner: Option<ThreadId>,
    depth: u64,
    /// Threads that will take the lock without looking at the header again.
    waiters: u32,
    /// Whether anybody has entered since the last round of deflation.
    is_in_use: bool,
    is_deflated: bool,
}

impl Monitors {
    /// Moves a held thin lock into a monitor, unless it has changed meanwhile. Its owner finds out
    /// when its own compare-and-swap fails.
    pub(super) fn inflate(&self, context: &Context, object: Object, owner: ThreadId, depth: u32) {
        let monitor = Arc::new(Monitor {
            object: Global(Handle::new(&context.heap().globals, object)),
            holding: Mutex::new(Holding {
                owner: Some(owner),
                depth: depth.into(),
                waiters: 0,
                is_in_use: true,
                is_deflated: false,
            }),
            released: Condvar::default(),
        });
        let mut table = self.0.lock();
        let index = table.free.last().copied().unwrap_or(table.monitors.len());
        assert!(index < MAX_MONITORS, "more than {MAX_MONITORS} locks are inflated at once");
        let word = LockWord(&context.words[object.address()]);
        if word.change(State::Thin { owner, depth }, State::Inflated { monitor: index }) {
            match table.free.pop() {
                Some(_) => table.monitors[index] = Some(monitor),
                None => table.monitors.push(Some(monitor)),
            }
            context.count(Counter::Inflations, 1);
        }
    }

    pub(super) fn get(&self, index: usize) -> Option<Arc<Monitor>> {
        self.0.lock().monitors[index].clone()
    }

    /// How many threads are waiting for a monitor that is held, all at one moment.
    pub fn blocked_threads(&self) -> usize {
        let monitors: Vec<_> = self.0.lock().monitors.iter().flatten().cloned().collect();
        let holdings: Vec<_> = monitors.iter().map(|monitor| monitor.holding.lock()).collect();
        holdings
            .iter()
            .filter(|holding| holding.owner.is_some())
            .map(|holding| holding.waiters as usize)
            .sum()
    }

    /// Turns the monitors that nobody has used since the last call back into thin locks.
    pub fn deflate_idle(&self, context: &mut Context) {
        let shared = context.shared.clone();
        let count = self.0.lock().monitors.len();
        let _no_trim = (count > 0).then(|| shared.trimmer.suspend("monitor deflation"));
        for index in 0..count {
            if self.get(index).is_some_and(|monitor| monitor.deflate(context, index)) {
                let mut table = self.0.lock();
                table.monitors[index] = None;
                table.free.push(index);
                context.count(Counter::Deflations, 1);
            }
            context.poll();
        }
    }
}

impl Monitor {
    /// Tries to take the lock, given that this monitor was found at `index` after reading `word`.
    pub fn enter(&self, me: ThreadId, word: LockWord<'_>, index: usize) -> Attempt {
        let mut holding = self.holding.lock();
        if holding.is_deflated || word.state() != (State::Inflated { monitor: index }) {
            return Attempt::Stale;
        }
        holding.is_in_use = true;
        if let Some(owner) = holding.owner.filter(|&owner| owner != me) {
            holding.waiters += 1;
            return Attempt::MustPark { owner };
        }
        (holding.owner, holding.depth) = (Some(me), holding.depth + 1);
        Attempt::Taken
    }

    /// Spins and then sleeps until the lock is free, and takes it. The thread must be stopped.
    pub fn park(&self, me: ThreadId) {
        let mut holding =
            self.released.spin_then_wait(&self.holding, |holding| holding.owner.is_none());
        (holding.owner, holding.depth) = (Some(me), 1);
        holding.waiters -= 1;
    }

    pub fn exit(&self) {
        let mut holding = self.holding.lock();
        holding.depth -= 1;
        if holding.depth == 0 {
            holding.owner = None;
            if holding.waiters > 0 {
                drop(holding);
                self.released.notify_one();
            }
        }
    }

    fn deflate(&self, context: &Context, index: usize) -> bool {
        let word = LockWord(&context.words[context.load_global(&self.object).address()]);
        let mut holding = self.holding.lock();
        let was_in_use = std::mem::take(&mut holding.is_in_use);
        let is_idle = !was_in_use && holding.owner.is_none() && holding.waiters == 0;
        holding.is_deflated =
            is_idle && word.change(State::Inflated { monitor: index }, State::Free);
        holding.is_deflated
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Config, Layout, Reservation, Runtime};

    #[test]
    fn a_thread_that_slept_through_a_deflation_and_an_inflation_does_not_enter_the_old_monitor() {
        let runtime =
            Runtime::new(Config { reservation: Reservation::Off, ..Config::default() }).unwrap();
        let site = runtime.site("f", 1, "Object", Layout { references: 0, data_words: 0 }).unwrap();
        let check = |mutator: &mut crate::Mutator<'_>| {
            let (object, monitors, me) =
                (mutator.allocate(site).unwrap(), Monitors::default(), mutator.thread.id);
            let context = &mut mutator.thread.context;
            let words = context.words.clone();
            let word = LockWord(&words[object.object().address()]);
            let inflate = |context: &Context| {
                word.change(word.state(), State::thin(me, 1));
                monitors.inflate(context, object.object(), me, 1);
                monitors.get(0).unwrap()
            };
            let old = inflate(context);
            old.exit();
            (0..2).for_each(|_| monitors.deflate_idle(context));
            let new = inflate(context);
            assert!(matches!(old.enter(me, word, 0), Attempt::Stale));
            assert!(matches!(new.enter(me, word, 0), Attempt::Taken));
        };
        runtime.attach("main", check).unwrap();
    }
}
