//! `heapgauge demo`: a server and a few simulated agents in one process.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::thread;

use anyhow::{Context, anyhow};
use clap::Args;
use heapgauge_agent::process::on_termination;
use heapgauge_agent::{Agent, Config, Simulate, Stop};
use heapgauge_runtime::{Options, Scenario};
use heapgauge_server::DatabaseUrl;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use crate::serve::ListenFlags;

/// The service, region and scenario of each simulated instance.
const FLEET: [(&str, &str, &str); 2] = [("shop", "eu", "mixed"), ("shop", "us", "mixed")];

const QUERIES: [(&str, &str); 7] = [
    (
        "The sites that allocate the most objects, beside their true counts",
        "allocations?service=shop&limit=3",
    ),
    ("The same by class, for a spreadsheet", "allocations?service=shop&group_by=class&format=csv"),
    ("GC pauses in each region", "gc/pauses?service=shop&group_by=label:region"),
    ("The code that waits longest for locks", "locks?service=shop&group_by=site"),
    ("What trimming the native heap gave back", "trims?service=shop"),
    (
        "The three longest pauses of the last minute",
        "events?kind=pause&sort=duration&limit=3&from=now-1m",
    ),
    ("Stacks for a flame graph", "flamegraph?service=shop&metric=objects&format=folded"),
];

#[derive(Args)]
pub struct DemoFlags {
    #[command(flatten)]
    listen: ListenFlags,
}

pub fn run(flags: &DemoFlags) -> anyhow::Result<()> {
    let stop = Stop::default();
    let requested = stop.clone();
    on_termination(move || requested.request())?;

    let folder = tempfile::Builder::new().prefix("heapgauge-demo-").tempdir()?;
    let runtime = Runtime::new()?;
    let database = DatabaseUrl::sqlite(&folder.path().join("heapgauge.db"));
    let server = runtime.block_on(flags.listen.bind(database))?;
    let url = format!("http://{}", reachable(server.address()));
    let (stop_server, stopped) = oneshot::channel::<()>();
    let serving = runtime.spawn(server.run(async { drop(stopped.await) }));

    // Nobody may be reading, and that is no reason to stop.
    let _ = print_queries(&url);
    let simulated = simulate_fleet(&url, &folder.path().join("spool"), &stop);
    drop(stop_server);
    runtime.block_on(serving)??;
    simulated
}

fn reachable(listening: SocketAddr) -> SocketAddr {
    if listening.ip().is_unspecified() {
        (Ipv4Addr::LOCALHOST, listening.port()).into()
    } else {
        listening
    }
}

fn print_queries(url: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "The heapgauge demo is at {url}")?;
    writeln!(out, "Ctrl-C stops it and deletes its data. In a few seconds, try these:")?;
    for (question, query) in QUERIES {
        writeln!(out, "\n# {question}\ncurl '{url}/api/v1/{query}'")?;
    }
    Ok(())
}

/// Runs until a stop is requested, or one of the runtimes fails.
fn simulate_fleet(url: &str, spool: &Path, stop: &Stop) -> anyhow::Result<()> {
    let mut config = Config::new(url.parse().map_err(|cause: String| anyhow!(cause))?);
    config.spool = Some(spool.to_owned());
    let agent = &Agent::start(config)?;
    thread::scope(|scope| {
        let start = |(instance, seed)| {
            scope.spawn(move || {
                simulate(instance, seed, agent, stop).inspect_err(|_| stop.request())
            })
        };
        let threads: Vec<_> = FLEET.into_iter().zip(1..).map(start).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().map_err(|_| anyhow!("a runtime panicked"))?)
    })
}

fn simulate(
    (service, region, scenario): (&str, &str, &str),
    seed: u64,
    agent: &Agent,
    stop: &Stop,
) -> anyhow::Result<()> {
    let scenario = Scenario::built_in(scenario).context("the scenario is not built in")?;
    let mut options = Options::default();
    options.seed = seed;
    let labels = [("region".into(), region.into())].into();
    Simulate { scenario, options, duration: None, service: service.into(), labels }
        .run(agent, stop)
        .map(drop)
}
