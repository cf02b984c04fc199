//! Sends a batch for each time slice of one JVM, until it ends or the agent stops.
//!
//! At any moment the JVM is in one of three states. It is being recorded; or a known obstacle
//! limits us to its counters; or we see nothing, as between two agents. Time in the first two
//! states is sent as spans. Once there has been a span, time in the third is sent as a loss.

use std::time::{Duration, Instant};

use heapgauge_delivery::now_ns;
use heapgauge_jfr::Position;
use heapgauge_model::{
    Batcher, End, EndReason, Loss, LossReason, Obstacle, Records, SLICE_NS, Span, Unrecorded,
    slice_start,
};

use crate::cgroup::Cgroup;
use crate::clock::{Clocks, Step};
use crate::dumps::Dumps;
use crate::error::JvmError;
use crate::jfr_control::{JfrControl, NAME_PREFIX};
use crate::journal::Journal;
use crate::jvm::Jvm;
use crate::memory::Memory;
use crate::probe::Probe;
use crate::recording::Recording;
use crate::starter::Starter;
use crate::trim::Trimmer;
use crate::{Context, identity};

/// How often the chunk is looked at. A look that finds nothing costs two small reads.
const POLL: Duration = Duration::from_millis(250);

/// The first window is this short, so that a new JVM appears on the dashboard at once.
const FIRST_WINDOW_NS: i64 = 500_000_000;

/// How long after the end of a slice we wait for the flush that completes it. The JVM flushes every
/// second.
const FLUSH_WAIT_NS: i64 = 2_500_000_000;

/// How long a JVM is left alone after a command has failed.
const RETRY: Duration = Duration::from_secs(2);

pub(crate) struct Session<'a> {
    jvm: &'a Jvm<'a>,
    context: &'a Context<'a>,
    jfr: JfrControl<'a>,
    starter: Starter,
    recording: Option<Recording>,
    probe: Probe<'a>,
    /// The position that an earlier agent had read up to, and when its recording ended. It is
    /// cleared once we have resumed from there, or found that we cannot.
    resume: Option<(Position, i64)>,
    obstacle: Option<Obstacle>,
    /// While nothing is being recorded: the end of the last span or loss.
    accounted_ns: Option<i64>,
    journal: Journal,
    /// Records that do not come from the recording, for the next batch.
    extra_records: Batcher,
    window_end_ns: i64,
    cgroup: Cgroup,
    memory: Memory,
    dumps: Dumps,
    trimmer: Trimmer,
    clocks: Clocks,
    /// Set while commands fail: when to try the next.
    retry_at: Option<Instant>,
    /// Whether we have begun to attach and the JVM has not flushed since. If the JVM dies in this
    /// state, attaching may have killed it, and the user is told so.
    attaching: bool,
    has_sent: bool,
}

impl<'a> Session<'a> {
    pub fn new(jvm: &'a Jvm, context: &'a Context) -> anyhow::Result<Self> {
        let instance = identity::instance(jvm, context.options);
        let (journal, resume) = Journal::open(context.agent, instance, jvm.process)?;
        let cgroup = Cgroup::of(jvm.process);
        let accounted_ns = resume.map(|(position, _)| position.window_end_ns).filter(|&ns| ns > 0);
        Ok(Self {
            jvm,
            context,
            jfr: JfrControl::new(jvm),
            starter: Starter::default(),
            recording: None,
            probe: Probe::new(jvm, context.options, accounted_ns),
            resume: resume.filter(|(position, _)| position.offset > 0),
            obstacle: None,
            accounted_ns,
            journal,
            extra_records: Batcher::default(),
            window_end_ns: i64::MAX,
            memory: Memory::new(&cgroup),
            cgroup,
            dumps: Dumps::new(),
            trimmer: Trimmer::new(context.options.trim_interval),
            clocks: Clocks::now(),
            retry_at: None,
            attaching: false,
            has_sent: false,
        })
    }

    /// Watches the JVM until it ends or the agent stops. If another agent turns out to be watching
    /// it, this waits up to `patience` for that agent to leave.
    pub fn run(mut self, patience: Duration) -> Result<(), JvmError> {
        let (began, mut told) = (Instant::now(), false);
        loop {
            self.follow_clock();
            self.recording.iter_mut().for_each(Recording::read);
            self.probe.read();
            if self.context.stop.is_requested() {
                return self.detach();
            }
            match self.start_recording() {
                Err(error) if !self.has_sent && began.elapsed() > patience => {
                    return Err(error);
                }
                Err(error) if !std::mem::replace(&mut told, true) => {
                    tracing::warn!("waiting: {error}")
                }
                _ => {}
            }
            let pause = self.steer();
            self.trim();
            self.dump_threads();
            // A command can take seconds, and the clock may have stepped in them.
            self.follow_clock();
            self.send_if_due();
            if self.jvm.process.wait(pause.min(POLL)) {
                return self.end();
            }
        }
    }

