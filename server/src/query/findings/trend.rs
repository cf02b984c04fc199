//! Sums up how one instance's gauge or counter moved over the range.

use std::ops::Range;

use crate::store::StoredReading;

const SECOND: i64 = 1_000_000_000;

/// If less time than this is left after warm-up, growth is not judged.
const SHORTEST_NS: i64 = 10 * SECOND;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Trend {
    pub first: f64,
    pub last: f64,
    pub max: f64,
    /// Its rises over the range, added up.
    pub increase: f64,
    /// The lowest reading in each quarter of the time after warm-up. Comparing these floors ignores
    /// the sawtooth of collections, and short spikes.
    pub floors: [Option<f64>; 4],
}

/// A floor that rose from quarter to quarter.
#[derive(Clone, Copy, Debug)]
pub(super) struct Growth {
    pub from: f64,
    pub to: f64,
    pub per_second: f64,
}

/// The part of `seen` in which growth is judged. Warm-up is the first fifth of the instance's life,
/// but at least five seconds and at most ten minutes.
pub(super) fn after_warm_up(started_ns: i64, seen: Range<i64>) -> Range<i64> {
    let warm_up_ns = ((seen.end - started_ns) / 5).clamp(5 * SECOND, 600 * SECOND);
    seen.start.max(started_ns + warm_up_ns)..seen.end
}

impl Trend {
    /// A trend that begins at this value.
    pub(super) fn at(value: f64) -> Self {
        Self { first: value, last: value, max: value, ..Self::default() }
    }

    /// The lowest value lately: in the second half of the time after warm-up.
    pub(super) fn floor(&self) -> f64 {
        self.floors[2..].iter().flatten().copied().fold(self.last, f64::min)
    }

    /// Adds a reading. Readings must be added earliest first.
    pub(super) fn add(&mut self, reading: &StoredReading, judged: &Range<i64>) {
        let (time_ns, value) = (reading.first.time_ns, reading.least);
        self.last = reading.last.value;
        self.max = self.max.max(reading.most);
        self.increase += reading.increase;
        let length_ns = judged.end - judged.start;
        if judged.contains(&time_ns) {
            let floor = &mut self.floors[((time_ns - judged.start) / (length_ns / 4 + 1)) as usize];
            *floor = Some(floor.map_or(value, |floor| floor.min(value)));
        }
    }

    /// The growth of the floor, if it rose steadily. A floor that has reached `ceiling` has no room
    /// left to rise, so it counts as growth even if it levelled off.
    pub(super) fn growth(&self, judged: &Range<i64>, ceiling: f64) -> Option<Growth> {
        let floors: Vec<_> =
            (0..).zip(self.floors).filter_map(|(quarter, floor)| Some((quarter, floor?))).collect();
        let (&(first, from), &(last, to)) = (floors.first()?, floors.last()?);
        let seconds = (judged.end - judged.start) as f64 / 1e9 * f64::from(last - first) / 4.0;
        // Every quarter must rise by over a tenth of the whole rise. Otherwise a single step up
        // would pass for steady growth.
        let is_steady = floors.len() >= 3
            && floors.windows(2).all(|pair| pair[1].1 - pair[0].1 > (to - from) / 10.0);
        let growth = Growth { from, to, per_second: (to - from) / seconds };
        (judged.end - judged.start >= SHORTEST_NS && to > from && (is_steady || to >= ceiling))
            .then_some(growth)
    }
}
