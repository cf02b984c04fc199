//! Tells whether an agent's clock is wrong.

/// A smaller difference could be mere network delay, so it counts as none. Larger ones are rounded
/// to a multiple of this.
const TOLERANCE_S: i64 = 10;

/// How far an agent's clock is ahead of ours, by the latest comparison on its stream.
#[derive(Default)]
pub(super) struct AgentClock {
    ahead_s: i64,
}

impl AgentClock {
    pub(super) fn compare(&mut self, sent_ns: i64, arrived_ns: i64) {
        let [sent_s, arrived_s] = [sent_ns, arrived_ns].map(|ns| ns / 1_000_000_000);
        self.ahead_s = if sent_ns == 0 { 0 } else { sent_s - arrived_s };
    }

    /// How far the agent's clock is ahead of ours, or 0 if the two are close.
    pub(super) fn skew_s(&self) -> i64 {
        let steps = (self.ahead_s as f64 / TOLERANCE_S as f64).round() as i64;
        if self.ahead_s.abs() < TOLERANCE_S { 0 } else { steps * TOLERANCE_S }
    }
}
