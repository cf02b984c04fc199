//! Watches one JVM that has been attached to, until it ends or the agent stops.

use std::fs::File;
use std::time::{Duration, Instant};

use heapgauge_jfr::Tail;
use heapgauge_model::{Batcher, End, EndReason, SLICE_NS, TimedEvent, slice_start};

use super::budget::{Budget, Usage};
use super::journal::Journal;
use super::lease::Lease;
use super::memory::Memory;
use super::process::{Process, try_lock, within};
use super::recorder::NAME_PREFIX;
use super::refusal::Refusal;
use super::trim::Trimmer;
use super::{Context, identity, room};
use crate::process::now_ns;

/// How often the chunk is looked at. A look that finds nothing costs two small reads.
const POLL: Duration = Duration::from_millis(250);

/// The first window ends with the first flush after sampling starts, so the JVM shows up at once.
const FIRST_WINDOW_NS: i64 = 500_000_000;

/// How long after a slice we wait for the flush that completes it. They come every second.
const FLUSH_WAIT_NS: i64 = 2_500_000_000;

const ROOM_CHECK: Duration = Duration::from_millis(900);

/// How long a JVM is left alone after a command has failed.
const RETRY: Duration = Duration::from_secs(2);

/// Between flushes the JVM writes only whole buffers of 512 KiB, at about 20 bytes an event.
const BUFFER_BYTES: u64 = 400 << 10;
const EVENT_BYTES: u64 = 20;

pub(super) struct Session<'a> {
    process: &'a Process,
    context: &'a Context<'a>,
    lease: Lease<'a>,
    /// The tail reaches the repository through this.
    repository: File,
    tail: Tail,
    journal: Journal,
    budget: Budget,
    memory: Memory,
    trimmer: Trimmer,
    /// Events of our own making, for the next batch.
    own_events: Vec<TimedEvent>,
    window_end_ns: i64,
    room_check_due: Instant,
    /// Set while commands fail: when to try the next.
    retry_at: Option<Instant>,
}

impl<'a> Session<'a> {
    pub fn new(
        lease: Lease<'a>,
        repository: File,
        attached: TimedEvent,
        context: &'a Context,
    ) -> anyhow::Result<Self> {
        let (jvm, options) = (lease.recorder.attach.jvm(), context.options);
        let instance = identity::instance(jvm, &lease.recorder.version, options);
        tracing::info!(service = instance.service, instance = instance.id, "watching");
        let (journal, resume) = Journal::open(context.agent, instance, jvm.process)?;
        let folder = within(&repository, "");
        let mut tail = match resume {
            Some((position, until_ns)) => {
                Tail::resume(folder, position, until_ns..attached.start_ns)
            }
            None => Tail::new(folder, attached.start_ns),
        };
        let attached_ns = attached.start_ns.saturating_add_unsigned(attached.duration_ns);
        tail.expect_own_safepoints(attached.start_ns, attached_ns);
        Ok(Self {
            process: jvm.process,
            context,
            lease,
            repository,
            tail,
            journal,
            budget: Budget::new(options.max_events, rand::random(), now_ns()),
            memory: Memory::new(jvm),
            trimmer: Trimmer::new(options.trim_interval),
            own_events: vec![attached],
            window_end_ns: now_ns() + FIRST_WINDOW_NS,
            room_check_due: Instant::now(),
            retry_at: None,
        })
    }

    pub fn run(mut self) {
        loop {
            self.read();
            if self.context.stop.is_requested() {
                return self.detach();
            }
            let next_change_ns = self.steer();
            self.send_if_due();
            let until_change = Duration::from_nanos((next_change_ns - now_ns()).max(0) as u64);
            if self.process.wait(until_change.min(POLL)) {
                return self.end();
            }
        }
    }

    fn read(&mut self) {
        if let Err(error) = self.tail.read() {
            tracing::warn!(%error, "cannot read the JVM's chunk; the rest of it counts as lost");
        }
    }

    /// Sends the commands that are due, and returns when the next may be.
    fn steer(&mut self) -> i64 {
        // A JVM that is shutting down has destroyed its recorder, or is about to.
        if self.tail.shutdown_ns().is_some() || self.retry_at.is_some_and(|at| Instant::now() < at)
        {
            return i64::MAX;
        }
        match self.command() {
            Ok(next_change_ns) => {
                if self.retry_at.take().is_some() {
                    tracing::info!("the JVM takes commands again");
                }
                next_change_ns
            }
            Err(refusal) => {
                let first = self.retry_at.replace(Instant::now() + RETRY).is_none();
                if first && !self.process.wait(POLL) {
                    tracing::warn!("{refusal}; still trying");
                }
                i64::MAX
            }
        }
    }

