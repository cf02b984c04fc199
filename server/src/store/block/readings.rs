//! The block of the gauges and counters of one slice, minute or hour.

use prost::Message;

use super::{Dictionary, Id, Result, inconsistent, look_up, pack, unpack};

/// A value, and when it was read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Point {
    pub time_ns: i64,
    pub value: f64,
}

/// One reading of a series. In a roll-up, a summary of all the series' readings in that minute or
/// hour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct StoredReading {
    pub series: Id,
    pub count: u64,
    pub first: Point,
    pub last: Point,
    pub least: f64,
    pub most: f64,
    pub sum: f64,
    /// The rises from each reading to the next, added up.
    pub increase: f64,
}

impl StoredReading {
    pub(crate) fn single(series: Id, point: Point) -> Self {
        let (first, last, Point { value, .. }) = (point, point, point);
        Self { series, count: 1, first, last, least: value, most: value, sum: value, increase: 0.0 }
    }

    /// How much these readings raise a counter beyond `latest`, the last reading seen so far.
    /// Readings that arrived late can lie before `latest`. The rise over their time is already
    /// counted, so only the part after `latest` is added.
    pub(crate) fn rise_after(&self, latest: Point) -> f64 {
        if self.first.time_ns >= latest.time_ns {
            self.increase + (self.first.value - latest.value).max(0.0)
        } else if self.last.time_ns > latest.time_ns {
            (self.last.value - latest.value).max(0.0)
        } else {
            0.0
        }
    }

    /// Adds more readings of the same series. `later` must not begin before `self` does.
    pub(crate) fn merge(&mut self, later: &Self) {
        self.count = self.count.saturating_add(later.count);
        self.increase += later.rise_after(self.last);
        self.last = if later.last.time_ns >= self.last.time_ns { later.last } else { self.last };
        (self.least, self.most) = (self.least.min(later.least), self.most.max(later.most));
        self.sum += later.sum;
    }
}

#[derive(Message)]
struct Columns {
    #[prost(sfixed64, repeated, tag = "1")]
    series_ids: Vec<Id>,
    #[prost(uint32, repeated, tag = "2")]
    series: Vec<u32>,
    #[prost(uint64, repeated, tag = "3")]
    count: Vec<u64>,
    /// The time of each entry's first reading and, if the entry sums several, of its last. Each
    /// time is a difference from the previous one, and the first from the start of the block.
    #[prost(sint64, repeated, tag = "4")]
    times_ns: Vec<i64>,
    /// Each entry's first value and, if the entry sums several readings, its last, least, most,
    /// increase and sum. Nearly all are whole numbers, which are stored as differences from
    /// [`bases`]. Any other value is stored as [`REAL`].
    #[prost(sint64, repeated, tag = "5")]
    values: Vec<i64>,
    #[prost(double, repeated, tag = "6")]
    reals: Vec<f64>,
}

/// In `values`, marks a value that is not a whole number. The value itself is the next entry of
/// `reals`.
const REAL: i64 = i64::MIN;

/// A value's whole part, limited so that the difference of two such numbers cannot overflow.
fn whole(value: f64) -> i64 {
    value.clamp(-1e18, 1e18) as i64
}

pub(crate) fn encode_readings(mut readings: Vec<StoredReading>, block_ns: i64) -> Vec<u8> {
    readings.sort_by_key(|reading| (reading.series, reading.first.time_ns));
    let (mut columns, mut series, mut last_ns) =
        (Columns::default(), Dictionary::default(), block_ns);
    for StoredReading { series: id, count, first, last, least, most, sum, increase } in readings {
        columns.series.push(series.index(id));
        columns.count.push(count);
        let several = usize::from(count > 1);
        for time_ns in [first.time_ns, last.time_ns].into_iter().take(1 + several) {
            columns.times_ns.push(time_ns.wrapping_sub(std::mem::replace(&mut last_ns, time_ns)));
        }
        let values = [first.value, last.value, least, most, increase, sum];
        for (value, base) in values.into_iter().zip(bases(first.value, count)).take(1 + 5 * several)
        {
            let is_whole = whole(value) as f64 == value;
            columns.values.push(if is_whole { whole(value) - base } else { REAL });
            columns.reals.extend((!is_whole).then_some(value));
        }
    }
    pack(&Columns { series_ids: series.ids, ..columns })
}

/// What each of an entry's six values is stored as a difference from. The first is stored as it is.
/// The other bases are the values of a series that never changes, so a flat series stores only
/// zeros.
fn bases(first: f64, count: u64) -> [i64; 6] {
    [0, whole(first), whole(first), whole(first), 0, whole(first * count as f64)]
}

/// Decodes a block of readings. Within each series they are in order of time.
pub(crate) fn decode_readings(data: &[u8], block_ns: i64) -> Result<Vec<StoredReading>> {
    let columns: Columns = unpack(data)?;
    let (mut times_ns, mut last_ns) = (columns.times_ns.iter(), block_ns);
    let (mut values, mut reals) = (columns.values.iter(), columns.reals.iter());
    let mut time_ns = || {
        last_ns = last_ns.checked_add(*times_ns.next()?).filter(|ns| *ns >= 0)?;
        Some(last_ns)
    };
    let mut value = |base: i64| match *values.next()? {
        REAL => reals.next().copied(),
        difference => Some(base.checked_add(difference)? as f64),
    };
    let reading = |(row, &count): (usize, &u64)| {
        let series = look_up(&columns.series_ids, &columns.series, row)?;
        let first = Point { time_ns: time_ns()?, value: value(0)? };
        if count <= 1 {
            return Some(StoredReading::single(series, first));
        }
        let [_, last, least, most, increase, sum] = bases(first.value, count);
        let last = Point { time_ns: time_ns()?, value: value(last)? };
        let (least, most, increase, sum) =
            (value(least)?, value(most)?, value(increase)?, value(sum)?);
        Some(StoredReading { series, count, first, last, least, most, sum, increase })
    };
    columns.count.iter().enumerate().map(reading).collect::<Option<_>>().ok_or_else(inconsistent)
}
