//! Combines the readings of several instances.
//!
//! Each instance's readings are summed by themselves first, and a gauge keeps its value until it is
//! next read. Averaging all readings together would make the result depend on which instances
//! happened to be read in a step.

use std::ops::Range;

use heapgauge_model::SLICE_NS;

use super::Values;
use crate::query::observed::Seconds;
use crate::query::readings::Track;
use crate::query::scan::Instance;
use crate::store::{Point, StoredReading};

/// How much later one running instance's data can arrive than another's.
pub(in crate::query) const LAG_NS: i64 = 3 * SLICE_NS;

/// A summary of one instance's readings of one series, in a range or a step.
#[derive(Clone, Copy, Default)]
pub(in crate::query) struct InstanceReadings(Option<StoredReading>);

impl InstanceReadings {
    /// Adds a reading. Its `increase` must already include the rise from the previous reading, as
    /// `ReadingReader` gives it.
    pub(in crate::query) fn add(&mut self, reading: StoredReading) {
        let Some(own) = &mut self.0 else { return self.0 = Some(reading) };
        let increase = own.increase + reading.increase;
        own.merge(&reading);
        own.increase = increase;
    }

    pub(in crate::query) fn last(&self) -> Option<Point> {
        self.0.map(|own| own.last)
    }
}

/// The time in which an instance had a value of this series. For a running instance it extends
/// [`LAG_NS`] past the last data, since the next batch may be on its way.
pub(in crate::query) fn presence(instance: &Instance, track: &Track) -> Range<i64> {
    let row = &instance.row;
    track.first_ns.max(instance.range.start)
        ..row.last_seen_ns + if row.ended_ns.is_some() { 1 } else { LAG_NS }
}

/// A summary of all instances' readings of one series.
#[derive(Debug, Default)]
pub(in crate::query) struct CombinedReadings {
    pub readings: u64,
    least: Option<f64>,
    most: Option<f64>,
    increase: f64,
    /// The sum of each instance's mean times the time for which it was present. Dividing by
    /// `weights` gives the overall mean.
    weighted_means: f64,
    weights: f64,
    /// Instances that may have been present at the end: when each was last seen, and its first and
    /// last values.
    latest: Vec<(i64, [f64; 2])>,
}

impl CombinedReadings {
    /// Adds the summary of an instance's readings over its whole range.
    pub(in crate::query) fn add_whole(
        &mut self,
        instance: &Instance,
        track: &Track,
        own: InstanceReadings,
    ) {
        let there = presence(instance, track);
        let end_ns = instance.range.end.min(instance.row.last_seen_ns);
        self.add(
            instance,
            there.start..end_ns,
            own,
            track.before.filter(|_| !track.key.is_counter()),
        );
    }

    /// Adds an instance that was present during `time`. If it has no reading in that time, the
    /// value `carried` over from earlier is used.
    pub(in crate::query) fn add(
        &mut self,
        instance: &Instance,
        time: Range<i64>,
        own: InstanceReadings,
        carried: Option<Point>,
    ) {
        self.readings = self.readings.saturating_add(own.0.map_or(0, |own| own.count));
        let Some(own) = own.0.or(carried.map(|point| StoredReading::single(0, point))) else {
            return;
        };
        self.least = Some(self.least.map_or(own.least, |least| least.min(own.least)));
        self.most = Some(self.most.map_or(own.most, |most| most.max(own.most)));
        self.increase += own.increase;
        let weight = (time.end - time.start).max(1) as f64;
        self.weighted_means += own.sum / own.count as f64 * weight;
        self.weights += weight;

        let seen_ns = instance.row.last_seen_ns.min(time.end);
        if self.latest.len().is_power_of_two() {
            self.latest = self.there_at_the_end().collect();
        }
        self.latest.push((seen_ns, [own.first.value, own.last.value]));
    }

    fn there_at_the_end(&self) -> impl Iterator<Item = (i64, [f64; 2])> + Clone {
        let end_ns = self.latest.iter().map(|(seen_ns, _)| *seen_ns).max().unwrap_or(0);
        self.latest.iter().copied().filter(move |(seen_ns, _)| *seen_ns >= end_ns - LAG_NS)
    }

    pub(in crate::query) fn finish(&self, is_counter: bool, seconds: Seconds) -> Values {
        // `first` and `last` are means over the same instances: those present at the end. With
        // different sets, an instance that came or went would look like a change in the value.
        let (ends, instances) = (self.there_at_the_end(), self.there_at_the_end().count() as f64);
        let [first, last] = [0, 1].map(|end| {
            (instances > 0.0)
                .then(|| ends.clone().map(|(_, values)| values[end]).sum::<f64>() / instances)
        });
        let increase = is_counter.then_some(self.increase);
        let mean =
            |(least, most): (f64, f64)| (self.weighted_means / self.weights).max(least).min(most);
        Values {
            readings: self.readings,
            first,
            last,
            min: self.least,
            max: self.most,
            mean: self.least.zip(self.most).map(mean),
            increase,
            per_second: increase.and_then(|increase| seconds.per_second(increase)),
        }
    }
}