    fn follow_clock(&mut self) {
        let Some(Step { from_ns, to_ns }) = self.clocks.step() else { return };
        let seconds = (to_ns - from_ns) / 1_000_000_000;
        tracing::warn!(seconds, "the clock has stepped; later events take the new time");
        self.recording.iter_mut().for_each(Recording::follow_clock_step);
        self.memory.distress.follow_clock_step();
        self.account_until(from_ns);
        self.accounted_ns = self.accounted_ns.and(Some(to_ns));
        if self.window_end_ns != i64::MAX {
            self.window_end_ns = slice_start(to_ns) + SLICE_NS;
        }
    }

    /// Starts a recording if there is none and that is safe. It fails only if another agent is
    /// recording the JVM. Any other cause is noted as an obstacle.
    fn start_recording(&mut self) -> Result<(), JvmError> {
        if self.recording.is_some() {
            return Ok(());
        }
        let (began_ns, max_events) = (now_ns(), self.probe.budget_for_new_recording());
        let Self { starter, jfr, cgroup, .. } = self;
        let attempt = starter.attempt(jfr, cgroup, self.context, max_events, self.resume);
        let Some(attempt) = attempt else {
            self.attaching &= self.jfr.attach.is_waiting();
            return Ok(());
        };
        self.attaching |= self.starter.has_asked;
        match attempt {
            Ok(recording) => self.begin(recording),
            Err(JvmError::AlreadyWatched) => return Err(JvmError::AlreadyWatched),
            // An exiting JVM makes commands fail in many ways, none of which is worth reporting as
            // an obstacle.
            Err(_) if self.jvm.process.wait(Duration::from_millis(50)) => {}
            Err(error) => self.note_obstacle(&error, began_ns),
        }
        Ok(())
    }

    fn begin(&mut self, recording: Recording) {
        let instance = self.journal.instance();
        tracing::info!(service = instance.service, instance = instance.id, "watching");
        // A resumed tail reports the gap since the earlier agent's recording itself, so reporting
        // it here would count it twice.
        if self.resume.take().is_none() {
            self.account_until(recording.attach_event.start_ns);
        }
        self.extra_records.timed(recording.attach_event.clone());
        (self.obstacle, self.accounted_ns, self.retry_at) = (None, None, None);
        (self.recording, self.window_end_ns) = (Some(recording), now_ns() + FIRST_WINDOW_NS);
    }

    /// Notes that an error has kept us from recording since `time_ns`.
    fn note_obstacle(&mut self, error: &JvmError, time_ns: i64) {
        if error.obstacle().is_none_or(|obstacle| self.obstacle == Some(obstacle)) {
            return;
        }
        let instance = self.journal.instance();
        tracing::warn!(
            service = instance.service,
            instance = instance.id,
            "sending counters only: {error}"
        );
        self.account_until(time_ns);
        (self.obstacle, self.resume) = (error.obstacle(), None);
        self.accounted_ns = self.accounted_ns.or(Some(time_ns));
        self.window_end_ns = self.window_end_ns.min(now_ns() + FIRST_WINDOW_NS);
    }

    /// Reports the unrecorded time up to `end_ns`: as a span if we know the obstacle, and otherwise
    /// as a loss.
    fn account_until(&mut self, end_ns: i64) {
        let Some(start_ns) = self.accounted_ns.filter(|&start_ns| start_ns < end_ns) else {
            return;
        };
        match self.obstacle {
            obstacle @ Some(_) => {
                let unrecorded = Unrecorded::all();
                self.extra_records.span(Span {
                    start_ns,
                    end_ns,
                    unrecorded,
                    obstacle,
                    ..Span::default()
                });
            }
            None => {
                let reason = LossReason::Unobserved;
                self.extra_records.loss(Loss { reason, start_ns, end_ns, events: 0, bytes: 0 });
            }
        }
        self.accounted_ns = Some(end_ns);
    }

