//! Held memory over time, added up over instances.
//!
//! Instances take their views of the heap at different moments, so each view stands until the same
//! instance's next one. Otherwise the total would rise and fall with how many instances happened to
//! take a view in a step.

use std::collections::BTreeMap;

use heapgauge_model::{Kind, ProfileKind, SLICE_NS, Span};

use super::{Points, Steps};
use crate::query::records::ProfileReader;
use crate::query::scan::{Instance, Scan, replaced_before};
use crate::query::stacks::WeighedRecord;
use crate::query::{Result, Subject, Weight};
use crate::store::Id;

/// A view from this long before the first step still gives that step its value.
pub(super) const LOOK_BACK_NS: i64 = 900_000_000_000;

/// The instances of one series, by service.
#[derive(Default)]
pub(super) struct Lifetimes(BTreeMap<Id, Vec<Lifetime>>);

struct Lifetime {
    first_ns: i64,
    last_ns: i64,
    /// What the instance held at its end, if that fell within a step. It is added to that step,
    /// unless another instance replaced this one there.
    last_value: Option<f64>,
}

impl Lifetimes {
    /// Adds what an instance held to each step whose end it lived to see.
    pub(super) async fn add(
        &mut self,
        scan: &mut Scan<'_>,
        instance: &Instance,
        (kind, weight): (ProfileKind, Weight),
        steps: Steps,
        points: &mut Points,
    ) -> Result<()> {
        scan.step_ns = SLICE_NS;
        // Every view starts at 0. If nothing in a view matches the filter, the series must drop to
        // 0 there, and not keep the value of the view before.
        let times_ns =
            ProfileReader::view_times(scan, instance, kind, scan.granularity.level, scan.step_ns)
                .await?;
        let mut views = BTreeMap::from_iter(times_ns.into_values().map(|time_ns| (time_ns, 0.0)));
        let add = |WeighedRecord { time, weights, .. }: WeighedRecord<'_>| {
            *views.entry(time.start).or_default() += weights.get(weight);
        };
        Subject::Profile(kind).for_each_weighed(scan, instance, add).await?;

        let mut last_ns = views.last_key_value().map_or(0, |(time_ns, _)| *time_ns);
        let lengthen = |span: Span, _| {
            if Kind::from(kind).is_recorded_in(&span) {
                last_ns = last_ns.max(span.end_ns);
            }
        };
        scan.snapshot.for_each_span(&instance.row, &instance.range, lengthen).await?;

        let mut life = Lifetime { first_ns: instance.row.first_seen_ns, last_ns, last_value: None };
        let first_step = views.keys().next().map_or(steps.count, |ns| steps.holding(*ns).max(0));
        for step in first_step..=steps.holding(last_ns).min(steps.count - 1) {
            let value = views.range(..=steps.end_of(step)).next_back().map(|(_, value)| *value);
            match last_ns > steps.end_of(step) {
                true => *points.entry(step).or_default() += value.unwrap_or(0.0),
                false => life.last_value = value,
            }
        }
        self.0.entry(instance.row.service_id).or_default().push(life);
        Ok(())
    }

    /// Adds what each instance held at its end, unless another instance replaced it. Flame graphs
    /// use the same rule, so the two agree.
    pub(super) fn finish(self, steps: Steps, points: &mut Points) {
        for mut lives in self.0.into_values() {
            lives.sort_by_key(|life| life.first_ns);
            let latest_so_far = lives.iter().scan(0, |latest_ns, life| {
                *latest_ns = life.last_ns.max(*latest_ns);
                Some(*latest_ns)
            });
            let latest_ns = Vec::from_iter(latest_so_far);
            for life in &lives {
                let Some(value) = life.last_value else { continue };
                let step = steps.holding(life.last_ns);
                let end_ns = steps.end_of(step);
                let newest = lives.partition_point(|other| other.first_ns <= end_ns).max(1) - 1;
                let seen_from_ns =
                    replaced_before(latest_ns[newest].min(end_ns), lives[newest].first_ns);
                if life.last_ns >= seen_from_ns {
                    *points.entry(step).or_default() += value;
                }
            }
        }
    }
}