    fn command(&mut self) -> Result<i64, Refusal> {
        if Instant::now() >= self.room_check_due {
            if let Err(refusal) =
                room::check(self.process, &self.repository, self.lease.has_lapsed())
            {
                self.lease.suspend(&mut self.tail)?;
                return Err(refusal);
            }
            self.room_check_due = Instant::now() + ROOM_CHECK;
        }
        let (events, sampled) = self.tail.allocation_sampling();
        let unflushed = Some(self.tail.unflushed_bytes()).filter(|&bytes| bytes > BUFFER_BYTES);
        let usage =
            Usage { events, sampled, unflushed_events: unflushed.unwrap_or(0) / EVENT_BYTES };
        let (sample, until_ns) = self.budget.decide(now_ns(), usage, self.lease.is_sampling());
        match sample {
            true => self.lease.sample(&mut self.tail, until_ns, self.budget.is_continuous())?,
            false => self.lease.stop_sampling(&mut self.tail)?,
        }
        let quiet = !self.lease.has_lapsed() && now_ns() - self.tail.flushed_ns() > 3 * SLICE_NS;
        if self.lease.renew(&mut self.tail)? && quiet {
            self.find_repository_again()?;
        }
        if let Some(trim) = self.trimmer.trim_if_due(&mut self.lease.recorder.attach) {
            let change =
                trim.memory.map(|memory| memory.before_bytes.saturating_sub(memory.after_bytes));
            self.memory.trimmed_bytes += change.unwrap_or(0);
            self.own_events.push(trim);
        }
        let unread = self.tail.flushed_ns() < self.window_end_ns && now_ns() > self.window_end_ns;
        if unread && !self.lease.recorder.flushes() {
            self.lease.force_flush(&mut self.tail)?;
            self.read();
        }
        Ok(until_ns)
    }

    /// A repository that has gone quiet may have been moved, by `JFR.configure`.
    fn find_repository_again(&mut self) -> Result<(), Refusal> {
        self.read();
        let windows = self.tail.close(i64::MAX);
        self.send(windows, self.lease.end_ns());
        self.repository = self.lease.recorder.repository()?;
        try_lock(&self.repository);
        let (folder, unrecorded_ns) =
            (within(&self.repository, ""), self.tail.flushed_ns()..now_ns());
        self.tail = Tail::resume(folder, self.tail.position(), unrecorded_ns);
        self.budget = Budget::new(self.context.options.max_events, rand::random(), now_ns());
        Ok(())
    }

    fn send_if_due(&mut self) {
        let flushed_ns = self.tail.flushed_ns();
        if flushed_ns < self.window_end_ns && now_ns() < self.window_end_ns + FLUSH_WAIT_NS {
            return;
        }
        let end_ns = self.window_end_ns.max(slice_start(flushed_ns));
        let mut windows = self.tail.close(end_ns);
        if let Some(batcher) = windows.last_mut() {
            let answers = self.tail.shutdown_ns().is_none() && self.retry_at.is_none();
            self.memory.record(&mut self.lease.recorder.attach, answers, &self.tail, batcher);
        }
        self.send(windows, self.lease.end_ns());
        self.window_end_ns = slice_start(end_ns.max(now_ns() - FLUSH_WAIT_NS)) + SLICE_NS;
    }

    fn send(&mut self, mut windows: Vec<Batcher>, recording_end_ns: i64) {
        if let Some(batcher) = windows.last_mut() {
            self.own_events.drain(..).for_each(|event| batcher.timed(event));
        }
        if let Some(collector) = self.tail.collector() {
            let labels = &mut self.journal.instance().labels;
            labels.entry("collector".into()).or_insert_with(|| collector.into());
        }
        self.journal.send(windows, self.tail.position(), recording_end_ns);
    }

    fn detach(mut self) {
        if let Err(refusal) = self.lease.stop_all(&mut self.tail, &[]) {
            if self.process.wait(POLL) {
                return self.end();
            }
            tracing::warn!("{refusal}; our recordings will end by themselves");
        }
        self.read();
        let windows = self.tail.finish();
        self.finish(windows, EndReason::Detached);
    }

    fn end(mut self) {
        // The control group goes soon after its last process, so it is asked first.
        let (oom_killed, mut last_readings) = (self.memory.saw_oom_kill(), Batcher::default());
        self.memory.record_container(&mut last_readings);
        self.read();
        let reason = match self.tail.shutdown_ns() {
            Some(_) => EndReason::Exited,
            None if oom_killed => EndReason::OomKilled,
            None => EndReason::Unknown,
        };
        let mut windows = self.tail.finish();
        windows.push(last_readings);
        // A JVM that is killed leaves its chunks, and a crash loop would fill its disk with ours.
        self.tail.delete_chunks_if_all_from(NAME_PREFIX);
        self.finish(windows, reason);
        self.journal.remove();
    }

    fn finish(&mut self, windows: Vec<Batcher>, reason: EndReason) {
        let time_ns = now_ns().max(self.tail.flushed_ns());
        self.journal.instance().end = Some(End { time_ns, reason });
        self.send(windows, self.tail.flushed_ns());
        tracing::info!(reason = reason.as_str(), "no longer watching");
    }
}
