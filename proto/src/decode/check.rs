//! The range checks on single fields. Each error is the field's name and what is wrong with it.

use heapgauge_model::limits;

pub(super) type Checked<T> = Result<T, String>;

/// Far above any real weight or reading, and low enough that sums and squares stay finite.
const LARGEST_REAL: f64 = 1e60;

pub(super) fn required<T>(field: &str, value: Option<T>) -> Checked<T> {
    value.ok_or_else(|| format!("{field} is missing"))
}

pub(super) fn time(field: &str, ns: i64) -> Checked<i64> {
    if (0..=limits::TIME_NS).contains(&ns) {
        return Ok(ns);
    }
    Err(format!("{field} is {ns}, which is not between 1970 and 2200"))
}

pub(super) fn time_range(start_ns: i64, end_ns: i64) -> Checked<(i64, i64)> {
    let length = u64::try_from(time("end_ns", end_ns)? - time("start_ns", start_ns)?);
    duration("its length", length.map_err(|_| "end_ns is before start_ns")?)?;
    Ok((start_ns, end_ns))
}

pub(super) fn duration(field: &str, ns: u64) -> Checked<u64> {
    at_most(field, ns, limits::DURATION_NS)
}

pub(super) fn count(field: &str, count: u64) -> Checked<u64> {
    at_most(field, count, limits::COUNT)
}

pub(super) fn at_most<T: PartialOrd + std::fmt::Display>(
    field: &str,
    value: T,
    limit: T,
) -> Checked<T> {
    if value <= limit {
        Ok(value)
    } else {
        Err(format!("{field} is {value}; the limit is {limit}"))
    }
}

pub(super) fn real(field: &str, value: f64) -> Checked<f64> {
    between(field, value, -LARGEST_REAL, LARGEST_REAL)
}

pub(super) fn weight(field: &str, value: f64) -> Checked<f64> {
    // `abs` turns -0 into 0, so that the sign bit of a weight is always clear.
    between(field, value, 0.0, LARGEST_REAL).map(f64::abs)
}

pub(super) fn between(field: &str, value: f64, low: f64, high: f64) -> Checked<f64> {
    if (low..=high).contains(&value) {
        return Ok(value);
    }
    Err(format!("{field} is {value:?}, which is not between {low:?} and {high:?}"))
}

pub(super) fn entry<T: Clone>(field: &str, list: &[T], index: u32) -> Checked<T> {
    let entry = list.get(index as usize).cloned();
    entry.ok_or_else(|| format!("{field} refers to entry {index} of a table of {}", list.len()))
}

/// Converts every item of a repeated field, and names the one that fails.
pub(super) fn each<T, U>(
    field: &str,
    items: Vec<T>,
    convert: impl Fn(T) -> Checked<U>,
) -> Checked<Vec<U>> {
    let mut converted = Vec::with_capacity(items.len());
    for (index, item) in items.into_iter().enumerate() {
        converted.push(convert(item).map_err(|error| format!("{field}[{index}]: {error}"))?);
    }
    Ok(converted)
}
