//! Pauses, stalls and lock waits.

use heapgauge_model::human::{Nanoseconds, Percent, Quantity};
use heapgauge_server::answers::{CounterRow, Counters, DurationRow, Events, Summary};
use heapgauge_terminal::Table;

use super::{key_cells, key_header, or_dash, rows_name, strings, time};
use crate::page::Section;

pub fn section(what: &str, summary: &Summary<DurationRow>, group_by: &str) -> Section {
    let header =
        [strings(["Count", "Total", "Of time", "p50", "p99", "Max"]), key_header(group_by)]
            .concat();
    let cells = |DurationRow { key, durations: row, mainly }: &DurationRow| {
        let [sum, p50, p99, max] = [row.sum_ns, row.p50_ns, row.p99_ns, row.max_ns]
            .map(|ns| Nanoseconds(ns as f64).to_string());
        let figures =
            vec![row.count.to_string(), sum, or_dash(row.time_share.map(Percent)), p50, p99, max];
        [figures, key_cells(group_by, key, mainly.as_ref())].concat()
    };
    super::summary(format!("{what} by {}", rows_name(group_by)), header, 6, summary, cells)
}

/// The code that thread dumps showed holding a monitor, ranked by how many threads were waiting for
/// it.
pub fn holders(summary: &Summary<DurationRow>) -> Section {
    let cells = |row: &DurationRow| {
        let key = key_cells("origin_line", &row.key, row.mainly.as_ref()).into_iter().take(2);
        [row.durations.count.to_string()].into_iter().chain(key).collect()
    };
    let (title, header) =
        ("Seen holding a monitor".into(), strings(["Waiters", "Holder", "Class"]));
    Section { warnings: Vec::new(), ..super::summary(title, header, 1, summary, cells) }
}

pub fn longest(events: &Events) -> Section {
    let rows = events.events.iter().map(|event| {
        let duration = Nanoseconds(event.duration_ns as f64).to_string();
        strings([
            &duration,
            &time(event.time),
            &event.kind,
            &event.service,
            &event.instance,
            &event.name,
        ])
    });
    let header = strings(["Duration", "Time", "Kind", "Service", "Instance", "Name"]);
    let table = Table { rows: rows.collect(), ..Table::new(header, [0]) };
    Section { title: "The longest of them".into(), table: Some(table), ..Section::default() }
}

/// The count and time of collections from the JVM's performance counters, which are read even when
/// pauses are not being recorded.
pub fn collections(counts: &Counters, times: &Counters) -> Option<Section> {
    let row = |count: &CounterRow| {
        let time =
            times.counters.iter().find(|time| time.series.attributes == count.series.attributes);
        vec![
            or_dash(count.values.increase),
            or_dash(time.and_then(|time| time.values.increase).map(Nanoseconds)),
            or_dash(count.series.attributes.get("collector")),
        ]
    };
    let rows: Vec<_> = counts.counters.iter().map(row).collect();
    let header = strings(["Count", "Total", "Collector"]);
    (!rows.is_empty()).then(|| Section {
        title: "Collections, from the JVM's counters".into(),
        table: Some(Table { rows, ..Table::new(header, 0..2) }),
        notes: vec!["A concurrent collector's time is not all pause.".into()],
        ..Section::default()
    })
}

/// A sentence on how many lock acquisitions reservation made cheap, for the reader to weigh against
/// the cost of the cancellations.
pub fn acquisitions(counters: &Counters) -> Option<String> {
    let count = |reserved_only: bool| -> f64 {
        let kinds = counters.counters.iter();
        let chosen = kinds.filter(|kind| {
            !reserved_only || kind.series.attributes.values().any(|value| value == "reserved")
        });
        chosen.filter_map(|kind| kind.values.increase).sum()
    };
    let (reserved, all) = (count(true), count(false));
    (all > 0.0).then(|| {
        format!(
            "{} of {} acquisitions were reserved, and so needed no atomic instruction.",
            Percent(reserved / all),
            Quantity(all)
        )
    })
}
