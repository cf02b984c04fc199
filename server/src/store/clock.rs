//! The time that retention goes by. A wall clock can jump, and deleting cannot be undone.
//!
//! The *trusted* time follows the wall clock while the two agree. After a jump it goes on at the
//! pace of the monotonic clock, and takes the wall clock's new time only once that has held for an
//! hour. A machine that slept or a server that was down looks the same as a jump, so either delays
//! retention by an hour and no more.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::database::{Database, ReaderPool};
use super::transaction::values;
use super::{Result, now_ns};

const MINUTE_NS: i64 = 60_000_000_000;

/// A jump of the wall clock that is smaller than this is followed at once.
const TOLERANCE_NS: i64 = 5 * MINUTE_NS;

/// For how long the wall clock must keep its new time after a larger jump, with a server running,
/// before retention goes by it.
const PROBATION_NS: i64 = 60 * MINUTE_NS;

/// Sweeps read the clock more often than this. A longer gap between two readings means that the
/// machine was frozen, or that its monotonic clock jumped too, so the gap does not count as time
/// that has passed.
const LONGEST_GAP_NS: i64 = 15 * MINUTE_NS;

/// If no server has run for less than this, the gap is logged as information and not as a warning.
const USUAL_STOP_NS: i64 = 24 * 60 * MINUTE_NS;

const SAVE_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Clock(Mutex<State>);

/// The trusted time and the wall clock's time, earlier first. They differ only after a jump.
///
/// Data is stamped with the later time and expires by the earlier, so nothing is deleted too soon,
/// whichever of the two is right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Now {
    pub earliest_ns: i64,
    pub latest_ns: i64,
}

struct State {
    trusted: TrustedTime,
    read_at: Instant,
    saved_at: Option<Instant>,
}

#[derive(Clone, Copy, Debug, Default)]
struct TrustedTime {
    trusted_ns: i64,
    /// For how long the wall clock has been far from the trusted time.
    doubted_ns: i64,
    /// How far the wall clock was ahead of the trusted time at the last reading. `None` before the
    /// first reading.
    step_ns: Option<i64>,
}

impl Clock {
    /// Carries on from the time at which a server last ran on this database.
    pub(super) async fn load(database: &Database) -> Result<Self> {
        let select = "SELECT trusted_ns, doubted_ns FROM clock";
        let mut snapshot = database.begin_read(ReaderPool::Quick).await?;
        let (stored_ns, doubted_ns) = snapshot.fetch_one(select, &[]).await?;
        drop(snapshot);
        let trusted_ns = if stored_ns == 0 { now_ns() } else { stored_ns };
        let trusted = TrustedTime { trusted_ns, doubted_ns, step_ns: None };
        let clock = Self(Mutex::new(State { trusted, read_at: Instant::now(), saved_at: None }));
        if stored_ns == 0 {
            clock.save(database).await?;
        }
        Ok(clock)
    }

    pub(super) fn now(&self) -> Now {
        let mut state = self.state();
        let last_read = std::mem::replace(&mut state.read_at, Instant::now());
        let elapsed_ns = (state.read_at - last_read).as_nanos().try_into().unwrap_or(i64::MAX);
        state.trusted.advance(now_ns(), elapsed_ns)
    }

