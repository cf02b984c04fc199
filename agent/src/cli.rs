//! The commands: their flags, wiring and printing.

pub mod delivery;
pub mod identity;
pub mod import;
pub mod simulate;
pub mod values;
#[cfg(target_os = "linux")]
pub mod watch;
