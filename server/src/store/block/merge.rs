//! Makes the blocks of one level: from a batch's records, or from the blocks of the level below.

mod events;
mod profile;

use std::collections::BTreeMap;

use heapgauge_model::{Family, ProfileKind};

use self::events::EventStep;
use self::profile::ProfileStep;
use super::{
    Block, Cut, Dataset, EventBlock, Level, Profile, Result, StoredReading, Stream, decode_events,
    decode_profile, decode_readings, encode_readings,
};

/// Collects records into the blocks of one level. There is one set of blocks for each dataset and
/// each slice, minute or hour.
pub(in crate::store) struct BlockBuilder {
    level: Level,
    profiles: BTreeMap<(ProfileKind, i64), ProfileStep>,
    events: BTreeMap<(Family, i64), EventStep>,
    readings: BTreeMap<i64, Vec<StoredReading>>,
}

impl BlockBuilder {
    pub(in crate::store) fn new(level: Level) -> Self {
        let (profiles, events, readings) = Default::default();
        Self { level, profiles, events, readings }
    }

    /// Adds a whole block of the next finer level.
    pub(in crate::store) fn add_block(
        &mut self,
        dataset: Dataset,
        start_ns: i64,
        data: &[u8],
    ) -> Result<()> {
        match dataset {
            Dataset::Profile(kind) => {
                self.add_profile(kind, decode_profile(data, self.level.finer(), start_ns)?)
            }
            Dataset::Timed(family) => self.add_events(&decode_events(data, family, start_ns)?),
            Dataset::Readings => self.add_readings(decode_readings(data, start_ns)?),
        }
        Ok(())
    }

    pub(in crate::store) fn add_profile(&mut self, kind: ProfileKind, profile: Profile) {
        let (level, start_ns) = (self.level, self.level.start_of(profile.time_ns));
        self.profiles.entry((kind, start_ns)).or_default().add(profile, kind, level);
    }

    pub(in crate::store) fn add_events(&mut self, EventBlock { events, bins }: &EventBlock) {
        let level = self.level;
        let key =
            |event: &super::StoredEvent| (event.kind.family(), level.start_of(event.start_ns));
        for run in events.chunk_by(|a, b| key(a) == key(b)) {
            let step = self.events.entry(key(&run[0])).or_default();
            run.iter().for_each(|event| step.add(event, bins, level));
        }
    }

    pub(in crate::store) fn add_readings(
        &mut self,
        readings: impl IntoIterator<Item = StoredReading>,
    ) {
        for reading in readings {
            self.readings
                .entry(self.level.start_of(reading.first.time_ns))
                .or_default()
                .push(reading);
        }
    }

    /// How many records the builder holds in memory.
    pub(in crate::store) fn records(&self) -> usize {
        let profiles = self.profiles.values().map(ProfileStep::len);
        let events = self.events.values().map(EventStep::len);
        profiles.chain(events).chain(self.readings.values().map(Vec::len)).sum()
    }

    /// Encodes the blocks: for each slice, minute or hour, one block of every cut that this level
    /// stores.
    pub(in crate::store) fn into_blocks(self) -> Vec<Block> {
        self.into_cuts(|_| true)
    }

    /// Like [`Self::into_blocks`], but encodes only the cuts for which `is_wanted` is true.
    pub(in crate::store) fn into_cuts(self, is_wanted: impl Fn(Cut) -> bool) -> Vec<Block> {
        let (level, mut blocks) = (self.level, Vec::new());
        let mut add = |dataset: Dataset, start_ns, encode: &dyn Fn(Cut) -> Vec<u8>| {
            let block = |&cut| Block { stream: Stream(dataset, cut), start_ns, data: encode(cut) };
            blocks.extend(dataset.cuts(level).iter().filter(|cut| is_wanted(**cut)).map(block));
        };
        for ((kind, start_ns), step) in self.profiles {
            add(Dataset::Profile(kind), start_ns, &step.finish(level));
        }
        for ((family, start_ns), step) in self.events {
            add(Dataset::Timed(family), start_ns, &|cut| step.encode(cut, start_ns));
        }
        for (start_ns, readings) in self.readings {
            let readings = merge_readings(readings, level);
            add(Dataset::Readings, start_ns, &|_| encode_readings(readings.clone(), start_ns));
        }
        blocks
    }
}

/// A slice keeps each reading, unless its series already has one at that same time. A minute or an
/// hour merges each series into one summary.
fn merge_readings(mut readings: Vec<StoredReading>, level: Level) -> Vec<StoredReading> {
    readings.sort_by_key(|reading| (reading.series, reading.first.time_ns));
    readings.dedup_by(|later, own| match level {
        _ if later.series != own.series => false,
        Level::Slice => later.first.time_ns == own.first.time_ns,
        Level::Minute | Level::Hour => {
            own.merge(later);
            true
        }
    });
    readings
}
