//! The commands: their flags, wiring and printing.

pub mod compare;
pub mod delivery;
pub mod identity;
pub mod import;
#[cfg(target_os = "linux")]
pub mod probe;
pub mod scenarios;
pub mod simulate;
#[cfg(target_os = "linux")]
pub mod watch;
