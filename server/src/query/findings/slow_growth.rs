//! The findings about growth that running instances show over hours and days, for `/metrics`.
//!
//! Such findings change slowly and take long to read, so each is remembered between rounds and
//! renewed only now and then. All of it can be worked out again from the store.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::facts::Facts;
use super::{GROWTH_RULES, Verdict};
use crate::query::coverage::Coverage;
use crate::query::scan::{Instance, Scan};
use crate::query::{Filter, Result, Time};
use crate::store::{Level, Names, Store};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

/// One length would not do. A leak shows only in a range that has three full views of the heap, and
/// through most of which it rose. So rare views need a long range, and a leak that began lately
/// needs a short one.
const LOOK_BACKS: [LookBack; 4] = [
    LookBack { hours: 1, starts_on: Level::Minute, renewed_after: MINUTE.saturating_mul(5) },
    LookBack { hours: 6, starts_on: Level::Minute, renewed_after: MINUTE.saturating_mul(30) },
    LookBack { hours: 24, starts_on: Level::Hour, renewed_after: HOUR },
    LookBack { hours: 7 * 24, starts_on: Level::Hour, renewed_after: HOUR },
];

/// How soon a look that could not read the store is tried again.
const RETRY_AFTER: Duration = MINUTE;

/// What is remembered of each running instance, by its service and id.
pub(super) struct SlowGrowth {
    running: BTreeMap<Key, Running>,
    /// How far back a round itself looks.
    recent_ns: i64,
}

type Key = (String, String);

struct LookBack {
    hours: i64,
    /// The range is widened to a whole step of this level, so that no finer blocks are read for its
    /// start.
    starts_on: Level,
    renewed_after: Duration,
}

struct Running {
    first_seen_ns: i64,
    last_seen_ns: i64,
    /// One for each of [`LOOK_BACKS`].
    looks: [Look; LOOK_BACKS.len()],
}

struct Look {
    due: Instant,
    verdicts: Vec<Verdict>,
    has_failed: bool,
}

impl SlowGrowth {
    pub(super) fn new(recent_ns: i64) -> Self {
        Self { running: BTreeMap::new(), recent_ns }
    }

    /// Notes an instance that the round which began at `now` has met, and returns what the latest
    /// looks at it found. An instance that is not running has nothing: its memory is free again.
    pub(super) fn note(&mut self, instance: &Instance, now: Instant) -> Vec<Verdict> {
        let Instance { service, row, .. } = instance;
        let key = (service.clone(), row.name.clone());
        if row.source != "live" || row.ended_ns.is_some() {
            self.running.remove(&key);
            return Vec::new();
        }
        let running = self.running.entry(key).or_insert_with(|| Running::new(now));
        (running.first_seen_ns, running.last_seen_ns) = (row.first_seen_ns, row.last_seen_ns);
        running.looks.iter().flat_map(|look| &look.verdicts).copied().collect()
    }

    /// Forgets the instances that have been silent for so long that rounds no longer meet them.
    pub(super) fn forget_silent(&mut self, Time(now_ns): Time) {
        self.running.retain(|_, running| running.last_seen_ns >= now_ns - self.recent_ns);
    }

    /// False if the latest try of some look could not read the store.
    pub(super) fn is_whole(&self) -> bool {
        !self.running.values().flat_map(|running| &running.looks).any(|look| look.has_failed)
    }

    /// Takes the looks that are due until `budget` is spent. The others wait for the next call.
    pub(super) async fn renew(&mut self, store: &Store, budget: Duration) {
        let began = Instant::now();
        for (key, index) in self.due(began) {
            let found = LOOK_BACKS[index].judge(store, &key).await;
            let found = found.inspect_err(|error| {
                tracing::error!(%error, service = key.0, "cannot work out growth for /metrics");
            });
            self.record(&key, index, found.ok(), Instant::now());
            if began.elapsed() >= budget {
                break;
            }
        }
    }

    /// The looks that are due, each with its index. Those that have waited longest come first, so
    /// none starves when there are more than the budget allows.
    fn due(&self, now: Instant) -> Vec<(Key, usize)> {
        let mut due = Vec::new();
        for (key, running) in &self.running {
            // Once a range holds all of an instance's data, a longer one would find the same.
            let (age_ns, mut covered_ns) =
                (running.last_seen_ns - running.first_seen_ns, self.recent_ns);
            for (index, look) in running.looks.iter().enumerate() {
                if age_ns > covered_ns && look.due <= now {
                    due.push((look.due, index, key));
                }
                covered_ns = LOOK_BACKS[index].ns();
            }
        }
        due.sort();
        due.into_iter().map(|(_, index, key)| (key.clone(), index)).collect()
    }

