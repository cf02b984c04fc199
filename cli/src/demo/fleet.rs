//! The demo's services. Each has a problem for the user to find, except `status`, which is healthy.

use std::time::Duration;

use anyhow::Context;
use heapgauge_agent::Simulate;
use heapgauge_runtime::{Options, Scenario};

/// The service, its scenario, its version and its region.
const MEMBERS: [[&str; 4]; 9] = [
    ["orders", "orders", "2.3", "eu"],
    ["shop", "mixed", "1.4", "eu"],
    ["shop", "mixed", "1.5", "us"],
    ["status", "quiet", "2.0", "eu"],
    ["bank", "contention", "3.1", "eu"],
    ["queue", "handoff", "0.9", "eu"],
    ["chat", "leak", "5.2", "us"],
    ["images", "native-spike", "1.1", "us"],
    ["indexer", "overload", "7.0", "us"],
];

pub fn fleet() -> anyhow::Result<Vec<Simulate>> {
    MEMBERS.into_iter().zip(1..).map(|(member, seed)| simulate(member, seed)).collect()
}

fn simulate([service, name, version, region]: [&str; 4], seed: u64) -> anyhow::Result<Simulate> {
    let mut scenario = match name {
        "orders" => Scenario::parse(include_str!("orders.toml"))?,
        _ => Scenario::built_in(name).context("the scenario is not built in")?,
    };
    if (service, version) == ("shop", "1.5") {
        // The regression to find: twice as many price quotes for each product.
        let quotes =
            |count| format!(r#"repeat = {count}, steps = [{{ call = "shop.Pricing.quote" }}]"#);
        scenario = Scenario::parse(&scenario.text().replace(&quotes(8), &quotes(16)))?;
    }
    let mut options = Options::default();
    options.seed = seed;
    // RSS and malloc belong to the whole process, so only one service reports or trims them.
    options.shares_process = name != "native-spike";
    options.trim_interval =
        Some(if options.shares_process { Duration::ZERO } else { Duration::from_secs(55) });
    // Left running, `overload` would take every core and `leak` would fill its heap.
    let duration = match name {
        "overload" => Some(Duration::from_secs(5)),
        "leak" => Some(Duration::from_secs(100)),
        _ => None,
    };
    let labels = [("version".into(), version.into()), ("region".into(), region.into())].into();
    Ok(Simulate { scenario, options, duration, service: service.into(), labels })
}
