//! Lock waits, parks and pinned virtual threads.

use foldhash::HashMap;
use heapgauge_model::{Batcher, LockKind, LockWait};

use super::async_profiler::{self, ProfilerOptions};
use super::borrowers::{Borrowers, Turn};
use super::holders::{BlockingCall, Holders, MonitorWait};
use super::parks::{Awaited, awaited};
use super::sites::Sites;
use crate::chunk::Event;
use crate::error::Result;
use crate::events::Role;

#[derive(Debug, Default)]
pub(super) struct Waits {
    /// How many events there have been.
    pub events: u64,
    /// The waiting time lost so far by rounding counts to whole numbers, which the next count makes
    /// up for. It is negative if the counts were rounded up.
    rounded_off_ns: f64,
    /// When each wait ended. They are kept only if async-profiler had a limit on their rate.
    ends_ns: Vec<i64>,
    /// Whether the agent started the recording. Waits for the Flight Recorder's own locks are then
    /// caused by the agent, and are left out.
    is_ours: bool,
    /// What each stack of this window waits for, by its id.
    awaited: HashMap<u64, Awaited>,
    pub holders: Holders,
    borrowers: Borrowers,
}

impl Waits {
    pub fn new(is_ours: bool) -> Self {
        Self { is_ours, ..Self::default() }
    }

    pub fn record(
        &mut self,
        event: &mut Event,
        profiler: &ProfilerOptions,
        sites: &mut Sites,
        batcher: &mut Batcher,
    ) -> Result<()> {
        let (start_ns, duration_ns) = event.lasting()?;
        let end_ns = start_ns.saturating_add_unsigned(duration_ns);
        // The last field is a monitor's previous owner, or the address that a thread parked on.
        let [_, _, thread, stack_key, class, last] = event.values.numbers();
        let class = event.pools.class(class);
        let kind = match event.role {
            Role::BlockingCall => {
                self.holders.call(BlockingCall { thread, time_ns: start_ns..end_ns, stack_key });
                return Ok(());
            }
            _ if self.is_ours && class.as_str().starts_with("jdk.jfr.") => return Ok(()),
            Role::MonitorEnter => LockKind::Monitor,
            Role::Revocation => LockKind::Cancellation,
            Role::Pinned => LockKind::Pinned,
            Role::Park if is_lock(class.as_str()) => LockKind::Park,
            _ => LockKind::Idle,
        };
        self.events += 1;
        let stack = sites.stack(stack_key, event.pools);
        let awaited = match kind {
            LockKind::Idle => *self.awaited.entry(stack.id()).or_insert_with(|| awaited(&stack)),
            _ => Awaited::Other,
        };
        // `Object.wait` is nearly always idle. It is recorded only inside a pool, since older pools
        // make their borrowers wait that way.
        if event.role == Role::MonitorWait && awaited != Awaited::Pooled {
            return Ok(());
        }
        if profiler.lock_limit > 0 {
            self.ends_ns.push(end_ns);
        }
        let count = profiler.lock_interval_ns().map_or(1, |ns| self.stands_for(duration_ns, ns));
        let wait = LockWait {
            kind: if awaited == Awaited::Pooled { LockKind::Pool } else { kind },
            start_ns,
            duration_ns,
            class: sites.class_within_budget(class),
            stack,
            thread: sites.thread(thread, event.pools),
            owner: (last != 0 && event.role != Role::Park).then(|| sites.thread(last, event.pools)),
        };
        match awaited {
            _ if kind == LockKind::Monitor => {
                self.holders.wait(MonitorWait { wait, count, thread, owner: last }, batcher)
            }
            Awaited::Either(taker) => {
                let turn = Turn { thread, address: last, start_ns, end_ns };
                self.borrowers.wait(taker, turn, (count, wait), batcher);
            }
            Awaited::Task => {
                self.borrowers.idle_worker(thread, start_ns);
                batcher.locks(count, wait);
            }
            Awaited::Pooled | Awaited::Other => batcher.locks(count, wait),
        }
        Ok(())
    }

    /// Records the waits that could be judged only beside the others of their window.
    pub fn close(&mut self, batcher: &mut Batcher) {
        self.holders.close(batcher);
        self.borrowers.close(batcher);
        self.awaited = HashMap::default();
    }

    /// How many waits a sampled one stands for. async-profiler samples a wait that is shorter than
    /// the interval with a probability of its duration over the interval.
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
    pub fn were_dropped(&self, profiler: &ProfilerOptions) -> bool {
        async_profiler::reached_limit(self.ends_ns.iter().copied(), profiler.lock_limit)
    }
}

/// Whether a thread that parks on this class waits for a lock, rather than for work or a signal.
fn is_lock(class: &str) -> bool {
    class
        .strip_prefix("java.util.concurrent.locks.")
        .is_some_and(|name| !name.contains("Condition"))
}
