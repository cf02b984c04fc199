//! One stretch of recording: reads what the JVM writes, keeps it within its budgets, and says when
//! it must stop.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use heapgauge_delivery::now_ns;
use heapgauge_jfr::{Position, Tail};
use heapgauge_model::{TimedEvent, TimedKind};

use crate::Options;
use crate::allocation_budget::{AllocationBudget, Usage};
use crate::cgroup::Cgroup;
use crate::error::JvmError;
use crate::event_limit::EventLimit;
use crate::file_headroom::{self, Disk};
use crate::jfr_control::JfrControl;
use crate::lease::{Controls, Lease, Sampling};
use crate::memory_headroom::Limits;
use crate::process::path_in;
use crate::reserve::Reserve;
use crate::wait_budget::WaitBudget;

/// How often memory and descriptors are checked.
const HEADROOM_CHECK: Duration = Duration::from_millis(900);

/// Recording stops only after this many failed memory checks in a row, because one collection can
/// leave the heap full of garbage that the next removes.
const CHECKS_TO_FAIL: u32 = 3;

/// We reserve disk space for the JVM if its folder could fill up within this time.
const RESERVE_WITHIN: Duration = Duration::from_secs(1);

/// After so long with no flush, we ask whether our recording is still there.
const QUIET: Duration = Duration::from_secs(7);

/// After our clock steps, it takes this long for the JVM's flushes to show whether its clock
/// stepped too. Until then we assume that it did.
const CLOCK_DOUBT: Duration = Duration::from_secs(3);

/// The JVM starts a new chunk by itself at 12 MiB, which could hang it while its clock is behind.
/// So in that state we stop recording once the chunk reaches this size.
const LAST_CHUNK_BYTES: u64 = 9 << 20;

pub(crate) struct Recording {
    pub tail: Tail,
    /// The event that records our `JFR.start` command.
    pub attach_event: TimedEvent,
    pub began: Instant,
    max_events: u64,
    lease: Lease,
    /// The JVM's folder of chunks. It must stay open, because the tail's path goes through this
    /// descriptor.
    repository: File,
    budget: AllocationBudget,
    /// Present if the user has set no limit, and allocations are being sampled.
    event_limit: Option<EventLimit>,
    wait_budget: WaitBudget,
    limits: Limits,
    headroom_due: Instant,
    failed_checks: u32,
    disk: Disk,
    reserve: Reserve,
    /// The time of the JVM's latest flush, and when we saw it or last checked that the recording
    /// still runs.
    last_flush: (i64, Instant),
    clock_stepped: Option<Instant>,
}

/// A lease that has just been started.
pub(crate) struct StartedLease {
    pub lease: Lease,
    pub repository: File,
    pub limits: Limits,
    /// The budget of allocation events a second.
    pub max_events: u64,
    pub start_ns: i64,
    pub took: Duration,
}

impl Recording {
    /// `resume` is the position that an earlier agent had read up to, and the time at which its
    /// recording ended.
    pub fn new(started: StartedLease, resume: Option<(Position, i64)>, options: &Options) -> Self {
        let StartedLease { lease, repository, limits, max_events, start_ns, took } = started;
        let (folder, started_ns) = (path_in(&repository, ""), start_ns..now_ns());
        let mut tail = match resume {
            Some((position, until_ns)) => Tail::resume(folder, position, until_ns, started_ns),
            None => Tail::new(folder, started_ns),
        };
        let (took_ns, now) = (took.as_nanos() as u64, Instant::now());
        tail.expect_own_safepoints(start_ns, start_ns.saturating_add_unsigned(took_ns));
        Self {
            tail,
            attach_event: TimedEvent::new(TimedKind::Attach, "JFR.start".into(), start_ns, took_ns),
            began: now,
            max_events,
            lease,
            repository,
            budget: AllocationBudget::new(max_events, rand::random(), now_ns()),
            event_limit: (options.max_events.is_none() && max_events > 0).then(EventLimit::default),
            wait_budget: WaitBudget::new(options.lock_threshold, now),
            limits,
            headroom_due: now,
            failed_checks: 0,
            disk: Disk::default(),
            reserve: Reserve::default(),
            last_flush: (0, now),
            clock_stepped: None,
        }
    }

    pub fn read(&mut self) {
        if let Err(error) = self.tail.read() {
            tracing::warn!(%error, "cannot read the JVM's chunk; the rest of it counts as lost");
        }
        if self.tail.flushed_ns() != self.last_flush.0 {
            self.last_flush = (self.tail.flushed_ns(), Instant::now());
        }
    }

    /// When recording ends unless the lease is replaced.
    pub fn lease_end_ns(&self) -> i64 {
        self.lease.end_ns()
    }

    pub fn follow_clock_step(&mut self) {
        self.tail.follow_clock_step(now_ns);
        self.budget = AllocationBudget::new(self.max_events, rand::random(), now_ns());
        self.lease.replace_soon();
        self.clock_stepped = Some(Instant::now());
    }

