//! The heapgauge agent: takes a source's events and delivers each exactly once.
//!
//! An [`Agent`] owns a bounded disk spool and a thread that sends from it. A batch is on disk before
//! it is sent, and is deleted only once a server has acknowledged it, so sources never wait for the
//! network. A live source sends through a [`Run`].

#![forbid(unsafe_code)]

mod agent;
mod backoff;
#[doc(hidden)]
pub mod connection;
#[doc(hidden)]
pub mod moment;
mod outbox;
#[doc(hidden)]
pub mod process;
mod run;
mod sender;
mod server_url;
mod simulate;
mod spool;
mod stop;
#[doc(hidden)]
pub mod values;
#[cfg(target_os = "linux")]
#[doc(hidden)]
pub mod watch;

pub use agent::{Agent, Config, Error};
pub use run::Run;
pub use server_url::ServerUrl;
pub use simulate::Simulate;
pub use spool::Tally;
#[cfg(feature = "fuzzing")]
pub use spool::fuzz_spool_file;
pub use stop::Stop;
