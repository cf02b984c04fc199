//! How threads join the runtime, and how they are stopped.

mod gate;
mod registry;

use std::panic::{self, AssertUnwindSafe};
use std::thread::{self, JoinHandle};

pub(crate) use registry::{Registry, Role, ThreadRecord};

use crate::Error;

/// Starts one of the runtime's own threads. If it panics the process aborts: the heap can no longer
/// be trusted, and every other thread would come to wait for this one.
pub(crate) fn spawn_vital(
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>, Error> {
    let body =
        || panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| std::process::abort());
    thread::Builder::new().name(name.into()).spawn(body).map_err(Error::Thread)
}
