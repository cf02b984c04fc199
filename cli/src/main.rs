//! `heapgauge`: the server and its demo.

#![forbid(unsafe_code)]

mod demo;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use heapgauge_agent::process::{LogFlags, exit_code, parse_flags};

/// Runtime observability: objects per second with honest intervals, beside GC pauses, lock waits
/// and native memory.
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
    /// Store what agents send, and answer queries
    Serve(serve::ServeFlags),
    /// Run a server and simulated agents, and print queries to try
    Demo(demo::DemoFlags),
}

fn main() -> ExitCode {
    let flags: Flags = parse_flags();
    flags.logs.install();
    exit_code(match flags.command {
        Command::Serve(flags) => serve::run(&flags),
        Command::Demo(flags) => demo::run(&flags),
    })
}
