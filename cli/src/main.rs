//! `heapgauge`: the server, its demo, and queries from the terminal.

#![forbid(unsafe_code)]

mod admin;
mod api;
mod demo;
mod diff;
mod export;
mod flags;
mod page;
mod queries;
mod remote;
mod report;
mod run;
mod serve;
mod temporary_store;
mod views;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use heapgauge_terminal::{LogFlags, exit_code, parse_flags};

/// Names the line of your code, or the flag, behind a JVM's allocation, GC pauses, lock waits and
/// native memory.
#[derive(Parser)]
#[command(name = "heapgauge", version)]
struct Flags {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    logs: LogFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command, and print the report on its JVMs. It needs no server
    Run(run::RunFlags),
    /// Store what agents send, and answer queries
    Serve(serve::ServeFlags),
    /// Run a server and a small simulated fleet, and print what to try
    Demo(demo::DemoFlags),
    /// Print the findings and top tables of JFR recordings and GC logs, with no server
    Report(report::ReportFlags),
    /// Show what allocates the most
    Top(queries::TopFlags),
    /// Show GC pauses, other safepoints and allocation stalls
    Pauses(queries::PausesFlags),
    /// Show which locks cost the most waiting
    Locks(queries::LocksFlags),
    /// Show what is worth attention, with advice
    Findings(queries::FindingsFlags),
    /// Tell a change in allocation from noise, on a server or between two recordings
    Diff(Box<diff::DiffFlags>),
    /// Write stacks as pprof or folded text, or a table as CSV
    Export(export::ExportFlags),
    /// Delete a service and all its data from a database, which servers may go on using
    DeleteService(admin::DeleteFlags),
    /// Copy a SQLite database to a new file, while its server runs
    Backup(admin::BackupFlags),
    /// Print a shell's completion script
    Completions { shell: Shell },
}

fn main() -> ExitCode {
    let flags: Flags = parse_flags();
    flags.logs.install();
    let result = match flags.command {
        Command::Run(flags) => {
            return run::run(&flags).unwrap_or_else(|error| exit_code(Err(error)));
        }
        Command::Serve(flags) => serve::run(&flags),
        Command::Demo(flags) => demo::run(&flags),
        Command::Report(flags) => report::run(&flags),
        Command::Top(flags) => queries::top(&flags),
        Command::Pauses(flags) => queries::pauses(&flags),
        Command::Locks(flags) => queries::locks(&flags),
        Command::Findings(flags) => queries::findings(&flags),
        Command::Diff(flags) => diff::run(&flags),
        Command::Export(flags) => export::run(&flags),
        Command::DeleteService(flags) => admin::delete_service(&flags),
        Command::Backup(flags) => admin::back_up(&flags),
        Command::Completions { shell } => completions(shell),
    };
    let own_code = result.as_ref().err().and_then(|error| {
        let bad_usage = error.is::<api::BadFlag>().then_some(2);
        bad_usage.or(error.is::<diff::TooLittleData>().then_some(3))
    });
    let usual_code = exit_code(result);
    own_code.map_or(usual_code, ExitCode::from)
}

fn completions(shell: Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Flags::command(), "heapgauge", &mut script);
    page::print(script)
}
