//! JDK 8's format. A pause is a record of nested brackets, which can take several lines, and a
//! concurrent thread can write its own record into the middle of it.

mod header;
mod record;
mod stamps;

use heapgauge_model::TimedKind;

use self::header::Header;
use self::record::{ParsedPause, Record};
use crate::entry::{Entry, Stamp, Stop};
use crate::journal::Journal;
use crate::text::{self, SECOND};

#[derive(Default)]
pub(crate) struct Legacy {
    header: Header,
    open: Option<Record>,
    /// A pause that has been parsed but not yet written to the journal, because G1 gives a pause's
    /// sizes some lines after its record.
    awaiting_sizes: Option<ParsedPause>,
    cycle: Option<Cycle>,
}

/// A concurrent cycle that is under way.
struct Cycle {
    name: &'static str,
    cause: Option<String>,
    start_ns: i64,
    /// The journal's count of breaks when the cycle began. If the count has changed, the cycle
    /// belonged to another JVM and is dropped.
    breaks: u64,
}

impl Legacy {
    pub fn read(&mut self, line: &str, journal: &mut Journal) {
        if let Some(start) = text::find(line, "Total time for which") {
            self.settle(journal);
            journal.at(stamps::before(&line[..start]).0);
            return total_time_stopped(&line[start..])
                .into_iter()
                .for_each(|stop| journal.push(Entry::Stop(stop)));
        }
        if memchr::memchr2(b'[', b']', line.as_bytes()).is_none()
            || line.contains("CommandLine flags: ")
        {
            if Header::is_boundary(line) {
                self.finish(journal);
            }
            self.header.read(line, journal);
            return;
        }
        if self.open.is_some() && is_row_of_a_histogram(line) {
            return;
        }
        if let Some(finished) = &mut self.awaiting_sizes
            && line.contains("[Eden: ")
        {
            finished.read_g1_sizes(line);
            return self.settle(journal);
        }
        let mut rest = line;
        while let Some(start) =
            [text::find(rest, "[CMS-concurrent-"), text::find(rest, "[GC concurrent-")]
                .into_iter()
                .flatten()
                .min()
        {
            let (stamp, before) = stamps::before(&rest[..start]);
            self.read_pauses(before, journal);
            let Some((inner, after)) = rest[start + 1..].split_once(']') else { return };
            self.concurrent(stamp, inner, journal);
            rest = after;
        }
        self.read_pauses(rest, journal);
    }

    /// Gives up waiting for the rest of a record.
    pub fn finish(&mut self, journal: &mut Journal) {
        self.settle(journal);
        journal.unreadable += u64::from(self.open.take().is_some());
    }

    fn read_pauses(&mut self, mut text: &str, journal: &mut Journal) {
        // Shenandoah's backport to JDK 8 has a format of its own, which is not read. Its pauses are
        // counted as unreadable, so that the user is told.
        journal.unreadable += u64::from(text.ends_with(" ms]") && text.contains(": [Pause "));
        while !text.is_empty() {
            let start = record::start_in(text);
            if let Some(record) = &mut self.open {
                let own = match start {
                    Some(start) if !record.admits_another(&text[..start]) => start,
                    _ => text.len(),
                };
                match record.extend(&text[..own]) {
                    Some(length) => {
                        let finished = self.open.take().and_then(Record::finish);
                        journal.unreadable += u64::from(finished.is_none());
                        self.awaiting_sizes = finished;
                        if self
                            .awaiting_sizes
                            .as_ref()
                            .is_some_and(|pause| !pause.may_have_g1_sizes(journal))
                        {
                            self.settle(journal);
                        }
                        text = &text[length..];
                    }
                    None if own < text.len() || record.is_too_long() => self.finish(journal),
                    None => return,
                }
            } else {
                let Some(start) = start else { return };
                self.settle(journal);
                let (mut record, words) =
                    (Record::new(stamps::before(&text[..start]).0), start + 3);
                record.extend(&text[start..words]);
                (self.open, text) = (Some(record), &text[words..]);
            }
        }
    }

