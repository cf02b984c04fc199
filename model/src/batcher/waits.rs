//! Keeps the lock waits of a slice within a budget. Past it detail goes, and totals stay exact.
//!
//! First single waits give way to sums of like ones. If those are too many as well, new sums no
//! longer tell threads apart.

use foldhash::HashMap;

use crate::{LockKind, LockSum, LockWait, Name, limits, slice_start};

/// The thread of a sum that covers several.
const SEVERAL_THREADS: &str = "(several threads)";

/// The waits in a sum are this close in length, so percentiles are off by no more.
const LENGTH_RATIO: f64 = 1.02;

/// How many records of one slice keep each level of detail.
struct Budget {
    single_waits: usize,
    sums_by_thread: usize,
}

const CONTENTION: Budget = Budget { single_waits: 2_000, sums_by_thread: 2_000 };

/// A pool's idle workers can park thousands of times a second, and no one looks for a single park.
const IDLE: Budget = Budget { single_waits: 0, sums_by_thread: 200 };

#[derive(Debug, Default)]
pub(super) struct Waits {
    /// A wait that is kept singly is a sum of one.
    sums: Vec<LockSum>,
    /// The sums that take more waits.
    open: HashMap<Likeness, usize>,
    /// The number of records for each slice, with idle waits counted apart from the rest.
    used: HashMap<(i64, bool), usize>,
}

/// What the waits of one sum have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Likeness {
    slice_ns: i64,
    kind: LockKind,
    class: u64,
    stack: u64,
    length_step: u32,
    /// The thread and the owner, unless the sum covers several.
    threads: Option<(u64, Option<u64>)>,
}

impl Waits {
    pub fn add(&mut self, count: u64, wait: LockWait) {
        let total_ns = wait.duration_ns.saturating_mul(count).min(limits::DURATION_NS);
        let sum = LockSum { longest: wait, count, total_ns };
        let mut likeness = Likeness::of(&sum.longest);
        let idle = likeness.kind == LockKind::Idle;
        let budget = if idle { IDLE } else { CONTENTION };
        let used = self.used.entry((likeness.slice_ns, idle)).or_default();
        if *used >= budget.single_waits {
            let full = *used >= budget.single_waits + budget.sums_by_thread;
            if full && !self.open.contains_key(&likeness) {
                likeness.threads = None;
            }
            if let Some(like) = self.open.get(&likeness).map(|&index| &mut self.sums[index])
                && like.total_ns + total_ns <= limits::DURATION_NS
            {
                return merge(like, sum, likeness.threads.is_some());
            }
            self.open.insert(likeness, self.sums.len());
        }
        *used += 1;
        self.sums.push(sum);
    }

    /// The waits that stand alone, and the sums.
    pub fn finish(self) -> (Vec<LockWait>, Vec<LockSum>) {
        let (alone, sums): (Vec<_>, _) = self.sums.into_iter().partition(|sum| sum.count == 1);
        (alone.into_iter().map(|sum| sum.longest).collect(), sums)
    }
}

impl Likeness {
    fn of(wait: &LockWait) -> Self {
        Self {
            slice_ns: slice_start(wait.start_ns),
            kind: wait.kind,
            class: wait.class.id(),
            stack: wait.stack.id(),
            length_step: (wait.duration_ns as f64 + 1.0).log(LENGTH_RATIO) as u32,
            threads: Some((wait.thread.id(), wait.owner.as_ref().map(Name::id))),
        }
    }
}

fn merge(sum: &mut LockSum, more: LockSum, same_threads: bool) {
    sum.count += more.count;
    sum.total_ns += more.total_ns;
    let (longest, other) = (&mut sum.longest, more.longest);
    if other.duration_ns > longest.duration_ns {
        (longest.start_ns, longest.duration_ns) = (other.start_ns, other.duration_ns);
    }
    if !same_threads {
        if longest.thread != other.thread && longest.thread.as_str() != SEVERAL_THREADS {
            longest.thread = SEVERAL_THREADS.into();
        }
        longest.owner.take_if(|owner| Some(&*owner) != other.owner.as_ref());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{SLICE_NS, Stack};

    /// `count` waits by 500 threads over two slices, each between 1 and 3 ms long.
    fn waits(kind: LockKind, count: u64) -> impl Iterator<Item = LockWait> {
        let threads: Vec<Name> = (0..500).map(|n| format!("worker-{n}").into()).collect();
        let (class, stack) = (Name::new("Lock"), Stack::default());
        (0..count).map(move |n| LockWait {
            kind,
            start_ns: (n % 2) as i64 * SLICE_NS + n as i64,
            duration_ns: 1_000_000 + n * 7_919 % 2_000_000,
            class: class.clone(),
            stack: stack.clone(),
            thread: threads[n as usize / 2 % 500].clone(),
            owner: None,
        })
    }

    fn record(waits: impl Iterator<Item = LockWait>) -> (Vec<LockWait>, Vec<LockSum>) {
        let mut recorded = Waits::default();
        waits.for_each(|wait| recorded.add(1, wait));
        recorded.finish()
    }

    #[test]
    fn contention_within_the_budget_is_kept_as_it_came() {
        let (alone, sums) = record(waits(LockKind::Monitor, 4_000));
        assert_eq!(alone, waits(LockKind::Monitor, 4_000).collect::<Vec<_>>());
        assert_eq!(sums, []);
    }

    #[test]
    fn a_flood_keeps_its_count_total_and_longest_in_few_records() {
        for (kind, most_records) in [(LockKind::Idle, 520), (LockKind::Park, 8_120)] {
            let (alone, sums) = record(waits(kind, 100_000));
            assert!(alone.len() + sums.len() <= most_records, "{kind:?}");

            let lengths = || waits(kind, 100_000).map(|wait| wait.duration_ns);
            let kept = || alone.iter().map(|wait| wait.duration_ns);
            let summed = |field: fn(&LockSum) -> u64| sums.iter().map(field);
            assert_eq!(alone.len() as u64 + summed(|sum| sum.count).sum::<u64>(), 100_000);
            assert_eq!(kept().chain(summed(|sum| sum.total_ns)).sum::<u64>(), lengths().sum());
            assert_eq!(kept().chain(summed(|sum| sum.longest.duration_ns)).max(), lengths().max());
            for sum in &sums {
                let mean_ns = sum.total_ns as f64 / sum.count as f64;
                assert!(sum.longest.duration_ns as f64 / mean_ns < LENGTH_RATIO);
            }
        }
    }

    #[test]
    fn a_sum_never_gives_one_thread_the_waits_of_another() {
        let (_, sums) = record(waits(LockKind::Idle, 100_000));
        let (several, named): (Vec<_>, Vec<_>) =
            sums.iter().partition(|sum| sum.longest.thread.as_str() == SEVERAL_THREADS);
        assert!(!several.is_empty() && !named.is_empty());
        let all: Vec<_> = waits(LockKind::Idle, 100_000).map(|wait| Likeness::of(&wait)).collect();
        for sum in named {
            let likeness = Likeness::of(&sum.longest);
            assert_eq!(all.iter().filter(|other| **other == likeness).count() as u64, sum.count);
        }
    }
}
