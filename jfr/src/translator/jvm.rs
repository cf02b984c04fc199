//! What the events say of the process itself.

use foldhash::HashMap;

use super::generations::Exhaustion;
use crate::chunk::Event;

#[derive(Clone, Debug, Default)]
pub(crate) struct Jvm {
    pub started_ns: Option<i64>,
    pub pid: Option<u64>,
    pub version: Option<String>,
    pub collector: Option<&'static str>,
    pub exhaustion: Exhaustion,
    pub shutdown_ns: Option<i64>,
    /// What the names of all its recordings start with.
    pub recording_names: Option<String>,
    pub has_virtual_threads: bool,
    pub gauges: HashMap<&'static str, u64>,
}

impl Jvm {
    pub(super) fn describe(&mut self, event: &Event) {
        let started_ns = event.values.quantity(0).and_then(|ms| (ms as i64).checked_mul(1_000_000));
        self.started_ns = started_ns.filter(|ns| (1..=event.header.end_ns).contains(ns));
        self.pid = event.values.quantity(1);
        // HotSpot writes "OpenJDK 64-Bit Server VM (17.0.15+6) for linux-amd64 JRE ...".
        let text = event.text(2);
        // JDK 8 gives HotSpot's own version first, which begins with 25.
        let parts = || text.split(['(', ')']).filter(|part| part.starts_with(char::is_numeric));
        let version = parts().find(|part| part.starts_with("1.8.")).or_else(|| parts().next());
        let plain = |character: char| character.is_ascii_alphanumeric() || "._".contains(character);
        let version = version.and_then(|version| version.split(|c| !plain(c)).next());
        self.version = version.filter(|version| version.len() <= 32).map(str::to_owned);
    }
}
