//! Sends an answer that has rows as JSON or as CSV. The CSV columns of each answer are listed here.

use axum::Json;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::{Value, json};

use super::csv;
use super::params::Format;
use crate::query::Summary;
use crate::query::allocations::Allocations;
use crate::query::answers::Mainly;
use crate::query::counters::Counters;
use crate::query::cpu::CpuRow;
use crate::query::diff::Diff;
use crate::query::durations::DurationRow;
use crate::query::events::Events;
use crate::query::findings::Findings;
use crate::query::instances::{Instances, Services};
use crate::query::live::Live;
use crate::query::mmu::Mmu;
use crate::query::series::{Detail, TimeSeries};

/// An answer that has rows, and so can also be sent as CSV.
pub(crate) trait RowAnswer: Serialize + Sized {
    /// The CSV columns, as paths into a row's JSON with spaces between them. Add new ones at the
    /// end, since users' scripts may read columns by position.
    fn columns(&self) -> String;

    fn rows(&self) -> Vec<Value>;

    /// The cursor of the next page. A CSV file has no place for it, so it is sent in a header.
    fn next_cursor(&self) -> Option<&str> {
        None
    }

    fn to_bytes(&self, format: Format) -> Vec<u8> {
        match format {
            Format::Json => json!(self).to_string().into(),
            Format::Csv => csv::write(&self.columns(), &self.rows()),
        }
    }

    fn reply(self, format: Format) -> Response {
        let Format::Csv = format else { return Json(self).into_response() };
        let cursor = self.next_cursor().map(|cursor| [("heapgauge-next-cursor", cursor)]);
        let body = self.to_bytes(format);
        (cursor, [(header::CONTENT_TYPE, "text/csv; charset=utf-8")], body).into_response()
    }
}

fn to_values(rows: &[impl Serialize]) -> Vec<Value> {
    rows.iter().map(|row| json!(row)).collect()
}

/// The extra columns for rows that are origins. Empty if no row has them.
fn mainly<'a>(mut rows: impl Iterator<Item = &'a Option<Mainly>>) -> &'static str {
    let columns = " mainly.line mainly.through mainly.site mainly.class";
    if rows.any(Option::is_some) { columns } else { "" }
}

const ALLOCATED: &str = "samples exact_objects \
    objects.estimate objects.low objects.high objects.per_second objects.fleet_per_second \
    bytes.estimate bytes.low bytes.high bytes.per_second bytes.fleet_per_second \
    exact_bytes sized_share warnings";

const CPU_TIME: &str = "samples cpu_ns.estimate cpu_ns.low cpu_ns.high cpu_ns.per_second \
    cpu_ns.fleet_per_second warnings";

const DURATIONS: &str = "count sum_ns max_ns p50_ns p90_ns p99_ns per_second time_share \
    released_bytes max_time_to_safepoint_ns";

const VALUES: &str = "readings last min max mean increase per_second first";

impl RowAnswer for Services {
    fn columns(&self) -> String {
        "name instances first_seen last_seen lost_batches dropped_events".into()
    }

    fn rows(&self) -> Vec<Value> {
        to_values(&self.services)
    }
}

impl RowAnswer for Instances {
    fn columns(&self) -> String {
        "id service source labels started first_seen last_seen ended end_reason \
         lost_batches dropped_events dropped_bytes"
            .into()
    }

    fn rows(&self) -> Vec<Value> {
        to_values(&self.instances)
    }

    fn next_cursor(&self) -> Option<&str> {
        self.next_cursor.as_deref()
    }
}

impl RowAnswer for Allocations {
    fn columns(&self) -> String {
        format!("key {ALLOCATED}{}", mainly(self.summary.rows.iter().map(|row| &row.mainly)))
    }

    fn rows(&self) -> Vec<Value> {
        to_values(&self.summary.rows)
    }
}

impl RowAnswer for Live {
    fn columns(&self) -> String {
        let mainly = mainly(self.summary.rows.iter().map(|row| &row.held.mainly));
        format!(
            "key samples objects.estimate objects.low objects.high bytes.estimate bytes.low bytes.high \
             age.median_ns age.oldest_ns change.estimate change.low change.high change.per_second \
             change.leaking warnings{mainly}"
        )
    }

    fn rows(&self) -> Vec<Value> {
        to_values(&self.summary.rows)
    }
}

impl RowAnswer for Summary<CpuRow> {
    fn columns(&self) -> String {
        format!("key {CPU_TIME}{}", mainly(self.rows.iter().map(|row| &row.mainly)))
    }

    fn rows(&self) -> Vec<Value> {
        to_values(&self.rows)
    }
}

impl RowAnswer for Summary<DurationRow> {
    fn columns(&self) -> String {
        format!("key {DURATIONS}{}", mainly(self.rows.iter().map(|row| &row.mainly)))
    }

    fn rows(&self) -> Vec<Value> {
        to_values(&self.rows)
    }
}

impl RowAnswer for Counters {
    fn columns(&self) -> String {
        format!("name kind attributes group {VALUES}")
    }

    fn rows(&self) -> Vec<Value> {
        to_values(&self.counters)
    }
}

impl RowAnswer for Events {
    fn columns(&self) -> String {
        "kind time duration_ns name service instance cause thread cycle_id \
         time_to_safepoint_ns before_bytes after_bytes owner site lost_batches dropped_events dropped_bytes \
         count sum_ns".into()
    }

    fn rows(&self) -> Vec<Value> {
        to_values(&self.events)
    }

    fn next_cursor(&self) -> Option<&str> {
        self.next_cursor.as_deref()
    }
}

impl RowAnswer for TimeSeries {
    fn columns(&self) -> String {
        let mut points = self.series.iter().flat_map(|series| &series.points);
        let detail = match points.find_map(|point| point.figures.detail.as_ref()) {
            Some(Detail::Allocated(_)) => ALLOCATED,
            Some(Detail::Cpu(_)) => CPU_TIME,
            Some(Detail::Durations(_)) => DURATIONS,
            Some(Detail::Values(_)) => VALUES,
            None => "",
        };
        format!("key attributes time observed_ns value {detail}")
    }

    fn rows(&self) -> Vec<Value> {
        let mut rows = Vec::new();
        for series in &self.series {
            rows.extend(series.points.iter().map(|point| {
                let mut row = json!(point.figures.detail);
                row["key"] = json!(series.key);
                row["attributes"] = json!(series.attributes);
                row["time"] = json!(point.time);
                row["observed_ns"] = json!(point.observed_ns);
                row["value"] = json!(point.figures.value);
                row
            }));
        }
        rows
    }
}

impl RowAnswer for Diff {
    fn columns(&self) -> String {
        let mainly = mainly(self.rows.iter().map(|row| &row.mainly));
        format!(
            "key verdict ratio.estimate ratio.low ratio.high base current base_samples samples{mainly}"
        )
    }

    fn rows(&self) -> Vec<Value> {
        to_values(&self.rows)
    }
}

impl RowAnswer for Findings {
    fn columns(&self) -> String {
        "code severity service instance instances title advice evidence link origin holder".into()
    }

    fn rows(&self) -> Vec<Value> {
        to_values(&self.findings)
    }
}

impl RowAnswer for Mmu {
    fn columns(&self) -> String {
        "window_ns utilisation service instance start".into()
    }

    fn rows(&self) -> Vec<Value> {
        to_values(&self.rows)
    }
}
