//! Opens whatever people have, and finds the JFR recordings and GC logs in it.
//!
//! A file is known by its content, never by its name. Compression and archives are undone as they are
//! read. Recordings are passed on at once. Logs come last, once all files of each rotation are known.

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
