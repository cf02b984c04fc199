//! The threads that may touch the heap, and the ways of stopping all of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use foldhash::HashMap;
use heapgauge_model::Name;

use super::gate::{Gate, Hold, Pass};
use crate::Error;
use crate::heap::Slot;
use crate::lock::ThreadId;
use crate::observe::{Counters, Counts};
use crate::os::ShortWords;
use crate::sync::Mutex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Mutator,
    /// A collector thread, an assistant marker or the housekeeper.
    Service,
}

/// The part of a thread that others can see.
pub(crate) struct ThreadRecord {
    pub id: ThreadId,
    pub role: Role,
    pub name: Name,
    /// Seeds the thread's sampler. It does not depend on the order in which threads of different
    /// names joined, so a seeded run takes the same samples each time.
    pub seed: u64,
    pub gate: Gate,
    pub counters: Counters,
    pub locals: ShortWords,
    /// How many of `locals` were in use when the thread last stopped.
    pub locals_in_use: AtomicUsize,
}

impl ThreadRecord {
    /// The thread's roots, as of its last stop. The marker may scan them while the thread runs: the
    /// thread healed them all when it resumed, and has since written only good references to them.
    pub fn roots(&self) -> impl Iterator<Item = Slot<'_>> {
        // Acquire pairs with the store in `Thread::blocking`.
        self.locals[..self.locals_in_use.load(Ordering::Acquire)].iter().map(Slot)
    }
}

#[derive(Default)]
pub(crate) struct Registry {
    /// Held throughout a safepoint, so there is one at a time and no thread joins during it.
    safepoint_turn: Mutex<()>,
    members: Mutex<Members>,
}

#[derive(Default)]
struct Members {
    threads: Vec<Arc<ThreadRecord>>,
    /// The name of every thread that there has been, by its number: a lock can outlast its owner.
    names: Vec<Name>,
    namesakes: HashMap<Name, u64>,
    /// What the threads that have left had counted.
    departed: Counts,
    /// The final byte counts of the threads that have left since the counts were last taken.
    last_bytes: Vec<(ThreadId, u64)>,
}

/// When the mutators were asked to stop, when the last of them had, and when all had been let go.
pub(crate) struct SafepointTimes {
    pub requested: Instant,
    pub reached: Instant,
    pub ended: Instant,
}

impl Registry {
    /// Adds a thread, in the stopped state.
    pub fn join(&self, name: &str, role: Role) -> Result<Arc<ThreadRecord>, Error> {
        let locals = ShortWords::reserve().map_err(Error::Memory)?;
        let _no_safepoint = self.safepoint_turn.lock();
        let mut members = self.members.lock();
        // Ids are never reused: a lock may stay reserved for a thread that has left.
        let id = ThreadId::new(members.names.len() as u32 + 1).ok_or(Error::TooManyThreads)?;
        let name = Name::new(name);
        members.names.push(name.clone());
        let namesakes = members.namesakes.entry(name.clone()).or_default();
        *namesakes += 1;
        let record = Arc::new(ThreadRecord {
            id,
            role,
            seed: name.id().wrapping_mul(2 * *namesakes + 1),
            name,
            gate: Gate::default(),
            counters: Counters::default(),
            locals,
            locals_in_use: AtomicUsize::new(0),
        });
        members.threads.push(record.clone());
        Ok(record)
    }

    /// Removes a thread that has stopped for good. `last_bytes` is kept for `present_and_departed`.
    pub fn leave(&self, record: &ThreadRecord, last_bytes: Option<u64>) {
        let mut members = self.members.lock();
        members.threads.retain(|thread| thread.id != record.id);
        members.departed.add(&record.counters);
        members.last_bytes.extend(last_bytes.map(|bytes| (record.id, bytes)));
    }

    /// The threads that are present, and the final byte counts of those that have left since the
    /// last call. One lock covers both, so no thread is in both lists or in neither.
    pub fn present_and_departed(&self) -> (Vec<Arc<ThreadRecord>>, Vec<(ThreadId, u64)>) {
        let mut members = self.members.lock();
        (members.threads.clone(), std::mem::take(&mut members.last_bytes))
    }

    pub fn all(&self) -> Vec<Arc<ThreadRecord>> {
        self.members.lock().threads.clone()
    }

    pub fn find(&self, id: ThreadId) -> Option<Arc<ThreadRecord>> {
        self.members.lock().threads.iter().find(|thread| thread.id == id).cloned()
    }

    pub fn name_of(&self, id: ThreadId) -> Name {
        self.members.lock().names[id.number() as usize - 1].clone()
    }

    /// The sums over every thread that there has been.
    pub fn counts(&self) -> Counts {
        let (mut counts, threads) = {
            let members = self.members.lock();
            (members.departed.clone(), members.threads.clone())
        };
        threads.iter().for_each(|thread| counts.add(&thread.counters));
        counts
    }

    /// Runs `operation` while every thread is stopped. The caller must be stopped itself.
    pub fn safepoint<R>(&self, operation: impl FnOnce() -> R) -> (R, SafepointTimes) {
        let _alone = self.safepoint_turn.lock();
        let threads = self.all();
        let stop = |role| {
            let threads = threads.iter().filter(|thread| thread.role == role);
            let holds: Vec<_> = threads.map(|thread| thread.gate.hold()).collect();
            holds.iter().for_each(Hold::wait);
            holds
        };
        // The runtime's own threads go first, so that no mutator waits for one of them to stop.
        let services = stop(Role::Service);
        let requested = Instant::now();
        let mutators = stop(Role::Mutator);
        let reached = Instant::now();
        let result = operation();
        drop(mutators);
        let ended = Instant::now();
        drop(services);
        (result, SafepointTimes { requested, reached, ended })
    }

    /// Returns once every thread has stopped, if only for a moment. None waits for another. The
    /// caller must be stopped itself.
    pub fn checkpoint(&self) {
        let threads = self.all();
        let passes: Vec<_> = threads.iter().map(|thread| thread.gate.ask_to_pass()).collect();
        passes.into_iter().for_each(Pass::wait);
    }
}
