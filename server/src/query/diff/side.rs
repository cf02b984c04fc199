//! Reads one side of a diff: each row's sums, and its variation between slices and instances.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use heapgauge_model::{ProfileKind, SLICE_NS, Span};

use super::Comparison;
use super::border::keep_apart;
use super::variation::Variation;
use crate::query::allocations::RowChooser;
use crate::query::amounts::AllocationSums;
use crate::query::coverage::Coverage;
use crate::query::grouping::{Key, Merge};
use crate::query::mainly::Mainly;
use crate::query::observed::Seconds;
use crate::query::records::ProfileReader;
use crate::query::scan::{Instance, Scan};
use crate::query::summary::Window;
use crate::query::time::{round_down, round_up};
use crate::query::{Filter, GroupBy, Measure, Result, Subject};
use crate::store::{Granularity, Id, Level, Names, Store};

/// A long range is cut into about this many periods, which the diff treats as its slices.
/// Neighbouring five-second slices resemble each other, so counting each as independent would make
/// the interval too narrow.
const MOST_SLICES: i64 = 30;

#[derive(Default)]
pub(super) struct SideRow {
    pub sums: AllocationSums,
    /// How the row varies between slices: first in objects, then in bytes.
    pub between_slices: [Variation; 2],
    pub between_instances: [Variation; 2],
    /// The services that have this row. Empty in a row that stands for the sum of all rows.
    pub services: BTreeSet<Id>,
}

pub(super) struct Side {
    pub rows: BTreeMap<String, SideRow>,
    pub whole: SideRow,
    /// For each service, the sum of all its rows.
    pub services: BTreeMap<Id, SideRow>,
    pub mainly: HashMap<String, Mainly>,
    pub coverage: Coverage,
    pub window: Window,
}

/// The sums of one unit of variation, which is one slice of one instance, or one whole instance.
#[derive(Default)]
struct UnitSums<K> {
    seconds: f64,
    whole: AllocationSums,
    rows: BTreeMap<K, AllocationSums>,
}

impl Side {
    pub(super) async fn read(
        store: &Store,
        [filter, other]: [&Filter; 2],
        &Comparison { ref group_by, metric, warm_up_ns, .. }: &Comparison,
    ) -> Result<Self> {
        let mut scan = Scan::of_blocks(store, filter, SLICE_NS).await?;
        keep_apart(&mut scan, filter, other).await?;
        let (rows, whole, services, mainly) = Default::default();
        let subject = Subject::Profile(metric.kind());
        let mut side = Self {
            rows,
            whole,
            services,
            mainly,
            coverage: Coverage::new(subject.kinds()),
            window: scan.window(),
        };
        let (mut row_chooser, mut names) = (RowChooser::new(group_by), Names::default());
        scan.require(subject, group_by.granularity(subject))?;
        let granularity = scan.granularity;
        while let Some(mut instance) = scan.next().await? {
            if warm_up_ns > 0 {
                let warm_ns = instance.row.started_ns.saturating_add(warm_up_ns);
                instance.range.start =
                    instance.range.start.max(round_up(warm_ns, scan.resolution_ns));
            }
            scan.granularity = granularity;
            let slices = side
                .read_slices(
                    &mut scan,
                    &instance,
                    (metric.kind(), group_by, &mut row_chooser),
                    &mut names,
                )
                .await?;

            let keys: BTreeSet<Key> =
                slices.iter().flat_map(|slice| slice.rows.keys().flatten()).copied().collect();
            let ids = keys
                .iter()
                .filter_map(|key| if let Key::Name(id) = key { Some(*id) } else { None });
            scan.snapshot.load_names(instance.row.service_id, ids.collect(), &mut names).await?;
            let texts = keys
                .into_iter()
                .map(|key| Ok((key, key.text(&names)?)))
                .collect::<Result<BTreeMap<_, _>>>()?;
            let group = group_by.group_of(&instance).unwrap_or_default();
            side.add_instance(instance.row.service_id, slices, |key| {
                key.map_or(group, |key| &texts[&key])
            });
        }
        let measure = metric.measure().known_in(&side.whole.sums.finish(Seconds::default(), false));
        let keys = side.rows.keys().map(String::as_str).collect();
        let mainly =
            row_chooser.mainly_builder.finish(&mut scan.snapshot, keys, measure as usize).await?;
        Ok(Self { window: scan.window(), mainly, ..side })
    }

