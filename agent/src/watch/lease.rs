//! Keeps our recordings running for as long as we are, and no longer.

use std::time::Duration;

use heapgauge_jfr::Tail;

use super::recorder::{Recorder, RecordingId};
use super::refusal::Refusal;
use crate::process::now_ns;

const SECOND_NS: i64 = 1_000_000_000;

/// Our recordings in one JVM.
pub(super) struct Lease<'a> {
    pub recorder: Recorder<'a>,
    length: Duration,
    current: Running,
    sampling: Option<Running>,
    /// Whether there may be recordings of ours that we do not know by id.
    untidy: bool,
}

#[derive(Clone, Copy)]
struct Running {
    id: RecordingId,
    end_ns: i64,
}

impl<'a> Lease<'a> {
    /// Takes over a lease that was started at `start_ns`.
    pub fn new(recorder: Recorder<'a>, id: RecordingId, start_ns: i64, length: Duration) -> Self {
        let current = Running { id, end_ns: start_ns + length.as_nanos() as i64 };
        Self { recorder, length, current, sampling: None, untidy: true }
    }

    pub fn end_ns(&self) -> i64 {
        self.current.end_ns
    }

    pub fn is_sampling(&self) -> bool {
        self.sampling.is_some()
    }

    /// Starts the next lease once two thirds of this one have passed, and says whether it did.
    ///
    /// The old one runs out by itself. Until then it keeps the chunks that a restart would need.
    pub fn renew(&mut self, tail: &mut Tail) -> Result<bool, Refusal> {
        if self.untidy {
            self.stop_all(tail, &[Some(self.current.id), self.sampling.map(|running| running.id)])?;
            self.untidy = false;
        }
        let (start_ns, length) = (now_ns(), self.length);
        if self.current.end_ns - start_ns > length.as_nanos() as i64 / 3 {
            return Ok(false);
        }
        let id = self.rotating(tail, |recorder| recorder.start_lease(length, false))?;
        tail.expect_own_safepoints(self.current.end_ns, self.current.end_ns + 2 * SECOND_NS);
        self.current = Running { id, end_ns: start_ns + length.as_nanos() as i64 };
        Ok(true)
    }

    /// Has allocations sampled until `until_ns` at least. If that is not `continuous`, sampling
    /// would end soon after even without us.
    pub fn sample(
        &mut self,
        tail: &mut Tail,
        until_ns: i64,
        continuous: bool,
    ) -> Result<(), Refusal> {
        if self.sampling.is_some_and(|running| running.end_ns > until_ns + SECOND_NS) {
            return Ok(());
        }
        let start_ns = now_ns();
        let needed =
            Duration::from_nanos((until_ns - start_ns + 2 * SECOND_NS).max(SECOND_NS) as u64);
        let length = if continuous { self.length } else { needed };
        let id = self.rotating(tail, |recorder| recorder.start_sampling(length))?;
        let running = Running { id, end_ns: start_ns + length.as_nanos() as i64 };
        match self.sampling.replace(running) {
            Some(old) => self.rotating(tail, |recorder| recorder.stop(old.id)),
            None => Ok(()),
        }
    }

    pub fn stop_sampling(&mut self, tail: &mut Tail) -> Result<(), Refusal> {
        match self.sampling.take() {
            Some(running) => self.rotating(tail, |recorder| recorder.stop(running.id)),
            None => Ok(()),
        }
    }

    /// Stops recording until the next [`Self::renew`].
    pub fn suspend(&mut self, tail: &mut Tail) -> Result<(), Refusal> {
        if !self.has_lapsed() || self.is_sampling() {
            self.stop_all(tail, &[])?;
            (self.current.end_ns, self.sampling) = (now_ns(), None);
        }
        Ok(())
    }

    pub fn has_lapsed(&self) -> bool {
        self.current.end_ns <= now_ns()
    }

    /// Makes a JVM that does not flush finish its chunk, so that it can be read.
    pub fn force_flush(&mut self, tail: &mut Tail) -> Result<(), Refusal> {
        tail.expect_own_safepoints(now_ns(), now_ns() + 2 * SECOND_NS);
        self.rotating(tail, Recorder::rotate).map(drop)
    }

    /// Stops every recording of ours but those in `keep`.
    pub fn stop_all(
        &mut self,
        tail: &mut Tail,
        keep: &[Option<RecordingId>],
    ) -> Result<(), Refusal> {
        let mut running = self.recorder.running()?;
        // The lease goes last, so that the last chunk is whole.
        running.sort_by_key(|&id| id == self.current.id);
        let mut unwanted = running.into_iter().filter(|&id| !keep.contains(&Some(id)));
        unwanted.try_for_each(|id| self.rotating(tail, |recorder| recorder.stop(id)))
    }

    /// Runs a command that makes the JVM start a new chunk, and may make it delete old ones.
    fn rotating<T>(
        &mut self,
        tail: &mut Tail,
        command: impl FnOnce(&mut Recorder<'a>) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        tail.hold_chunks();
        let start_ns = now_ns();
        let result = command(&mut self.recorder);
        tail.expect_own_safepoints(start_ns, now_ns());
        tail.hold_chunks();
        // A command that timed out may still be carried out.
        self.untidy |= result.is_err();
        result
    }
}
