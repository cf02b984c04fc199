//! Turns answers into sections. Commands and reports share these.

pub mod allocations;
pub mod cpu;
pub mod diff;
pub mod durations;
pub mod findings;
pub mod live;

use heapgauge_model::human::last_names;
use heapgauge_server::answers::{Mainly, Summary, Time, Warning, WarningCode};
use heapgauge_terminal::Table;
use serde::Serialize;

use crate::page::Section;

const NOTHING_OBSERVED: &str = "Nothing was observed in this range.";

/// Turns a summary into a section with a table. `cells` gives the cells of one row.
fn summary<Row>(
    title: String,
    header: Vec<String>,
    figure_columns: usize,
    summary: &Summary<Row>,
    cells: impl Fn(&Row) -> Vec<String>,
) -> Section {
    let rows: Vec<_> = summary.rows.iter().map(&cells).collect();
    let total = (rows.len() + summary.omitted_rows > 1).then(|| cells(&summary.total));
    let if_empty = match summary.observed_ns {
        _ if is_unrecorded(summary) => "Not recorded.",
        0 => NOTHING_OBSERVED,
        _ => "None were seen.",
    };
    let table = Table { rows, total, ..Table::new(header, 0..figure_columns) };
    Section {
        title,
        warnings: warnings(&summary.warnings),
        ..rows_or(if_empty, table, summary.omitted_rows)
    }
}

fn rows_or(if_empty: &str, table: Table, omitted_rows: usize) -> Section {
    let note = match omitted_rows {
        _ if table.rows.is_empty() => Some(if_empty.into()),
        0 => None,
        1 => Some("1 more row is in the total; --limit shows it.".into()),
        omitted => Some(format!("{omitted} more rows are in the total; --limit shows them.")),
    };
    let table = Some(table).filter(|table| !table.rows.is_empty());
    Section { table, notes: note.into_iter().collect(), ..Section::default() }
}

/// The word for the grouping in a title, as in "Allocation by origin".
fn rows_name(group_by: &str) -> &str {
    if group_by == "origin_line" { "origin" } else { group_by }
}

/// The headings of the columns that identify a row. Rows by origin also show the class and the site
/// that account for most of the row.
fn key_header(group_by: &str) -> Vec<String> {
    match rows_name(group_by) {
        "origin" => strings(["Origin", "Main class", "Main site"]),
        _ => strings([group_by]),
    }
}

/// The cells under [`key_header`].
fn key_cells(group_by: &str, key: &str, mainly: Option<&Mainly>) -> Vec<String> {
    let Mainly { line, through, site, class, .. } = mainly.cloned().unwrap_or_default();
    let line = line.as_deref().and_then(|line| line.strip_prefix(key)?.strip_prefix(':'));
    let mut origin =
        key.to_owned() + &line.map_or(String::new(), |line| format!(", most at line {line}"));
    origin.extend(
        through.as_deref().map(|function| format!(", through {}", last_names(function, 2))),
    );
    let [class, site] = [(class, 1), (site, 2)]
        .map(|(name, parts)| name.as_deref().map_or("", |name| last_names(name, parts)).to_owned());
    [origin, class, site].into_iter().take(key_header(group_by).len()).collect()
}

pub fn warning(warnings: &[Warning], code: WarningCode) -> Option<&Warning> {
    warnings.iter().find(|warning| warning.code == code)
}

/// Whether the summary's kind of event was not being recorded at any time in the range.
pub fn is_unrecorded<Row>(summary: &Summary<Row>) -> bool {
    summary.observed_ns == 0 && warning(&summary.warnings, WarningCode::NotRecorded).is_some()
}

/// A code or a verdict, as the API spells it.
pub fn name(code: impl Serialize) -> String {
    let text = serde_json::to_value(code).ok().and_then(|text| text.as_str().map(str::to_owned));
    text.unwrap_or_else(|| "unknown".into())
}

fn warnings(warnings: &[Warning]) -> Vec<String> {
    warnings.iter().map(|warning| format!("{} ({})", warning.message, name(warning.code))).collect()
}

fn strings<const N: usize>(texts: [&str; N]) -> Vec<String> {
    texts.map(String::from).into()
}

/// A figure, or a dash where it is unknown.
fn or_dash(figure: Option<impl ToString>) -> String {
    figure.map_or_else(|| "-".into(), |figure| figure.to_string())
}

/// A time from the API, to the millisecond.
pub fn time(time: Time) -> String {
    let rfc_3339 = time.to_string();
    let (seconds, fraction) = rfc_3339
        .trim_end_matches('Z')
        .split_once('.')
        .unwrap_or((rfc_3339.trim_end_matches('Z'), ""));
    format!("{seconds}.{fraction:0<3.3}Z")
}
