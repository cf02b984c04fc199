//! Where CPU time goes.

use heapgauge_model::human::{Nanoseconds, Percent};
use heapgauge_server::answers::{CpuRow, Summary};

use super::{key_cells, key_header, or_dash, rows_name, strings};
use crate::page::Section;

pub fn section(summary: &Summary<CpuRow>, group_by: &str) -> Section {
    let figures = strings(["CPU time", "95% interval", "Share", "Cores", "Samples"]);
    let (figure_columns, all_ns) = (figures.len(), summary.total.time.cpu_ns.estimate);
    let cells = |CpuRow { key, time, mainly }: &CpuRow| {
        let ns = time.cpu_ns;
        let figures = vec![
            Nanoseconds(ns.estimate).to_string(),
            format!("{} to {}", Nanoseconds(ns.low), Nanoseconds(ns.high)),
            Percent(ns.estimate / all_ns).to_string(),
            or_dash(ns.per_second.map(|rate| format!("{:.3}", rate / 1e9))),
            time.samples.to_string(),
        ];
        [figures, without_class(key_cells(group_by, key, mainly.as_ref()))].concat()
    };
    let header = [figures, without_class(key_header(group_by))].concat();
    super::summary(
        format!("CPU by {}", rows_name(group_by)),
        header,
        figure_columns,
        summary,
        cells,
    )
}

fn without_class(key_columns: Vec<String>) -> Vec<String> {
    key_columns.into_iter().step_by(2).collect()
}
