//! Starts a recording once that is safe, in the order that keeps the JVM safe.
//!
//! What can be judged from outside comes first, then what the JVM's native commands tell, and only
//! then anything that runs Java code.

use std::fs::File;
use std::time::{Duration, Instant};

use heapgauge_delivery::now_ns;
use heapgauge_jfr::Position;

use crate::budget::Budget;
use crate::cgroup::Cgroup;
use crate::jvm::Jvm;
use crate::lease::Lease;
use crate::process::try_lock;
use crate::recorder::{LeaseSettings, Recorder};
use crate::recording::{Recording, Started};
use crate::refusal::Refusal;
use crate::room::{self, Disk};
use crate::{Context, headroom};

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
pub(crate) fn check_from_outside(jvm: &Jvm, cgroup: &Cgroup) -> Result<(), Refusal> {
    jvm.check_attachable()?;
    Disk::default().check(&jvm.temporary_folder()?, true)?;
    room::check_descriptors(jvm.process, true)?;
    headroom::check_from_outside(jvm, cgroup)
}

impl Starter {
    /// `None` if it is not time to try. `resume` is where an earlier agent had come to.
    pub fn attempt(
        &mut self,
        recorder: &mut Recorder,
        cgroup: &Cgroup,
        context: &Context,
        max_events: u64,
        resume: Option<(Position, i64)>,
    ) -> Option<Result<Recording, Refusal>> {
        if self.given_up || self.next_attempt.is_some_and(|at| Instant::now() < at) {
            return None;
        }
        self.has_asked = false;
        let started = match self.check(recorder, cgroup) {
            Ok(()) if self.troubled.is_some_and(|at| at.elapsed() < self.calm) => return None,
            Ok(()) => self.start(recorder, context, max_events),
            Err(refusal) => {
                self.troubled = Some(Instant::now());
                Err(refusal)
            }
        };
        if let Err(refusal) = &started {
            self.given_up = refusal.is_permanent();
            self.next_attempt =
                Some(Instant::now() + if self.has_asked { ASK_AGAIN } else { LOOK_AGAIN });
        }
        Some(started.map(|started| Recording::new(started, resume, context.options)))
    }

    /// Notes that a recording, which had run for `lasted`, has had to stop.
    pub fn stopped(&mut self, refusal: &Refusal, lasted: Duration, recorded_until_ns: i64) {
        (self.repository, self.recorded_until_ns) = (None, recorded_until_ns);
        if lasted > LONGEST_CALM {
            self.calm = Duration::ZERO;
        }
        // A recording that is gone says nothing against the next, unless it keeps happening.
        if refusal.obstacle().is_some() || lasted < FIRST_CALM {
            self.back_off();
        }
    }

    fn back_off(&mut self) {
        self.calm = (2 * self.calm).clamp(FIRST_CALM, LONGEST_CALM);
        self.troubled = Some(Instant::now());
    }

    fn check(&self, recorder: &Recorder, cgroup: &Cgroup) -> Result<(), Refusal> {
        if recorder.waits_for_the_clock() && now_ns() < self.recorded_until_ns {
            return Err(Refusal::ClockBehind);
        }
        // Agents with different `/proc` mounts do not see each other's claims, but do see this lock.
        if let Some(repository) = &self.repository {
            try_lock(repository).then_some(()).ok_or(Refusal::AlreadyWatched)?;
            Disk::default().check(repository, true)?;
        }
        check_from_outside(recorder.attach.jvm(), cgroup)
    }

    fn start(
        &mut self,
        recorder: &mut Recorder,
        context: &Context,
        max_events: u64,
    ) -> Result<Started, Refusal> {
        let _turn = context.turnstile.enter().ok_or(Refusal::NotItsTurn)?;
        let (jvm, options) = (recorder.attach.jvm(), context.options);
        let (folder, mut disk) = (jvm.temporary_folder()?, Disk::default());
        disk.check(&folder, true)?;
        self.has_asked = true;
        recorder.check_version()?;
        let limits = headroom::check_by_asking(&mut recorder.attach)?;
        // A second look shows whether the folder is filling.
        jvm.process.wait(room::SHORTEST_LOOK);
        disk.check(&folder, true)?;

        let allocations = Budget::starts_continuous(max_events);
        let settings =
            LeaseSettings { allocations, cpu: options.cpu, lock_threshold: options.lock_threshold };
        let (began, start_ns) = (Instant::now(), now_ns());
        if !jvm.has_recorded() {
            recorder.deepen_stacks().inspect_err(|_| self.back_off())?;
        }
        let id =
            recorder.start_lease(settings, options.lease, true).inspect_err(|_| self.back_off())?;
        let (took, lease) = (began.elapsed(), Lease::new(id, settings, began, options.lease));
        match self.open_repository(recorder) {
            Ok(repository) => Ok(Started { lease, repository, limits, max_events, start_ns, took }),
            Err(refusal) => {
                // If this fails too, the lease ends by itself.
                let _ = recorder.stop(id);
                self.recorded_until_ns = now_ns();
                self.back_off();
                Err(refusal)
            }
        }
    }

    /// The repository is kept if it will not do, so that waiting for it costs the JVM nothing.
    fn open_repository(&mut self, recorder: &mut Recorder) -> Result<File, Refusal> {
        // The lock is on the open folder, so one that we opened before would keep us out.
        self.repository = None;
        let repository = self.repository.insert(recorder.repository()?);
        try_lock(repository).then_some(()).ok_or(Refusal::AlreadyWatched)?;
        Disk::default().check(repository, false)?;
        Ok(repository.try_clone()?)
    }
}
