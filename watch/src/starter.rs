//! Starts a recording once that is safe, in the order that keeps the JVM safe.
//!
//! Each step costs the JVM more than the one before, and is taken only if that one passed. First
//! come the checks made from outside, then commands that run only native code, and last those that
//! run Java code and so need heap.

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

/// The wait after a failed attempt: `LOOK_AGAIN` if the attempt only looked from outside, and
/// `ASK_AGAIN` if it sent the JVM commands.
const LOOK_AGAIN: Duration = Duration::from_millis(250);
const ASK_AGAIN: Duration = Duration::from_secs(2);

/// After a recording failed to start or had to stop, every check must pass for this long before we
/// try again. The time doubles with each such failure, so that we do not keep starting recordings
/// in a JVM that is close to its limits.
const FIRST_CALM: Duration = Duration::from_secs(2);
const LONGEST_CALM: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Starter {
    /// How long the checks must pass before the next start.
    calm: Duration,
    /// When a check or a recording last failed.
    troubled: Option<Instant>,
    next_attempt: Option<Instant>,
    given_up: bool,
    /// The JVM's repository, once it has been found.
    repository: Option<File>,
    /// The latest wall time that the JVM's Flight Recorder has seen. On some JDKs, starting a
    /// recording while the clock is before this time hangs the JVM.
    recorded_until_ns: i64,
    /// Whether the latest attempt got as far as sending the JVM a command.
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
    /// Tries to start a recording, or returns `None` if it is too soon to try again. `resume` is
    /// the position that an earlier agent had read up to.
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
        // If someone else stopped our recording, the JVM is not in trouble and we can start another
        // at once. But back off if it lasted only a moment, or we would restart in a tight loop.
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
        // An agent in another container has its own `/proc`, and does not see our lock on the
        // process. Both agents do see this lock on the JVM's repository.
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

    /// Opens and locks the JVM's repository, and checks that it has room. The folder is kept even
    /// if a check fails, so that later attempts can check it again without starting a recording.
    fn open_repository(&mut self, jfr: &mut JfrControl) -> Result<File, JvmError> {
        // Close the folder first if we have it open. The lock belongs to that descriptor, and would
        // block the new one as if it were another agent's.
        self.repository = None;
        let repository = self.repository.insert(jfr.repository()?);
        try_lock(repository).then_some(()).ok_or(JvmError::AlreadyWatched)?;
        Disk::default().check(repository, false)?;
        Ok(repository.try_clone()?)
    }
}
