//! What is worth a person's attention, with the evidence and what to do about it.
//!
//! [`facts`] reads the store. The rules are pure functions of those facts, and `docs/findings.md`
//! gives each threshold and its reason.

mod details;
mod facts;
mod gc_advice;
mod gc_causes;
mod gc_rules;
mod groups;
mod leak_rules;
mod lock_rules;
mod memory_rules;
mod open;
mod process_rules;
mod service;
mod service_rules;
mod slow_growth;
#[cfg(test)]
mod tests;
mod trend;
mod wording;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use heapgauge_model::{Kind, ProfileKind, TimedKind};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::facts::Facts;
pub(crate) use self::open::{OpenFindings, Round};
use self::service::ServiceFindings;
use super::coverage::Omissions;
use super::scan::{Instance, Scan};
use super::summary::{Warning, Window, keep_first};
use super::{Filter, Result};
use crate::store::Store;

/// The kinds of event that rules look at.
const JUDGED: [Kind; 6] = [
    Kind::Profile(ProfileKind::Allocation),
    Kind::Timed(TimedKind::Pause),
    Kind::Timed(TimedKind::Safepoint),
    Kind::Timed(TimedKind::Stall),
    Kind::Timed(TimedKind::Monitor),
    Kind::Timed(TimedKind::Park),
];

/// A threshold that nothing reaches.
const NEVER: f64 = f64::INFINITY;

type Rule = fn(&Facts) -> Option<Observation>;

/// The rules that judge one instance at a time.
const INSTANCE_RULES: [Rule; 19] = [
    gc_rules::long_pauses,
    gc_rules::gc_overhead,
    gc_rules::allocation_stalls,
    gc_causes::explicit_gc,
    gc_causes::humongous_allocations,
    gc_causes::premature_promotion,
    lock_rules::lock_contention,
    lock_rules::pool_exhausted,
    lock_rules::pinned_threads,
    lock_rules::deadlock,
    lock_rules::reservation_churn,
    process_rules::cpu_throttled,
    process_rules::unresponsive,
    leak_rules::heap_leak,
    memory_rules::heap_growth,
    memory_rules::heap_exhausted,
    memory_rules::native_retention,
    memory_rules::native_growth,
    memory_rules::memory_limit,
];

/// Those of [`INSTANCE_RULES`] whose problem can take days to show. They may use only what
/// [`Facts::read_for_growth`] reads.
const GROWTH_RULES: [Rule; 3] =
    [leak_rules::heap_leak, memory_rules::heap_growth, memory_rules::native_growth];

/// That a rule applies to an instance, and how badly.
type Verdict = (Code, Severity);

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Findings {
    #[serde(flatten)]
    pub window: Window,
    /// The time observed, added up over the instances.
    pub observed_ns: i64,
    /// Worst first. A service has at most one of each code.
    pub findings: Vec<Finding>,
    /// How many findings `limit` left out.
    pub omitted_rows: usize,
    /// What the rules could not look at: `not_recorded` and `virtual_threads`.
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub title: String,
    /// Figures, with their units in their names.
    pub evidence: BTreeMap<String, f64>,
    pub advice: String,
    /// The code that is to blame, or that waits, as `package.Class.method:line`.
    pub origin: Option<String>,
    /// The code that held the lock that others waited for, in the same form.
    pub holder: Option<String>,
    pub service: String,
    /// The instance that the evidence is from: the worst. Null if it is from the whole service.
    pub instance: Option<String>,
    /// How many instances it applies to.
    pub instances: u64,
    /// The path of the dashboard's view of it.
    pub link: String,
}

/// What a rule saw.
#[derive(Debug)]
struct Observation {
    code: Code,
    severity: Severity,
    title: String,
    evidence: BTreeMap<&'static str, f64>,
    advice: String,
    /// How bad the problem is, in a unit of the rule's choosing. It ranks observations that have
    /// the same code and severity.
    size: f64,
    origin: Option<String>,
    holder: Option<String>,
    /// The origin that the link narrows its view to, if the evidence is about that origin alone.
    linked_origin: Option<String>,
}

impl Observation {
    /// An observation whose title, evidence and advice the rule has yet to fill in.
    fn new(code: Code, severity: Severity, size: f64) -> Self {
        let (title, evidence, advice, origin, holder, linked_origin) = Default::default();
        Self { code, severity, title, evidence, advice, size, origin, holder, linked_origin }
    }

    fn verdict(&self) -> Verdict {
        (self.code, self.severity)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    // Findings of equal severity are listed in this order, which puts a cause before its symptoms.
    Deadlock,
    HeapLeak,
    HeapExhausted,
    MemoryLimit,
    Unresponsive,
    ExplicitGc,
    HumongousAllocations,
    PrematurePromotion,
    AllocationStalls,
    LongPauses,
    GcOverhead,
    CpuThrottled,
    PoolExhausted,
    PinnedThreads,
    LockContention,
    HeapGrowth,
    NativeGrowth,
    NativeRetention,
    ReservationChurn,
    AllocationHotspot,
    UntrustedData,
    /// What a client makes of a newer server's code.
    #[serde(other, skip_serializing)]
    Unknown,
}

impl Code {
    /// The code's name as the API spells it.
    fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }

