//! Reads one instance's gauges and counters.

use foldhash::HashMap;
use heapgauge_model::SLICE_NS;

use super::Result;
use super::counters::SeriesKey;
use super::scan::{Instance, Scan};
use crate::store::{Id, Level, Point, SeriesRow, StoredReading};

/// How far back each attempt looks for a series' last reading before the range. Nearly all sources
/// send every value in every slice, so the first attempt usually finds it. But a source need not
/// repeat an unchanged value, so the last attempt has no limit.
const LOOK_BACK_NS: [i64; 3] = [2 * SLICE_NS, 120 * SLICE_NS, i64::MAX];

/// One gauge or counter of the instance.
pub(super) struct Track {
    pub key: SeriesKey,
    /// The time of the series' first reading, even if that is before the range.
    pub first_ns: i64,
    /// The last reading before the range.
    pub before: Option<Point>,
}

pub(super) struct ReadingReader<'a> {
    instance: &'a Instance,
    pub tracks: Vec<Track>,
    places: HashMap<Id, usize>,
}

impl<'a> ReadingReader<'a> {
    /// Finds the instance's series, or those of one name.
    pub(super) async fn open(
        scan: &mut Scan<'_>,
        instance: &'a Instance,
        name: Option<&str>,
        group: Option<&str>,
    ) -> Result<Self> {
        let mut reader = Self { instance, tracks: Vec::new(), places: HashMap::default() };
        let start_ns = instance.range.start;
        for row in scan.snapshot.series(&instance.row, name).await? {
            let SeriesRow { series_id, name, kind, attributes, first_ns, last_ns, last_value } =
                row;
            let key =
                SeriesKey { name, kind, attributes: attributes.0, group: group.map(str::to_owned) };
            let before = (0..start_ns)
                .contains(&last_ns)
                .then_some(Point { time_ns: last_ns, value: last_value });
            reader.places.insert(series_id, reader.tracks.len());
            reader.tracks.push(Track { key, first_ns, before });
        }
        reader.look_back(scan).await?;
        Ok(reader)
    }

    async fn look_back(&mut self, scan: &mut Scan<'_>) -> Result<()> {
        let (Instance { row, range, .. }, snapshot) = (self.instance, &mut scan.snapshot);
        let mut until_ns = range.start;
        for back_ns in LOOK_BACK_NS {
            let lacks_one = |track: &Track| track.before.is_none() && track.first_ns < range.start;
            if until_ns <= row.first_seen_ns || !self.tracks.iter().any(lacks_one) {
                break;
            }
            let earlier = (range.start - back_ns).max(0)..until_ns;
            let mut blocks = snapshot.reading_blocks(row, &earlier, Level::Hour).await?;
            while let Some(block) = blocks.next(snapshot).await? {
                for StoredReading { series, last, .. } in block.readings()? {
                    let Some(&place) = self.places.get(&series) else { continue };
                    let before = &mut self.tracks[place].before;
                    if last.time_ns < range.start
                        && before.is_none_or(|known| known.time_ns < last.time_ns)
                    {
                        *before = Some(last);
                    }
                }
            }
            until_ns = earlier.start;
        }
        Ok(())
    }

    /// Visits the readings in the range, each with the index of its series in `tracks`. A reading's
    /// `increase` is made to include the rise from the previous reading.
    pub(super) async fn for_each(
        &self,
        scan: &mut Scan<'_>,
        level: Level,
        mut visit: impl FnMut(usize, StoredReading),
    ) -> Result<()> {
        if self.tracks.is_empty() {
            return Ok(());
        }
        let Instance { row, range, .. } = self.instance;
        let mut latest: Vec<_> = self.tracks.iter().map(|track| track.before).collect();
        let mut blocks = scan.snapshot.reading_blocks(row, range, level).await?;
        while let Some(block) = blocks.next(&mut scan.snapshot).await? {
            for reading in block
                .readings()?
                .into_iter()
                .filter(|reading| range.contains(&reading.first.time_ns))
            {
                let Some(&place) = self.places.get(&reading.series) else { continue };
                let increase =
                    latest[place].map_or(reading.increase, |latest| reading.rise_after(latest));
                if latest[place].is_none_or(|latest| latest.time_ns <= reading.last.time_ns) {
                    latest[place] = Some(reading.last);
                }
                visit(place, StoredReading { increase, ..reading });
            }
        }
        Ok(())
    }
}
