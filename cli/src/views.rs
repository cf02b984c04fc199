//! Turns answers into sections. Commands and reports share these.

pub mod allocations;
pub mod diff;
pub mod durations;
pub mod findings;

use crate::answers::{Summary, Warning};
use crate::page::{Section, Table};

const NOTHING_OBSERVED: &str = "Nothing was observed in this range.";

/// A summary as a table, whose rows are `cells` of each row.
fn summary<Row>(
    title: String,
    header: Vec<String>,
    figure_columns: usize,
    summary: &Summary<Row>,
    cells: impl Fn(&Row) -> Vec<String>,
) -> Section {
    let rows: Vec<_> = summary.rows.iter().map(&cells).collect();
    let total = (rows.len() + summary.omitted_rows > 1).then(|| cells(&summary.total));
    let note = match summary.omitted_rows {
        _ if rows.is_empty() && summary.is_unrecorded() => Some("Not recorded.".into()),
        _ if rows.is_empty() && summary.observed_ns == 0.0 => Some(NOTHING_OBSERVED.into()),
        _ if rows.is_empty() => Some("None were seen.".into()),
        0 => None,
        omitted => Some(format!("{omitted} more rows are in the total; --limit shows them.")),
    };
    Section {
        title,
        table: (!rows.is_empty()).then_some(Table { header, figure_columns, rows, total }),
        notes: note.into_iter().collect(),
        warnings: warnings(&summary.warnings),
        ..Section::default()
    }
}

fn warnings(warnings: &[Warning]) -> Vec<String> {
    warnings.iter().map(|warning| format!("{} ({})", warning.message, warning.code)).collect()
}

fn strings<const N: usize>(texts: [&str; N]) -> Vec<String> {
    texts.map(String::from).into()
}

/// A figure, or a dash where it is unknown.
fn or_dash(figure: Option<impl ToString>) -> String {
    figure.map_or_else(|| "-".into(), |figure| figure.to_string())
}

/// A time from the API, to the millisecond.
pub fn time(rfc_3339: &str) -> String {
    let (seconds, fraction) = rfc_3339
        .trim_end_matches('Z')
        .split_once('.')
        .unwrap_or((rfc_3339.trim_end_matches('Z'), ""));
    format!("{seconds}.{fraction:0<3.3}Z")
}
