//! Binary-trees churn beside a long-lived tree: the work of `system/workloads/Trees.java`.
//!
//! Usage: `trees LIVE_DEPTH SECONDS [--no-sampler]`. One thread keeps a tree of `LIVE_DEPTH` alive in
//! a 1 GiB heap, builds and checks trees of depth 10, and after each one grafts a fresh subtree of
//! depth 4 into the live tree. It ends with one line of JSON.

use std::error::Error;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use heapgauge_model::{Batcher, TimedKind};
use heapgauge_runtime::{Config, HeapFull, Layout, Local, Mutator, Ref, Runtime, Sampler, Site};

const LEFT: usize = 0;
const RIGHT: usize = 1;

fn build<'s>(mutator: &mut Mutator<'s>, node: Site, depth: u32) -> Result<Local<'s>, HeapFull> {
    let parent = mutator.allocate(node)?;
    if depth > 0 {
        let mut scope = mutator.scope();
        let left = build(&mut scope, node, depth - 1)?;
        scope.store(scope.get(parent), LEFT, Some(scope.get(left)));
        let right = build(&mut scope, node, depth - 1)?;
        scope.store(scope.get(parent), RIGHT, Some(scope.get(right)));
    }
    Ok(parent)
}

fn count(mutator: &Mutator<'_>, node: Ref<'_>) -> u64 {
    match mutator.load(node, LEFT) {
        None => 1,
        Some(left) => 1 + count(mutator, left) + count(mutator, child(mutator, node, RIGHT)),
    }
}

#[inline(always)]
fn child<'m>(mutator: &'m Mutator<'_>, node: Ref<'_>, side: usize) -> Ref<'m> {
    mutator.load(node, side).expect("the tree is damaged")
}

/// Builds and checks one tree, and grafts another where `path` leads. Returns the nodes made.
fn step(
    mutator: &mut Mutator<'_>,
    node: Site,
    live: Local<'_>,
    depth: u32,
    path: u64,
) -> Result<u64, HeapFull> {
    let tree = build(mutator, node, 10)?;
    let nodes = count(mutator, mutator.get(tree));
    let graft = build(mutator, node, 4)?;
    let parent = (0..depth - 5).fold(mutator.get(live), |parent, level| {
        child(mutator, parent, (path >> (63 - level) & 1) as usize)
    });
    mutator.store(parent, LEFT, Some(mutator.get(graft)));
    Ok(nodes + 31)
}

fn run(depth: u32, duration: Duration, sampler: Option<Sampler>) -> Result<(), Box<dyn Error>> {
    let runtime =
        Runtime::new(Config { heap_bytes: 1 << 30, pretouch: true, sampler, ..Config::default() })?;
    let node =
        runtime.site("Trees.build", 1, "Trees$Node", Layout { references: 2, data_words: 0 })?;
    let mut batcher = Batcher::default();
    let (nodes_per_second, slowest) = runtime.attach("main", |mutator| {
        let live = build(mutator, node, depth)?;
        runtime.drain(&mut Batcher::default());
        let (mut nodes, mut slowest, mut random) = (0, Duration::ZERO, 1u64);
        let start = Instant::now();
        let mut last = start;
        while last - start < duration {
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            nodes += step(&mut mutator.scope(), node, live, depth, random)?;
            let now = Instant::now();
            (slowest, last) = (slowest.max(now - last), now);
        }
        runtime.drain(&mut batcher);
        assert_eq!(count(mutator, mutator.get(live)), (2 << depth) - 1, "the live tree is damaged");
        Ok::<_, HeapFull>((nodes as f64 / (last - start).as_secs_f64(), slowest))
    })??;

    let events = batcher.take_uncut().timed;
    let of_kind = |kind| events.iter().filter(move |event| event.kind == kind);
    let pauses = of_kind(TimedKind::Pause)
        .map(|pause| pause.duration_ns + pause.time_to_safepoint_ns.unwrap_or(0));
    let mut pauses: Vec<_> = pauses.collect();
    pauses.sort_unstable();
    let pause_ms = |percent: usize| {
        let rank = (pauses.len() * percent).div_ceil(100).checked_sub(1)?;
        Some(pauses[rank] as f64 / 1e6)
    };
    let result = serde_json::json!({
        "nodes_per_second": nodes_per_second.round() as u64,
        "slowest_step_ms": slowest.as_nanos() as f64 / 1e6,
        "p50_pause_ms": pause_ms(50),
        "p99_pause_ms": pause_ms(99),
        "max_pause_ms": pause_ms(100),
        "pauses": pauses.len(),
        "stalls": of_kind(TimedKind::Stall).count(),
    });
    println!("{result}");
    Ok(())
}

fn main() -> ExitCode {
    let mut arguments: Vec<_> = std::env::args().skip(1).collect();
    let sampler =
        arguments.pop_if(|last| last == "--no-sampler").is_none().then_some(Sampler::default());
    let numbers: Result<Vec<u32>, _> = arguments.iter().map(|argument| argument.parse()).collect();
    let Ok(&[depth @ 5..=40, seconds @ 1..=u32::MAX]) = numbers.as_deref() else {
        eprintln!("usage: trees LIVE_DEPTH SECONDS [--no-sampler], with a depth from 5 to 40");
        return ExitCode::from(2);
    };
    match run(depth, Duration::from_secs(seconds.into()), sampler) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("trees: {error}");
            ExitCode::FAILURE
        }
    }
}