    /// Checks, without contacting the JVM, that it is safe to go on recording. Returns how long it
    /// is until the next check is needed.
    pub fn check(&mut self, jfr: &JfrControl, cgroup: &Cgroup) -> Result<Duration, JvmError> {
        let jvm = jfr.attach.jvm();
        self.disk.check(&self.repository, false)?;
        if self.repository.metadata()?.nlink() == 0 {
            return Err(JvmError::RecordingGone);
        }
        if self.disk.safe_for() < RESERVE_WITHIN {
            self.reserve.hold(&self.repository, self.tail.chunk_file(), jvm.owner.0);
        }
        if self.may_hang(jfr) && self.tail.volume().chunk_bytes > LAST_CHUNK_BYTES {
            return Err(JvmError::ClockBehind);
        }
        if Instant::now() >= self.headroom_due {
            file_headroom::check_descriptors(jvm.process, false)?;
            let headroom = self.limits.check(&self.tail, cgroup);
            self.failed_checks = if headroom.is_ok() { 0 } else { self.failed_checks + 1 };
            if self.failed_checks >= CHECKS_TO_FAIL {
                headroom?;
            }
            self.headroom_due = Instant::now() + HEADROOM_CHECK;
        }
        Ok(self.disk.safe_for())
    }

    /// Sends the commands that are due, and returns how long it is until the next one may be due. A
    /// JVM that does not flush by itself is made to, once the events up to `wanted_ns` are needed.
    pub fn steer(&mut self, jfr: &mut JfrControl, wanted_ns: i64) -> Result<Duration, JvmError> {
        if self.may_hang(jfr) {
            return Ok(Duration::MAX);
        }
        if self.last_flush.1.elapsed() > QUIET {
            self.check_still_there(jfr)?;
        }
        let cpu_time = || jfr.attach.jvm().process.cpu_time();
        if let Some(limit) =
            self.event_limit.as_mut().and_then(|limit| limit.update(Instant::now(), cpu_time))
        {
            self.budget.set_limit(limit);
        }
        let (volume, now_ns) = (self.tail.volume(), now_ns());
        let (sample, until_ns) =
            self.budget.decide(now_ns, Usage::of(volume), self.lease.is_sampling());
        let until = Duration::from_nanos((until_ns - now_ns).max(0) as u64);
        let sampling = match sample {
            true if self.budget.is_continuous() => Sampling::Continuous,
            true => Sampling::For(until),
            false => Sampling::Off,
        };
        let (began, flushes) = (Instant::now(), jfr.flushes());
        let unread = self.tail.flushed_ns() < wanted_ns && now_ns > wanted_ns;
        let mut controls = Controls { jfr, tail: &mut self.tail };
        self.lease.keep(
            &mut controls,
            sampling,
            self.wait_budget.threshold(began, volume.waits),
        )?;
        if unread && !flushes {
            self.lease.force_flush(&mut controls)?;
            self.read();
        }
        Ok(until.saturating_sub(began.elapsed()))
    }

    /// Finds out why nothing has been flushed. Someone may have stopped our recording, or moved the
    /// repository with `JFR.configure`.
    fn check_still_there(&mut self, jfr: &mut JfrControl) -> Result<(), JvmError> {
        let inode = |folder: &File| folder.metadata().map(|metadata| metadata.ino());
        let there =
            self.lease.is_running(jfr)? && inode(&jfr.repository()?)? == inode(&self.repository)?;
        self.last_flush.1 = Instant::now();
        if there { Ok(()) } else { Err(JvmError::RecordingGone) }
    }

    /// Stops our recordings, and reads the last of what they wrote.
    pub fn stop(&mut self, jfr: &mut JfrControl) -> Result<(), JvmError> {
        if self.may_hang(jfr) && !self.lease.is_one_recording() {
            return Err(JvmError::ClockBehind);
        }
        self.reserve.release_for_next_chunk();
        let stopped = self.lease.stop(&mut Controls { jfr, tail: &mut self.tail });
        self.read();
        stopped
    }

    /// The time that the clock must pass before another recording can start without hanging this
    /// JVM.
    pub fn recorded_until_ns(&self) -> i64 {
        match self.tail.jvm_clock_stopped_at_ns() {
            // The JVM's clock has stepped back and ours has not. We cannot tell when the JVM's has
            // caught up, so we never record this JVM again.
            Some(stopped_ns) if stopped_ns < now_ns() => i64::MAX,
            stopped_ns => stopped_ns.unwrap_or_else(now_ns),
        }
    }

    /// Whether the JVM's clock is or may be behind, so that it can start only one more chunk
    /// without hanging. We must leave that chunk for the JVM's own shutdown.
    fn may_hang(&self, jfr: &JfrControl) -> bool {
        let in_doubt = self.clock_stepped.is_some_and(|at| at.elapsed() < CLOCK_DOUBT);
        jfr.waits_for_the_clock() && (in_doubt || self.tail.jvm_clock_stopped_at_ns().is_some())
    }
}
