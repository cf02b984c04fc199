//! Lock waits, parks and pinned virtual threads.

use heapgauge_model::{Batcher, LockKind, LockWait};

use super::async_profiler::{self, Options};
use super::sites::Sites;
use crate::chunk::Event;
use crate::error::Result;
use crate::events::Kind;

#[derive(Debug, Default)]
pub(super) struct Waits {
    /// How many events there have been.
    pub events: u64,
    /// The waiting that whole counts have left over so far; negative if they gave too much.
    rounded_off_ns: f64,
    /// When each wait ended. They are kept only if async-profiler had a limit on their rate.
    ends_ns: Vec<i64>,
}

impl Waits {
    pub fn record(
        &mut self,
        event: &mut Event,
        profiler: &Options,
        sites: &mut Sites,
        batcher: &mut Batcher,
    ) -> Result<()> {
        let (start_ns, duration_ns) = event.lasting()?;
        let [_, _, thread, stack, class, owner] = event.values.numbers();
        let class = event.pools.class(class);
        let kind = match event.kind {
            Kind::MonitorEnter => LockKind::Monitor,
            Kind::Revocation => LockKind::Cancellation,
            Kind::Pinned => LockKind::Pinned,
            _ if is_lock(class.as_str()) => LockKind::Park,
            _ => LockKind::Idle,
        };
        self.events += 1;
        if profiler.lock_limit > 0 {
            self.ends_ns.push(start_ns.saturating_add_unsigned(duration_ns));
        }
        let count = profiler.lock_interval_ns().map_or(1, |ns| self.stands_for(duration_ns, ns));
        let wait = LockWait {
            kind,
            start_ns,
            duration_ns,
            class: sites.class_within_budget(class),
            stack: sites.stack(stack, event.pools),
            thread: sites.thread(thread, event.pools),
            owner: (owner != 0).then(|| sites.thread(owner, event.pools)),
        };
        batcher.locks(count, wait);
        Ok(())
    }

    /// A wait that is shorter than the interval was sampled with a probability of its share of it.
    fn stands_for(&mut self, duration_ns: u64, interval_ns: u64) -> u64 {
        if duration_ns == 0 || duration_ns >= interval_ns {
            return 1;
        }
        let owed_ns = interval_ns as f64 + self.rounded_off_ns;
        let count = (owed_ns / duration_ns as f64).round().clamp(1.0, u32::MAX.into());
        self.rounded_off_ns = (owed_ns - count * duration_ns as f64).min(interval_ns as f64);
        count as u64
    }

    /// Whether async-profiler dropped waits, to keep within its limit.
    pub fn were_dropped(&self, profiler: &Options) -> bool {
        async_profiler::reached_limit(self.ends_ns.iter().copied(), profiler.lock_limit)
    }
}

/// Whether a thread that parks on this class waits for a lock, rather than for work or a signal.
fn is_lock(class: &str) -> bool {
    class
        .strip_prefix("java.util.concurrent.locks.")
        .is_some_and(|name| !name.contains("Condition"))
}
