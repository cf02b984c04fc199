//! Takes a source's events and delivers each to a heapgauge server exactly once.
//!
//! An [`Agent`] owns a bounded disk spool and a thread that sends from it. A batch is on disk before
//! it is sent, and is deleted only once a server has acknowledged it, so sources never wait for the
//! network. A live source sends through a [`Run`].
//!
//! Other runtimes embed this crate, so it depends on no source and on no command-line library.

#![forbid(unsafe_code)]

mod agent;
mod atomic_file;
mod backoff;
mod clock;
mod credentials;
mod outbox;
mod run;
mod sender;
mod server_url;
mod spool;
mod stop;

pub use agent::{Agent, Config, Error};
pub use atomic_file::write_atomically;
pub use clock::now_ns;
pub use credentials::{InvalidToken, parse_token};
pub use run::Run;
pub use server_url::ServerUrl;
pub use spool::Tally;
#[cfg(feature = "fuzzing")]
pub use spool::fuzz_spool_file;
pub use stop::Stop;
