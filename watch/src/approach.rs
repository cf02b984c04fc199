//! Waits until a process is a JVM that has started, and that no other agent watches.

use std::time::{Duration, Instant};

use crate::Context;
use crate::jvm::Jvm;
use crate::process::Process;
use crate::recorder::TIMEOUT;
use crate::refusal::Refusal;
use crate::session::Session;

/// A process this young may be a script that is about to become a JVM.
const YOUNG: Duration = Duration::from_secs(3);

/// Watches a process until it ends or the agent stops. Another agent is waited out, for as long as
/// `patience`.
pub(crate) fn watch(
    process: &Process,
    context: &Context,
    patience: Duration,
) -> anyhow::Result<()> {
    let _span = tracing::info_span!("jvm", pid = process.pid).entered();
    let (began, mut told) = (Instant::now(), false);
    while !context.stop.is_requested() {
        let refusal = match claim(process) {
            Ok(jvm) => return Ok(Session::new(&jvm, context)?.run(patience)?),
            Err(refusal) => refusal,
        };
        let waited = began.elapsed();
        if process.wait((waited / 4).clamp(Duration::from_millis(50), Duration::from_secs(1))) {
            return Err(Refusal::Ended.into());
        }
        let (may_pass, worth_telling) = match refusal {
            Refusal::NotJvm => (process.age() < YOUNG, false),
            // A starved JVM, or one that touches a large heap, can take any time to start.
            Refusal::Starting => (true, waited > TIMEOUT),
            Refusal::AlreadyWatched | Refusal::Io(_) => (waited < patience, true),
            _ => (false, false),
        };
        if !may_pass {
            return Err(refusal.into());
        }
        if worth_telling && !std::mem::replace(&mut told, true) {
            tracing::warn!("waiting: {refusal}");
        }
    }
    Ok(())
}

fn claim(process: &Process) -> Result<Jvm<'_>, Refusal> {
    let jvm = Jvm::inspect(process)?;
    jvm.check_started()?;
    process.claim().then_some(jvm).ok_or(Refusal::AlreadyWatched)
}
