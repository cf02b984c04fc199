//! HotSpot's unified logging, from JDK 9 on. Lines are known by their words, since tags are optional.

mod decorations;
mod generational;
mod header;
mod shenandoah;
mod timed;
mod zgc;

use heapgauge_model::{Name, TimedKind};

use self::decorations::{Decorations, Line};
use self::generational::Generational;
use self::shenandoah::Shenandoah;
use self::timed::TimedLine;
use self::zgc::Zgc;
use crate::entry::{Entry, Stop};
use crate::journal::Journal;
use crate::text;

/// Collections are numbered as they start, and a few can be under way at once. So numbers can jump
/// by this much without any line being missing.
const MOST_OVERLAP: u64 = 3;

#[derive(Default)]
pub(crate) struct Unified {
    decorations: Decorations,
    breaks: u64,
    jvm: JvmReader,
}

#[derive(Default)]
struct JvmReader {
    latest_id: Option<u64>,
    /// How many collections in a row have had no jump in their numbers. A jump counts as missing
    /// lines only after several. A log that was filtered, as by `grep`, jumps all the time, and
    /// would lose all its observed time.
    ids_in_a_row: u64,
    /// The operation of the current safepoint. JDK 9 to 12 name it on one line, and give its length
    /// on a later one.
    operation: Option<Name>,
    generational: Generational,
    zgc: Zgc,
    shenandoah: Shenandoah,
}

impl Unified {
    /// Says whether the line was of this format.
    pub fn read(&mut self, text: &str, journal: &mut Journal) -> bool {
        let Some(line) = self.decorations.read(text).or_else(|| undecorated(text)) else {
            return false;
        };
        let numbered = numbered(line.message);
        // An application's own lines can start with a time in brackets too, so a line without our
        // tags counts only if its words are known.
        if numbered.is_none() && line.tags.is_none() && !is_known(line.message) {
            return false;
        }
        match numbered.is_none() && header::is_first_line(line.message) {
            true => journal.beginning(line.stamp),
            false => journal.at(line.stamp),
        }
        if std::mem::replace(&mut self.breaks, journal.breaks) != journal.breaks {
            self.jvm = JvmReader::default();
        }
        match numbered {
            Some((id, message)) => self.jvm.read_numbered(id, Line { message, ..line }, journal),
            None => self.jvm.read_other(line.message, journal),
        }
        true
    }

    /// The number of the latest collection.
    pub fn latest_id(&self) -> Option<u64> {
        self.jvm.latest_id
    }
}

impl JvmReader {
    fn read_numbered(&mut self, id: u64, line: Line, journal: &mut Journal) {
        self.follow_numbers(id, journal);
        if line.is_detail || line.message.starts_with("  ") && journal.collector() != Some("ZGC") {
            return;
        }
        let (generation, message) = match line.message.split_at_checked(3) {
            Some((generation @ ("Y: " | "y: " | "O: "), message)) => (generation, message),
            _ => ("", line.message),
        };
        if let Some(rest) = message.strip_prefix("Metaspace: ") {
            return metaspace(rest, journal);
        }
        if !message.starts_with("Pause ") && !message.starts_with("Concurrent ") {
            self.zgc.read(id, generation, message, journal);
            self.shenandoah.read(message, journal);
            return self.generational.read(message, journal);
        }
        if zgc::is_step_of_a_worker(message) {
            return;
        }
        let timed = TimedLine::read(id, message);
        if let Some(collector) = timed.collector() {
            journal.collector_is(collector);
        }
        if timed.is_pause() && timed.duration_ns.is_none() {
            // A pause without a duration is either the line that announces its start, or a damaged
            // line. An announcement has no figures, and its tags are never just `gc`. It also shows
            // that the log is detailed enough to have phases.
            match timed.has_figures || line.tags == Some("gc") {
                true => journal.unreadable += 1,
                false => journal.push(Entry::Logs(TimedKind::Phase)),
            }
        }
        match journal.collector() {
            Some("ZGC") => self.zgc.read_timed(&timed, journal),
            Some("Shenandoah") => self.shenandoah.read_timed(&timed, journal),
            _ => self.generational.read_timed(&timed, journal),
        }
    }

