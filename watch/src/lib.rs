//! Live JVMs as a source: no restart, no flag, and no code of ours inside the process.
//!
//! Each JVM gets a thread, so a frozen JVM holds up no other. The thread waits until the JVM has
//! started (`readiness`), and then sends a batch for each time slice (`session`). Whenever it is
//! safe (`starter`), a Flight Recorder recording runs, and is read as the JVM flushes it
//! (`recording`). At all other times the batches hold only what can be read without touching the
//! JVM. If the user has started the JVM with our probe, they also say what stays on its heap
//! (`probe`).
//!
//! A *window* is the stretch of a recording whose events are sent together, usually one slice. The
//! *tail* is the reader that follows the JVM's chunk files as they grow.
//!
//! - A process is signalled only when it is proven that HotSpot will handle the signal (`jvm`).
//! - Whatever we start in a JVM ends by itself, and leaves no file.
//! - We record only while the JVM has memory (`memory_headroom`), disk space and file descriptors
//!   (`file_headroom`) to spare.
//! - Command lines, environments and the JVM's replies can hold secrets. Only specific values are
//!   picked out of them, and the rest is never logged, spooled or sent.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

mod allocation_budget;
mod attach;
mod cgroup;
mod clock;
mod discovery;
mod distress;
mod dumps;
mod error;
mod event_limit;
mod file_headroom;
mod identity;
mod jfr_control;
mod journal;
mod jvm;
mod launch;
mod lease;
mod memory;
mod memory_headroom;
mod perf_data;
mod probe;
mod process;
mod readiness;
mod recording;
mod reserve;
mod session;
mod starter;
mod trim;
mod turnstile;
mod version;
mod wait_budget;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use heapgauge_delivery::{Agent, Stop};
use regex::Regex;
use rustix::fs::OFlags;

use self::discovery::Scanner;
pub use self::discovery::{ListedJvm, list};
pub use self::launch::{Launch, LaunchedJvm};
pub use self::probe::write_probe;
use self::process::Process;
use self::turnstile::Turnstile;

/// A first recording can make a JVM discard its compiled code, which costs least while the JVM is
/// young. So we look for new JVMs often.
const SCAN_INTERVAL: Duration = Duration::from_secs(1);

/// How long [`process()`] waits for another agent to stop watching the same process.
const PATIENCE: Duration = Duration::from_secs(30);

/// How to watch JVMs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The service of every JVM. By default each is named for its main class or jar.
    pub service: Option<String>,
    /// More labels. They override the labels that the agent finds by itself.
    pub labels: BTreeMap<String, String>,
    /// Labels whose values come from these variables of each JVM's environment.
    pub labels_from_environment: BTreeMap<String, String>,
    /// The most allocation events a second for each JVM, on average. 0 samples none. By default
    /// the limit follows the CPU time that the JVM uses.
    pub max_events: Option<u64>,
    /// Whether to sample the threads that are running Java code.
    pub cpu: bool,
    /// Shorter lock waits and parks are not recorded.
    pub lock_threshold: Duration,
    /// How often to trim each JVM's native heap; `None` for never.
    pub trim_interval: Option<Duration>,
    /// The longest that a recording outlives an agent that is killed.
    pub lease: Duration,
    /// Whether to take thread dumps, for deadlocks and the holders of monitors.
    pub thread_dumps: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            service: None,
            labels: BTreeMap::new(),
            labels_from_environment: BTreeMap::new(),
            max_events: None,
            cpu: false,
            lock_threshold: Duration::from_millis(1),
            trim_interval: None,
            lease: Duration::from_secs(90),
            thread_dumps: true,
        }
    }
}

/// What the threads of all JVMs share.
struct Context<'a> {
    agent: &'a Agent,
    options: &'a Options,
    stop: &'a Stop,
    turnstile: Turnstile,
}

impl<'a> Context<'a> {
    fn new(agent: &'a Agent, options: &'a Options, stop: &'a Stop) -> anyhow::Result<Self> {
        let own = Process::open(std::process::id());
        own.and_then(|own| own.open_in_root("/".as_ref(), OFlags::DIRECTORY)).context(
            "watching needs /proc, and Linux 5.6 or later with pidfd_open and openat2 allowed",
        )?;
        journal::close_abandoned(agent);
        Ok(Self { agent, options, stop, turnstile: Turnstile::default() })
    }
}

/// Watches one process until it ends or a stop is requested. Fails if the process cannot be
/// watched.
///
/// A JVM that cannot be recorded is no error: its counters are sent.
pub fn process(pid: u32, options: &Options, agent: &Agent, stop: &Stop) -> anyhow::Result<()> {
    let context = Context::new(agent, options, stop)?;
    let process = Process::open(pid).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => anyhow!("there is no such process"),
        io::ErrorKind::InvalidInput => anyhow!("that is the id of a thread; give its process's"),
        _ => error.into(),
    });
    let watched =
        process.and_then(|process| readiness::watch_when_ready(&process, &context, PATIENCE));
    watched.with_context(|| format!("cannot watch process {pid}"))
}

/// Watches JVMs as they come and go, until a stop is requested: all of them, or those whose command
/// line or main class matches. One that cannot be watched is logged, once.
pub fn matching(
    pattern: Option<&Regex>,
    options: &Options,
    agent: &Agent,
    stop: &Stop,
) -> anyhow::Result<()> {
    let context = &Context::new(agent, options, stop)?;
    let (mut scanner, mut known) = (Scanner::default(), HashMap::<u32, Arc<Process>>::new());
    thread::scope(|scope| {
        loop {
            known.retain(|_, process| !process.has_ended());
            for process in scanner.scan(
                |process| discovery::matches(process, pattern),
                |pid| known.contains_key(&pid),
            ) {
                let (pid, process) = (process.pid, Arc::new(process));
                let watched = process.clone();
                let watch = move || {
                    if let Err(error) =
                        readiness::watch_when_ready(&watched, context, Duration::MAX)
                    {
                        tracing::warn!("cannot watch process {pid}: {error:#}");
                    }
                };
                match thread::Builder::new().name(format!("jvm-{pid}")).spawn_scoped(scope, watch) {
                    Ok(_) => drop(known.insert(pid, process)),
                    Err(error) => tracing::warn!(pid, %error, "cannot start a thread to watch it"),
                }
            }
            if stop.wait(SCAN_INTERVAL) {
                return Ok(());
            }
        }
    })
}
