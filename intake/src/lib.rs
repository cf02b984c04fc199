//! Opens whatever people have, and finds the JFR recordings and GC logs in it.
//!
//! A file's format is told from its content, never from its name. Compression and archives are
//! undone as they are read. Each recording is passed on as soon as it is found. Logs are passed on
//! last, because the files of one rotated log must be read together and can turn up in any order.

#![forbid(unsafe_code)]

mod budget;
mod error;
mod format;
mod importable;
mod names;
mod progress;
mod scratch;
#[cfg(test)]
mod tests;
mod walk;

pub use error::Error;
pub use importable::{Contents, Import, Importable};
pub use progress::Progress;
pub use walk::{Found, Input, Intake};
