//! A server whose clock jumps deletes nothing. libfaketime moves the clock of that process alone.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as its body does")]

use std::path::Path;

use heapgauge_system::{FakeClock, Running, binary, eventually, http_get, run};
use serde_json::Value;
use tempfile::TempDir;

/// Starts a server that keeps slices so briefly that it sweeps several times a second.
fn serve(folder: &Path, clock: &FakeClock) -> (Running, String) {
    let mut command = binary("heapgauge");
    command.current_dir(folder).args(["serve", "--listen", "127.0.0.1:0", "--raw-retention", "1s"]);
    let mut server = Running::start(clock.apply(&mut command));
    let url = format!("http://{}", server.logged("address="));
    (server, url)
}

/// Stores a short run, and gives its number of samples.
fn simulate(folder: &Path, url: &str, service: &str) -> Value {
    let mut command = binary("heapgauge-agent");
    command.args(["simulate", "--duration", "200ms", "--server", url, "--service", service]);
    run(command.arg("--spool").arg(folder.join("spool"))).exited(0);
    allocations(url, service)["total"]["samples"].take()
}

fn allocations(url: &str, service: &str) -> Value {
    serde_json::from_str(&http_get(&format!("{url}/api/v1/allocations?service={service}")).1)
        .unwrap()
}

#[test]
fn a_clock_that_jumps_or_starts_fifteen_days_ahead_deletes_nothing() {
    for (restart, said) in [(false, "the clock jumped"), (true, "the clock is wrong")] {
        let folder = TempDir::new().unwrap();
        let folder = folder.path();
        let clock = FakeClock::new();
        let (mut server, mut url) = serve(folder, &clock);
        let samples = simulate(folder, &url, "kept");
        assert!(samples.as_u64() > Some(0));
        if restart {
            server.stop();
            clock.set("+15d");
            (server, url) = serve(folder, &clock);
        } else {
            clock.set("+15d");
        }
        eventually("the log says so", || server.stderr().contains(said).then_some(()));
        assert!(server.stderr().contains("360.0 hours later"), "{}", server.stderr());

        // Once the slices of a later run have expired, whole sweeps have run since the jump.
        clock.set("+0");
        simulate(folder, &url, "later");
        clock.set("+15d");
        eventually("slices expire in their own time", || {
            (allocations(&url, "later")["resolution_ms"] == 60_000).then_some(())
        });
        assert_eq!(allocations(&url, "kept")["total"]["samples"], samples);
    }
}
