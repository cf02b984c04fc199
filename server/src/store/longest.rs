//! How far back a query must look for events that reach into its range. Events are stored under the
//! time of their start, so a long one can be in a block before the range. No such event began
//! earlier than the start of the range less the instance's longest event of that kind.

use std::collections::BTreeMap;

use heapgauge_model::TimedKind;

use super::Kinds;

/// The length of an instance's longest event, by the name of its kind. It is stored as JSON.
#[derive(Clone, Debug)]
pub(super) struct Longest(BTreeMap<String, i64>);

impl Longest {
    pub(super) fn add(&mut self, kind: TimedKind, duration_ns: i64) {
        if self.0.get(kind.as_str()) < Some(&duration_ns) {
            self.0.insert(kind.as_str().to_owned(), duration_ns);
        }
    }

    /// The duration of the longest event of any of these kinds, or `None` if the instance never had
    /// one.
    pub(super) fn of(&self, kinds: Kinds) -> Option<i64> {
        kinds.iter().filter_map(|kind| self.0.get(kind.as_str())).copied().max()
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
