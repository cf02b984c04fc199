//! Keeps the lock waits of a slice within a budget of records. Past the budget details are lost,
//! but counts and total times stay exact.
//!
//! The first waits are kept singly. Later ones are summed with similar waits of the same thread. If
//! there are too many of those sums as well, new sums no longer tell threads apart.

use foldhash::HashMap;

use crate::{Name, Stack, Summed, TimedEvent, TimedKind, limits, slice_start};

/// The thread of a sum that covers several.
const SEVERAL_THREADS: &str = "(several threads)";

/// The longest wait in a sum is at most this many times the shortest, which bounds the error of
/// percentiles.
const LENGTH_RATIO: f64 = 1.02;

/// How many records of one slice may be single waits, and how many more may be sums for one thread.
struct Budget {
    single_waits: usize,
    sums_by_thread: usize,
}

const CONTENTION: Budget = Budget { single_waits: 2_000, sums_by_thread: 2_000 };

/// Idle waits are always summed, because a pool's idle workers can park thousands of times a second
/// and nobody looks for a single park. Sightings of a lock's holder share this budget.
const IDLE: Budget = Budget { single_waits: 0, sums_by_thread: 200 };

#[derive(Debug, Default)]
pub(super) struct Waits {
    /// The records so far. A sum is held as its longest wait, with `summed` set.
    sums: Vec<TimedEvent>,
    /// The index in `sums` of the record that further waits of each likeness are added to.
    open: HashMap<Likeness, usize>,
    /// The number of records for each slice, with idle waits counted apart from the rest.
    used: HashMap<(i64, bool), usize>,
}

/// What the waits of one sum have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Likeness {
    slice_ns: i64,
    kind: TimedKind,
    class: u64,
    stack: Option<u64>,
    length_step: u32,
    /// The thread and the owner, unless the sum covers several.
    threads: Option<[Option<u64>; 2]>,
}

impl Waits {
    pub fn add(&mut self, summed: Summed, wait: TimedEvent) {
        let sum = TimedEvent { summed: (summed.count > 1).then_some(summed), ..wait };
        let mut likeness = Likeness::of(&sum);
        let idle = matches!(likeness.kind, TimedKind::Idle | TimedKind::Hold);
        let budget = if idle { IDLE } else { CONTENTION };
        let used = self.used.entry((likeness.slice_ns, idle)).or_default();
        if *used >= budget.single_waits {
            let full = *used >= budget.single_waits + budget.sums_by_thread;
            if full && !self.open.contains_key(&likeness) {
                likeness.threads = None;
            }
            if let Some(like) = self.open.get(&likeness).map(|&index| &mut self.sums[index])
                && like.sum().total_ns + summed.total_ns <= limits::DURATION_NS
            {
                return merge(like, sum, likeness.threads.is_some());
            }
            self.open.insert(likeness, self.sums.len());
        }
        *used += 1;
        self.sums.push(sum);
    }

    pub fn finish(self) -> Vec<TimedEvent> {
        self.sums
    }
}

impl Likeness {
    fn of(wait: &TimedEvent) -> Self {
        Self {
            slice_ns: slice_start(wait.start_ns),
            kind: wait.kind,
            class: wait.name.id(),
            stack: wait.stack.as_ref().map(Stack::id),
            length_step: (wait.duration_ns as f64 + 1.0).log(LENGTH_RATIO) as u32,
            threads: Some([&wait.thread, &wait.owner].map(|name| name.as_ref().map(Name::id))),
        }
    }
}

fn merge(longest: &mut TimedEvent, other: TimedEvent, same_threads: bool) {
    let (own, more) = (longest.sum(), other.sum());
    longest.summed =
        Some(Summed { count: own.count + more.count, total_ns: own.total_ns + more.total_ns });
    if other.duration_ns > longest.duration_ns {
        (longest.start_ns, longest.duration_ns) = (other.start_ns, other.duration_ns);
    }
    if !same_threads {
        if longest.thread != other.thread && !covers_several(longest) {
            longest.thread = Some(SEVERAL_THREADS.into());
        }
        longest.owner.take_if(|owner| Some(&*owner) != other.owner.as_ref());
    }
}

fn covers_several(sum: &TimedEvent) -> bool {
    sum.thread.as_ref().is_some_and(|thread| thread.as_str() == SEVERAL_THREADS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{LockKind, LockWait, SLICE_NS};

    /// `count` waits by 500 threads over two slices, each between 1 and 3 ms long.
    fn waits(kind: LockKind, count: u64) -> impl Iterator<Item = TimedEvent> {
        let threads: Vec<Name> = (0..500).map(|n| format!("worker-{n}").into()).collect();
        let (class, stack) = (Name::new("Lock"), Stack::default());
        (0..count).map(move |n| {
            LockWait {
                kind,
                start_ns: (n % 2) as i64 * SLICE_NS + n as i64,
                duration_ns: 1_000_000 + n * 7_919 % 2_000_000,
                class: class.clone(),
                stack: stack.clone(),
                thread: threads[n as usize / 2 % 500].clone(),
                owner: None,
            }
            .into()
        })
    }

    /// Records the waits, and returns those that were kept singly and those that are sums.
    fn record(waits: impl Iterator<Item = TimedEvent>) -> (Vec<TimedEvent>, Vec<TimedEvent>) {
        let mut recorded = Waits::default();
        waits.for_each(|wait| recorded.add(wait.sum(), wait));
        recorded.finish().into_iter().partition(|wait| wait.summed.is_none())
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
            let summed = |field: fn(&TimedEvent) -> u64| sums.iter().map(field);
            assert_eq!(alone.len() as u64 + summed(|sum| sum.sum().count).sum::<u64>(), 100_000);
            assert_eq!(
                kept().chain(summed(|sum| sum.sum().total_ns)).sum::<u64>(),
                lengths().sum()
            );
            assert_eq!(kept().chain(summed(|sum| sum.duration_ns)).max(), lengths().max());
            for sum in &sums {
                let mean_ns = sum.sum().total_ns as f64 / sum.sum().count as f64;
                assert!(sum.duration_ns as f64 / mean_ns < LENGTH_RATIO);
            }
        }
    }

    #[test]
    fn a_sum_never_gives_one_thread_the_waits_of_another() {
        let (_, sums) = record(waits(LockKind::Idle, 100_000));
        let (several, named): (Vec<_>, Vec<_>) = sums.iter().partition(|sum| covers_several(sum));
        assert!(!several.is_empty() && !named.is_empty());
        let all: Vec<_> = waits(LockKind::Idle, 100_000).map(|wait| Likeness::of(&wait)).collect();
        for sum in named {
            let likeness = Likeness::of(sum);
            assert_eq!(
                all.iter().filter(|other| **other == likeness).count() as u64,
                sum.sum().count
            );
        }
    }
}
