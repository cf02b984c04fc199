//! The way from a process to a running recording, in the order that keeps the process safe.

use std::fs::File;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use heapgauge_model::{TimedEvent, TimedKind};

use super::attach::Attach;
use super::jvm::Jvm;
use super::lease::Lease;
use super::process::{Process, try_lock};
use super::recorder::{Recorder, RecordingId, TIMEOUT};
use super::refusal::Refusal;
use super::session::Session;
use super::{Context, room};
use crate::process::now_ns;

/// A process this young may be a script that is about to become a JVM.
const YOUNG: Duration = Duration::from_secs(3);

/// Watches a process until it ends or the agent stops. Obstacles that may pass are waited out, for
/// as long as `patience`.
pub(super) fn watch(
    process: &Process,
    context: &Context,
    patience: Duration,
) -> anyhow::Result<()> {
    let _span = tracing::info_span!("jvm", pid = process.pid).entered();
    let mut attempts = Attempts { process, context, patience, began: Instant::now(), told: false };
    let Some(jvm) = attempts.until_done(|| {
        let jvm = Jvm::inspect(process)?;
        jvm.check_started()?;
        process.claim().then_some(jvm).ok_or(Refusal::AlreadyWatched)
    })?
    else {
        return Ok(());
    };
    let mut attach = Attach::new(&jvm)?;
    let Some(version) = attempts.until_done(|| Recorder::version(&mut attach))? else {
        return Ok(());
    };
    let options = context.options;
    let mut recorder = Recorder::new(attach, version, options.lock_threshold);
    let mut repository = None;
    let start = || start(&mut recorder, &mut repository, context);
    if let (Some((id, attached)), Some(repository)) = (attempts.until_done(start)?, repository) {
        let lease = Lease::new(recorder, id, attached.start_ns, options.lease);
        Session::new(lease, repository, attached, context)?.run();
    }
    Ok(())
}

/// Starts the first lease, and opens and locks the repository. If that has been found before, it
/// is locked first, so that waiting for another agent costs the JVM nothing.
///
/// Agents with different `/proc` mounts do not see each other's claims, but do see this lock.
fn start(
    recorder: &mut Recorder,
    repository: &mut Option<File>,
    context: &Context,
) -> Result<(RecordingId, TimedEvent), Refusal> {
    let jvm = recorder.attach.jvm();
    let usable = |folder: &File| {
        try_lock(folder).then_some(()).ok_or(Refusal::AlreadyWatched)?;
        room::check(jvm.process, folder, true)
    };
    match repository {
        Some(folder) => usable(folder)?,
        None => room::check(jvm.process, &jvm.temporary_folder()?, true)?,
    }
    let turn = context.turnstile.wait(context).ok_or(Refusal::Starting)?;
    let start_ns = now_ns();
    let id = recorder.start_lease(context.options.lease, true)?;
    let took_ns = (now_ns() - start_ns).max(0) as u64;
    drop(turn);
    if let Err(refusal) = recorder.repository().and_then(|found| usable(repository.insert(found))) {
        // If this fails too, the lease ends by itself.
        let _ = recorder.stop(id);
        return Err(refusal);
    }
    Ok((id, TimedEvent::new(TimedKind::Attach, "JFR.start".into(), start_ns, took_ns)))
}

struct Attempts<'a> {
    process: &'a Process,
    context: &'a Context<'a>,
    patience: Duration,
    began: Instant,
    told: bool,
}

impl Attempts<'_> {
    /// Repeats a step while what refuses it may pass. `None` if the process or the agent ends.
    fn until_done<T>(
        &mut self,
        mut step: impl FnMut() -> Result<T, Refusal>,
    ) -> Result<Option<T>, Refusal> {
        while !self.context.stop.is_requested() {
            let refusal = match step() {
                Ok(done) => return Ok(Some(done)),
                Err(refusal) => refusal,
            };
            let waited = self.began.elapsed();
            let pause = (waited / 4).clamp(Duration::from_millis(50), Duration::from_secs(1));
            if self.process.wait(pause) {
                tracing::info!("the process ended before it could be watched");
                break;
            }
            let young = matches!(refusal, Refusal::NotJvm) && self.process.age() < YOUNG;
            if !(refusal.may_pass() || young) || waited > self.patience {
                return Err(refusal);
            }
            if !self.told && !young && (waited > TIMEOUT || !matches!(refusal, Refusal::Starting)) {
                tracing::warn!("waiting: {refusal}");
                self.told = true;
            }
        }
        Ok(None)
    }
}

/// Lets JVMs pay for their first recording one at a time, so that a fleet never slows all at once.
/// One that takes too long loses its turn: a frozen JVM must not hold up the others.
#[derive(Default)]
pub(super) struct Turnstile(Mutex<Option<Instant>>);

struct Turn<'a>(&'a Turnstile, Instant);

impl Turnstile {
    /// `None` if the agent stops first.
    fn wait(&self, context: &Context) -> Option<Turn<'_>> {
        loop {
            let mut taken = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if taken.is_none_or(|since| since.elapsed() > TIMEOUT) {
                return Some(Turn(self, *taken.insert(Instant::now())));
            }
            drop(taken);
            if context.stop.wait(Duration::from_millis(50)) {
                return None;
            }
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut taken = self.0.0.lock().unwrap_or_else(PoisonError::into_inner);
        taken.take_if(|since| *since == self.1);
    }
}
