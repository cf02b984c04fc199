//! Finds the JVMs among the machine's processes, without reading much of the others.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use regex::Regex;

use crate::cgroup::Cgroup;
use crate::error::JvmError;
use crate::jvm::Jvm;
use crate::process::Process;
use crate::{identity, starter};

/// No JVM that has started has fewer threads.
const FEWEST_THREADS: u64 = 6;

/// A process that is no JVM may load one later, so it is checked again after at most this many
/// scans.
const LONGEST_WAIT: u64 = 64;

/// A JVM on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedJvm {
    /// Its process id, as the agent sees it.
    pub pid: u32,
    /// Its main class or jar, where that can be told.
    pub main: Option<String>,
    /// Its Java version, where its performance counters give it.
    pub version: Option<String>,
    /// Why it cannot be recorded, and what to change. `None` if it can.
    pub obstacle: Option<String>,
    /// Whether its performance counters can be sent, even if it cannot be recorded.
    pub has_counters: bool,
}

/// Lists the JVMs that the agent can see. None of them is contacted or signalled.
pub fn list() -> Vec<ListedJvm> {
    let listed = |process: Process| {
        let jvm = Jvm::inspect(&process);
        let known = jvm.as_ref().ok();
        let main = known.and_then(identity::main);
        let version = known.and_then(Jvm::version);
        let has_counters = jvm.is_ok();
        let recordable = jvm.and_then(|jvm| {
            jvm.check_started()?;
            starter::check_from_outside(&jvm, &Cgroup::of(&process))
        });
        let obstacle = recordable.err().map(|error| error.to_string());
        ListedJvm { pid: process.pid, main, version, obstacle, has_counters }
    };
    Scanner::default().scan(|_| true, |_| false).into_iter().map(listed).collect()
}

/// Finds new JVMs. It remembers the processes that were not JVMs, and checks them less and less
/// often.
#[derive(Default)]
pub(crate) struct Scanner {
    /// For each process that was passed over, the number of scans since it was first seen.
    others: HashMap<u32, u64>,
}

impl Scanner {
    /// Returns the JVMs that are `wanted` and not yet `known`.
    pub fn scan(
        &mut self,
        wanted: impl Fn(&Process) -> bool,
        known: impl Fn(u32) -> bool,
    ) -> Vec<Process> {
        let (mut found, mut others) = (Vec::new(), HashMap::new());
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else {
                continue;
            };
            // The link count of `task` is the number of threads plus two, so one `stat` rules out
            // most processes.
            let threads = || fs::metadata(entry.path().join("task")).map_or(0, |task| task.nlink());
            if known(pid) || threads() < FEWEST_THREADS + 2 {
                continue;
            }
            let scans = self.others.get(&pid).copied().unwrap_or(0);
            let due = scans.is_power_of_two() || scans.is_multiple_of(LONGEST_WAIT);
            match due.then(|| Process::open(pid).ok()).flatten().filter(|p| is_jvm(p) && wanted(p))
            {
                Some(process) => found.push(process),
                None => drop(others.insert(pid, scans + 1)),
            }
        }
        self.others = others;
        found
    }
}

fn is_jvm(process: &Process) -> bool {
    match Jvm::inspect(process) {
        Ok(_) | Err(JvmError::OpenJ9 | JvmError::Starting) => true,
        // We may not read this process's memory map, so we can only go by its name.
        Err(JvmError::NoAccess { .. }) => process.read("comm").is_ok_and(|name| name == "java\n"),
        Err(_) => false,
    }
}

/// Whether a JVM's command line or main class matches. With no pattern, every one does.
pub(crate) fn matches(process: &Process, pattern: Option<&Regex>) -> bool {
    pattern.is_none_or(|pattern| {
        let command = process.read("cmdline").unwrap_or_default();
        let main = || identity::main(&Jvm::inspect(process).ok()?);
        pattern.is_match(command.replace('\0', " ").trim_end())
            || main().is_some_and(|main| pattern.is_match(&main))
    })
}
