//! `heapgauge-agent simulate`: the built-in runtime.

use std::fs;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use heapgauge_agent::{Simulate, Stop};
use heapgauge_runtime::{Options, Sampler, Scenario};

use super::delivery::DeliveryFlags;
use super::identity::IdentityFlags;
use super::values;

#[derive(Args)]
pub struct SimulateFlags {
    /// A built-in scenario, or a scenario file
    #[arg(long, value_name = "NAME|FILE", default_value = "mixed")]
    scenario: String,

    /// How long to run [default: until SIGINT or SIGTERM]
    #[arg(long, value_parser = values::duration)]
    duration: Option<Duration>,

    /// Seeds the workload's and the sampler's choices [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// How allocations are sampled: poisson, tlab or exact
    #[arg(long, default_value = "poisson")]
    sampler: Sampler,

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
    let scenario = load(&flags.scenario)?;
    let mut options = Options::default();
    options.seed = flags.seed.unwrap_or_else(rand::random);
    options.sampler = flags.sampler;
    options.trim_interval = flags.trim_interval;
    let service = flags.identity.service.clone().unwrap_or_else(|| scenario.name().to_owned());
    let labels = flags.identity.labels();
    let simulate = Simulate { scenario, options, duration: flags.duration, service, labels };

    let agent = flags.delivery.start()?;
    tracing::info!(service = simulate.service, seed = simulate.options.seed, "simulating");
    let totals = simulate.run(&agent, stop)?;
    // The counters are true whether or not the server got the events.
    let flushed = flags.delivery.flush(&agent);
    if flags.json {
        writeln!(io::stdout(), "{}", serde_json::to_string(&totals)?)?;
    }
    flushed
}

fn load(name_or_file: &str) -> anyhow::Result<Scenario> {
    if let Some(scenario) = Scenario::built_in(name_or_file) {
        return Ok(scenario);
    }
    let text = fs::read_to_string(name_or_file).with_context(|| {
        let names: Vec<_> = Scenario::built_in_names().collect();
        format!("{name_or_file} is not one of {}, or a file that can be read", names.join(", "))
    })?;
    Scenario::parse(&text).with_context(|| name_or_file.to_owned())
}
