//! Notices when the wall clock steps: it is set, or the machine wakes from sleep.

use std::time::Instant;

use heapgauge_delivery::now_ns;

/// A smaller step is left to the Flight Recorder's own clock to absorb.
const SMALLEST_STEP_NS: u64 = 1_000_000_000;

/// The wall clock and the steady clock at one moment.
pub(crate) struct Clocks {
    wall_ns: i64,
    steady: Instant,
}

/// The wall clock went from one time to the other at once.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub from_ns: i64,
    pub to_ns: i64,
}

impl Clocks {
    pub fn now() -> Self {
        loop {
            // A thread that is held up between the two readings would see a step.
            let (steady, wall_ns) = (Instant::now(), now_ns());
            if steady.elapsed().as_millis() < 50 {
                return Self { wall_ns, steady };
            }
        }
    }

    /// The step since the last call, if there was one.
    pub fn step(&mut self) -> Option<Step> {
        let before = std::mem::replace(self, Self::now());
        let from_ns = before.wall_ns + (self.steady - before.steady).as_nanos() as i64;
        let step = Step { from_ns, to_ns: self.wall_ns };
        (from_ns.abs_diff(self.wall_ns) > SMALLEST_STEP_NS).then_some(step)
    }
}
