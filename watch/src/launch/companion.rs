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
use crate::jvm::Jvm;
use crate::memory::Memory;
use crate::probe::Tap;
use crate::process::Process;
use crate::recorder::Recorder;

const POLL: Duration = Duration::from_millis(100);

/// Runs are short, so memory is read more often than under `watch`.
const READING_INTERVAL: Duration = Duration::from_secs(2);

/// Stopping a recording copies all of it to its file.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Notes {
    pub pid: u32,
    pub instance: Instance,
    pub batcher: Batcher,
    /// When our commands were under way.
    pub commands_ns: Vec<Range<i64>>,
    pub tap: Option<Tap>,
}

/// `None` if it ended before it could be looked at.
pub(super) fn accompany(process: &Process, launch: &Launch, stop: &Stop) -> Option<Notes> {
    let options = &launch.options;
    let mut jvm = Jvm::inspect(process).ok()?;
    let instance = identity::instance(&jvm, options);
    let mut notes = Notes {
        pid: process.pid,
        instance,
        batcher: Batcher::default(),
        commands_ns: Vec::new(),
        tap: None,
    };
    while jvm.check_started().is_err() && !process.wait(POLL) {
        // Its counters may not have been there at the first look.
        jvm = Jvm::inspect(process).unwrap_or(jvm);
    }
    // It has started its recording by now, which was of our making too.
    notes.commands_ns.push(0..now_ns());
    let (mut recorder, cgroup) = (Recorder::new(&jvm), Cgroup::of(process));
    notes.tap = Tap::open(&jvm, launch.folder.path(), launch.most_bytes, options.lock_threshold);
    let (mut memory, mut dumps) = (Memory::new(&cgroup), Dumps::new());
    let (mut readings_due, mut suspects) = (Instant::now(), Suspects::new());
    while !process.wait(POLL) && !stop.is_requested() {
        if Instant::now() >= readings_due {
            memory.record(&mut recorder.attach, true, None, &cgroup, &mut notes.batcher);
            readings_due = Instant::now() + READING_INTERVAL;
        }
        if options.thread_dumps && recorder.attach.answers() {
            notes.commands_ns.extend(dumps.take_if_due(&mut recorder.attach, &mut notes.batcher));
        }
        match &mut notes.tap {
            Some(tap) => tap.read(&jvm),
            None => notes.commands_ns.extend(suspects.ask_if_due(&mut recorder, &cgroup)),
        }
    }
    notes.tap.iter_mut().for_each(|tap| tap.read(&jvm));
    let reason = if process.has_ended() {
        memory.cause_of_end(&jvm, &cgroup, &mut notes.batcher).unwrap_or(EndReason::Unknown)
    } else {
        suspects.stop(&mut recorder);
        let file =
            launch.folder.path().join(format!("ended/hotspot-pid-{}-stopped.jfr", jvm.own_pid));
        let command = format!("JFR.stop name={RECORDING_NAME} filename=\"{}\"", file.display());
        if let Err(refusal) = recorder.attach.command(&command, STOP_TIMEOUT) {
            tracing::warn!(
                pid = process.pid,
                "a JVM outlives the command, and goes on recording: {refusal}"
            );
        }
        EndReason::Detached
    };
    notes.instance.end = Some(End { time_ns: now_ns(), reason });
    Some(notes)
}

impl Notes {
    /// The instance that its recording names, with what the companion knows of it.
    pub fn complete(&self, recorded: Option<Instance>) -> Instance {
        let Some(mut instance) = recorded else { return self.instance.clone() };
        instance.labels.extend(self.instance.labels.clone());
        let is_news = |end: &End| end.reason != EndReason::Unknown || instance.end.is_none();
        instance.end = self.instance.end.filter(is_news).or(instance.end);
        instance
    }
}
