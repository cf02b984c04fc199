//! Tells whether an agent's clock is wrong.

/// Anything less could be the network. Skew is also stored in multiples of this.
const TOLERANCE_S: i64 = 10;

/// What one stream has shown of its agent's clock.
#[derive(Default)]
pub(super) struct AgentClock {
    ahead_s: i64,
}

impl AgentClock {
    pub(super) fn compare(&mut self, sent_ns: i64, arrived_ns: i64) {
        let [sent_s, arrived_s] = [sent_ns, arrived_ns].map(|ns| ns / 1_000_000_000);
        self.ahead_s = if sent_ns == 0 { 0 } else { sent_s - arrived_s };
    }

    /// How far it is ahead of ours, or 0 if it is close.
    pub(super) fn skew_s(&self) -> i64 {
        let steps = (self.ahead_s as f64 / TOLERANCE_S as f64).round() as i64;
        if self.ahead_s.abs() < TOLERANCE_S { 0 } else { steps * TOLERANCE_S }
    }
}
