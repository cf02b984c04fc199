//! Phrases that several rules share.

use heapgauge_model::human::last_names;

use crate::query::blame::Blame;

const MIB: f64 = (1 << 20) as f64;

/// As in `shop.Orders.label:41, through String.format`.
pub(super) fn place(blame: &Blame) -> String {
    line_through(blame.line.as_str(), blame.through.as_ref().map(|name| name.as_str()))
}

pub(super) fn line_through(line: &str, through: Option<&str>) -> String {
    through.map_or(line.into(), |function| format!("{line}, through {}", last_names(function, 2)))
}

/// A size in the form that a JVM's flags take, rounded up to a figure that a person would choose.
pub(super) fn flag_size(bytes: f64) -> String {
    let mib = (bytes / MIB).round().max(1.0) as u64;
    let mib = mib.next_multiple_of((mib.next_power_of_two() / 8).max(1));
    if mib.is_multiple_of(1024) { format!("{}g", mib / 1024) } else { format!("{mib}m") }
}

pub(super) fn times(count: u64) -> String {
    if count == 1 { "once".into() } else { format!("{count} times") }
}
