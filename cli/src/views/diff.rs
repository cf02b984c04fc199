//! What changed.

use heapgauge_model::human::{Bytes, Nanoseconds, Percent, Quantity};
use heapgauge_server::answers::{Compare, Diff, DiffMetric, DiffRow};
use heapgauge_terminal::Table;

use super::{NOTHING_OBSERVED, key_cells, key_header, name, or_dash, rows_or, strings, warnings};
use crate::page::Section;

pub fn section(diff: &Diff, group_by: &str, per_operation: bool) -> Section {
    let value = |value: f64| match (diff.compare, diff.metric) {
        (Compare::Share, _) => Percent(value).to_string(),
        (_, DiffMetric::Bytes) => Bytes(value).to_string(),
        (_, DiffMetric::Cpu) => Nanoseconds(value).to_string(),
        _ => Quantity(value).to_string(),
    };
    let cells = |row: &DiffRow| {
        let high = row.ratio.high.map_or("any".into(), change);
        let new = (row.base == 0.0 && row.current > 0.0).then(|| "new".to_owned());
        let estimate = or_dash(row.ratio.estimate.map(change).or(new));
        let interval = format!("{} to {high}", change(row.ratio.low));
        let figures = strings([
            &value(row.base),
            &value(row.current),
            &estimate,
            &interval,
            &name(row.verdict),
        ]);
        [figures, key_cells(group_by, &row.key, row.mainly.as_ref())].concat()
    };
    let metric = if diff.metric == DiffMetric::Cpu { "CPU time".into() } else { name(diff.metric) };
    let title = match diff.compare {
        Compare::Share => format!("Change in the share of all {metric}, by {group_by}"),
        Compare::Rate => format!("Change in {metric} a second, by {group_by}"),
        _ if per_operation => format!("Change in {metric} an operation, by {group_by}"),
        _ => format!("Change in total {metric}, by {group_by}"),
    };
    let header =
        [strings(["Base", "Current", "Change", "Interval", "Verdict"]), key_header(group_by)]
            .concat();
    // Show the total even if there is only one row, because its interval has a different
    // confidence.
    let (rows, total) = (diff.rows.iter().map(cells).collect(), Some(cells(&diff.total)));
    let table = Table { rows, total, ..Table::new(header, 0..4) };
    let mut section = Section {
        title,
        warnings: warnings(&diff.warnings),
        ..rows_or(NOTHING_OBSERVED, table, diff.omitted_rows)
    };
    if section.table.is_some() {
        let intervals =
            "The total's interval is 95%. The rows' all hold together with 99% confidence.";
        section.notes.extend([intervals.into()].into_iter().chain(smallest_rise(diff)));
    }
    section
}

/// Says how small a change these data can tell from noise.
pub fn smallest_rise(diff: &Diff) -> Option<String> {
    let rise = Percent(diff.smallest_rise?);
    Some(format!("The smallest rise of the total that these data could show is {rise}."))
}

/// A ratio as a percentage up or down.
pub fn change(ratio: f64) -> String {
    format!("{:+.1}%", (ratio - 1.0) * 100.0)
}
