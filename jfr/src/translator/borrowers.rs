//! Tells threads that borrow from a pool from threads that wait for work, where both run the same
//! `take` or `acquire`. Their timing differs:
//!
//! - A borrower wakes because another has given something back, so one of them is always at work.
//!   Consumers are often all waiting at once.
//! - A borrower that has given back soon waits again, or goes back to its executor. A consumer's
//!   next wait has nothing to do with when the others wake.
//!
//! Where the timing does not show a pool, the waits count as idle. A *place* is the line of code
//! that calls `take` or `acquire`, and each place is judged separately.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use heapgauge_model::{Batcher, LockKind, LockWait};

use super::parks::Taker;

/// The most waits that are held back and idle workers that are remembered, and the most places.
const MOST_HELD: usize = 20_000;
const MOST_PLACES: usize = 200;

/// How many of a place's latest waits are kept for the next verdict, and the fewest wakes that a
/// verdict of "pool" may rest on.
const REMEMBERED_WAITS: usize = 256;
const FEWEST_WAKES: usize = 5;

#[derive(Debug, Default)]
pub(super) struct Borrowers {
    held: Vec<(Taker, u64, LockWait)>,
    places: HashMap<(u64, u32), Vec<Turn>>,
    /// When each of an executor's threads last began to wait for a task.
    idle_since_ns: HashMap<u64, i64>,
}

/// One wait at a place.
#[derive(Clone, Copy, Debug)]
pub(super) struct Turn {
    pub thread: u64,
    /// The address of the object that the thread parked on.
    pub address: u64,
    pub start_ns: i64,
    pub end_ns: i64,
}

impl Borrowers {
    pub fn idle_worker(&mut self, thread: u64, start_ns: i64) {
        if self.idle_since_ns.len() >= MOST_HELD {
            self.idle_since_ns.clear();
        }
        self.idle_since_ns.insert(thread, start_ns);
    }

    pub fn wait(
        &mut self,
        taker: Taker,
        turn: Turn,
        (count, wait): (u64, LockWait),
        batcher: &mut Batcher,
    ) {
        if self.places.len() >= MOST_PLACES && !self.places.contains_key(&taker.place) {
            self.close(batcher);
            self.places.clear();
        }
        self.places.entry(taker.place).or_default().push(turn);
        self.held.push((taker, count, wait));
        if self.held.len() >= MOST_HELD {
            self.close(batcher);
        }
    }

    /// Records the waits that were held back.
    pub fn close(&mut self, batcher: &mut Batcher) {
        let mut verdicts = HashMap::<(u64, u32), bool>::default();
        for (taker, count, wait) in std::mem::take(&mut self.held) {
            let is_pool = *verdicts.entry(taker.place).or_insert_with(|| self.is_pool(taker));
            let kind = if is_pool { LockKind::Pool } else { LockKind::Idle };
            batcher.locks(count, LockWait { kind, ..wait });
        }
    }

    fn is_pool(&mut self, taker: Taker) -> bool {
        let Some(turns) = self.places.get_mut(&taker.place) else { return false };
        turns.sort_by_key(|turn| turn.end_ns);
        let verdict = {
            let returns = |turn: &&Turn| self.idle_since_ns.get(&turn.thread) >= Some(&turn.end_ns);
            let are_tasks = 4 * turns.iter().filter(returns).count() >= turns.len();
            share_an_object(turns)
                && one_is_always_at_work(turns)
                && (taker.is_likely_borrower
                    || are_tasks
                    || !taker.is_named_as_consumer && take_turns(turns))
        };
        turns.drain(..turns.len().saturating_sub(REMEMBERED_WAITS));
        turns.shrink_to_fit();
        verdict
    }
}

/// Whether different threads wait on the same object, as they do at a pool. A call that waits for
/// its own reply has a queue to itself.
fn share_an_object(turns: &[Turn]) -> bool {
    let shared =
        turns.array_windows().filter(|[a, b]| a.address == b.address && a.thread != b.thread);
    3 * shared.count() >= turns.len()
}

/// Whether, at nearly every wake, another thread is between two of its own waits.
fn one_is_always_at_work(turns: &[Turn]) -> bool {
    let mut woke_ns = HashMap::<u64, i64>::default();
    let between = |turn: &Turn| Some(woke_ns.insert(turn.thread, turn.end_ns)?..turn.start_ns);
    let mut at_work: Vec<_> = turns.iter().filter_map(between).collect();
    at_work.sort_by_key(|time| time.start);
    // Only wakes within the span of these times are judged. Outside it, a thread could have been at
    // work between waits that we did not see.
    let (Some(first), Some(last_ns)) = (at_work.first(), at_work.iter().map(|time| time.end).max())
    else {
        return false;
    };
    let wakes = turns.iter().map(|turn| turn.end_ns).filter(|&ns| first.start < ns && ns < last_ns);
    let (mut pending, mut busy_until_ns) = (VecDeque::from(at_work.clone()), i64::MIN);
    let explained = wakes.clone().filter(|&wake_ns| {
        while let Some(time) = pending.pop_front_if(|time| time.start < wake_ns) {
            busy_until_ns = busy_until_ns.max(time.end);
        }
        // The thread that gave back can be waiting again before the one that it woke has run.
        wake_ns <= busy_until_ns.saturating_add(prompt_ns(turns))
    });
    let (explained, wakes) = (explained.count(), wakes.count());
    wakes >= FEWEST_WAKES && 10 * explained >= 9 * wakes
}

