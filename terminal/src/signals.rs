//! Stopping in order on SIGINT and SIGTERM.

use std::{io, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Calls `stop` on the first SIGINT or SIGTERM. A second one ends the process at once, which
/// loses nothing that was spooled or acknowledged.
pub fn on_termination(stop: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let listen = move || {
        signals.forever().next();
        tracing::info!("stopping; signal again to exit at once");
        stop();
        signals.forever().next();
        std::process::exit(1);
    };
    thread::Builder::new().name("signals".into()).spawn(listen).map(drop)
}
