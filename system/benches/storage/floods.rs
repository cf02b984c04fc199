//! Very many stacks, instances or agents.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use heapgauge_model::SLICE_NS;
use rustix::process::Signal;

use crate::load::{Program, SAMPLES_PER_SLICE, jvm, slices};
use crate::subject::{Subject, message};

/// The samples in a batch of a lightly loaded JVM.
const LIGHT: usize = 100;

/// A slice has about this many of its program's stacks.
const STACKS_PER_SLICE: i64 = 1400;

/// Queries over all of 500,000 distinct stacks, and then of two million.
pub fn stacks(program: &Program, postgres: Option<&str>) {
    println!(
        "| Stacks | Query | Time | Server's peak memory | Slowest acknowledgement meanwhile |\n|---|---|---|---|---|"
    );
    let (mut subject, mut sent) = (Subject::start(postgres), 0);
    for (stored, wanted) in [(0, 500_000), (500_000, 2_000_000)] {
        let release =
            |number| message(&Program::new(2 + number as u64).slice(&jvm("shop", 0), number));
        subject.fill((stored / STACKS_PER_SLICE..wanted / STACKS_PER_SLICE).map(release));
        subject.wait_for_roll_ups();
        let stacks = subject.number("SELECT count(*) FROM stacks");
        println!("| {stacks} | Receiving them | | {} MiB | |", subject.peak_mebibytes());
        for (route, at_once) in [
            ("", 0),
            ("flamegraph?", 1),
            ("flamegraph?", 2),
            ("flamegraph?format=pprof&", 1),
            ("allocations?", 1),
            ("findings?", 1),
        ] {
            // A new server for each query keeps earlier work out of that query's figures.
            subject.server.stop(Signal::TERM).exited(0);
            subject.server.restart();
            let mut acknowledge = || {
                let batch = message(&program.slice(&jvm("other", 0), sent));
                sent += 1;
                let started = Instant::now();
                subject.fill_in_order([batch].into_iter());
                started.elapsed()
            };
            acknowledge();
            let (is_done, mut slowest) = (AtomicBool::new(false), Duration::ZERO);
            let seconds = thread::scope(|scope| {
                let querying = scope.spawn(|| {
                    let ask = |_| scope.spawn(|| subject.time(&format!("{route}service=shop"), 1));
                    let queries: Vec<_> = (0..at_once).map(ask).collect();
                    let seconds = queries
                        .into_iter()
                        .map(|query| query.join())
                        .collect::<Result<Vec<_>, _>>();
                    is_done.store(true, Relaxed);
                    seconds.unwrap().into_iter().fold(0.0, f64::max)
                });
                for _ in (0..).take_while(|round| *round < 5 || !is_done.load(Relaxed)) {
                    slowest = slowest.max(acknowledge());
                    thread::sleep(Duration::from_millis(200));
                }
                querying.join().unwrap()
            });
            let (query, peak) = (
                if at_once == 0 { "None".into() } else { format!("{at_once} of `{route}`") },
                subject.peak_mebibytes(),
            );
            println!(
                "| {stacks} | {query} | {seconds:.1} s | {peak} MiB | {} ms |",
                slowest.as_millis()
            );
        }
    }
}

/// Queries over 10,000 instances that each lived for one slice.
pub fn instances(program: &Program, postgres: Option<&str>) {
    let subject = Subject::start(postgres);
    let life = |number: i64| {
        program.batch(&jvm("job", number as usize), 0, slices(number..number + 1), LIGHT)
    };
    subject.fill((0..10_000).map(|number| message(&life(number))));
    subject.wait_for_roll_ups();
    for route in ["findings", "allocations", "gc/pauses", "counters", "instances"] {
        println!("`{route}` takes {:.1} s.", subject.time(route, 1));
    }
    println!("The server peaked at {} MiB.", subject.peak_mebibytes());
}

/// The server's memory, and its share of a core, while agents send in real time.
pub fn agents(program: &Program, postgres: Option<&str>) {
    const SLICES: i64 = 6;
    for (agents, samples, load) in [(1000, LIGHT, "light"), (100, SAMPLES_PER_SLICE, "standard")] {
        let subject = Subject::start(postgres);
        let agent = |number: usize| {
            let jvm = jvm(&format!("service-{}", number / 10), number);
            let batch = |slice| {
                message(&program.batch(&jvm, slice as u32, slices(slice..slice + 1), samples))
            };
            let slice = Duration::from_nanos(SLICE_NS as u64);
            let pauses =
                [slice * number as u32 / agents as u32].into_iter().chain(std::iter::repeat(slice));
            stream::iter(pauses.zip((0..SLICES).map(batch).collect::<Vec<_>>())).then(
                async |(pause, message)| {
                    tokio::time::sleep(pause).await;
                    message
                },
            )
        };
        let (streams, started) = ((0..agents).map(agent).collect(), Instant::now());
        subject.runtime.block_on(subject.stream(streams));
        assert_eq!(
            subject.number("SELECT CAST(sum(batches) AS BIGINT) FROM instances"),
            SLICES * agents as i64
        );
        println!(
            "{agents} {load} agents: 30 s of data took {:.0} s, {:.0} s of a core and {} MiB.",
            started.elapsed().as_secs_f64(),
            subject.cpu_seconds(),
            subject.peak_mebibytes()
        );
    }
}
