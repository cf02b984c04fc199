//! Binary-trees churn beside a long-lived tree: the work of `system/workloads/Trees.java`.
//!
//! Usage: `trees LIVE_DEPTH SECONDS [--no-pretouch | --sampler-cost]`. One thread keeps a tree of
//! `LIVE_DEPTH` alive in a 1 GiB heap, builds and checks trees of depth 10, and after each one
//! grafts a fresh subtree of depth 4 into the live tree. It ends with one line of JSON.
//!
//! The heap gets its memory at the start, as with `-XX:+AlwaysPreTouch`, unless `--no-pretouch` is
//! given. `--sampler-cost` measures how much the default sampler slows the work down.

use std::error::Error;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use heapgauge_model::{Batcher, TimedKind};
use heapgauge_runtime::{Config, Global, HeapFull, Layout, Local, Mutator, Ref, Runtime, Site};
use serde_json::{Value, json};

type Outcome<T> = Result<T, Box<dyn Error>>;

const TURN: Duration = Duration::from_millis(5);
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

/// A runtime with its live tree.
struct Forest {
    runtime: Runtime,
    node: Site,
    live: Global,
    depth: u32,
    random: u64,
}

impl Forest {
    fn plant(depth: u32, config: Config) -> Outcome<Self> {
        let runtime = Runtime::new(config)?;
        let node = runtime.site(
            "Trees.build",
            1,
            "Trees$Node",
            Layout { references: 2, data_words: 0 },
        )?;
        let live = runtime.attach("main", |mutator| {
            build(mutator, node, depth).map(|live| mutator.global(mutator.get(live)))
        })??;
        Ok(Self { runtime, node, live, depth, random: 1 })
    }

    /// Returns the nodes made a second, and the slowest step.
    fn churn(&mut self, duration: Duration) -> Outcome<(f64, Duration)> {
        self.runtime.attach("main", |mutator| {
            let live = mutator.local(mutator.get_global(&self.live));
            let (mut nodes, mut slowest, start) = (0, Duration::ZERO, Instant::now());
            let mut last = start;
            while last - start < duration {
                self.random =
                    self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                nodes += step(&mut mutator.scope(), self.node, live, self.depth, self.random)?;
                let now = Instant::now();
                (slowest, last) = (slowest.max(now - last), now);
            }
            Ok((nodes as f64 / (last - start).as_secs_f64(), slowest))
        })?
    }

    fn check(&self) -> Outcome<()> {
        let nodes = self
            .runtime
            .attach("main", |mutator| count(mutator, mutator.get_global(&self.live)))?;
        if nodes == (2 << self.depth) - 1 { Ok(()) } else { Err("the live tree is damaged".into()) }
    }
}

fn throughput(depth: u32, duration: Duration, config: Config) -> Outcome<Value> {
    let (mut forest, mut batcher) = (Forest::plant(depth, config)?, Batcher::default());
    forest.runtime.drain(&mut Batcher::default());
    let (nodes_per_second, slowest) = forest.churn(duration)?;
    forest.runtime.drain(&mut batcher);
    forest.check()?;

    let events = batcher.take_uncut().timed;
    let of_kind = |kind| events.iter().filter(move |event| event.kind == kind);
    let pauses = of_kind(TimedKind::Pause)
        .map(|pause| pause.duration_ns + pause.time_to_safepoint_ns.unwrap_or(0));
    let mut pauses: Vec<_> = pauses.collect();
    pauses.sort_unstable();
    let pause_ms = |percent: usize| {
        let rank = (pauses.len() * percent).div_ceil(100);
        rank.checked_sub(1).map_or(0.0, |index| pauses[index] as f64 / 1e6)
    };
    Ok(json!({
        "nodes_per_second": nodes_per_second.round() as u64,
        "slowest_step_ms": slowest.as_nanos() as f64 / 1e6,
        "p50_pause_ms": pause_ms(50),
        "p99_pause_ms": pause_ms(99),
        "max_pause_ms": pause_ms(100),
        "pauses": pauses.len(),
        "stalls": of_kind(TimedKind::Stall).count(),
    }))
}

/// Measures the sampler's cost. A machine's speed drifts by more than that cost, so a runtime with
/// the sampler and one without take short turns.
fn sampler_cost(depth: u32, duration: Duration, config: Config) -> Outcome<Value> {
    let unsampled = Forest::plant(depth, Config { sampler: None, ..config.clone() })?;
    let mut forests = [unsampled, Forest::plant(depth, config)?];
    let mut slowdowns = Vec::new();
    for pair in 0..(duration.as_millis() / (2 * TURN).as_millis()) as usize {
        let mut speeds = [0.0; 2];
        for turn in [pair % 2, 1 - pair % 2] {
            speeds[turn] = forests[turn].churn(TURN)?.0;
        }
        slowdowns.push(100.0 * (speeds[0] / speeds[1] - 1.0));
    }
    forests.iter().try_for_each(Forest::check)?;
    slowdowns.sort_by(f64::total_cmp);
    // The ranks this far from the middle bound the median with 95% confidence.
    let (middle, reach) = (slowdowns.len() / 2, (slowdowns.len() as f64).sqrt() as usize);
    let [low, median, high] = [middle - reach, middle, middle + reach]
        .map(|rank| (slowdowns[rank] * 100.0).round() / 100.0);
    Ok(
        json!({"sampler_slowdown_percent": median, "low": low, "high": high, "pairs": slowdowns.len()}),
    )
}

fn main() -> ExitCode {
    let mut arguments: Vec<_> = std::env::args().skip(1).collect();
    let flag =
        arguments.pop_if(|last| ["--no-pretouch", "--sampler-cost"].contains(&last.as_str()));
    let numbers: Result<Vec<u32>, _> = arguments.iter().map(|argument| argument.parse()).collect();
    let Ok(&[depth @ 5..=40, seconds @ 1..=u32::MAX]) = numbers.as_deref() else {
        eprintln!(
            "usage: trees LIVE_DEPTH SECONDS [--no-pretouch | --sampler-cost], with a depth from 5 to 40"
        );
        return ExitCode::from(2);
    };
    let pretouch = flag.as_deref() != Some("--no-pretouch");
    let config = Config { heap_bytes: 1 << 30, pretouch, ..Config::default() };
    let measure = if flag.as_deref() == Some("--sampler-cost") { sampler_cost } else { throughput };
    match measure(depth, Duration::from_secs(seconds.into()), config) {
        Ok(result) => {
            println!("{result}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("trees: {error}");
            ExitCode::FAILURE
        }
    }
}
