//! Keeps our recordings running while the agent runs, and lets them end soon after it dies.
//!
//! The *lease* is our main recording. It has a fixed duration, and is replaced by a new one before
//! it runs out. While the event budget allows only part-time sampling, the lease leaves out
//! allocations, and short extra recordings called *bursts* add them.
//!
//! So most of the time only one recording runs. That matters because stopping the last recording
//! starts no new chunk. Starting a chunk aborts a JVM whose disk is full, and on some JDKs hangs a
//! JVM whose clock has stepped back.

use std::time::{Duration, Instant};

use heapgauge_delivery::now_ns;
use heapgauge_jfr::Tail;

use crate::error::JvmError;
use crate::jfr_control::{JfrControl, LeaseSettings, RecordingId};

const SECOND: Duration = Duration::from_secs(1);
const SECOND_NS: i64 = 1_000_000_000;

/// A replaced lease is left running this long. The JVM deletes a recording's chunks when it stops,
/// and a restarted agent needs them until their events have been sent.
const OVERLAP: Duration = Duration::from_secs(8);

/// The JVM writes its leak suspects whenever a lease stops. So that users need not wait for that,
/// we also ask for them `FIRST_SUSPECTS` after the first lease starts, and whenever none have been
/// written for `LATER_SUSPECTS`.
const FIRST_SUSPECTS: Duration = Duration::from_secs(20);
const LATER_SUSPECTS: Duration = Duration::from_secs(70);

/// Our recordings in one JVM.
pub(crate) struct Lease {
    length: Duration,
    current: Running,
    settings: LeaseSettings,
    /// The previous lease, while it still runs, and when to stop it.
    replaced: Option<(RecordingId, Instant)>,
    burst: Option<Running>,
    suspects_due: Instant,
    /// Whether there may be recordings of ours that we do not know by id.
    may_have_strays: bool,
}

#[derive(Clone, Copy)]
struct Running {
    id: RecordingId,
    ends: Instant,
}

/// How allocations are to be sampled.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sampling {
    Off,
    For(Duration),
    Continuous,
}

/// What a command needs: the connection to the JVM, and the tail, which must be told of each
/// command so that it loses no chunk and can tell our safepoints from the application's.
pub(crate) struct Controls<'a, 'jvm> {
    pub jfr: &'a mut JfrControl<'jvm>,
    pub tail: &'a mut Tail,
}

impl Lease {
    /// Takes over a lease that was started at `started`.
    pub fn new(
        id: RecordingId,
        settings: LeaseSettings,
        started: Instant,
        length: Duration,
    ) -> Self {
        let current = Running { id, ends: started + length };
        let suspects_due = Instant::now() + FIRST_SUSPECTS;
        Self {
            length,
            current,
            settings,
            replaced: None,
            burst: None,
            suspects_due,
            may_have_strays: true,
        }
    }

    /// When recording ends, or ended, unless the lease is replaced.
    pub fn end_ns(&self) -> i64 {
        let (now, ends) = (Instant::now(), self.current.ends);
        now_ns() + (ends - now).as_nanos() as i64 - (now - ends).as_nanos() as i64
    }

    pub fn is_sampling(&self) -> bool {
        self.settings.allocations || self.burst.is_some()
    }

    pub fn is_one_recording(&self) -> bool {
        self.replaced.is_none() && self.burst.is_none() && !self.may_have_strays
    }

    pub fn is_running(&self, jfr: &mut JfrControl) -> Result<bool, JvmError> {
        Ok(jfr.running()?.contains(&self.current.id))
    }

    /// Makes the next [`Self::keep`] replace the lease. The JVM times a recording by the wall
    /// clock, so after the clock has stepped we no longer know when the lease will end.
    pub fn replace_soon(&mut self) {
        self.current.ends = self.current.ends.min(Instant::now() + self.length / 3);
    }

    /// Sends the commands that it takes to go on recording with these settings.
    pub fn keep(
        &mut self,
        controls: &mut Controls,
        sampling: Sampling,
        lock_threshold: Duration,
    ) -> Result<(), JvmError> {
        self.stop_strays(controls)?;
        let allocations = match sampling {
            Sampling::For(_) => self.settings.allocations,
            _ => sampling == Sampling::Continuous,
        };
        let settings = LeaseSettings { allocations, lock_threshold, ..self.settings };
        if settings != self.settings || self.current.ends - Instant::now() <= self.length / 3 {
            self.replace(controls, settings)?;
        }
        if let Some((id, _)) = self.replaced.take_if(|(_, due)| *due <= Instant::now()) {
            self.suspects_due = Instant::now() + LATER_SUSPECTS;
            self.rotating(controls, |jfr| jfr.stop(id))?;
        }
        self.ask_for_suspects_if_due(controls)?;
        let burst = match sampling {
            Sampling::For(time) if !allocations => Some(self.burst_for(controls, time)?),
            _ => None,
        };
        match std::mem::replace(&mut self.burst, burst) {
            Some(old) if burst.is_none_or(|new| new.id != old.id) => {
                self.rotating(controls, |jfr| jfr.stop(old.id))
            }
            _ => Ok(()),
        }
    }

