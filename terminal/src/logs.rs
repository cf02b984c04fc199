//! Logs on standard error, and the flags that control them.

use std::io::{self, IsTerminal};

use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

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
        // The target is matched as a prefix, so it covers every `heapgauge_*` crate.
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