    /// Whether this is the code of one of [`GROWTH_RULES`].
    fn is_of_growth(self) -> bool {
        matches!(self, Self::HeapLeak | Self::HeapGrowth | Self::NativeGrowth)
    }

    /// Whether this finding can be worded from an instance's totals and readings alone, so that the
    /// instance need not be read again in full.
    fn is_told_by_totals(self) -> bool {
        use Code::*;
        matches!(self, MemoryLimit | HeapLeak | NativeRetention | CpuThrottled | PrematurePromotion)
    }

    /// Whether this finding can name the code that allocates, so that the instance's allocation
    /// stacks must be read for it.
    fn blames_allocators(self) -> bool {
        use Code::*;
        matches!(
            self,
            HumongousAllocations | AllocationStalls | LongPauses | GcOverhead | NativeGrowth
        )
    }

    fn view(self) -> &'static str {
        use Code::*;
        match self {
            AllocationHotspot | UntrustedData => "allocations",
            AllocationStalls | LongPauses | GcOverhead | ExplicitGc | HumongousAllocations
            | PrematurePromotion => "gc",
            LockContention | ReservationChurn | PoolExhausted | PinnedThreads | Deadlock => "locks",
            MemoryLimit | HeapGrowth | HeapExhausted | NativeGrowth | NativeRetention => "memory",
            HeapLeak => "live",
            CpuThrottled | Unresponsive | Unknown => "timeline",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

impl Severity {
    /// The highest severity whose threshold `size` reaches, given those of info, warning and critical.
    fn of(size: f64, thresholds: [f64; 3]) -> Option<Self> {
        let mut levels = [Self::Info, Self::Warning, Self::Critical].into_iter().zip(thresholds);
        levels.rfind(|(_, threshold)| size >= *threshold).map(|(severity, _)| severity)
    }
}

pub(crate) async fn query(store: &Store, filter: &Filter, limit: usize) -> Result<Findings> {
    query_and_visit(store, filter, limit, |_, _| {}).await
}

/// Like [`query`], and calls `visit` with each instance and the verdicts that its totals gave.
async fn query_and_visit(
    store: &Store,
    filter: &Filter,
    limit: usize,
    mut visit: impl FnMut(&Instance, Vec<Verdict>),
) -> Result<Findings> {
    let mut scan = Scan::of_blocks(store, filter, 1).await?;
    let (mut findings, mut omissions, mut service) =
        (Vec::new(), Omissions::default(), None::<ServiceFindings>);
    loop {
        let instance = scan.next().await?;
        // A scan gives all instances of one service in a row, so a service is done when the next
        // instance belongs to another.
        let is_done = |service: &mut ServiceFindings| {
            instance.as_ref().is_none_or(|next| next.service != service.name)
        };
        if let Some(done) = service.take_if(is_done) {
            findings.extend(done.finish(&mut scan, filter).await?);
        }
        let Some(instance) = instance else { break };
        let service = service.get_or_insert_with(|| ServiceFindings::new(instance.service.clone()));
        let (coverage, verdicts) = service.add(&mut scan, &instance).await?;
        omissions.merge(&coverage.omissions);
        visit(&instance, verdicts);
    }
    findings.sort_by_cached_key(|finding| {
        (Reverse(finding.severity), finding.code, finding.service.clone())
    });
    Ok(Findings {
        window: scan.window(),
        observed_ns: omissions.watched_ns,
        omitted_rows: keep_first(&mut findings, limit),
        findings,
        warnings: omissions
            .not_recorded(&JUDGED)
            .into_iter()
            .chain(omissions.virtual_threads())
            .collect(),
    })
}

impl Finding {
    fn new(
        observation: Observation,
        filter: &Filter,
        service: &str,
        instance: Option<&str>,
        instances: u64,
    ) -> Self {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("view", observation.code.view()).append_pair("service", service);
        query.extend_pairs(instance.or(filter.instance.as_deref()).map(|id| ("instance", id)));
        for (name, time) in [("from", filter.from), ("to", filter.to)] {
            query.extend_pairs(time.map(|time| {
                (name, (time.0 / 1_000_000_000 + i64::from(name == "to")).to_string())
            }));
        }
        query.extend_pairs((!filter.app.is_empty()).then(|| ("app", filter.app.to_string())));
        query.extend_pairs(observation.linked_origin.as_ref().map(|origin| ("origin", origin)));
        query.append_pair("finding", &observation.code.name());
        let link = format!("/?{}", query.finish());
        let Observation { code, severity, title, evidence, advice, origin, holder, .. } =
            observation;
        Self {
            code,
            severity,
            title,
            evidence: evidence.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            advice,
            origin,
            holder,
            service: service.into(),
            instance: instance.map(Into::into),
            instances,
            link,
        }
    }
}