/// Whether most wakes come together with another thread's next wait. By chance a quarter would.
fn take_turns(turns: &[Turn]) -> bool {
    let mut starts: Vec<_> = turns.iter().map(|turn| (turn.start_ns, turn.thread)).collect();
    starts.sort_unstable();
    let (prompt_ns, last_ns) = (prompt_ns(turns), starts.last().map_or(0, |(ns, _)| *ns));
    let wakes = turns.iter().filter(|turn| turn.end_ns <= last_ns);
    let is_handed_over = |turn: &&Turn| {
        let from = starts.partition_point(|(ns, _)| *ns < turn.end_ns - prompt_ns);
        let mut near = starts[from..].iter().take_while(|(ns, _)| *ns <= turn.end_ns + prompt_ns);
        near.any(|(_, thread)| *thread != turn.thread)
    };
    let threads: HashSet<_> = turns.iter().map(|turn| turn.thread).collect();
    threads.len() > 1 && 10 * wakes.clone().filter(is_handed_over).count() >= 6 * wakes.count()
}

/// How close two moments must be to count as one handover: an eighth of the mean time from one wake
/// to the next.
fn prompt_ns(turns: &[Turn]) -> i64 {
    let ends = turns.first().zip(turns.last());
    ends.map_or(0, |(first, last)| (last.end_ns - first.end_ns) / turns.len() as i64 / 8)
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BinaryHeap;

    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const MS: i64 = 1_000_000;

    /// Simulates threads that each wait for a resource and then work for about 50 ms. `next_free`
    /// is given the time of the last release, and says when the next resource is available.
    fn simulate(
        seed: u64,
        threads: u64,
        mut next_free: impl FnMut(&mut SmallRng, Option<i64>) -> i64,
    ) -> Vec<Turn> {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut ready: BinaryHeap<_> = (0..threads).map(|thread| Reverse((0, thread))).collect();
        let (mut turns, mut released_ns) = (Vec::new(), None);
        for _ in 0..200 {
            let Reverse((start_ns, thread)) = ready.pop().unwrap();
            let end_ns = next_free(&mut random, released_ns).max(start_ns) + MS / 10;
            released_ns = Some(end_ns + random.random_range(20..80) * MS);
            ready.push(Reverse((released_ns.unwrap() + MS / 2, thread)));
            turns.extend((end_ns - start_ns > MS).then_some(Turn {
                thread,
                address: 1,
                start_ns,
                end_ns,
            }));
        }
        turns
    }

    fn is_pool(turns: Vec<Turn>, is_likely_borrower: bool) -> bool {
        let taker = Taker { place: (1, 1), is_likely_borrower, is_named_as_consumer: false };
        Borrowers { places: HashMap::from_iter([(taker.place, turns)]), ..Borrowers::default() }
            .is_pool(taker)
    }

    #[test]
    fn threads_that_wait_for_each_others_resources_are_borrowers() {
        for (seed, (threads, size)) in (0..).zip([(2, 1), (3, 2), (8, 2), (50, 10)].repeat(10)) {
            let mut free: BinaryHeap<_> = vec![Reverse(0); size].into();
            let turns = simulate(seed, threads, |_, released_ns| {
                free.extend(released_ns.map(Reverse));
                free.pop().unwrap().0
            });
            let own_queues =
                turns.iter().map(|&turn| Turn { address: turn.thread, ..turn }).collect();
            assert!(
                is_pool(turns, false) && !is_pool(own_queues, true),
                "{threads} threads, seed {seed}"
            );
        }
    }

    #[test]
    fn consumers_are_no_borrowers_however_busy_they_are() {
        for (seed, (threads, gap_ms)) in
            (0..).zip([(1, 200), (4, 1000), (4, 100), (8, 20), (50, 5)].repeat(10))
        {
            let mut arrival_ns = 0;
            let turns = simulate(seed, threads, |random, _| {
                arrival_ns += random.random_range(0..2 * gap_ms * MS);
                arrival_ns
            });
            assert!(!is_pool(turns, gap_ms >= 100), "{threads} threads, seed {seed}");
        }
    }
}