    /// A look that failed keeps its earlier verdicts, or a brief fault of the database would end an
    /// alert.
    fn record(&mut self, key: &Key, index: usize, found: Option<Vec<Verdict>>, now: Instant) {
        let Some(running) = self.running.get_mut(key) else { return };
        let look = &mut running.looks[index];
        look.has_failed = found.is_none();
        look.due =
            now + if look.has_failed { RETRY_AFTER } else { LOOK_BACKS[index].renewed_after };
        if let Some(verdicts) = found {
            look.verdicts = verdicts;
        }
    }
}

impl Running {
    fn new(now: Instant) -> Self {
        let look = |_| Look { due: now, verdicts: Vec::new(), has_failed: false };
        Self { first_seen_ns: 0, last_seen_ns: 0, looks: std::array::from_fn(look) }
    }
}

impl LookBack {
    fn ns(&self) -> i64 {
        self.hours * Level::Hour.ns()
    }

    async fn judge(&self, store: &Store, (service, id): &Key) -> Result<Vec<Verdict>> {
        let filter = Filter {
            service: Some(service.clone()),
            instance: Some(id.clone()),
            from: Some(Time(Time::now().0 - self.ns())),
            ..Filter::default()
        };
        let mut scan = Scan::of_blocks(store, &filter, self.starts_on.ns()).await?;
        let Some(instance) = scan.next().await? else { return Ok(Vec::new()) };
        let (mut coverage, mut names) = (Coverage::new(Vec::new()), Names::default());
        coverage.add(&mut scan, &instance, None, |_| {}).await?;
        let facts = Facts::read_for_growth(&mut scan, (&instance, &coverage), &mut names).await?;
        let observations = GROWTH_RULES.into_iter().filter_map(|rule| rule(&facts));
        Ok(observations.map(|observation| observation.verdict()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Code, Severity};
    use super::*;

    const MINUTE_NS: i64 = 60_000_000_000;
    const LEAK: Verdict = (Code::HeapLeak, Severity::Warning);

    /// One instance, which has sent data for this many minutes.
    fn aged(minutes: i64, now: Instant) -> (SlowGrowth, Key) {
        let (mut growth, key) = (SlowGrowth::new(5 * MINUTE_NS), ("shop".into(), "a".into()));
        let running = Running { last_seen_ns: minutes * MINUTE_NS, ..Running::new(now) };
        growth.running.insert(Key::clone(&key), running);
        (growth, key)
    }

    fn hours_due(growth: &SlowGrowth, now: Instant) -> Vec<i64> {
        growth.due(now).into_iter().map(|(_, index)| LOOK_BACKS[index].hours).collect()
    }

    #[test]
    fn no_look_is_taken_that_a_shorter_one_covers() {
        let now = Instant::now();
        let due = [4, 6, 61, 1440, 1441].map(|minutes| hours_due(&aged(minutes, now).0, now));
        assert_eq!(due, [&[][..], &[1], &[1, 6], &[1, 6, 24], &[1, 6, 24, 168]]);
    }

    #[test]
    fn a_longer_look_is_renewed_less_often_and_the_longest_wait_comes_first() {
        let now = Instant::now();
        let (mut growth, key) = aged(2000, now);
        (0..4).for_each(|index| growth.record(&key, index, Some(Vec::new()), now));
        let due = [4, 5, 30, 60].map(|minutes| hours_due(&growth, now + minutes * MINUTE));
        assert_eq!(due, [&[][..], &[1], &[1, 6], &[1, 6, 24, 168]]);
        growth.record(&key, 0, Some(Vec::new()), now + HOUR);
        assert_eq!(hours_due(&growth, now + 2 * HOUR), [6, 24, 168, 1]);
    }

    #[test]
    fn a_verdict_outlasts_a_failed_look_but_not_a_clear_one_or_a_silence() {
        let now = Instant::now();
        let (mut growth, key) = aged(30, now);
        for (found, expected) in [
            (Some(vec![LEAK]), (vec![LEAK], true)),
            (None, (vec![LEAK], false)),
            (Some(vec![]), (vec![], true)),
        ] {
            growth.record(&key, 0, found, now);
            let verdicts = growth.running[&key].looks[0].verdicts.clone();
            assert_eq!((verdicts, growth.is_whole()), expected);
        }
        for (minute, left) in [(35, 1), (36, 0)] {
            growth.forget_silent(Time(minute * MINUTE_NS));
            assert_eq!(growth.running.len(), left);
        }
    }
}