    /// Keeps the recording going, or stops it if it is no longer safe. Returns how long it is until
    /// this must be called again.
    fn steer(&mut self) -> Duration {
        // Send nothing to a JVM that is shutting down. It has destroyed its Flight Recorder, or is
        // about to.
        let running =
            self.recording.as_mut().filter(|recording| recording.tail.shutdown_ns().is_none());
        let Some(recording) = running else { return POLL };
        let may_command = self.retry_at.is_none_or(|at| Instant::now() >= at);
        let steered = match recording.check(&self.jfr, &self.cgroup) {
            Ok(safe_for) if !may_command => return safe_for,
            Ok(_) if self.probe.is_missed() => self.stop_recording(&JvmError::ProbeGone),
            Ok(safe_for) => match recording.steer(&mut self.jfr, self.window_end_ns) {
                Err(gone @ JvmError::RecordingGone) => self.stop_recording(&gone),
                steered => steered.map(|until_next| until_next.min(safe_for)),
            },
            Err(error) => self.stop_recording(&error),
        };
        match steered {
            Ok(pause) => {
                if self.retry_at.take().is_some() {
                    tracing::info!("the JVM takes commands again");
                }
                pause
            }
            Err(error) => {
                let first = self.retry_at.replace(Instant::now() + RETRY).is_none();
                if first && !self.jvm.process.wait(POLL) {
                    tracing::warn!("{error}; still trying");
                }
                POLL
            }
        }
    }

    fn stop_recording(&mut self, why: &JvmError) -> Result<Duration, JvmError> {
        let Some(recording) = &mut self.recording else { return Ok(POLL) };
        recording.stop(&mut self.jfr)?;
        // The JVM removes its repository as it shuts down. That is a normal exit, and no reason to
        // warn or to start another recording.
        if recording.tail.shutdown_ns().is_some() {
            return Ok(POLL);
        }
        self.starter.stopped(why, recording.began.elapsed(), recording.recorded_until_ns());
        let (windows, until_ns) = (recording.tail.finish(), recording.tail.flushed_ns());
        let until_ns = until_ns.max(recording.attach_event.start_ns).min(now_ns());
        (self.recording, self.accounted_ns, self.retry_at) = (None, Some(until_ns), None);
        match why.obstacle() {
            Some(_) => self.note_obstacle(why, until_ns),
            None => tracing::warn!("{why}; starting another, and the time between counts as lost"),
        }
        self.send(windows);
        Ok(Duration::ZERO)
    }

    fn trim(&mut self) {
        let trim = self.may_ask().then(|| self.trimmer.trim_if_due(&mut self.jfr.attach));
        if let Some(trim) = trim.flatten() {
            let change =
                trim.memory.map(|memory| memory.before_bytes.saturating_sub(memory.after_bytes));
            self.memory.trimmed_bytes += change.unwrap_or(0);
            self.extra_records.timed(trim);
        }
    }

    /// Takes a thread dump if one is due. Dumps are taken only while recording, because a JVM that
    /// is unsafe to record may be unsafe to dump too.
    fn dump_threads(&mut self) {
        let is_allowed = self.context.options.thread_dumps && self.may_ask();
        if let Some(recording) = self.recording.as_mut().filter(|_| is_allowed)
            && let Some(time_ns) =
                self.dumps.take_if_due(&mut self.jfr.attach, &mut self.extra_records)
        {
            recording.tail.expect_own_safepoints(time_ns.start, time_ns.end);
        }
    }

    /// Whether the JVM can be given a command that recording does not depend on.
    fn may_ask(&self) -> bool {
        match &self.recording {
            Some(recording) => recording.tail.shutdown_ns().is_none() && self.retry_at.is_none(),
            None => self.jfr.attach.last_was_answered(),
        }
    }

    fn send_if_due(&mut self) {
        let (flushed_ns, wait_ns) = match &self.recording {
            Some(recording) => (recording.tail.flushed_ns(), FLUSH_WAIT_NS),
            None => (0, 0),
        };
        // Just after the clock has stepped back, the last flush still has a time from before the
        // step. Ignore it, or it would close a window that lies in the future.
        let flushed_ns = if flushed_ns > now_ns() + SLICE_NS { 0 } else { flushed_ns };
        if flushed_ns < self.window_end_ns && now_ns() - wait_ns < self.window_end_ns {
            return;
        }
        let end_ns = self.window_end_ns.max(slice_start(flushed_ns));
        let windows = self.recording.as_mut().map(|recording| recording.tail.close(end_ns));
        self.attaching &= flushed_ns == 0;
        self.account_until(now_ns());
        let (may_ask, tail) =
            (self.may_ask(), self.recording.as_ref().map(|recording| &recording.tail));
        self.memory.record(
            &mut self.jfr.attach,
            may_ask,
            tail,
            &self.cgroup,
            &mut self.extra_records,
        );
        self.send(windows.unwrap_or_default());
        self.window_end_ns = slice_start(end_ns.max(now_ns() - wait_ns)) + SLICE_NS;
    }

