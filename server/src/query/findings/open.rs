//! The findings that are open now, for `/metrics`. A background task works them out, because for a
//! large fleet that takes longer than Prometheus allows a scrape.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};

use super::slow_growth::SlowGrowth;
use super::{Code, Severity, Verdict, query_and_visit};
use crate::query::scan::Instance;
use crate::query::{Filter, Result, Time, apart, instances};
use crate::store::Store;

/// A finding is open if it applies to the data from this long ago until now. One about growth
/// is also open while [`SlowGrowth`] finds it over a longer time.
const RECENT_NS: i64 = 300_000_000_000;

/// If the last round took less than this, a scrape waits for a fresh round, for up to
/// [`LONGEST_WAIT`]. Otherwise it is served the last round at once.
const QUICK: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// After a round that was slower than [`QUICK`], the task rests for this many times as long. Rounds
/// then take at most a fifth of a core.
const REST_FACTOR: u32 = 4;

/// Slow growth is looked for between rounds, so that no round takes longer for it. It gets this
/// part of the time that the last round took, which adds a twentieth of a core. A small fleet's
/// rounds are too short for that to be of use, so there is a least time as well.
const GROWTH_PARTS: u32 = 4;
const LEAST_GROWTH_TIME: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct OpenFindings {
    latest: watch::Sender<Option<Arc<Round>>>,
    wanted: Notify,
}

/// The result of working out every service's findings once.
pub(crate) struct Round {
    pub began: Instant,
    took: Duration,
    pub findings: Vec<OpenFinding>,
    /// False if some service's data could not be read.
    pub is_whole: bool,
}

pub(crate) struct OpenFinding {
    pub service: String,
    pub code: Code,
    /// That of the worst instance.
    pub severity: Severity,
    pub instances: u64,
}

impl OpenFindings {
    /// Does one round at once, and another after each scrape. It never returns.
    pub(crate) async fn keep_fresh(&self, store: &Arc<Store>) {
        let mut growth = SlowGrowth::new(RECENT_NS);
        loop {
            let (own_store, began) = (store.clone(), Instant::now());
            let round = apart(async move { (look(&own_store, &mut growth, began).await, growth) });
            let (round, mut noted) = round.await;
            let (took, rested) = (round.took, Instant::now() + round.took * REST_FACTOR);
            self.latest.send_replace(Some(Arc::new(round)));

            let (own_store, budget) = (store.clone(), (took / GROWTH_PARTS).max(LEAST_GROWTH_TIME));
            growth = apart(async move {
                noted.renew(&own_store, budget).await;
                noted
            })
            .await;
            if took > QUICK {
                tokio::time::sleep_until(rested.into()).await;
            }
            self.wanted.notified().await;
        }
    }

    /// The latest round. `None` until the first has ended.
    pub(crate) async fn for_scrape(&self) -> Option<Arc<Round>> {
        let (asked, mut rounds) = (Instant::now(), self.latest.subscribe());
        self.wanted.notify_one();
        let will_do = |round: &Option<Arc<Round>>| {
            round.as_ref().is_some_and(|round| round.began >= asked || round.took > QUICK)
        };
        let _ = tokio::time::timeout(LONGEST_WAIT, rounds.wait_for(will_do)).await;
        self.latest.borrow().clone()
    }
}

/// Works out the findings of every service. Each service has a query of its own, so one unreadable
/// block does not hide the findings of the others.
async fn look(store: &Store, growth: &mut SlowGrowth, began: Instant) -> Round {
    let now = Time::now();
    let recent = Filter { from: Some(Time(now.0 - RECENT_NS)), ..Filter::default() };
    let all = logged(instances::services(store, &recent, usize::MAX).await, "");
    let (mut findings, mut is_whole) = (Vec::new(), all.is_some());
    for service in all.map_or(Vec::new(), |all| all.services) {
        match logged(look_at(store, (&service.name, &recent), growth, began).await, &service.name) {
            Some(found) => findings.extend(found),
            None => is_whole = false,
        }
    }
    growth.forget_silent(now);
    Round { began, took: began.elapsed(), findings, is_whole: is_whole && growth.is_whole() }
}

async fn look_at(
    store: &Store,
    (service, recent): (&str, &Filter),
    growth: &mut SlowGrowth,
    began: Instant,
) -> Result<Vec<OpenFinding>> {
    let filter = Filter { service: Some(service.into()), ..recent.clone() };
    // By code: the worst severity, and the number of instances.
    let mut open = BTreeMap::<Code, (Severity, u64)>::new();
    let add_growth = |instance: &Instance, mut verdicts: Vec<Verdict>| {
        verdicts.retain(|(code, _)| code.is_of_growth());
        verdicts.extend(growth.note(instance, began));
        // An instance counts once for a code, at its worst, however many ranges show the problem.
        verdicts.sort_by(|a, b| b.cmp(a));
        verdicts.dedup_by_key(|(code, _)| *code);
        for (code, severity) in verdicts {
            let (worst, instances) = open.entry(code).or_insert((severity, 0));
            (*worst, *instances) = (severity.max(*worst), *instances + 1);
        }
    };
    let found = query_and_visit(store, &filter, usize::MAX, add_growth).await?.findings;
    let others = found.into_iter().filter(|finding| !finding.code.is_of_growth());
    open.extend(others.map(|finding| (finding.code, (finding.severity, finding.instances))));
    let finding = |(code, (severity, instances))| OpenFinding {
        service: service.into(),
        code,
        severity,
        instances,
    };
    Ok(open.into_iter().map(finding).collect())
}

fn logged<T>(answer: Result<T>, service: &str) -> Option<T> {
    answer
        .inspect_err(
            |error| tracing::error!(%error, service, "cannot work out findings for /metrics"),
        )
        .ok()
}
