//! `heapgauge-agent simulate`: the built-in runtime.

use std::io::{self, Write};
use std::time::Duration;

use clap::Args;
use heapgauge_agent::Simulate;
use heapgauge_delivery::Stop;
use heapgauge_runtime::{Reservation, Sampler};
use heapgauge_terminal::values;

use super::delivery::DeliveryFlags;
use super::identity::IdentityFlags;
use super::scenarios::ScenarioFlags;

#[derive(Args)]
pub struct SimulateFlags {
    #[command(flatten)]
    scenario: ScenarioFlags,

    /// How long to run [default: until SIGINT or SIGTERM]
    #[arg(long, value_parser = values::duration)]
    duration: Option<Duration>,

    /// How allocations are sampled: poisson, tlab or exact
    #[arg(long, default_value = "poisson")]
    sampler: Sampler,

    /// Allocate every object under a shared lock, so that the tlab sampler sees them all
    #[arg(long)]
    no_tlabs: bool,

    /// Which locks are reserved: off, adaptive or all [default: as the scenario says]
    #[arg(long, value_name = "MODE")]
    reservation: Option<Reservation>,

    /// How often to trim the native heap; 0 for never [default: as the scenario says]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    trim_interval: Option<Duration>,

    /// End by printing the runtime's own counters as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    identity: IdentityFlags,

    #[command(flatten)]
    delivery: DeliveryFlags,
}

pub fn run(flags: &SimulateFlags, stop: &Stop) -> anyhow::Result<()> {
    let (scenario, mut options) = flags.scenario.load()?;
    options.no_tlabs = flags.no_tlabs;
    options.reservation = flags.reservation;
    options.sampler = flags.sampler;
    options.trim_interval = flags.trim_interval;
    let service = flags.identity.service.clone().unwrap_or_else(|| scenario.name().to_owned());
    let labels = flags.identity.labels();
    let simulate = Simulate { scenario, options, duration: flags.duration, service, labels };

    let agent = flags.delivery.start()?;
    tracing::info!(service = simulate.service, seed = simulate.options.seed, "simulating");
    let totals = simulate.run(&agent, stop)?;
    if totals.blocked_threads > 0 {
        tracing::warn!(threads = totals.blocked_threads, "the scenario's threads deadlocked");
    }
    // Print the counters even if the flush fails, since they do not depend on the server.
    let flushed = flags.delivery.flush(&agent);
    if flags.json {
        writeln!(io::stdout(), "{}", serde_json::to_string(&totals)?)?;
    }
    flushed
}
