//! The parts of the API's answers that the terminal shows.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Summary<Row> {
    #[serde(default)]
    pub observed_ns: f64,
    pub total: Row,
    pub rows: Vec<Row>,
    pub omitted_rows: usize,
    pub warnings: Vec<Warning>,
}

impl<Row> Summary<Row> {
    pub fn warning(&self, code: &str) -> Option<&Warning> {
        self.warnings.iter().find(|warning| warning.code == code)
    }

    /// Whether its kind of event was recorded for none of the range.
    pub fn is_unrecorded(&self) -> bool {
        self.observed_ns == 0.0 && self.warning("not_recorded").is_some()
    }
}

#[derive(Deserialize)]
pub struct Warning {
    pub code: String,
    pub message: String,
}

#[derive(Deserialize)]
pub struct AllocationRow {
    pub key: String,
    pub samples: u64,
    pub exact_objects: Option<f64>,
    pub objects: Option<Amount>,
    pub bytes: Amount,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Amount {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
    pub per_second: Option<f64>,
}

#[derive(Deserialize)]
pub struct DurationRow {
    pub key: String,
    pub count: u64,
    pub sum_ns: f64,
    pub max_ns: f64,
    pub p50_ns: f64,
    pub p99_ns: f64,
    pub time_share: Option<f64>,
}

#[derive(Deserialize)]
pub struct Events {
    pub events: Vec<Event>,
}

#[derive(Deserialize)]
pub struct Event {
    pub kind: String,
    pub time: String,
    pub duration_ns: f64,
    pub name: String,
    pub service: String,
    pub instance: String,
}

#[derive(Deserialize)]
pub struct Counters {
    pub counters: Vec<Counter>,
}

#[derive(Deserialize)]
pub struct Counter {
    pub attributes: BTreeMap<String, String>,
    pub increase: Option<f64>,
}

#[derive(Deserialize)]
pub struct Findings {
    /// Absent from a server that does not say.
    pub observed_ns: Option<f64>,
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub warnings: Vec<Warning>,
}

#[derive(Deserialize)]
pub struct Finding {
    pub code: String,
    pub severity: String,
    pub title: String,
    pub evidence: BTreeMap<String, f64>,
    pub advice: String,
    pub service: String,
    pub instance: Option<String>,
    pub link: String,
}

#[derive(Deserialize)]
pub struct Services {
    pub services: Vec<Service>,
}

#[derive(Deserialize)]
pub struct Service {
    pub name: String,
    pub first_seen: String,
    pub last_seen: String,
}

#[derive(Deserialize)]
pub struct Diff {
    pub metric: String,
    pub compare: String,
    pub smallest_rise: Option<f64>,
    #[serde(flatten)]
    pub summary: Summary<DiffRow>,
}

#[derive(Deserialize)]
pub struct DiffRow {
    pub key: String,
    pub verdict: String,
    pub ratio: Ratio,
    pub base: f64,
    pub current: f64,
    pub base_samples: u64,
    pub samples: u64,
}

#[derive(Deserialize)]
pub struct Ratio {
    pub estimate: Option<f64>,
    pub low: f64,
    pub high: Option<f64>,
}
