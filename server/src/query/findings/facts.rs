//! What the rules know of one instance.

use std::collections::BTreeMap;
use std::ops::Range;

use heapgauge_model::{EndReason, ProfileKind, TimedKind};

use super::details::Details;
use super::groups::{self, Group, PickedGroups};
use super::leak_rules::HeldByOrigin;
use super::trend::{Trend, after_warm_up};
use crate::query::Result;
use crate::query::coverage::Coverage;
use crate::query::observed::Seconds;
use crate::query::readings::ReadingReader;
use crate::query::scan::{Instance, Scan};
use crate::store::{Cut, InstanceRow, Kinds, Level, Names};

/// A trend is read from the coarsest level of which at least this many blocks fit in the time that
/// is judged.
const BLOCKS_IN_A_TREND: i64 = 12;

/// If events were recorded for less time than this, the share of time that they took is mostly
/// chance, and is not judged.
const SHORTEST_SECONDS: f64 = 1.0;

#[derive(Default)]
pub(super) struct Facts {
    /// Whether the instance is the built-in runtime, whose flags differ from a JVM's.
    pub built_in: bool,
    /// The `collector` label. Empty if the instance has none.
    pub collector: String,
    /// The JDK's feature release, such as 17.
    pub release: Option<u32>,
    /// How the instance ended, if it did so within the range.
    pub end_reason: Option<String>,
    pub seconds: Seconds,
    pub groups: Vec<Group>,
    /// Gauges and counters by name. A series with attributes is keyed as `name:value`.
    pub readings: BTreeMap<String, Trend>,
    /// Empty unless live objects were recorded.
    pub held: HeldByOrigin,
    /// The part of the range in which growth is judged, which leaves out the instance's warm-up.
    pub judged: Range<i64>,
    /// Empty until the instance has turned out to be a service's worst.
    pub details: Details,
}

impl Facts {
    /// Reads an instance's facts. `Cut::Totals` is enough to tell whether a rule applies, and
    /// `Cut::Whole` also gives the code to blame.
    pub(super) async fn read(
        scan: &mut Scan<'_>,
        instance: (&Instance, &Coverage),
        cut: Cut,
        names: &mut Names,
    ) -> Result<Self> {
        use TimedKind::{Attach, Idle, Phase};
        let kinds = Kinds::with(|kind| !matches!(kind, Phase | Attach | Idle));
        Self::read_with_events(scan, instance, (kinds, cut), names).await
    }

    /// Reads just enough to tell whether the rules about growth apply. Of the events, they need
    /// only collections.
    pub(super) async fn read_for_growth(
        scan: &mut Scan<'_>,
        instance: (&Instance, &Coverage),
        names: &mut Names,
    ) -> Result<Self> {
        let events = (Kinds::of([TimedKind::Cycle]), Cut::Totals);
        Self::read_with_events(scan, instance, events, names).await
    }

    async fn read_with_events(
        scan: &mut Scan<'_>,
        (instance, coverage): (&Instance, &Coverage),
        events: (Kinds, Cut),
        names: &mut Names,
    ) -> Result<Self> {
        let row = &instance.row;
        let seen =
            row.first_seen_ns.max(scan.range.start)..(row.last_seen_ns + 1).min(scan.range.end);
        let version = instance.label("jvm_version");
        let mut numbers = version.strip_prefix("1.").unwrap_or(version).split(['.', '_']);
        let mut facts = Self {
            built_in: is_built_in(row),
            collector: instance.label("collector").into(),
            release: numbers.next().and_then(|number| number.parse().ok()),
            end_reason: row.end_reason.clone().filter(|_| row.last_seen_ns < scan.range.end),
            seconds: coverage.observed.seconds(),
            groups: groups::read(scan, instance, events, names).await?,
            judged: after_warm_up(row.started_ns, seen),
            ..Self::default()
        };
        facts.read_trends(scan, instance).await?;
        if facts.seconds.of(ProfileKind::Live) > 0.0 {
            facts.held = HeldByOrigin::read(scan, instance, facts.judged.start, names).await?;
        }
        Ok(facts)
    }

    async fn read_trends(&mut self, scan: &mut Scan<'_>, instance: &Instance) -> Result<()> {
        let (reader, judged) =
            (ReadingReader::open(scan, instance, None, None).await?, &self.judged);
        let mut trends = vec![None::<Trend>; reader.tracks.len()];
        let level = Level::coarsest(|ns| ns <= (judged.end - judged.start) / BLOCKS_IN_A_TREND);
        reader
            .for_each(scan, level, |place, reading| {
                trends[place].get_or_insert(Trend::at(reading.first.value)).add(&reading, judged)
            })
            .await?;
        let named = reader.tracks.into_iter().zip(trends).filter_map(|(track, trend)| {
            let name = track
                .key
                .attributes
                .values()
                .fold(track.key.name, |name, value| format!("{name}:{value}"));
            // A series with no reading in the range keeps its last value from before it. Limits
            // such as the heap's are sent only now and then, and would otherwise be missing.
            Some((name, trend.or(track.before.map(|point| Trend::at(point.value)))?))
        });
        self.readings = named.collect();
        Ok(())
    }

    pub(super) fn events(&self, kinds: impl IntoIterator<Item = TimedKind>) -> PickedGroups<'_> {
        let kinds = Kinds::of(kinds);
        let groups = self.groups.iter().filter(|group| kinds.contains(group.kind)).collect();
        PickedGroups { groups, kinds, seconds: self.seconds }
    }

    /// The share of the time that some events took, if they were recorded for long enough to say.
    pub(super) fn share(&self, events: &PickedGroups) -> Option<f64> {
        let is_enough = events.kinds.iter().any(|kind| self.seconds.of(kind) >= SHORTEST_SECONDS);
        is_enough.then(|| events.durations().time_share)?
    }

    /// Whether the JVM is OpenJ9, which has other collectors than HotSpot and other flags for them.
    pub(super) fn is_openj9(&self) -> bool {
        self.collector.starts_with("OpenJ9")
    }

    pub(super) fn ended_by(&self, reason: EndReason) -> bool {
        self.end_reason.as_deref() == Some(reason.as_str())
    }

    pub(super) fn last(&self, name: &str) -> Option<f64> {
        self.readings.get(name).map(|trend| trend.last)
    }

    pub(super) fn increase(&self, name: &str) -> Option<f64> {
        self.readings.get(name).map(|trend| trend.increase)
    }

    /// Chooses advice by the kind of runtime.
    pub(super) fn advice(&self, for_jvm: &str, for_built_in: &str) -> String {
        if self.built_in { for_built_in } else { for_jvm }.to_owned()
    }
}

/// Whether an instance is the built-in runtime. Labels alone would not tell, because users can give
/// a JVM any labels. They cannot choose its id.
fn is_built_in(row: &InstanceRow) -> bool {
    ["scenario", "sampler"].iter().all(|label| row.labels.0.contains_key(*label))
        && !["jvm-", "recording-"].iter().any(|start| row.name.starts_with(start))
}
