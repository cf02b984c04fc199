//! `heapgauge demo`: a server and a small simulated fleet in one process.

mod fleet;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::thread;

use anyhow::anyhow;
use clap::Args;
use heapgauge_agent::Simulate;
use heapgauge_delivery::{Agent, Config, Stop};
use heapgauge_server::DatabaseUrl;
use heapgauge_terminal::on_termination;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use crate::page;
use crate::serve::{self, ListenFlags};

const QUERIES: [(&str, &str); 5] = [
    (
        "The sites that allocate the most objects, beside their true counts",
        "allocations?service=shop&limit=3",
    ),
    (
        "What changed from version 1.4 to 1.5",
        "allocations/diff?service=shop&base_selector=version=%221.4%22&selector=version=%221.5%22&compare=rate&format=csv",
    ),
    ("GC pauses in each service", "gc/pauses?group_by=service&format=csv"),
    ("The code that waits longest for locks", "locks?group_by=site&limit=3"),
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
    let server = runtime.block_on(serve::bind(flags.listen.config(database)))?;
    let url = format!("http://{}", reachable(server.address()));
    let (stop_server, stopped) = oneshot::channel::<()>();
    let serving = runtime.spawn(server.run(async { drop(stopped.await) }));

    page::print(invitation(&url))?;
    let simulated = simulate(&fleet::fleet()?, &url, &folder.path().join("spool"), &stop);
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

fn invitation(url: &str) -> String {
    let queries =
        QUERIES.map(|(question, query)| format!("\n# {question}\ncurl '{url}/api/v1/{query}'\n"));
    format!(
        "The dashboard is at {url}\nCtrl-C stops the demo and deletes its data. In a few seconds, try these too:\n\n\
         # What needs attention\nheapgauge findings --server {url}\n{}",
        queries.concat()
    )
}

/// Runs until a stop is requested, or one of the runtimes fails.
fn simulate(fleet: &[Simulate], url: &str, spool: &Path, stop: &Stop) -> anyhow::Result<()> {
    let mut config = Config::new(url.parse().map_err(|cause: String| anyhow!(cause))?);
    config.spool = Some(spool.to_owned());
    let agent = &Agent::start(config)?;
    thread::scope(|scope| {
        let threads: Vec<_> = (fleet.iter())
            .map(|member| {
                scope.spawn(|| member.run(agent, stop).map(drop).inspect_err(|_| stop.request()))
            })
            .collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().map_err(|_| anyhow!("a runtime panicked"))?)
    })
}
