//! Gathers the findings of one service, an instance at a time.
//!
//! Each instance is first judged from its totals, which are cheap to read. Only the worst instance
//! for each rule is then read in full and judged again, to say which code is to blame.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use heapgauge_model::{ProfileKind, Span};

use super::facts::Facts;
use super::{Code, Finding, INSTANCE_RULES, Observation, Rule, Verdict, details, service_rules};
use crate::query::allocations::AllocationSummaryBuilder;
use crate::query::coverage::Coverage;
use crate::query::scan::{Instance, Scan};
use crate::query::{Filter, GroupBy, Measure, Result, Subject};
use crate::store::{Cut, Granularity, Id, Level, Names};

/// An instance's origins are estimated from the thinned cut if it has at least this many samples
/// over at least this much time. Its thinned blocks then hold 500 records or more, which give an
/// origin's share to within about four percentage points.
const THINNED_FROM_SAMPLES: u64 = 100_000;
const THINNED_FROM_NS: i64 = 120_000_000_000;

/// How many of the worst instances are kept for each rule. Reading one in full can clear it, as
/// when its waits turn out to be the recorder's own, and the next then takes its place.
const CANDIDATES: usize = 3;

pub(super) struct ServiceFindings {
    pub name: String,
    instances: u64,
    /// For each rule that fired, how many instances it applies to, and the worst of them.
    candidates: BTreeMap<Code, (u64, Vec<Candidate>)>,
    coverage: Coverage,
    totals: AllocationSummaryBuilder<'static>,
    origins: AllocationSummaryBuilder<'static>,
    names: Names,
}

struct Candidate {
    observation: Observation,
    rule: Rule,
    instance: Instance,
    /// The cut that this instance's allocations are read from.
    cut: Cut,
}

impl ServiceFindings {
    pub(super) fn new(name: String) -> Self {
        Self {
            name,
            instances: 0,
            candidates: BTreeMap::new(),
            coverage: Coverage::new(Subject::ALLOCATIONS.kinds()),
            totals: AllocationSummaryBuilder::new(ProfileKind::Allocation, &GroupBy::Service),
            origins: AllocationSummaryBuilder::new(ProfileKind::Allocation, &GroupBy::Origin),
            names: Names::default(),
        }
    }

    /// Judges an instance, and returns its own coverage and verdicts.
    pub(super) async fn add(
        &mut self,
        scan: &mut Scan<'_>,
        instance: &Instance,
    ) -> Result<(Coverage, Vec<Verdict>)> {
        self.instances += 1;
        let mut own = Coverage::new(Vec::new());
        Coverage::add_to_both([&mut own, &mut self.coverage], scan, instance).await?;
        scan.granularity = Granularity { level: Level::Hour, cut: Cut::Totals };
        let samples = self.totals.add(scan, instance).await?;
        let is_large = samples >= THINNED_FROM_SAMPLES && own.observed.ns >= THINNED_FROM_NS;
        let cut = if is_large { Cut::Thinned } else { Cut::Whole };
        if samples > 0 {
            scan.granularity.cut = cut;
            self.origins.add(scan, instance).await?;
        }

        let facts = Facts::read(scan, (instance, &own), Cut::Totals, &mut self.names).await?;
        let mut verdicts = Vec::new();
        for (observation, rule) in
            INSTANCE_RULES.into_iter().filter_map(|rule| Some((rule(&facts)?, rule)))
        {
            verdicts.push(observation.verdict());
            let (count, worst) = self.candidates.entry(observation.code).or_default();
            *count += 1;
            worst.push(Candidate { observation, rule, instance: instance.clone(), cut });
            worst.sort_by_key(|Candidate { observation, .. }| {
                Reverse((observation.severity, observation.size.to_bits()))
            });
            worst.truncate(CANDIDATES);
        }
        Ok((own, verdicts))
    }

    pub(super) async fn finish(self, scan: &mut Scan<'_>, filter: &Filter) -> Result<Vec<Finding>> {
        let Self { name, instances, candidates, coverage, totals, origins, names } = self;
        let (mut findings, mut full_facts) =
            (Vec::new(), FullFacts { facts: HashMap::default(), names });
        for (count, worst) in candidates.into_values() {
            for (candidate, cleared) in worst.into_iter().zip(0..) {
                let id = candidate.instance.row.name.clone();
                if let Some(observation) = full_facts.judge_again(scan, candidate).await? {
                    findings.push(Finding::new(
                        observation,
                        filter,
                        &name,
                        Some(&id),
                        count - cleared,
                    ));
                    break;
                }
            }
        }

        let totals = totals.finish(scan, (&coverage, false), Measure::Objects, 1).await?.summary;
        let origins = origins.finish(scan, (&coverage, false), Measure::Bytes, 100).await?.summary;
        let observations = [
            service_rules::allocation_hotspot(&origins, &totals.total.allocated),
            service_rules::untrusted_data(&totals),
        ];
        let finding = |observation| Finding::new(observation, filter, &name, None, instances);
        Ok(findings.into_iter().chain(observations.into_iter().flatten().map(finding)).collect())
    }
}

/// Caches the facts of the instances that have been read in full, since one instance is often the
/// worst by several rules.
struct FullFacts {
    facts: HashMap<Id, Facts>,
    names: Names,
}

impl FullFacts {
    async fn judge_again(
        &mut self,
        scan: &mut Scan<'_>,
        candidate: Candidate,
    ) -> Result<Option<Observation>> {
        let Candidate { observation, rule, instance, cut } = candidate;
        if observation.code.is_told_by_totals() {
            return Ok(Some(observation));
        }
        let mut facts = match self.facts.remove(&instance.row.instance_id) {
            Some(facts) => facts,
            None => self.read(scan, &instance).await?,
        };
        if observation.code.blames_allocators() && facts.details.allocators.is_empty() {
            facts.details.allocators =
                details::read_allocators(scan, &instance, cut, &mut self.names).await?;
        }
        Ok(rule(self.facts.entry(instance.row.instance_id).or_insert(facts)))
    }

    async fn read(&mut self, scan: &mut Scan<'_>, instance: &Instance) -> Result<Facts> {
        let mut own = Coverage::new(Vec::new());
        own.add(scan, instance, None, |_: &Span| {}).await?;
        let mut facts = Facts::read(scan, (instance, &own), Cut::Whole, &mut self.names).await?;
        facts.details.silence =
            details::read_silence(scan, instance, &facts, &mut self.names).await?;
        if facts.seconds.of(ProfileKind::Suspect) > 0.0 {
            facts.details.suspects = details::read_suspects(scan, instance).await?;
        }
        Ok(facts)
    }
}
