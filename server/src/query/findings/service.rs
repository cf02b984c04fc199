//! Gathers the findings of one service, an instance at a time.

use std::collections::BTreeMap;

use heapgauge_model::{ProfileKind, Span};

use super::facts::{Detail, Facts};
use super::{Code, Finding, INSTANCE_RULES, Observation, service_rules};
use crate::query::allocations::Table;
use crate::query::coverage::Coverage;
use crate::query::scan::{Instance, Scan};
use crate::query::{Filter, GroupBy, Measure, Result, Subject};
use crate::store::{Cut, Level, Needs};

/// An instance's sites are estimated from thinned blocks once it has so many samples over so long.
/// Those hold at least 500 records, which tell a site's share to within about four points.
const THINNED_FROM_SAMPLES: u64 = 100_000;
const THINNED_FROM_NS: i64 = 120_000_000_000;

pub(super) struct ServiceFindings {
    pub name: String,
    instances: u64,
    worst: BTreeMap<Code, Worst>,
    coverage: Coverage,
    totals: Table<'static>,
    sites: Table<'static>,
}

/// The instance that a rule found the worst.
struct Worst {
    observation: Observation,
    rule: fn(&Facts) -> Option<Observation>,
    instance: Instance,
    /// How many the rule applies to.
    instances: u64,
}

impl ServiceFindings {
    pub(super) fn new(name: String) -> Self {
        Self {
            name,
            instances: 0,
            worst: BTreeMap::new(),
            coverage: Coverage::new(Subject::ALLOCATIONS.kinds()),
            totals: Table::new(ProfileKind::Allocation, &GroupBy::Service),
            sites: Table::new(ProfileKind::Allocation, &GroupBy::Site),
        }
    }

    /// Judges an instance, and gives what its spans say.
    pub(super) async fn add(
        &mut self,
        scan: &mut Scan<'_>,
        instance: &Instance,
    ) -> Result<Coverage> {
        self.instances += 1;
        let mut own = Coverage::new(Vec::new());
        Coverage::add_to_both([&mut own, &mut self.coverage], scan, instance).await?;
        let facts = Facts::read(scan, instance, &own, Detail::Totals).await?;
        for (observation, rule) in
            INSTANCE_RULES.into_iter().filter_map(|rule| Some((rule(&facts)?, rule)))
        {
            let rank = |observation: &Observation| (observation.severity, observation.size);
            let (code, new) = (
                observation.code,
                Worst { observation, rule, instance: instance.clone(), instances: 1 },
            );
            let worst = match self.worst.remove(&code) {
                Some(old) if rank(&new.observation) > rank(&old.observation) => {
                    Worst { instances: old.instances + 1, ..new }
                }
                Some(old) => Worst { instances: old.instances + 1, ..old },
                None => new,
            };
            self.worst.insert(code, worst);
        }

        scan.needs = Needs { level: Level::Hour, cut: Cut::Totals };
        let samples = self.totals.add(scan, instance).await?;
        let is_large = samples >= THINNED_FROM_SAMPLES && own.observed.ns >= THINNED_FROM_NS;
        scan.needs.cut = if is_large { Cut::Thinned } else { Cut::Whole };
        if samples > 0 {
            self.sites.add(scan, instance).await?;
        }
        Ok(own)
    }

    pub(super) async fn finish(self, scan: &mut Scan<'_>, filter: &Filter) -> Result<Vec<Finding>> {
        let Self { name, instances, worst, coverage, totals, sites } = self;
        let (mut findings, mut named) = (Vec::new(), None::<(Instance, Facts)>);
        for Worst { mut observation, rule, instance, instances } in worst.into_values() {
            // Only the worst instance's events are read by name, to say which of them are to blame.
            if observation.code.names_events() {
                if named.as_ref().is_none_or(|(known, _)| known.row.name != instance.row.name) {
                    let mut own = Coverage::new(Vec::new());
                    own.add(scan, &instance, None, |_: &Span| {}).await?;
                    named = Some((
                        instance.clone(),
                        Facts::read(scan, &instance, &own, Detail::Names).await?,
                    ));
                }
                observation =
                    named.as_ref().and_then(|(_, facts)| rule(facts)).unwrap_or(observation);
            }
            findings.push(Finding::new(
                observation,
                filter,
                &name,
                Some(&instance.row.name),
                instances,
            ));
        }

        let totals = totals.finish(scan, (&coverage, false), Measure::Objects, 1).await?.summary;
        let sites = sites.finish(scan, (&coverage, false), Measure::Objects, 1).await?.summary;
        let observations = [
            service_rules::allocation_hotspot(&sites, &totals.total.allocated),
            service_rules::untrusted_data(&totals.warnings),
        ];
        let finding = |observation| Finding::new(observation, filter, &name, None, instances);
        Ok(findings.into_iter().chain(observations.into_iter().flatten().map(finding)).collect())
    }
}