    /// Stores the trusted time for the next server that starts. Does nothing if it was stored
    /// within [`SAVE_INTERVAL`].
    pub(super) async fn save(&self, database: &Database) -> Result<()> {
        let State { trusted, saved_at, .. } = *self.state();
        if saved_at.is_some_and(|saved_at| saved_at.elapsed() < SAVE_INTERVAL) {
            return Ok(());
        }
        let update = "UPDATE clock SET trusted_ns = $1, doubted_ns = $2 WHERE id = 1";
        let mut tx = database.begin_write().await?;
        tx.execute(update, &values![trusted.trusted_ns, trusted.doubted_ns]).await?;
        tx.commit().await?;
        self.state().saved_at = Some(Instant::now());
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl TrustedTime {
    fn advance(&mut self, wall_ns: i64, elapsed_ns: i64) -> Now {
        let elapsed_ns = if elapsed_ns > LONGEST_GAP_NS { 0 } else { elapsed_ns };
        self.trusted_ns = self.trusted_ns.saturating_add(elapsed_ns);
        let step_ns = wall_ns.saturating_sub(self.trusted_ns);
        let is_near = |other_ns: i64| step_ns.abs_diff(other_ns) <= TOLERANCE_NS.unsigned_abs();
        match self.step_ns.replace(step_ns) {
            last_step_ns if is_near(0) => {
                if last_step_ns.is_some_and(|ns| ns != 0) {
                    tracing::info!("the clock is back at the expected time");
                }
                self.believe(wall_ns);
            }
            Some(last_step_ns) if is_near(last_step_ns) => self.doubted_ns += elapsed_ns,
            Some(_) => {
                self.doubted_ns = 0;
                tracing::warn!("the clock jumped, or the machine slept: {}", describe(step_ns));
            }
            None if (0..USUAL_STOP_NS).contains(&step_ns) => {
                tracing::info!("no server has run for a while: {}", describe(step_ns));
            }
            None => tracing::warn!(
                "the clock is wrong, or no server has run for long: {}",
                describe(step_ns)
            ),
        }
        if self.doubted_ns >= PROBATION_NS {
            tracing::info!("the new time has held for an hour, so retention now goes by it");
            self.believe(wall_ns);
        }
        Now { earliest_ns: wall_ns.min(self.trusted_ns), latest_ns: wall_ns.max(self.trusted_ns) }
    }

    fn believe(&mut self, wall_ns: i64) {
        *self = Self { trusted_ns: wall_ns, doubted_ns: 0, step_ns: Some(0) };
    }
}

fn describe(step_ns: i64) -> String {
    let hours = step_ns.unsigned_abs() as f64 / 3600e9;
    let side = if step_ns > 0 { "later" } else { "earlier" };
    format!(
        "it is {hours:.1} hours {side} than expected; nothing expires because of that until the \
         new time has held for an hour"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY_NS: i64 = 1440 * MINUTE_NS;

    /// Reads the clock once a minute, with the wall clock off by each of `errors` in turn. Returns
    /// how far the earliest and the latest time of the last reading are from the true time.
    fn errors_after(errors: impl IntoIterator<Item = i64>) -> [i64; 2] {
        let mut trusted = TrustedTime { trusted_ns: 100 * DAY_NS, ..TrustedTime::default() };
        let read = |(error_ns, minute)| {
            let true_ns = 100 * DAY_NS + minute * MINUTE_NS;
            let now = trusted.advance(true_ns + error_ns, MINUTE_NS);
            [now.earliest_ns - true_ns, now.latest_ns - true_ns]
        };
        errors.into_iter().zip(1..).map(read).last().unwrap()
    }

    #[test]
    fn a_jump_is_believed_only_once_it_has_held_for_an_hour() {
        for jump_ns in [15 * DAY_NS, -15 * DAY_NS] {
            let jumped = |minutes| [0].into_iter().chain(vec![jump_ns; minutes]);
            let doubted = [jump_ns.min(0), jump_ns.max(0)];
            assert_eq!(errors_after(jumped(60)), doubted);
            assert_eq!(errors_after(jumped(61)), [jump_ns; 2]);
            assert_eq!(errors_after(jumped(50).chain([0])), [0; 2]);
            assert_eq!(errors_after(jumped(50).chain(jumped(50))), doubted);
        }
    }

    #[test]
    fn a_second_jump_starts_the_hour_again() {
        let errors = [DAY_NS, 15 * DAY_NS].into_iter().flat_map(|jump_ns| [jump_ns; 50]);
        assert_eq!(errors_after(errors), [0, 15 * DAY_NS]);
    }

    #[test]
    fn a_small_step_is_followed() {
        assert_eq!(errors_after([0, MINUTE_NS]), [MINUTE_NS; 2]);
    }

    #[test]
    fn a_monotonic_clock_that_jumps_too_proves_nothing() {
        let mut trusted = TrustedTime { trusted_ns: DAY_NS, doubted_ns: 0, step_ns: Some(0) };
        assert_eq!(trusted.advance(16 * DAY_NS, 15 * DAY_NS).earliest_ns, DAY_NS);
    }
}
