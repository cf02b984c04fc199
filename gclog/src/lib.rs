//! Reads GC logs into heapgauge's events: HotSpot's unified logging, JDK 8's format, and OpenJ9's XML.
//!
//! A log is read twice. [`Survey`] finds out whether a file is a log and what time it covers, which
//! puts rotated files in order and dates those that have only uptimes. [`Import`] then makes batches.
//!
//! Each format's reader turns its lines into entries, which are the same for all formats, and
//! writes them to a journal. A timeline turns the entries into records. Only one batch is held in
//! memory, and no input causes a panic.

#![forbid(unsafe_code)]

mod entry;
mod envelope;
mod heap;
mod import;
mod journal;
mod legacy;
mod names;
mod openj9;
mod parser;
mod placement;
mod summary;
mod survey;
#[cfg(test)]
mod tests;
mod text;
mod timeline;
mod unified;

pub use import::{Error, Import, LogFile};
pub use summary::Summary;
pub use survey::Survey;
