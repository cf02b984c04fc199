//! One thread of a scenario: runs its function over and over, on schedule.

use std::time::{Duration, Instant};

use super::image::Image;
use super::interpreter::Interpreter;
use crate::Mutator;

/// A thread that is ahead of its schedule sleeps at least this long, and then catches up.
const SHORTEST_SLEEP: Duration = Duration::from_millis(1);

/// A thread that falls further behind than this gives up the runs that it missed.
const LONGEST_BACKLOG: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) struct Worker {
    pub function: usize,
    pub pace: Pace,
    pub seed: u64,
    pub times_sites: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Pace {
    /// So many runs a second, until the simulation stops.
    Rate(f64),
    /// So many runs, as fast as it can.
    Runs(u64),
}

pub(super) struct Report {
    pub runs: u64,
    pub site_times: Vec<(u64, Duration)>,
}

impl Worker {
    pub fn run<'s>(self, image: &'s Image, mutator: &mut Mutator<'s>) -> Report {
        let mut interpreter = Interpreter::new(image, mutator, self.seed);
        interpreter.site_times =
            self.times_sites.then(|| vec![Default::default(); image.sites.len()]);
        let (mut runs, mut due) = (0, Instant::now());
        while !image.stop.is_raised() {
            let now = Instant::now();
            if interpreter.holdings.next_expiry().is_some_and(|expiry| expiry <= now) {
                mutator.blocking(|| interpreter.holdings.expire(now));
            }
            match self.pace {
                Pace::Runs(wanted) if runs == wanted => break,
                Pace::Runs(_) => {}
                Pace::Rate(_) if due > now => {
                    let wake =
                        interpreter.holdings.next_expiry().map_or(due, |expiry| expiry.min(due));
                    mutator.blocking(|| image.stop.sleep(SHORTEST_SLEEP.max(wake - now)));
                    continue;
                }
                Pace::Rate(rate) => {
                    due = if now - due > LONGEST_BACKLOG { now } else { due }
                        + Duration::from_secs_f64(1.0 / rate);
                }
            }
            // As in a service, a request that finds the heap full fails and the next is tried. The
            // runtime has counted it.
            let _ = interpreter.run(mutator, self.function);
            // A run that the stop cut short is not counted. `compare` repeats the counted runs, and
            // would hang on one that never ends.
            runs += u64::from(!image.stop.is_raised());
        }
        Report { runs, site_times: interpreter.site_times.unwrap_or_default() }
    }
}
