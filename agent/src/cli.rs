//! The commands: their flags, wiring and printing.

pub mod delivery;
pub mod identity;
pub mod import;
pub mod values;
