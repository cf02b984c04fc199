//! The findings that are open now, for `/metrics`. A background task works them out, because for a
//! large fleet that takes longer than Prometheus allows a scrape.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};

use super::Finding;
use crate::query::{Filter, Result, Time, apart, instances};
use crate::store::Store;

/// A finding is open if it applies to the data from this long ago until now.
const RECENT_NS: i64 = 300_000_000_000;

/// If the last round took less than this, a scrape waits for a fresh round, for up to
/// [`LONGEST_WAIT`]. Otherwise it is served the last round at once.
const QUICK: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// After a round that was slower than [`QUICK`], the task rests for this many times as long. Rounds
/// then take at most a fifth of a core.
const REST_FACTOR: u32 = 4;

#[derive(Default)]
pub(crate) struct OpenFindings {
    latest: watch::Sender<Option<Arc<Round>>>,
    wanted: Notify,
}

/// The result of working out every service's findings once.
pub(crate) struct Round {
    pub began: Instant,
    took: Duration,
    pub findings: Vec<Finding>,
    /// False if some service's data could not be read.
    pub is_whole: bool,
}

impl OpenFindings {
    /// Does one round at once, and another after each scrape. It never returns.
    pub(crate) async fn keep_fresh(&self, store: &Arc<Store>) {
        loop {
            let (store, began) = (store.clone(), Instant::now());
            let (findings, is_whole) = apart(async move { look(&store).await }).await;
            let took = began.elapsed();
            self.latest.send_replace(Some(Arc::new(Round { began, took, findings, is_whole })));
            if took > QUICK {
                tokio::time::sleep(took * REST_FACTOR).await;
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

/// Works out the findings of every service, and says whether all could be read. Each service has a
/// query of its own, so one unreadable block does not hide the findings of the others.
async fn look(store: &Store) -> (Vec<Finding>, bool) {
    let recent = Filter { from: Some(Time(Time::now().0 - RECENT_NS)), ..Filter::default() };
    let Some(all) = logged(instances::services(store, &recent, usize::MAX).await, "") else {
        return (Vec::new(), false);
    };
    let (mut findings, mut is_whole) = (Vec::new(), true);
    for service in all.services {
        let filter = Filter { service: Some(service.name.clone()), ..recent.clone() };
        match logged(super::query(store, &filter, usize::MAX).await, &service.name) {
            Some(found) => findings.extend(found.findings),
            None => is_whole = false,
        }
    }
    (findings, is_whole)
}

fn logged<T>(answer: Result<T>, service: &str) -> Option<T> {
    answer
        .inspect_err(
            |error| tracing::error!(%error, service, "cannot work out findings for /metrics"),
        )
        .ok()
}
