//! What both heapgauge binaries do as a process: flags, logs, signals, the clock, the terminal and
//! exit codes. This is not part of the library's API.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use clap::builder::BoolishValueParser;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, Args, Command, Parser, ValueEnum};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Parses the command line. Every flag also reads `HEAPGAUGE_<FLAG>`.
pub fn parse_flags<T: Parser>() -> T {
    let matches = with_environment(T::command()).get_matches();
    T::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// Exits as for any other mistake on the command line.
pub fn bad_usage(message: impl Display) -> ! {
    clap::Error::raw(ErrorKind::InvalidValue, format!("{message}\n")).exit()
}

fn with_environment(command: Command) -> Command {
    let with_variable = |arg: Arg| {
        let Some(flag) = arg.get_long() else { return arg };
        let variable = format!("HEAPGAUGE_{}", flag.to_uppercase().replace('-', "_"));
        // Help would otherwise print tokens and passwords.
        let arg = arg.env(variable).hide_env_values(true);
        match arg.get_action() {
            ArgAction::SetTrue => arg.value_parser(BoolishValueParser::new()),
            _ => arg,
        }
    };
    command.mut_args(with_variable).mut_subcommands(with_environment)
}

/// The flags that control logs.
#[derive(Args)]
#[command(next_help_heading = "Logs")]
pub struct LogFlags {
    /// The least important messages to log: error, warn, info, debug or trace
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    log_level: Level,

    /// How to write logs to standard error
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl LogFlags {
    /// Starts logging to standard error.
    pub fn install(&self) {
        // Libraries log only their warnings: their other levels can show data and credentials.
        let filter = Targets::new()
            .with_default(self.log_level.min(Level::WARN))
            .with_target("heapgauge", self.log_level);
        let layer =
            tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
        let layer = match self.log_format {
            LogFormat::Text => {
                layer.with_target(false).with_ansi(io::stderr().is_terminal()).boxed()
            }
            LogFormat::Json => layer.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(layer).with(filter).init();
    }
}

/// Calls `stop` on the first SIGINT or SIGTERM. A second one ends the process at once, which
/// loses nothing that was spooled or acknowledged.
pub fn on_termination(stop: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let listen = move || {
        signals.forever().next();
        tracing::info!("stopping; signal again to exit at once");
        stop();
        signals.forever().next();
        std::process::exit(1);
    };
    thread::Builder::new().name("signals".into()).spawn(listen).map(drop)
}

/// The time as Unix nanoseconds.
pub fn now_ns() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

/// Whether a terminal would act on this character, or reorder the line around it.
pub fn is_command(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text that a terminal can only show.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if is_command(c) { c.escape_unicode().to_string() } else { c.into() })
        .collect()
}

/// Prints an error with its causes, once, and gives the exit code.
pub fn exit_code(result: anyhow::Result<()>) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
