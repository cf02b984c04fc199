//! `heapgauge-agent`: records a runtime and sends its events to a heapgauge server.

#![forbid(unsafe_code)]

mod commands;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use heapgauge_delivery::Stop;
use heapgauge_terminal::{LogFlags, exit_code, on_termination, parse_flags};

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
    /// Run a scenario on the built-in runtime
    Simulate(commands::simulate::SimulateFlags),
    /// List the built-in scenarios, print one to start from, or analyse one
    Scenarios(commands::scenarios::ScenariosFlags),
    /// Compare allocation profiling techniques with the true counts; needs no server
    Compare(commands::compare::CompareFlags),
    /// Watch running JVMs
    #[cfg(target_os = "linux")]
    Watch(commands::watch::WatchFlags),
    /// List the running JVMs, and whether each can be watched
    #[cfg(target_os = "linux")]
    Jvms(commands::watch::JvmsFlags),
    /// Write the probe: a library for -agentpath, with which `watch` also sees what stays on the heap
    #[cfg(target_os = "linux")]
    Probe(commands::probe::ProbeFlags),
    /// Import JFR recordings and GC logs
    Import(commands::import::ImportFlags),
    /// Send what earlier runs left in the spool
    Flush(commands::delivery::DeliveryFlags),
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
        Command::Simulate(flags) => commands::simulate::run(&flags, &stop),
        Command::Scenarios(flags) => commands::scenarios::run(&flags),
        Command::Compare(flags) => commands::compare::run(flags, &stop),
        #[cfg(target_os = "linux")]
        Command::Watch(flags) => commands::watch::run(&flags, &stop),
        #[cfg(target_os = "linux")]
        Command::Jvms(flags) => commands::watch::list(&flags),
        #[cfg(target_os = "linux")]
        Command::Probe(flags) => commands::probe::run(&flags),
        Command::Import(flags) => commands::import::run(&flags, &stop),
        Command::Flush(flags) => flags.flush_whole(&flags.start()?),
    }
}
