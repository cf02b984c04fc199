//! How far back a query must look for events that reach into its range. Events are stored by their
//! start, and none began further back than the instance's longest of its kind.

use std::collections::BTreeMap;

use heapgauge_model::Records;

/// Holds for every kind. It is set on instances with events whose lengths were never noted.
const ANY: &str = "any";

/// The length of an instance's longest event, by the name of its kind. It is stored as JSON.
#[derive(Clone, Debug)]
pub(super) struct Longest(BTreeMap<String, i64>);

impl Longest {
    pub(super) fn add(&mut self, records: &Records) {
        let timed = records.timed.iter().map(|event| (event.kind.as_str(), event.duration_ns));
        let waits = records.locks.iter().chain(records.lock_sums.iter().map(|sum| &sum.longest));
        for (kind, ns) in timed.chain(waits.map(|wait| (wait.kind.as_str(), wait.duration_ns))) {
            if ns as i64 > self.of([kind]) {
                self.0.insert(kind.to_owned(), ns as i64);
            }
        }
    }

    pub(super) fn of<'a>(&self, kinds: impl IntoIterator<Item = &'a str>) -> i64 {
        let lengths = kinds.into_iter().chain([ANY]).filter_map(|kind| self.0.get(kind));
        lengths.copied().max().unwrap_or(0)
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::json!(self.0).to_string()
    }
}

impl TryFrom<String> for Longest {
    type Error = serde_json::Error;

    fn try_from(json: String) -> serde_json::Result<Self> {
        serde_json::from_str(&json).map(Self)
    }
}
