//! Waits until a process is a JVM that has started, and that no other agent watches.

use std::time::{Duration, Instant};

use crate::Context;
use crate::error::JvmError;
use crate::jfr_control::TIMEOUT;
use crate::jvm::Jvm;
use crate::process::Process;
use crate::session::Session;

/// A process this young may be a start script that is about to `exec` a JVM.
const YOUNG: Duration = Duration::from_secs(3);

/// Waits until the process can be watched, and then watches it until it ends or the agent stops. If
/// another agent is watching it, this waits up to `patience` for that agent to leave.
pub(crate) fn watch_when_ready(
    process: &Process,
    context: &Context,
    patience: Duration,
) -> anyhow::Result<()> {
    let _span = tracing::info_span!("jvm", pid = process.pid).entered();
    let (began, mut told) = (Instant::now(), false);
    while !context.stop.is_requested() {
        let error = match claim(process) {
            Ok(jvm) => return Ok(Session::new(&jvm, context)?.run(patience)?),
            Err(error) => error,
        };
        let waited = began.elapsed();
        if process.wait((waited / 4).clamp(Duration::from_millis(50), Duration::from_secs(1))) {
            return Err(JvmError::Ended.into());
        }
        let (may_pass, worth_telling) = match error {
            JvmError::NotJvm => (process.age() < YOUNG, false),
            // Never give up on a starting JVM. One that is short of CPU, or is pre-touching a large
            // heap, can take minutes.
            JvmError::Starting => (true, waited > TIMEOUT),
            JvmError::AlreadyWatched | JvmError::Io(_) => (waited < patience, true),
            _ => (false, false),
        };
        if !may_pass {
            return Err(error.into());
        }
        if worth_telling && !std::mem::replace(&mut told, true) {
            tracing::warn!("waiting: {error}");
        }
    }
    Ok(())
}

fn claim(process: &Process) -> Result<Jvm<'_>, JvmError> {
    let jvm = Jvm::inspect(process)?;
    jvm.check_started()?;
    process.claim().then_some(jvm).ok_or(JvmError::AlreadyWatched)
}
