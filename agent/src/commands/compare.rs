//! `heapgauge-agent compare`: each profiling technique beside the true counts.

use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use clap::Args;
use heapgauge_delivery::Stop;
use heapgauge_runtime::{ComparisonRow, compare};
use heapgauge_terminal::{Table, values};
use serde_json::json;

use super::scenarios::ScenarioFlags;

#[derive(Args)]
#[command(mut_arg("scenario", |scenario| scenario.default_value("equal-counts")))]
pub struct CompareFlags {
    #[command(flatten)]
    scenario: ScenarioFlags,

    /// How much of the scenario's work each technique is given
    #[arg(long, value_parser = values::duration, default_value = "1s")]
    duration: Duration,

    /// Print the rows as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(flags: CompareFlags, stop: &Stop) -> anyhow::Result<()> {
    let (scenario, options) = flags.scenario.load()?;
    let seed = options.seed;
    tracing::info!(scenario = scenario.name(), seed, "comparing");
    // The comparison cannot be interrupted, so it runs on a thread of its own. This thread can then
    // exit on a signal without waiting for the remaining runs.
    let comparison = thread::spawn(move || compare(&scenario, &options, flags.duration));
    while !comparison.is_finished() {
        ensure!(!stop.wait(Duration::from_millis(100)), "interrupted");
    }
    let rows = comparison.join().map_err(|_| anyhow!("the comparison crashed"))??;
    let output = if flags.json {
        format!("{}\n", json!({"seed": seed, "rows": rows}))
    } else {
        table(&rows)
    };
    Ok(io::stdout().write_all(output.as_bytes())?)
}

fn table(rows: &[ComparisonRow]) -> String {
    let header = [
        "TECHNIQUE",
        "SITE",
        "CLASS",
        "BYTES",
        "TRUE COUNT",
        "TRUE SHARE",
        "RAW SHARE",
        "ESTIMATE",
        "95% INTERVAL",
        "OVERHEAD",
        "NOTES",
    ];
    let mut table = Table::new(header, 3..10);
    for row in rows {
        let mut notes = row.warnings.clone();
        notes.extend(row.site.scalar_replaced.then_some("scalar-replaced when not tracked"));
        table.add([
            row.technique.to_string(),
            format!("{}:{}", row.site.site, row.site.line),
            row.site.class.clone(),
            row.site.size_bytes.to_string(),
            row.true_objects.to_string(),
            format!("{:.2}%", 100.0 * row.true_share),
            format!("{:.2}%", 100.0 * row.raw_share),
            format!("{:.0}", row.estimate),
            if row.high.is_infinite() {
                "never seen".into()
            } else {
                format!("{:.0} to {:.0}", row.low, row.high)
            },
            format!("{:+.0} ns", row.overhead_ns),
            notes.join(", "),
        ]);
    }
    table.to_string()
}