    fn send(&mut self, mut windows: Vec<Batcher>) {
        let mut last = windows.pop().unwrap_or_default();
        windows.iter_mut().for_each(|window| self.probe.amend(window, false));
        self.probe
            .amend(&mut last, self.recording.is_none() || self.journal.instance().end.is_some());
        let Records { spans, losses, timed, readings, .. } = self.extra_records.take_uncut();
        spans.into_iter().for_each(|span| last.span(span));
        losses.into_iter().for_each(|loss| last.loss(loss));
        timed.into_iter().for_each(|event| last.timed(event));
        readings.into_iter().for_each(|reading| last.reading(reading));
        windows.push(last);
        let collector = self.recording.as_ref().and_then(|recording| recording.tail.collector());
        for (name, value) in
            [("collector", collector), ("jvm_version", self.jfr.version.as_deref())]
        {
            if let Some(value) = value {
                self.journal.instance().labels.entry(name.into()).or_insert_with(|| value.into());
            }
        }
        let (position, recording_end_ns) = match &self.recording {
            Some(recording) if self.journal.instance().end.is_some() => {
                (recording.tail.position(), recording.tail.flushed_ns())
            }
            Some(recording) => (recording.tail.position(), recording.lease_end_ns()),
            None => (
                Position { window_end_ns: self.accounted_ns.unwrap_or(0), ..Position::default() },
                0,
            ),
        };
        self.journal.send(windows, position, recording_end_ns);
        self.has_sent = true;
    }

    fn detach(mut self) -> Result<(), JvmError> {
        if let Some(recording) = &mut self.recording
            && let Err(error) = recording.stop(&mut self.jfr)
        {
            if self.jvm.process.wait(POLL) {
                return self.end();
            }
            tracing::warn!("{error}; our recordings will end by themselves");
        }
        self.finish(EndReason::Detached);
        Ok(())
    }

    fn end(mut self) -> Result<(), JvmError> {
        let cause = self.memory.cause_of_end(self.jvm, &self.cgroup, &mut self.extra_records);
        self.cgroup.record(now_ns(), &mut self.extra_records);
        self.recording.iter_mut().for_each(Recording::read);
        let tail = self.recording.as_ref().map(|recording| &recording.tail);
        let is_orderly = tail.and_then(|tail| tail.shutdown_ns()).is_some();
        let reason = match cause {
            // The count of OOM kills covers the whole container. If the JVM shut down normally, the
            // kernel killed some other process.
            None | Some(EndReason::OomKilled) if is_orderly => EndReason::Exited,
            _ => cause.unwrap_or(EndReason::Unknown),
        };
        // A killed JVM leaves its chunks behind, so in a crash loop our recordings would fill its
        // disk.
        tail.inspect(|tail| tail.delete_chunks_if_all_from(NAME_PREFIX));
        self.probe.remove_socket();
        self.finish(reason);
        self.journal.remove();
        match reason {
            // A normal exit soon after we attached is just a short program, and no error.
            _ if is_orderly => Ok(()),
            _ if self.attaching => Err(JvmError::EndedWhileAttaching),
            _ if self.has_sent => Ok(()),
            _ => Err(JvmError::Ended),
        }
    }

    fn finish(&mut self, reason: EndReason) {
        if !self.has_sent && self.recording.is_none() && self.obstacle.is_none() {
            return;
        }
        self.account_until(now_ns());
        let tail = self.recording.as_mut().map(|recording| &mut recording.tail);
        let (windows, flushed_ns) =
            tail.map(|tail| (tail.finish(), tail.flushed_ns())).unwrap_or_default();
        let ran_out = self
            .recording
            .as_ref()
            .is_some_and(|recording| recording.tail.ran_out_of_memory(now_ns()));
        let is_unexplained = matches!(reason, EndReason::Exited | EndReason::Unknown);
        let reason = if ran_out && is_unexplained { EndReason::OutOfMemory } else { reason };
        self.journal.instance().end = Some(End { time_ns: now_ns().max(flushed_ns), reason });
        self.send(windows);
        tracing::info!(reason = reason.as_str(), "no longer watching");
    }
}