    fn follow_numbers(&mut self, id: u64, journal: &mut Journal) {
        match self.latest_id {
            Some(latest) if id <= latest => {}
            Some(latest) if id > latest + MOST_OVERLAP => {
                if std::mem::take(&mut self.ids_in_a_row) >= MOST_OVERLAP {
                    journal.gap();
                }
            }
            _ => self.ids_in_a_row += 1,
        }
        self.latest_id = self.latest_id.max(Some(id));
        journal.push(Entry::Numbered);
    }

    fn read_other(&mut self, message: &str, journal: &mut Journal) {
        if let Some(rest) = message.strip_prefix("Safepoint \"") {
            safepoint(rest).into_iter().for_each(|stop| journal.push(Entry::Stop(stop)));
        } else if let Some(operation) = message.strip_prefix("Entering safepoint region: ") {
            self.operation = Some(operation.trim().into());
        } else if let Some(stop) = crate::legacy::total_time_stopped(message) {
            journal.push(Entry::Stop(Stop { operation: self.operation.take(), ..stop }));
        } else {
            zgc::read_stall(message, journal);
            self.shenandoah.read(message, journal);
            header::read(message, journal);
            self.generational.read_region_size(message, journal);
        }
    }
}

/// Reads a line that has no time and no tags. It may still have a level or a process id.
fn undecorated(text: &str) -> Option<Line<'_>> {
    let message = match text::find(text, "GC(") {
        Some(start) => &text[start..],
        None => {
            memchr::memrchr(b']', text.as_bytes()).map_or(text, |end| text[end + 1..].trim_start())
        }
    };
    let is_ours = numbered(message).is_some()
        || header::is_first_line(message)
        || ["Safepoint \"", "Allocation Stall (", "Trigger: "]
            .iter()
            .any(|start| message.starts_with(start));
    let is_detail = || text.contains("[debug") || text.contains("[trace");
    is_ours.then(|| Line { message, is_detail: is_detail(), ..Line::default() })
}

fn numbered(message: &str) -> Option<(u64, &str)> {
    let (id, rest) = text::integer(message.strip_prefix("GC(")?)?;
    Some((u32::try_from(id).ok()?.into(), rest.strip_prefix(") ")?))
}

/// Whether a message without a collection number is one that this reader understands.
fn is_known(message: &str) -> bool {
    const STARTS: [&str; 12] = [
        "Safepoint \"",
        "Entering safepoint",
        "Total time for which",
        "Allocation Stall (",
        "Out Of Memory (",
        "Trigger",
        "Heap Max Capacity",
        "Heap Region Size",
        "Heap region size",
        "Heap address",
        "Max Capacity",
        "Collectable Garbage",
    ];
    message == "Heap"
        || header::is_first_line(message)
        || STARTS.iter().any(|start| message.starts_with(start))
}

/// From JDK 13: `Name", Time since last: 9 ns, Reaching safepoint: 9 ns, ... Total: 9 ns`.
fn safepoint(text: &str) -> Option<Stop> {
    let (operation, figures) = text.split_once('"')?;
    let figure = |label| text::duration_after(figures, label, 1, " ns");
    let reaching_ns = figure("Reaching safepoint: ")?;
    let around_ns = reaching_ns + figure("Leaving safepoint: ").unwrap_or(0);
    Some(Stop {
        operation: Some(operation.into()),
        duration_ns: figure("Total: ")?.saturating_sub(around_ns),
        time_to_safepoint_ns: Some(reaching_ns),
    })
}

/// Reads metaspace's sizes in any of three forms: `9K(9K)->9K(9K) ...`, ZGC's `9M used, 9M
/// committed, ...`, and `9K->9K(9K)` from before JDK 16. In the last form the size in parentheses
/// is reserved and not committed, so it is ignored.
fn metaspace(text: &str, journal: &mut Journal) {
    let listed = |word| text.split(", ").filter_map(text::size).find(|(_, rest)| *rest == word);
    let (used, committed) = match text::change(text) {
        Some(change) => (Some(change.after), change.capacity.filter(|_| text.contains(")->"))),
        None => {
            (listed(" used").map(|(bytes, _)| bytes), listed(" committed").map(|(bytes, _)| bytes))
        }
    };
    for (name, bytes) in [("metaspace_used_bytes", used), ("metaspace_committed_bytes", committed)]
    {
        bytes.into_iter().for_each(|bytes| journal.push(Entry::Gauge(name, bytes)));
    }
}
