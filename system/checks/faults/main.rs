//! Breaks a small fleet again and again, then checks that every acknowledged event is stored
//! exactly once and that every batch which a spool dropped is counted.
//!
//! ```text
//! cargo build --bins --examples
//! target/debug/examples/faults sqlite|postgres FAULTS [SEED]
//! ```
//!
//! It needs root, since it fills real disks: it runs in mount and PID namespaces of its own, on
//! small file systems in memory. Postgres comes from Debian's package.
//!
//! ```text
//! agents -> wires that can go silent -> relay, which keeps the ledger -> two servers -> database
//! ```

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as its body does")]

mod audit;
mod fleet;
mod machine;
mod relay;
mod wire;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{env, fs, thread};

use heapgauge_system::isolated;
use rand::prelude::*;
use rand::rngs::SmallRng;
use rustix::process::Signal;

use self::fleet::{AGENTS, Fleet};

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillServer,
    KillAgent,
    RestartDatabase,
    CutAfterCommit,
    HalfOpen,
    FullDatabaseDisk,
    FullSpoolDisk,
    DamagedSpool,
    SpoolOverflow,
    Replay,
}

use Fault::*;

const FAULTS: [Fault; 10] = [
    KillServer,
    KillAgent,
    RestartDatabase,
    CutAfterCommit,
    HalfOpen,
    FullDatabaseDisk,
    FullSpoolDisk,
    DamagedSpool,
    SpoolOverflow,
    Replay,
];

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    if std::process::id() != 1 {
        panic!("{}", isolated().arg(env::current_exe().unwrap()).args(arguments).exec());
    }
    let (postgres, count) = match &arguments[..] {
        [database, count, ..] if ["sqlite", "postgres"].contains(&&**database) => {
            (database == "postgres", count.parse().unwrap())
        }
        _ => panic!("usage: faults sqlite|postgres FAULTS [SEED]"),
    };
    let seed = arguments.get(2).map_or(1, |seed| seed.parse().unwrap());
    let (mut random, mut fleet) = (SmallRng::seed_from_u64(seed), Fleet::start(postgres));

    let mut faults: Vec<_> = FAULTS.into_iter().cycle().take(count).collect();
    faults.shuffle(&mut random);
    for (fault, number) in faults.into_iter().zip(1..) {
        pause(random.random_range(0.0..1.2));
        eprintln!("seed {seed}, fault {number}: {fault:?}");
        inflict(fault, &mut fleet, &mut random);
    }
    fleet.drain();
    println!("{count} faults on {}, seed {seed}: {}", arguments[0], audit::check(&fleet));
}

/// Each agent sends a batch a second, so a fault that lasts over a second meets one.
fn inflict(fault: Fault, fleet: &mut Fleet, random: &mut SmallRng) {
    let (agent, server) = (random.random_range(0..AGENTS), random.random_range(0..2));
    let (relay, seconds) = (fleet.relay.clone(), random.random_range(1.2..2.5));
    match fault {
        KillServer => {
            relay.wait_for_a_batch_to(server);
            pause(random.random_range(0.0..0.02));
            fleet.servers[server].stop(Signal::KILL);
            fleet.servers[server].restart();
        }
        KillAgent => fleet.restart_agent(agent, Signal::KILL, || {}),
        RestartDatabase => {
            relay.wait_for_a_batch_to(server);
            fleet.restart_database(*[Signal::INT, Signal::QUIT].choose(random).unwrap());
        }
        CutAfterCommit => relay.cut_acknowledgements(random.random_range(1..4)),
        HalfOpen => {
            fleet.wires[agent].go_silent();
            relay.abandon_half_a_batch(server);
        }
        FullDatabaseDisk => {
            fleet.database_disk.while_full(|| pause(seconds));
            fleet.revive_database();
        }
        FullSpoolDisk => {
            fleet.spool_disks[agent].while_full(|| pause(seconds));
            // With its disk full, the agent could keep its notices of dropped batches only in
            // memory. A later kill would lose them, so a clean restart makes it send them now.
            fleet.restart_agent(agent, Signal::TERM, || {});
        }
        DamagedSpool => {
            let (spool, mut beheaded) = (fleet.spool_disks[agent].path().join("spool/0"), 0);
            relay.closed.store(true, Relaxed);
            pause(seconds + 1.0);
            fleet.restart_agent(agent, Signal::KILL, || beheaded = damage(spool, random));
            relay.closed.store(false, Relaxed);
            fleet.beheaded += beheaded;
        }
        SpoolOverflow => {
            relay.closed.store(true, Relaxed);
            pause(seconds + 4.0);
            relay.closed.store(false, Relaxed);
        }
        Replay => relay.replay(random),
    }
}

/// Truncates or garbles a spool's files. Returns how many are now too short to say which batch they
/// held.
fn damage(spool: PathBuf, random: &mut SmallRng) -> usize {
    let mut beheaded = 0;
    for path in fs::read_dir(&spool).unwrap().map(|entry| entry.unwrap().path()) {
        let mut bytes = fs::read(&path).unwrap();
        let Some(length) = bytes.get(6..10).filter(|_| path.extension().is_some()) else {
            continue;
        };
        let head = 18 + u32::from_le_bytes(length.try_into().unwrap()) as usize;
        if bytes.len() > head {
            // Bytes 4 and 5, the version, are left intact: an agent keeps a file of a later version
            // for a later agent, instead of reporting it as lost.
            let at = random.random_range(6..bytes.len());
            if random.random() {
                beheaded += usize::from(at < head);
                bytes.truncate(at)
            } else {
                bytes[at] ^= 0x55
            }
            fs::write(path, bytes).unwrap();
        }
    }
    fs::write(spool.join("draft"), b"HGSP half a write").unwrap();
    beheaded
}

fn pause(seconds: f64) {
    thread::sleep(Duration::from_secs_f64(seconds));
}
