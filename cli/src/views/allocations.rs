//! What allocates the most.

use heapgauge_model::human::{Bytes, Nanoseconds, Percent, Quantity};
use heapgauge_server::answers::{AllocationRow, Amount, Summary, WarningCode};

use super::{is_unrecorded, key_cells, key_header, name, or_dash, rows_name, strings};
use crate::page::Section;

pub fn section(summary: &Summary<AllocationRow>, group_by: &str) -> Section {
    let total = &summary.total.allocated;
    let has_truth = summary.rows.iter().any(|row| row.allocated.exact_objects.is_some());
    let mut header = Vec::new();
    if total.objects.is_some() {
        header.extend(strings(["Objects/s", "95% interval", "Share"]));
    }
    header.extend(has_truth.then(|| "True/s".into()));
    header.extend(strings(["Bytes/s", "95% interval", "Share", "Samples"]));
    let figure_columns = header.len();
    header.extend(key_header(group_by));

    let cells = |AllocationRow { key, allocated: row, mainly }: &AllocationRow| {
        let mut cells = Vec::new();
        if let Some(all) = total.objects {
            cells.extend(amount(row.objects, all, |rate| Quantity(rate).to_string()));
        }
        let true_rate = row
            .exact_objects
            .zip(row.objects.and_then(seconds_of))
            .map(|(exact, seconds)| exact as f64 / seconds);
        cells.extend(has_truth.then(|| or_dash(true_rate.map(Quantity))));
        cells.extend(amount(Some(row.bytes), total.bytes, |rate| Bytes(rate).to_string()));
        // Mark a row only with warnings that the total lacks. Leave out "few samples" too, since
        // the row's wide interval already shows that.
        let is_own = |code: &&WarningCode| {
            **code != WarningCode::FewSamples && !total.warnings.contains(code)
        };
        let doubts: String =
            row.warnings.iter().filter(is_own).map(|code| format!(" ({})", name(code))).collect();
        cells.push(row.samples.to_string());
        cells.extend(key_cells(group_by, key, mainly.as_ref()));
        cells[figure_columns] += &doubts;
        cells
    };
    let mut title = format!("Allocation by {}", rows_name(group_by));
    if !is_unrecorded(summary) {
        title += &format!(
            ", for one instance, over {} observed",
            Nanoseconds(summary.observed_ns as f64)
        );
    }
    super::summary(title, header, figure_columns, summary, cells)
}

/// The time that a row's rate was taken over, which differs between groups of instances.
fn seconds_of(amount: Amount) -> Option<f64> {
    amount.per_second.filter(|rate| *rate > 0.0).map(|rate| amount.estimate / rate)
}

/// Three cells: the rate, its interval, and its share of the total `all`.
fn amount(amount: Option<Amount>, all: Amount, show: fn(f64) -> String) -> [String; 3] {
    let change =
        |bound: f64, amount: Amount| format!("{:+.0}%", (bound / amount.estimate - 1.0) * 100.0);
    let interval = amount.filter(|amount| amount.estimate > 0.0).map(|amount| {
        if amount.low == amount.high {
            "exact".into()
        } else {
            format!("{} {}", change(amount.low, amount), change(amount.high, amount))
        }
    });
    let share =
        amount.filter(|_| all.estimate > 0.0).map(|amount| Percent(amount.estimate / all.estimate));
    [
        or_dash(amount.and_then(|amount| amount.per_second).map(show)),
        or_dash(interval),
        or_dash(share),
    ]
}
