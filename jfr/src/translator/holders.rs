//! Works out which thread really held a monitor, and what it was doing.
//!
//! An event names the monitor's *previous* owner. When several threads queue behind a slow one,
//! that owner is usually just another waiter, which got the monitor first and kept it for a
//! microsecond.

use std::ops::Range;

use foldhash::HashMap;
use heapgauge_model::{Batcher, LockWait, Name, Stack, TimedEvent, TimedKind};

/// The most waits, and the most blocking calls, that are held back at a time.
const MOST_HELD: usize = 20_000;

#[derive(Debug, Default)]
pub(super) struct Holders {
    waits: Vec<MonitorWait>,
    calls: Vec<BlockingCall>,
}

/// Threads are given by their keys, since names can repeat.
#[derive(Debug)]
pub(super) struct MonitorWait {
    pub wait: LockWait,
    pub count: u64,
    pub thread: u64,
    pub owner: u64,
}

/// A sleep, or a read or write that took long.
#[derive(Debug)]
pub(super) struct BlockingCall {
    pub thread: u64,
    pub time_ns: Range<i64>,
    pub stack_key: u64,
}

impl MonitorWait {
    fn end_ns(&self) -> i64 {
        self.wait.start_ns.saturating_add_unsigned(self.wait.duration_ns)
    }
}

impl Holders {
    pub fn wait(&mut self, wait: MonitorWait, batcher: &mut Batcher) {
        self.waits.push(wait);
        if self.waits.len() >= MOST_HELD {
            self.close(batcher);
        }
    }

    pub fn call(&mut self, call: BlockingCall) {
        if self.calls.len() < 10 * MOST_HELD {
            self.calls.push(call);
        }
    }

    /// Gives each wait the owner that held the monitor for most of it.
    fn find_owners(&mut self) {
        self.waits.sort_by_key(MonitorWait::end_ns);
        // For each thread and class of monitor: when it last got one, and from whom.
        let mut last_got = HashMap::<(u64, u64), (i64, u64, Option<Name>)>::default();
        for each in &mut self.waits {
            let (class, middle_ns) =
                (each.wait.class.id(), each.wait.start_ns.midpoint(each.end_ns()));
            let before =
                last_got.get(&(each.owner, class)).filter(|(got_ns, ..)| *got_ns > middle_ns);
            if let Some((_, owner, name)) = before.filter(|(_, owner, _)| *owner != each.thread) {
                (each.owner, each.wait.owner) = (*owner, name.clone());
            }
            last_got
                .insert((each.thread, class), (each.end_ns(), each.owner, each.wait.owner.clone()));
        }
    }

    /// For each wait, records a `Hold` event with the holder's stack, if the holder was in a
    /// blocking call at the middle of the wait.
    pub fn sight(&mut self, mut stack_of: impl FnMut(u64) -> Stack, batcher: &mut Batcher) {
        self.find_owners();
        self.calls.sort_by_key(|call| (call.thread, call.time_ns.start));
        for each in &self.waits {
            let middle_ns = each.wait.start_ns.midpoint(each.end_ns());
            let after = self.calls.partition_point(|call| {
                (call.thread, call.time_ns.start) <= (each.owner, middle_ns)
            });
            let is_then = |call: &&BlockingCall| {
                call.thread == each.owner && call.time_ns.contains(&middle_ns)
            };
            let Some(call) = self.calls[..after].last().filter(is_then) else { continue };
            batcher.timed(TimedEvent {
                thread: each.wait.owner.clone(),
                stack: Some(stack_of(call.stack_key)),
                ..TimedEvent::new(TimedKind::Hold, each.wait.class.clone(), middle_ns, 0)
            });
        }
        self.calls = Vec::new();
    }

    /// Records the waits that were held back.
    pub fn close(&mut self, batcher: &mut Batcher) {
        self.find_owners();
        std::mem::take(&mut self.waits)
            .into_iter()
            .for_each(|each| batcher.locks(each.count, each.wait));
    }
}

#[cfg(test)]
mod tests {
    use heapgauge_model::{Frame, LockKind};

    use super::*;

    #[test]
    fn victims_who_pass_a_monitor_on_are_not_its_holders() {
        let (mut holders, mut batcher) = (Holders::default(), Batcher::default());
        // Thread 1 sleeps with the monitor until 80. Then 2 and 3 pass it on at once, and 4 keeps
        // it until 200.
        for (thread, owner, start_ns, end_ns) in
            [(3, 2, 5, 81), (2, 1, 0, 80), (4, 3, 9, 82), (5, 4, 70, 200)]
        {
            let name = |thread: u64| Name::from(thread.to_string());
            let wait = LockWait {
                kind: LockKind::Monitor,
                start_ns,
                duration_ns: (end_ns - start_ns) as u64,
                class: "Rates".into(),
                stack: Stack::default(),
                thread: name(thread),
                owner: Some(name(owner)),
            };
            holders.wait(MonitorWait { wait, count: 1, thread, owner }, &mut batcher);
        }
        holders.call(BlockingCall { thread: 1, time_ns: 0..79, stack_key: 7 });
        holders.sight(
            |key| Stack::new(vec![Frame { function: "nap".into(), line: key as u32 }], false),
            &mut batcher,
        );
        holders.close(&mut batcher);
        let (holds, waits): (Vec<_>, Vec<_>) =
            batcher.take_uncut().timed.into_iter().partition(|event| event.kind == TimedKind::Hold);
        let owners: Vec<_> =
            waits.iter().map(|wait| wait.owner.as_ref().unwrap().as_str()).collect();
        assert_eq!(owners, ["1", "1", "1", "4"]);
        assert_eq!((holds.len(), holds[0].sum().count), (1, 3));
        assert_eq!(holds[0].stack.as_ref().unwrap().frames()[0].line, 7);
    }
}