    fn replace(
        &mut self,
        controls: &mut Controls,
        settings: LeaseSettings,
    ) -> Result<(), JvmError> {
        let (started, length) = (Instant::now(), self.length);
        let id = self.rotating(controls, |jfr| jfr.start_lease(settings, length, false))?;
        // The JVM records whatever any running recording asks for. So if the new lease asks for
        // less, the old one must stop at once, or the flood of events would go on.
        let is_a_cut = self.settings.allocations && !settings.allocations
            || self.settings.lock_threshold < settings.lock_threshold;
        let overlap = OVERLAP.min((self.current.ends - started).saturating_sub(SECOND));
        let due = if is_a_cut { started } else { started + overlap };
        let older = self.replaced.replace((self.current.id, due));
        (self.current, self.settings) = (Running { id, ends: started + length }, settings);
        older.map_or(Ok(()), |(id, _)| self.rotating(controls, |jfr| jfr.stop(id)))
    }

    fn ask_for_suspects_if_due(&mut self, controls: &mut Controls) -> Result<(), JvmError> {
        if Instant::now() >= self.suspects_due {
            self.suspects_due = Instant::now() + LATER_SUSPECTS;
            if self.settings.allocations && controls.jfr.can_keep_suspects() {
                let id = self.rotating(controls, |jfr| jfr.start_suspects(OVERLAP))?;
                self.rotating(controls, |jfr| jfr.stop(id))?;
            }
        }
        Ok(())
    }

    /// Returns a burst that will run for at least `time`, starting one if need be. Its duration is
    /// only a little longer, so it ends soon even if the agent is killed.
    fn burst_for(&mut self, controls: &mut Controls, time: Duration) -> Result<Running, JvmError> {
        let (now, length) = (Instant::now(), time + 2 * SECOND);
        if let Some(burst) = self.burst.filter(|burst| burst.ends > now + time + SECOND) {
            return Ok(burst);
        }
        let id = self.rotating(controls, |jfr| jfr.start_burst(length))?;
        Ok(Running { id, ends: now + length })
    }

    /// Makes the JVM finish its chunk. Before JDK 14, events cannot be read until their chunk has
    /// ended.
    pub fn force_flush(&mut self, controls: &mut Controls) -> Result<(), JvmError> {
        controls.tail.expect_own_safepoints(now_ns(), now_ns() + 2 * SECOND_NS);
        self.rotating(controls, JfrControl::rotate).map(drop)
    }

    /// Stops every recording of ours. The lease goes last, so that the last chunk is whole.
    pub fn stop(&mut self, controls: &mut Controls) -> Result<(), JvmError> {
        self.stop_strays(controls)?;
        let others =
            [self.burst.take().map(|burst| burst.id), self.replaced.take().map(|(id, _)| id)];
        for id in others.into_iter().flatten().chain([self.current.id]) {
            self.rotating(controls, |jfr| jfr.stop(id))?;
        }
        Ok(())
    }

    /// Stops the recordings of ours that we are not tracking: an earlier agent's, and any that was
    /// started by a command that timed out.
    fn stop_strays(&mut self, controls: &mut Controls) -> Result<(), JvmError> {
        if self.may_have_strays {
            let known = [
                Some(self.current.id),
                self.burst.map(|burst| burst.id),
                self.replaced.map(|(id, _)| id),
            ];
            for id in controls.jfr.running()? {
                if !known.contains(&Some(id)) {
                    self.rotating(controls, |jfr| jfr.stop(id))?;
                }
            }
            self.may_have_strays = false;
        }
        Ok(())
    }

    /// Runs a command that makes the JVM start a new chunk, and perhaps delete old ones. The tail
    /// opens the chunks before and after, so that it can still read any that are deleted.
    fn rotating<'jvm, T>(
        &mut self,
        Controls { jfr, tail }: &mut Controls<'_, 'jvm>,
        command: impl FnOnce(&mut JfrControl<'jvm>) -> Result<T, JvmError>,
    ) -> Result<T, JvmError> {
        tail.hold_chunks();
        let start_ns = now_ns();
        let result = command(jfr);
        tail.expect_own_safepoints(start_ns, now_ns());
        tail.hold_chunks();
        // A command that timed out may still be carried out.
        self.may_have_strays |= result.is_err();
        result
    }
}
