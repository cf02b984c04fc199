//! Stays beside one launched JVM, and notes what its recording cannot hold: its native memory, its
//! thread dumps, its probe's samples, and how it ended.

use std::ops::Range;
use std::time::{Duration, Instant};

use heapgauge_delivery::{Stop, now_ns};
use heapgauge_model::{Batcher, End, EndReason, Instance};

use super::suspects::Suspects;
use super::{Launch, RECORDING_NAME};
use crate::cgroup::Cgroup;
use crate::dumps::Dumps;
use crate::identity;
use crate::jfr_control::JfrControl;
use crate::jvm::Jvm;
use crate::memory::Memory;
use crate::probe::Capture;
use crate::process::Process;

const POLL: Duration = Duration::from_millis(100);

/// Runs are short, so memory is read more often than under `watch`.
const READING_INTERVAL: Duration = Duration::from_secs(2);

/// Stopping a recording copies all of it to its file.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct CompanionNotes {
    pub pid: u32,
    pub instance: Instance,
    pub batcher: Batcher,
    /// The times during which our commands ran, so that their safepoints are not blamed on the
    /// application.
    pub commands_ns: Vec<Range<i64>>,
    pub capture: Option<Capture>,
}

/// Follows one JVM until it ends or a stop is requested. Returns `None` if it ended before we could
/// inspect it.
pub(super) fn accompany(process: &Process, launch: &Launch, stop: &Stop) -> Option<CompanionNotes> {
    let options = &launch.options;
    let mut jvm = Jvm::inspect(process).ok()?;
    let instance = identity::instance(&jvm, options);
    let mut notes = CompanionNotes {
        pid: process.pid,
        instance,
        batcher: Batcher::default(),
        commands_ns: Vec::new(),
        capture: None,
    };
    while jvm.check_started().is_err() && !process.wait(POLL) {
        // Inspect it again, since it may not have created its counters' file at the first look.
        jvm = Jvm::inspect(process).unwrap_or(jvm);
    }
    // By now the JVM has started the recording that our options asked for. The safepoints which
    // that caused are ours too.
    notes.commands_ns.push(0..now_ns());
    let (mut jfr, cgroup) = (JfrControl::new(&jvm), Cgroup::of(process));
    notes.capture =
        Capture::open(&jvm, launch.folder.path(), launch.most_bytes, options.lock_threshold);
    let (mut memory, mut dumps) = (Memory::new(&cgroup), Dumps::new());
    let (mut readings_due, mut suspects) = (Instant::now(), Suspects::new());
    while !process.wait(POLL) && !stop.is_requested() {
        if Instant::now() >= readings_due {
            memory.record(&mut jfr.attach, true, None, &cgroup, &mut notes.batcher);
            readings_due = Instant::now() + READING_INTERVAL;
        }
        if options.thread_dumps && jfr.attach.last_was_answered() {
            notes.commands_ns.extend(dumps.take_if_due(&mut jfr.attach, &mut notes.batcher));
        }
        match &mut notes.capture {
            Some(capture) => capture.read(&jvm),
            None => notes.commands_ns.extend(suspects.ask_if_due(&mut jfr, &cgroup)),
        }
    }
    notes.capture.iter_mut().for_each(|capture| capture.read(&jvm));
    let reason = if process.has_ended() {
        memory.cause_of_end(&jvm, &cgroup, &mut notes.batcher).unwrap_or(EndReason::Unknown)
    } else {
        suspects.stop(&mut jfr);
        let file =
            launch.folder.path().join(format!("ended/hotspot-pid-{}-stopped.jfr", jvm.own_pid));
        let command = format!("JFR.stop name={RECORDING_NAME} filename=\"{}\"", file.display());
        if let Err(error) = jfr.attach.command(&command, STOP_TIMEOUT) {
            tracing::warn!(
                pid = process.pid,
                "a JVM outlives the command, and goes on recording: {error}"
            );
        }
        EndReason::Detached
    };
    notes.instance.end = Some(End { time_ns: now_ns(), reason });
    Some(notes)
}

impl CompanionNotes {
    /// Adds the companion's labels, and how the JVM ended, to the instance that the recording
    /// describes.
    pub fn complete(&self, recorded: Option<Instance>) -> Instance {
        let Some(mut instance) = recorded else { return self.instance.clone() };
        instance.labels.extend(self.instance.labels.clone());
        let is_news = |end: &End| end.reason != EndReason::Unknown || instance.end.is_none();
        instance.end = self.instance.end.filter(is_news).or(instance.end);
        instance
    }
}
