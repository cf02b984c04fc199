//! The commands: their flags, wiring and printing.

pub mod compare;
pub mod delivery;
pub mod identity;
pub mod import;
pub mod scenarios;
pub mod simulate;
pub mod table;
pub mod values;
#[cfg(target_os = "linux")]
pub mod watch;