    /// Writes the pause in `awaiting_sizes`, if there is one, to the journal.
    fn settle(&mut self, journal: &mut Journal) {
        let Some(finished) = self.awaiting_sizes.take() else { return };
        journal.at(finished.stamp.later_by(finished.duration_ns));
        finished.collector.into_iter().for_each(|collector| journal.collector_is(collector));
        let mut pause = finished.as_pause();
        let (start_ns, breaks) = (journal.clock_ns() - pause.duration_ns as i64, journal.breaks);
        let begin =
            |name| Some(Cycle { name, cause: pause.cause.map(str::to_owned), start_ns, breaks });
        match pause.name {
            "Pause Young (Concurrent Start)" => self.cycle = begin("G1Old"),
            "Pause Initial Mark" => self.cycle = begin("ConcurrentMarkSweep"),
            "Pause Full" => self.end_cycle(journal),
            _ => {}
        }
        if matches!(pause.name, "Pause Initial Mark" | "Pause Remark" | "Pause Cleanup") {
            pause.cause =
                pause.cause.or(self.cycle.as_ref().and_then(|cycle| cycle.cause.as_deref()));
            journal.marking_pause(&pause);
        } else {
            journal.collection(&pause);
        }
        if let Some(heap) = pause.heap {
            journal.heap_changed(
                heap,
                pause.generations.young.filter(|_| journal.collector() == Some("CMS")),
                0,
            );
        }
        if finished.has_details {
            journal.push(Entry::Logs(TimedKind::Phase));
        }
        finished
            .metaspace_bytes
            .into_iter()
            .for_each(|bytes| journal.push(Entry::Gauge("metaspace_used_bytes", bytes)));
        // Without `-XX:+PrintGCDetails`, the remark is the last that CMS logs of a cycle, so the
        // cycle ends there.
        let is_terse_cms = journal.collector() == Some("CMS") && !finished.has_details;
        if pause.name == "Pause Cleanup" || pause.name == "Pause Remark" && is_terse_cms {
            self.end_cycle(journal);
        }
    }

    /// `CMS-concurrent-mark: 0.016/0.017 secs`, or `GC concurrent-mark-end, 0.0046551 secs`.
    fn concurrent(&mut self, stamp: Stamp, inner: &str, journal: &mut Journal) {
        let Some((collector, words)) = inner.split_once("concurrent-") else { return };
        let is_cms = collector == "CMS-";
        let Some((phase, figures)) = words.split_once(if is_cms { ": " } else { "-end, " }) else {
            return;
        };
        // CMS gives its working time and then the elapsed time, as `worked/elapsed`.
        let elapsed = if is_cms {
            figures.split_once('/').map(|(_, elapsed)| elapsed)
        } else {
            Some(figures)
        };
        let Some((duration_ns, " secs")) = elapsed.and_then(|text| text::duration(text, SECOND))
        else {
            return;
        };
        let name = match phase {
            "mark" => "Concurrent Mark",
            "preclean" => "Concurrent Preclean",
            "abortable-preclean" => "Concurrent Abortable Preclean",
            "sweep" => "Concurrent Sweep",
            "reset" => "Concurrent Reset",
            "root-region-scan" => "Concurrent Scan Root Regions",
            "cleanup" => "Concurrent Cleanup",
            _ => return,
        };
        // A pause that is still waiting ended before this phase, so it is written first. The
        // exception is a pause that lacks its heap sizes: this line was written among its details,
        // and the sizes are still to come.
        if self.awaiting_sizes.as_ref().is_some_and(|pause| !pause.lacks_heap()) {
            self.settle(journal);
        }
        journal.at(stamp);
        journal.collector_is(if is_cms { "CMS" } else { "G1" });
        journal.event(journal.names.event(TimedKind::Phase, name, None, None, duration_ns));
        if phase == "reset" {
            self.end_cycle(journal);
        }
    }

    fn end_cycle(&mut self, journal: &mut Journal) {
        if let Some(cycle) = self.cycle.take().filter(|cycle| cycle.breaks == journal.breaks) {
            let duration_ns = journal.since(cycle.start_ns);
            let ended = journal.names.event(
                TimedKind::Cycle,
                cycle.name,
                cycle.cause.as_deref(),
                None,
                duration_ns,
            );
            journal.event(ended);
        }
    }
}

/// Whether a line looks like `1: 40 1000 [B`. A class histogram can be printed inside a record, and
/// the `[` of an array class would count as a bracket that never closes.
fn is_row_of_a_histogram(line: &str) -> bool {
    let mut words = line.split_ascii_whitespace().rev().skip(1).map(text::integer);
    let mut next_ends_in = |end| words.next().flatten().is_some_and(|(_, rest)| rest == end);
    next_ends_in("") && next_ends_in("") && next_ends_in(":")
}

/// The line that ends a safepoint up to JDK 12.
pub(crate) fn total_time_stopped(message: &str) -> Option<Stop> {
    let figures = message.strip_prefix("Total time for which application threads were")?;
    let seconds = |label| text::duration_after(figures, label, SECOND, " seconds");
    let (total_ns, time_to_safepoint_ns) =
        (seconds(" stopped: ")?, seconds("Stopping threads took: "));
    let duration_ns = total_ns.saturating_sub(time_to_safepoint_ns.unwrap_or(0));
    Some(Stop { operation: None, duration_ns, time_to_safepoint_ns })
}