    async fn read_slices(
        &mut self,
        scan: &mut Scan<'_>,
        instance: &Instance,
        (kind, group_by, row_chooser): (ProfileKind, &GroupBy, &mut RowChooser<'_>),
        names: &mut Names,
    ) -> Result<Vec<UnitSums<Option<Key>>>> {
        let first_ns = round_down(instance.row.first_seen_ns.max(instance.range.start), SLICE_NS);
        let wanted_ns =
            (instance.row.last_seen_ns.min(instance.range.end) - first_ns) / MOST_SLICES;
        // The level is chosen so that each of the diff's slices is made of whole blocks.
        let level = Level::coarsest(|ns| ns <= wanted_ns.max(scan.resolution_ns));
        scan.granularity =
            Granularity { level: level.min(scan.granularity.level), ..scan.granularity };
        let (first_ns, length_ns) =
            (round_down(first_ns, level.ns()), round_up(wanted_ns.max(1), level.ns()));
        let index = |time_ns: i64| (time_ns - first_ns) / length_ns;

        let mut slices = BTreeMap::<i64, UnitSums<_>>::new();
        let span = |span: &Span| {
            for slice in index(span.start_ns)..=index(span.end_ns - 1) {
                let start_ns = first_ns + slice * length_ns;
                let ns = span.end_ns.min(start_ns + length_ns) - span.start_ns.max(start_ns);
                slices.entry(slice).or_default().seconds += ns.max(0) as f64 / 1e9;
            }
        };
        self.coverage.add(scan, instance, group_by.group_of(instance), span).await?;
        let mut reader = ProfileReader::open(scan, instance, kind).await?;
        while let Some((time, profile)) = reader.next(scan).await? {
            row_chooser.learn(&mut scan.snapshot, instance, &profile).await?;
            let slice = slices.entry(index(time.start)).or_default();
            for record in &profile.records {
                let (key, text) = row_chooser.of(record).unzip();
                slice.whole.add(record);
                let new = || {
                    text.flatten().inspect(|text| names.insert(text));
                    AllocationSums::default()
                };
                slice.rows.entry(key).or_insert_with(new).add(record);
            }
        }
        Ok(slices.into_values().collect())
    }

    fn add_instance<'a>(
        &mut self,
        service_id: Id,
        slices: Vec<UnitSums<Option<Key>>>,
        text: impl Fn(Option<Key>) -> &'a str,
    ) {
        if slices.is_empty() {
            return;
        }
        let mut instance = UnitSums::default();
        for UnitSums { seconds, whole, rows } in slices {
            let mut slice = UnitSums { seconds, whole, rows: BTreeMap::new() };
            for (key, sums) in rows {
                slice.rows.entry(text(key)).or_default().merge(&sums);
                instance.rows.entry(text(key)).or_default().merge(&sums);
            }
            instance.seconds += seconds;
            instance.whole.merge(&whole);
            self.add_unit(service_id, &slice, |row, _| &mut row.between_slices);
        }
        self.add_unit(service_id, &instance, |row, sums| {
            row.sums.merge(sums);
            &mut row.between_instances
        });
    }

    fn add_unit(
        &mut self,
        service_id: Id,
        unit: &UnitSums<&str>,
        variations: for<'r> fn(&'r mut SideRow, &AllocationSums) -> &'r mut [Variation; 2],
    ) {
        let add = |row: &mut SideRow, sums: &AllocationSums| {
            for (variation, measure) in
                variations(row, sums).iter_mut().zip([Measure::Objects, Measure::Bytes])
            {
                let amount = |sums: &AllocationSums| sums.total(measure).estimate.sum;
                variation.add(amount(sums), amount(&unit.whole), unit.seconds);
            }
        };
        add(&mut self.whole, &unit.whole);
        add(self.services.entry(service_id).or_default(), &unit.whole);
        for (key, sums) in &unit.rows {
            let row = self.rows.entry((*key).to_owned()).or_default();
            row.services.insert(service_id);
            add(row, sums);
        }
    }

    /// How the sum of all rows of these services varies between slices, and between instances.
    pub(super) fn variation_of(&self, services: &[Id], measure: Measure) -> [Variation; 2] {
        let [mut slices, mut instances] = <[Variation; 2]>::default();
        for whole in services.iter().filter_map(|id| self.services.get(id)) {
            slices.merge(&whole.between_slices[measure as usize]);
            instances.merge(&whole.between_instances[measure as usize]);
        }
        [slices, instances]
    }
}
