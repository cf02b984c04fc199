//! The lines that start and end each of JDK 8's files.
//!
//! The header includes the JVM's flags, which can hold secrets. Only the collector, three sizes and
//! whether safepoints are logged are taken from them.

use heapgauge_model::TimedKind;

use crate::entry::{Entry, Stamp};
use crate::journal::Journal;
use crate::text;

#[derive(Default)]
pub(super) struct Header {
    /// The minute in which the previous file was closed for rotation. If the next file was created
    /// in another minute, a file between them is missing.
    closed_in: Option<String>,
    /// Whether the next banner is only a repeat at the top of a rotated file, and so does not mean
    /// that a JVM has started.
    is_repeated: bool,
}

impl Header {
    /// Whether this line cannot be part of a record, so that a record which is still open has lost
    /// its end.
    pub fn is_boundary(line: &str) -> bool {
        is_banner(line) || line == "Heap" || line.contains(" GC log file ")
    }

    pub fn read(&mut self, line: &str, journal: &mut Journal) {
        if let Some((_, flags)) = line.split_once("CommandLine flags: ") {
            read_flags(flags, journal);
        } else if let Some((time, what)) = line.split_once(" GC log file ") {
            let minute = time.rsplit_once(':').map(|(minute, _)| minute.to_owned());
            if !what.starts_with("created") {
                self.closed_in = minute;
                return;
            }
            if self.closed_in.take() != minute {
                journal.gap();
            }
            self.is_repeated = true;
        } else if is_banner(line) {
            if !std::mem::take(&mut self.is_repeated) {
                journal.beginning(Stamp::default());
            }
            let release = line.find("(1.").and_then(|start| text::version(&line[start + 1..]));
            release.into_iter().for_each(|release| journal.push(Entry::Version(release)));
        } else if line == "Heap" {
            journal.push(Entry::Exit);
        }
    }
}

fn is_banner(line: &str) -> bool {
    line.contains(" VM (") && line.contains(" JRE (") && line.contains("built on")
}

fn read_flags(flags: &str, journal: &mut Journal) {
    for flag in flags.split_ascii_whitespace().filter_map(|flag| flag.strip_prefix("-XX:")) {
        let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
        let limit = |gauge| Some(Entry::Limit(gauge, text::plausible_bytes(value.parse().ok()?)?));
        let mut entry = None;
        match name {
            "+UseG1GC" => journal.collector_is("G1"),
            "+UseConcMarkSweepGC" => journal.collector_is("CMS"),
            "+UseParallelGC" | "+UseParallelOldGC" => journal.collector_is("Parallel"),
            "+UseSerialGC" => journal.collector_is("Serial"),
            "+PrintGCApplicationStoppedTime" => entry = Some(Entry::Logs(TimedKind::Safepoint)),
            "MaxHeapSize" => entry = limit("heap_max_bytes"),
            "MaxNewSize" => entry = limit("heap_young_max_bytes"),
            "G1HeapRegionSize" => entry = limit("heap_region_bytes"),
            _ => {}
        }
        entry.into_iter().for_each(|entry| journal.push(entry));
    }
}
