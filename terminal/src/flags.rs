//! Reads flags from the command line and from the environment.

use std::fmt::Display;

use clap::builder::BoolishValueParser;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, Command, Parser};

/// Parses the command line. Every flag also reads `HEAPGAUGE_<FLAG>`.
pub fn parse_flags<T: Parser>() -> T {
    let matches = with_environment(T::command()).get_matches();
    T::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// Prints the message and exits with code 2, as clap does for the mistakes that it finds itself.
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
