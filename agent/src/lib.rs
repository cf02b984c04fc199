//! The built-in runtime as a source, and the main names of [`heapgauge_delivery`].
//!
//! To send another runtime's events, depend on `heapgauge-delivery` itself. It has the same
//! [`Agent`], and does not compile the command line, the JFR reader or the built-in runtime.

#![forbid(unsafe_code)]

mod simulate;

pub use heapgauge_delivery::{Agent, Config, Error, Run, ServerUrl, Stop, Tally};
pub use simulate::Simulate;
