//! `heapgauge-agent scenarios`, and the flags that choose a scenario.

use std::fs::File;
use std::io::{self, Read, Write};

use anyhow::{Context, bail, ensure};
use clap::Args;
use heapgauge_runtime::{Escape, Options, Scenario, SiteReport};
use heapgauge_terminal::{Table, values};
use serde_json::json;

#[derive(Args)]
pub struct ScenariosFlags {
    /// A scenario to check and print [default: list the built-in ones]
    #[arg(value_name = "NAME|FILE")]
    scenario: Option<String>,

    /// Print its allocation sites instead, with what escape analysis found
    #[arg(long, requires = "scenario")]
    sites: bool,

    /// Print the list, or the sites, as JSON
    #[arg(long)]
    json: bool,
}

/// What to run, and the settings that override its file.
#[derive(Args)]
pub struct ScenarioFlags {
    /// A built-in scenario, or a scenario file
    #[arg(long, value_name = "NAME|FILE", default_value = "mixed")]
    scenario: String,

    /// Seeds the workload's and the sampler's choices [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// The size of the heap [default: as the scenario says]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    heap: Option<u64>,

    /// The mean distance between the poisson sampler's samples [default: as the scenario says]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    sample_interval: Option<u64>,
}

impl ScenarioFlags {
    pub fn load(&self) -> anyhow::Result<(Scenario, Options)> {
        let mut options = Options::default();
        options.seed = self.seed.unwrap_or_else(rand::random);
        options.heap_bytes = self.heap;
        options.sample_interval_bytes = self.sample_interval;
        Ok((load(&self.scenario)?, options))
    }
}

pub fn run(flags: &ScenariosFlags) -> anyhow::Result<()> {
    let output = match flags.scenario.as_deref().map(load).transpose()? {
        None => list(flags.json),
        Some(scenario) if flags.json => format!("{}\n", json!({"sites": scenario.sites()})),
        Some(scenario) if flags.sites => sites(&scenario.sites()),
        Some(scenario) => scenario.text().to_owned(),
    };
    Ok(io::stdout().write_all(output.as_bytes())?)
}

fn list(as_json: bool) -> String {
    let scenarios = Scenario::built_in_names().filter_map(Scenario::built_in);
    if as_json {
        let rows =
            scenarios.map(|one| json!({"name": one.name(), "description": one.description()}));
        return format!("{}\n", json!({"scenarios": rows.collect::<Vec<_>>()}));
    }
    let mut table = Table::new(["NAME", "SHOWS"], []);
    scenarios.for_each(|one| table.add([one.name().into(), one.description().into()]));
    table.to_string()
}

fn sites(sites: &[SiteReport]) -> String {
    let mut table = Table::new(["SITE", "LINE", "CLASS", "BYTES", "ESCAPE", "LIVES IN"], [1, 3]);
    for SiteReport { site, line, class, size_bytes, escape, scalar_replaced, .. } in sites {
        let home = match (scalar_replaced, escape) {
            (true, _) => "registers (scalar-replaced)",
            (false, Escape::None) => "heap (registers cannot hold it)",
            (false, _) => "heap",
        };
        let (line, bytes) = (line.to_string(), size_bytes.to_string());
        table.add([site.clone(), line, class.clone(), bytes, escape.to_string(), home.into()]);
    }
    table.to_string()
}

fn load(name_or_file: &str) -> anyhow::Result<Scenario> {
    if let Some(scenario) = Scenario::built_in(name_or_file) {
        return Ok(scenario);
    }
    let (mut bytes, limit) = (Vec::new(), Scenario::MAX_BYTES);
    let read = File::open(name_or_file)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| {
        let names: Vec<_> = Scenario::built_in_names().collect();
        format!("{name_or_file} is not one of {}, or a file that can be read", names.join(", "))
    })?;
    ensure!(bytes.len() <= limit, "{name_or_file}: a scenario file can be at most 1 MiB");
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    if is_damaged {
        let line =
            text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        bail!("{name_or_file}: line {line} is not UTF-8; save the file with that encoding");
    }
    Scenario::parse(&text).with_context(|| name_or_file.to_owned())
}
