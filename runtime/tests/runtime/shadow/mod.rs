//! A shadow model: threads change an object graph at random, and check it against a plain copy.
//!
//! Each thread has a graph of its own, which it mirrors exactly. They also pass objects to each
//! other through an exchange, and count under the locks of shared accounts. A lost or stale object
//! shows as a wrong id or checksum, and a broken lock as a wrong sum.

mod graph;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use heapgauge_runtime::{Global, HeapFull, Layout, Local, Mutator, Runtime, Site};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use self::graph::{Graph, Shapes};

const ACCOUNTS: usize = 8;
const EXCHANGE_SLOTS: usize = 64;

/// What the threads of one run share.
pub struct World<'r> {
    runtime: &'r Runtime,
    shapes: Shapes,
    parcel: Site,
    accounts: Vec<Global>,
    exchange: Global,
    deposits: AtomicU64,
}

impl<'r> World<'r> {
    pub fn new(runtime: &'r Runtime) -> Self {
        let site = |class, references, data_words| {
            runtime
                .site("shadow", 1, class, Layout { references, data_words })
                .expect("a small layout")
        };
        let global = |site| {
            let made = runtime.attach("setup", |mutator| {
                mutator.allocate(site).map(|object| mutator.global(mutator.get(object)))
            });
            made.expect("an unattached thread").expect("an empty heap")
        };
        let account = site("Account", 0, 1);
        Self {
            runtime,
            shapes: Shapes::new(runtime),
            parcel: site("Parcel", 1, 3),
            accounts: (0..ACCOUNTS).map(|_| global(account)).collect(),
            exchange: global(site("Parcel[]", EXCHANGE_SLOTS, 0)),
            deposits: AtomicU64::new(0),
        }
    }

    /// Runs `threads` threads for `steps` steps each, and then checks the accounts.
    pub fn round(&self, seed: u64, threads: u64, steps: u32) {
        thread::scope(|scope| {
            for number in 0..threads {
                // The name carries the seed into the message of any panic.
                let (seed, name) = (seed * 1000 + number, format!("seed {seed}, thread {number}"));
                let work = move || {
                    self.runtime.attach("shadow", |mutator| self.work(mutator, seed, steps))
                };
                let work = move || work().expect("an unattached thread").expect("room in the heap");
                thread::Builder::new().name(name).spawn_scoped(scope, work).expect("a thread");
            }
        });
        let sum = self.runtime.attach("audit", |mutator| {
            self.accounts
                .iter()
                .map(|account| mutator.read(mutator.get_global(account), 0))
                .sum::<u64>()
        });
        assert_eq!(sum.ok(), Some(self.deposits.load(Relaxed)), "seed {seed}: an update was lost");
    }

    fn work(&self, mutator: &mut Mutator<'_>, seed: u64, steps: u32) -> Result<(), HeapFull> {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut graph = Graph::new(mutator, &self.shapes, seed)?;
        for step in 1..=steps {
            let mutator = &mut mutator.scope();
            match random.random_range(0..100) {
                0..3 => self.deposit(mutator, &mut random)?,
                3..6 => self.send(mutator, &mut random)?,
                6..9 => self.receive(mutator, &mut random),
                9 => mutator.blocking(|| (step % 16 == 0).then(thread::yield_now).unwrap_or(())),
                _ => graph.mutate(mutator)?,
            }
            if step % 2000 == 0 || step == steps {
                graph.check(mutator);
            }
        }
        Ok(())
    }

    /// Adds to an account under its lock. It allocates between the read and the write, so that the
    /// account can move while the lock is held.
    fn deposit(&self, mutator: &mut Mutator<'_>, random: &mut SmallRng) -> Result<(), HeapFull> {
        let account =
            mutator.local(mutator.get_global(&self.accounts[random.random_range(0..ACCOUNTS)]));
        let depth = [1, 1, 1, 2, 40][random.random_range(0..5)];
        self.deposits.fetch_add(1, Relaxed);
        nested(mutator, account, depth, &mut |mutator| {
            let balance = mutator.read(mutator.get(account), 0);
            mutator.allocate(self.parcel)?;
            mutator.write(mutator.get(account), 0, balance + 1);
            Ok(())
        })
    }

    /// Publishes a parcel that holds another parcel. The sender goes on using the parcel's lock,
    /// which it has reserved, so that a receiver must cancel a reservation that is in use.
    fn send(&self, mutator: &mut Mutator<'_>, random: &mut SmallRng) -> Result<(), HeapFull> {
        let (outer, inner) = (mutator.allocate(self.parcel)?, mutator.allocate(self.parcel)?);
        let stamp = random.random();
        mutator.write(mutator.get(outer), 0, stamp);
        mutator.write(mutator.get(inner), 0, !stamp);
        mutator.store(mutator.get(outer), 0, Some(mutator.get(inner)));
        for round in 0..6 {
            if round == 3 {
                let slot = random.random_range(0..EXCHANGE_SLOTS);
                mutator.store(mutator.get_global(&self.exchange), slot, Some(mutator.get(outer)));
            }
            touch(mutator, outer);
        }
        Ok(())
    }

    fn receive(&self, mutator: &mut Mutator<'_>, random: &mut SmallRng) {
        let slot = random.random_range(0..EXCHANGE_SLOTS);
        let Some(outer) = mutator.load(mutator.get_global(&self.exchange), slot) else { return };
        let inner = mutator.load(outer, 0).expect("a parcel has contents");
        assert_eq!(mutator.read(inner, 0), !mutator.read(outer, 0), "a parcel is damaged");
        let outer = mutator.local(outer);
        touch(mutator, outer);
    }
}

/// Adds to two words under the lock, with a poll between. They differ only if the lock has failed.
fn touch(mutator: &mut Mutator<'_>, parcel: Local<'_>) {
    mutator.synchronized(parcel, |mutator| {
        let count = mutator.read(mutator.get(parcel), 1);
        assert_eq!(mutator.read(mutator.get(parcel), 2), count, "two threads hold one lock");
        mutator.write(mutator.get(parcel), 1, count + 1);
        mutator.poll();
        mutator.write(mutator.get(parcel), 2, count + 1);
    });
}

type Critical<'a> = dyn FnMut(&mut Mutator<'_>) -> Result<(), HeapFull> + 'a;

fn nested(
    mutator: &mut Mutator<'_>,
    object: Local<'_>,
    depth: u32,
    critical: &mut Critical<'_>,
) -> Result<(), HeapFull> {
    match depth {
        0 => critical(mutator),
        _ => mutator.synchronized(object, |mutator| nested(mutator, object, depth - 1, critical)),
    }
}
