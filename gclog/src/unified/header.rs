//! What a JVM says of itself as it starts and ends.

use crate::entry::Entry;
use crate::journal::Journal;
use crate::text;

/// Whether a JVM writes this line only as it starts.
pub(super) fn is_first_line(message: &str) -> bool {
    collector(message).is_some()
        || version(message).is_some()
        || message.starts_with("Heap region size: ")
        || message == "Initializing The Z Garbage Collector"
}

pub(super) fn read(message: &str, journal: &mut Journal) {
    let max = ["Heap Max Capacity: ", "Max Capacity: "]
        .iter()
        .find_map(|label| message.strip_prefix(label));
    if let Some(collector) = collector(message) {
        journal.collector_is(collector);
    } else if let Some(version) = version(message) {
        journal.push(Entry::Version(version));
    } else if let Some((bytes, _)) = max.or_else(|| reserved(message)).and_then(text::size) {
        journal.push(Entry::Limit("heap_max_bytes", bytes));
    } else if message == "Heap" {
        journal.push(Entry::Exit);
    }
}

/// Before JDK 15, the heap's limit shows only as the size of the address range that was reserved
/// for it.
fn reserved(message: &str) -> Option<&str> {
    Some(message.strip_prefix("Heap address: ")?.split_once("size: ")?.1)
}

fn collector(message: &str) -> Option<&'static str> {
    Some(match message.strip_prefix("Using ")?.trim_end() {
        "G1" => "G1",
        "Serial" => "Serial",
        "Parallel" => "Parallel",
        "Concurrent Mark Sweep" => "CMS",
        "Shenandoah" => "Shenandoah",
        "The Z Garbage Collector" => "ZGC",
        "Epsilon" => "Epsilon",
        _ => return None,
    })
}

/// `Version: 17.0.15+6 (release)`.
fn version(message: &str) -> Option<String> {
    let rest = message.strip_prefix("Version: ")?;
    text::version(rest).filter(|_| rest.ends_with("(release)") || rest.ends_with("debug)"))
}
