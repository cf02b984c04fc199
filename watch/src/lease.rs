//! Keeps our recordings running for as long as we are, and no longer.
//!
//! The *lease* records everything, and is replaced before it runs out. While the event budget
//! allows only part-time sampling, the lease leaves out allocations, and short *bursts* add them.
//!
//! So most of the time there is one recording, which can be stopped without starting a chunk. That
//! is what lets a JVM survive a full disk, and on some JDKs shut down after its clock stepped back.

use std::time::{Duration, Instant};

use heapgauge_delivery::now_ns;
use heapgauge_jfr::Tail;

use crate::error::JvmError;
use crate::jfr_control::{JfrControl, LeaseSettings, RecordingId};

const SECOND: Duration = Duration::from_secs(1);
const SECOND_NS: i64 = 1_000_000_000;

/// A replaced lease is left running this long. Its chunks go with it, and an agent that is
/// restarted needs them until their events have been sent.
const OVERLAP: Duration = Duration::from_secs(8);

/// The JVM writes its leak suspects when a lease stops. They are also asked for this soon after the
/// first starts, and whenever no lease has stopped for this long.
const FIRST_SUSPECTS: Duration = Duration::from_secs(20);
const LATER_SUSPECTS: Duration = Duration::from_secs(70);

/// Our recordings in one JVM.
pub(crate) struct Lease {
    length: Duration,
    current: Running,
    settings: LeaseSettings,
    /// The lease before, and when to stop it.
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

/// The way to a JVM's recordings. Commands must tell the tail what they do.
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

    /// The JVM times a recording by its wall clock, so after a step nobody knows when this one ends.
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
        // The JVM records all that any recording asks for, so a cut takes effect only with the stop.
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

    /// A burst that lasts this long, and would end soon after even without us.
    fn burst_for(&mut self, controls: &mut Controls, time: Duration) -> Result<Running, JvmError> {
        let (now, length) = (Instant::now(), time + 2 * SECOND);
        if let Some(burst) = self.burst.filter(|burst| burst.ends > now + time + SECOND) {
            return Ok(burst);
        }
        let id = self.rotating(controls, |jfr| jfr.start_burst(length))?;
        Ok(Running { id, ends: now + length })
    }

    /// Makes a JVM that does not flush finish its chunk, so that it can be read.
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

    /// Stops the recordings of an earlier agent, and those that a command that timed out has left.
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

    /// Runs a command that makes the JVM start a new chunk, and may make it delete old ones.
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
