//! `heapgauge export`: files for other tools.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, ValueEnum};
use heapgauge_terminal::{bad_usage, printable};

use crate::api::ALL_ROWS;
use crate::flags::{FileFlags, FocusFlags, SelectionFlags};
use crate::page;
use crate::temporary_store::is_recording;

const TABLES: [&str; 13] = [
    "allocations",
    "gc/pauses",
    "gc/cycles",
    "gc/phases",
    "gc/stalls",
    "gc/mmu",
    "safepoints",
    "locks",
    "trims",
    "counters",
    "findings",
    "services",
    "instances",
];

#[derive(Args)]
pub struct ExportFlags {
    /// pprof or folded for stacks, csv for a table
    #[arg(long, default_value = "pprof", hide_possible_values = true)]
    format: Format,

    /// For stacks: what to weigh them by [default: objects, or bytes where sizes are unknown]
    #[arg(long, value_parser = ["objects", "bytes", "lock_wait", "cpu", "live_objects", "live_bytes", "native_bytes"])]
    metric: Option<String>,

    /// For folded stacks: put the innermost frame first
    #[arg(long)]
    invert: bool,

    /// For csv: the table, of up to 10,000 rows [default: allocations]
    #[arg(long, value_parser = TABLES)]
    table: Option<String>,

    /// For csv: what its rows are
    #[arg(long, visible_alias = "by", value_name = "KEY")]
    group_by: Option<String>,

    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    files: FileFlags,

    #[command(flatten)]
    selection: SelectionFlags,

    #[command(flatten)]
    focus: FocusFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Pprof,
    Folded,
    Csv,
}

pub fn run(flags: &ExportFlags) -> anyhow::Result<()> {
    let to_terminal = flags.output.is_none() && io::stdout().is_terminal();
    if to_terminal && flags.format == Format::Pprof {
        bad_usage("a pprof file is not text; name one with --output");
    }
    if flags.output.as_ref().is_some_and(|path| is_recording(path)) {
        bad_usage("--output names the file to write, not a recording");
    }
    if flags.table.is_some() && flags.format != Format::Csv {
        bad_usage("--table needs --format csv");
    }
    let query = flags
        .focus
        .add_to(&flags.selection.query())
        .with("invert", flags.invert.then_some(true))
        .with("metric", flags.metric.as_ref())
        .with("group_by", flags.group_by.as_ref());
    let (route, query) = match flags.format {
        Format::Pprof => ("flamegraph", query.and("format", "pprof")),
        Format::Folded => ("flamegraph", query.and("format", "folded")),
        Format::Csv => (
            flags.table.as_deref().unwrap_or(TABLES[0]),
            query.and("format", "csv").and("limit", ALL_ROWS),
        ),
    };
    flags.selection.ask(&flags.files, |api| {
        let file = api.file(route, &query)?;
        if let Some(why) = flags.selection.why_empty(api)? {
            anyhow::bail!(why);
        }
        write(file, flags.output.as_ref(), to_terminal)
    })
}

fn write(file: Vec<u8>, output: Option<&PathBuf>, to_terminal: bool) -> anyhow::Result<()> {
    match output {
        Some(path) => {
            fs::write(path, file).with_context(|| format!("cannot write {}", path.display()))
        }
        None if to_terminal => page::print(
            String::from_utf8_lossy(&file)
                .lines()
                .map(|line| printable(line) + "\n")
                .collect::<String>(),
        ),
        None => page::print(file),
    }
}
