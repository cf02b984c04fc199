//! Loads the probe into JVMs, and runs one round of its soak test.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use crate::jvm::{COLLECTORS, Jdk};
use crate::{Running, Server, binary, run};

/// Has the agent write the probe into a folder, and gives the JVM option that loads it.
pub fn option(folder: &Path) -> String {
    let library = folder.join("probe.so");
    run(binary("heapgauge-agent").arg("probe").arg(&library)).exited(0);
    format!("-agentpath:{}", library.display())
}

/// The socket of a JVM's probe.
pub fn socket(pid: u32) -> PathBuf {
    format!("/tmp/.heapgauge_probe{pid}").into()
}

/// Runs `Turmoil` with the probe, in the way that this round's number picks, and asserts that it
/// ends as it was told to, prints nothing and leaves no socket.
pub fn soak(server: &Server, option: &str, jdks: &[Jdk], round: u64) {
    let mut bits = (round + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mut pick = |choices: u64| {
        bits = (bits ^ bits >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        (bits >> 32) % choices
    };
    let collector = COLLECTORS[round as usize % COLLECTORS.len()];
    let jdk = &jdks[round as usize / COLLECTORS.len() % jdks.len()];
    let is_watched = pick(12) == 0;
    let milliseconds = if is_watched { 2000 + pick(2000) } else { pick(700) };
    let ending = ["return", "exit", "halt", "wait"][pick(4) as usize];
    // The heap is exhausted only in some rounds. With a full heap a JVM cannot start the thread
    // that handles a signal, and the Flight Recorder prints errors that would fail the test.
    let exhaust = if pick(2) == 0 && ending != "wait" && !is_watched { "exhaust" } else { "" };
    let check = if pick(2) == 0 { "-Xcheck:jni" } else { "" };
    let arguments = format!(
        "{option} -Xmx96m -Xss256k -XX:+Use{collector}GC {check} -XX:ErrorFile={}/crash-%p.log \
         Turmoil {milliseconds} {ending} {exhaust}",
        server.folder().display()
    );
    let mut jvm = Running::start(&mut jdk.java(&arguments));
    let (pid, what) = (jvm.id(), format!("round {round}, JDK {}: {arguments}", jdk.release));
    let _agent =
        is_watched.then(|| Running::start(server.agent("watch").args(["--pid", &pid.to_string()])));
    if ending == "wait" {
        crate::eventually("the probe listens", || socket(pid).exists().then_some(()));
        thread::sleep(Duration::from_millis(300 + milliseconds));
        jvm.signal(Signal::TERM);
    }
    let ended = jvm.finish();
    assert_eq!(ended.code, Some(if ending == "wait" { 143 } else { 0 }), "{what}: {ended:?}");
    // The JDK itself says this when it exits with a full heap.
    let is_silent =
        ended.stderr.lines().all(|line| line.starts_with("Runtime.exit(0) logging failed"));
    assert!(ended.stdout.is_empty() && is_silent, "{what}: {ended:?}");
    assert!(!socket(pid).exists(), "{what}: the socket is left");
}
