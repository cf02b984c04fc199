//! Notices when the wall clock steps: it is set, or the machine wakes from sleep.

use std::time::Instant;

use heapgauge_delivery::now_ns;

/// Smaller steps are ignored. The Flight Recorder keeps its own clock, which absorbs them.
const SMALLEST_STEP_NS: u64 = 1_000_000_000;

/// The wall clock and the steady clock at one moment.
pub(crate) struct Clocks {
    wall_ns: i64,
    steady: Instant,
}

/// A jump of the wall clock from `from_ns` to `to_ns`.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub from_ns: i64,
    pub to_ns: i64,
}

impl Clocks {
    pub fn now() -> Self {
        loop {
            // If this thread were descheduled between reading the two clocks, the delay would look
            // like a step. So it reads them again until the two reads are close together.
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
