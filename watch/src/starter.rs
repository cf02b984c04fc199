//! Starts a recording once that is safe, in the order that keeps the JVM safe.
//!
//! What can be judged from outside comes first, then what the JVM's native commands tell, and only
//! then anything that runs Java code.

use std::fs::File;
use std::time::{Duration, Instant};

use heapgauge_delivery::now_ns;
use heapgauge_jfr::Position;

use crate::allocation_budget::AllocationBudget;
use crate::cgroup::Cgroup;
use crate::error::JvmError;
use crate::file_headroom::{self, Disk};
use crate::jfr_control::{JfrControl, LeaseSettings};
use crate::jvm::Jvm;
use crate::lease::Lease;
use crate::process::try_lock;
use crate::recording::{Recording, StartedLease};
use crate::{Context, memory_headroom};

/// Checks that cost the JVM nothing are repeated this often, and those that ask it, this often.
const LOOK_AGAIN: Duration = Duration::from_millis(250);
const ASK_AGAIN: Duration = Duration::from_secs(2);

/// After a recording failed to start or had to stop, all must be well for this long. The time
/// doubles with each such failure, so that a JVM on the edge is not pushed again and again.
const FIRST_CALM: Duration = Duration::from_secs(2);
const LONGEST_CALM: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Starter {
    calm: Duration,
    troubled: Option<Instant>,
    next_attempt: Option<Instant>,
    given_up: bool,
    /// The JVM's repository, once it has been found.
    repository: Option<File>,
    /// The latest time that the Flight Recorder has seen on the clock.
    recorded_until_ns: i64,
    /// Whether the JVM has been asked to do anything since it was last left alone.
    pub has_asked: bool,
}

/// Whether a recording could start, judged without contacting the JVM.
pub(crate) fn check_from_outside(jvm: &Jvm, cgroup: &Cgroup) -> Result<(), JvmError> {
    jvm.check_attachable()?;
    Disk::default().check(&jvm.temporary_folder()?, true)?;
    file_headroom::check_descriptors(jvm.process, true)?;
    memory_headroom::check_from_outside(jvm, cgroup)
}

impl Starter {
    /// `None` if it is not time to try. `resume` is where an earlier agent had come to.
    pub fn attempt(
        &mut self,
        jfr: &mut JfrControl,
        cgroup: &Cgroup,
        context: &Context,
        max_events: u64,
        resume: Option<(Position, i64)>,
    ) -> Option<Result<Recording, JvmError>> {
        if self.given_up || self.next_attempt.is_some_and(|at| Instant::now() < at) {
            return None;
        }
        self.has_asked = false;
        let started = match self.check(jfr, cgroup) {
            Ok(()) if self.troubled.is_some_and(|at| at.elapsed() < self.calm) => return None,
            Ok(()) => self.start(jfr, context, max_events),
            Err(error) => {
                self.troubled = Some(Instant::now());
                Err(error)
            }
        };
        if let Err(error) = &started {
            self.given_up = error.is_permanent();
            self.next_attempt =
                Some(Instant::now() + if self.has_asked { ASK_AGAIN } else { LOOK_AGAIN });
        }
        Some(started.map(|started| Recording::new(started, resume, context.options)))
    }

    /// Notes that a recording, which had run for `lasted`, has had to stop.
    pub fn stopped(&mut self, error: &JvmError, lasted: Duration, recorded_until_ns: i64) {
        (self.repository, self.recorded_until_ns) = (None, recorded_until_ns);
        if lasted > LONGEST_CALM {
            self.calm = Duration::ZERO;
        }
        // A recording that is gone says nothing against the next, unless it keeps happening.
        if error.obstacle().is_some() || lasted < FIRST_CALM {
            self.back_off();
        }
    }

    fn back_off(&mut self) {
        self.calm = (2 * self.calm).clamp(FIRST_CALM, LONGEST_CALM);
        self.troubled = Some(Instant::now());
    }

    fn check(&self, jfr: &JfrControl, cgroup: &Cgroup) -> Result<(), JvmError> {
        if jfr.waits_for_the_clock() && now_ns() < self.recorded_until_ns {
            return Err(JvmError::ClockBehind);
        }
        // Agents with different `/proc` mounts do not see each other's claims, but do see this lock.
        if let Some(repository) = &self.repository {
            try_lock(repository).then_some(()).ok_or(JvmError::AlreadyWatched)?;
            Disk::default().check(repository, true)?;
        }
        check_from_outside(jfr.attach.jvm(), cgroup)
    }

    fn start(
        &mut self,
        jfr: &mut JfrControl,
        context: &Context,
        max_events: u64,
    ) -> Result<StartedLease, JvmError> {
        let _turn = context.turnstile.enter().ok_or(JvmError::NotItsTurn)?;
        let (jvm, options) = (jfr.attach.jvm(), context.options);
        let (folder, mut disk) = (jvm.temporary_folder()?, Disk::default());
        disk.check(&folder, true)?;
        self.has_asked = true;
        jfr.check_version()?;
        let limits = memory_headroom::check_by_asking(&mut jfr.attach)?;
        // A second look shows whether the folder is filling.
        jvm.process.wait(file_headroom::SHORTEST_LOOK);
        disk.check(&folder, true)?;

        let allocations = AllocationBudget::starts_continuous(max_events);
        let settings =
            LeaseSettings { allocations, cpu: options.cpu, lock_threshold: options.lock_threshold };
        let (began, start_ns) = (Instant::now(), now_ns());
        if !jvm.has_recorded() {
            jfr.deepen_stacks().inspect_err(|_| self.back_off())?;
        }
        let id = jfr.start_lease(settings, options.lease, true).inspect_err(|_| self.back_off())?;
        let (took, lease) = (began.elapsed(), Lease::new(id, settings, began, options.lease));
        match self.open_repository(jfr) {
            Ok(repository) => {
                Ok(StartedLease { lease, repository, limits, max_events, start_ns, took })
            }
            Err(error) => {
                // If this fails too, the lease ends by itself.
                let _ = jfr.stop(id);
                self.recorded_until_ns = now_ns();
                self.back_off();
                Err(error)
            }
        }
    }

    /// The repository is kept if it will not do, so that waiting for it costs the JVM nothing.
    fn open_repository(&mut self, jfr: &mut JfrControl) -> Result<File, JvmError> {
        // The lock is on the open folder, so one that we opened before would keep us out.
        self.repository = None;
        let repository = self.repository.insert(jfr.repository()?);
        try_lock(repository).then_some(()).ok_or(JvmError::AlreadyWatched)?;
        Disk::default().check(repository, false)?;
        Ok(repository.try_clone()?)
    }
}
