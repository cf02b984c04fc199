//! Opens whatever people have, and finds the JFR recordings and GC logs in it.
//!
//! A file is known by its content, never by its name. Compression and archives are undone as they are
//! read. Recordings are passed on at once. Logs come last, once all files of each rotation are known.

#![forbid(unsafe_code)]

mod budget;
mod error;
mod format;
mod names;
mod progress;
mod scratch;
mod source;
#[cfg(test)]
mod tests;
mod walk;

pub use error::Error;
pub use progress::Progress;
pub use source::{Contents, Import, Source};
pub use walk::{Found, Input, Intake};
