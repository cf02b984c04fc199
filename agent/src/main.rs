//! `heapgauge-agent`: records a runtime and sends its events to a heapgauge server.

#![forbid(unsafe_code)]

mod cli;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use heapgauge_agent::Stop;
use heapgauge_agent::process::{LogFlags, exit_code, on_termination, parse_flags};

/// Records a runtime and sends its events to a heapgauge server.
#[derive(Parser)]
#[command(name = "heapgauge-agent", version)]
struct Flags {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    logs: LogFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Import JFR recordings
    Import(cli::import::ImportFlags),
    /// Send what earlier runs left in the spool
    Flush(cli::delivery::DeliveryFlags),
}

fn main() -> ExitCode {
    let flags: Flags = parse_flags();
    flags.logs.install();
    exit_code(run(flags.command))
}

fn run(command: Command) -> anyhow::Result<()> {
    let stop = Stop::default();
    let requested = stop.clone();
    on_termination(move || requested.request())?;
    match command {
        Command::Import(flags) => cli::import::run(&flags, &stop),
        Command::Flush(flags) => flags.flush(&flags.start()?),
    }
}
