//! OpenJ9's verbose GC log. It has one XML tag on each line, and each is read alone: the document is
//! well formed only once the JVM has ended, and only if nothing else wrote to the file.

use heapgauge_model::{TimedKind, limits};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use crate::entry::{Entry, Generations, Pause, SizeChange, Stamp};
use crate::journal::Journal;
use crate::text::{self, MILLISECOND};

#[derive(Default)]
pub(crate) struct OpenJ9 {
    /// Whether a tag has been seen that only this format has.
    is_recognised: bool,
    stop: Option<OpenPause>,
    /// When the concurrent cycle began.
    kickoff_ns: Option<i64>,
}

/// What has been read of a pause so far, from its `exclusive-start` tag on.
#[derive(Default)]
struct OpenPause {
    name: Option<&'static str>,
    cause: Option<String>,
    time_to_safepoint_ns: Option<u64>,
    /// Whether the sizes that come next are from after a collection.
    is_after: bool,
    heap: Option<SizeChange>,
    generations: Generations,
    allocated_bytes: Option<u64>,
    ends_concurrent_cycle: bool,
    has_run_out: bool,
}

impl OpenJ9 {
    /// Says whether the line was of this format.
    pub fn read(&mut self, line: &str, journal: &mut Journal) -> bool {
        let Some(start) = memchr::memchr(b'<', line.as_bytes()) else { return false };
        let line = &line[start..];
        self.is_recognised |= ["<verbosegc ", "<initialized id=", "<exclusive-"]
            .iter()
            .any(|tag| line.starts_with(tag));
        if !self.is_recognised {
            return false;
        }
        if line.starts_with("</verbosegc>") {
            self.finish(journal);
        } else if let Ok(Event::Start(tag) | Event::Empty(tag)) =
            Reader::from_str(line).read_event()
        {
            self.read_tag(&Tag(tag), journal);
        } else if line.starts_with("<exclusive-end") {
            self.stop = None;
            journal.unreadable += 1;
        }
        true
    }

    /// Gives up waiting for the end of a pause.
    pub fn finish(&mut self, journal: &mut Journal) {
        journal.unreadable += u64::from(self.stop.take().is_some());
    }

    fn read_tag(&mut self, tag: &Tag, journal: &mut Journal) {
        match tag.name() {
            // Every rotated file repeats this tag with a higher id. Only id 1 means that a JVM has
            // started.
            b"initialized" if tag.text("id").is_some_and(|id| id == "1") => {
                self.finish(journal);
                self.kickoff_ns = None;
                journal.beginning(tag.stamp());
            }
            b"attribute" => setting(tag, journal),
            b"concurrent-kickoff" => {
                journal.at(tag.stamp());
                self.kickoff_ns = Some(journal.clock_ns());
            }
            b"exclusive-start" => {
                self.finish(journal);
                journal.at(tag.stamp());
                self.stop = Some(OpenPause::default());
            }
            b"exclusive-end" => {
                let stop = self.stop.take().unwrap_or_default();
                let Some(duration_ns) = tag.duration("durationms") else {
                    return journal.unreadable += 1;
                };
                journal.at(tag.stamp());
                self.end(stop, duration_ns, journal);
            }
            _ => self.stop.iter_mut().for_each(|stop| stop.read(tag)),
        }
    }

    fn end(&mut self, stop: OpenPause, duration_ns: u64, journal: &mut Journal) {
        let OpenPause { heap, generations, .. } = stop;
        let (name, cause) = (stop.name.unwrap_or("Pause"), stop.cause.as_deref());
        let pause = Pause { name, cause, id: None, duration_ns, heap, generations };
        // A log that lacks its header names no policy. Without any collector, findings would give
        // HotSpot's advice.
        journal.collector_is("OpenJ9");
        let first = journal.entries.len();
        match name {
            "Pause Young" | "Pause Full" => journal.collection(&pause),
            _ => journal.pause(&pause),
        }
        if let Some(Entry::Event(pause)) = journal.entries.get_mut(first) {
            pause.time_to_safepoint_ns = stop.time_to_safepoint_ns;
        }
        if stop.ends_concurrent_cycle {
            let lasted_ns = self.kickoff_ns.take().map_or(0, |start_ns| journal.since(start_ns));
            let lasted_ns = lasted_ns.clamp(duration_ns, limits::DURATION_NS);
            let mut cycle = journal.names.event(TimedKind::Cycle, "Old", cause, None, lasted_ns);
            cycle.memory = heap.map(Into::into);
            journal.event(cycle);
        }
        if stop.allocated_bytes.is_some() {
            journal.push(Entry::Allocated(stop.allocated_bytes));
        }
        if stop.has_run_out {
            journal.ran_out("heap");
        }
    }
}

impl OpenPause {
    fn read(&mut self, tag: &Tag) {
        let is = |attribute, value| tag.text(attribute).is_some_and(|text| text == value);
        match tag.name() {
            b"response-info" => self.time_to_safepoint_ns = tag.duration("timems"),
            b"af-start" => self.cause = Some("Allocation Failure".into()),
            b"af-end" => self.has_run_out = is("success", "false"),
            b"allocation-taxation" => self.cause = Some("Allocation Taxation".into()),
            b"sys-start" if is("reason", "explicit") => self.cause = Some("System.gc()".into()),
            b"sys-start" => self.cause = tag.text("reason"),
            b"concurrent-collection-start" | b"concurrent-global-final" => {
                self.ends_concurrent_cycle = true
            }
            b"gc-start" | b"gc-end" => {
                self.is_after = tag.name() == b"gc-end";
                self.name = match tag.text("type").as_deref() {
                    Some("global") if self.ends_concurrent_cycle => Some("Pause Final Mark"),
                    Some("global" | "global garbage collect") => Some("Pause Full"),
                    // A scavenge that fails goes on to a global collection in the same pause.
                    _ if self.name.is_some() => self.name,
                    Some("scavenge" | "partial gc") => Some("Pause Young"),
                    Some("global mark phase") => Some("Pause Global Mark"),
                    _ => None,
                };
            }
            b"allocation-stats" => {
                let sum = self.allocated_bytes.unwrap_or(0) + tag.bytes("totalBytes").unwrap_or(0);
                self.allocated_bytes = text::plausible_bytes(sum);
            }
            b"mem-info" => resize(&mut self.heap, tag, self.is_after),
            b"mem" if is("type", "nursery") || is("type", "eden") => {
                resize(&mut self.generations.young, tag, self.is_after);
            }
            b"mem" if is("type", "tenure") => resize(&mut self.generations.old, tag, self.is_after),
            _ => {}
        }
    }
}

/// Keeps the first size from before a collection, and the last from after one.
fn resize(area: &mut Option<SizeChange>, tag: &Tag, is_after: bool) {
    let Some((total, free)) = tag.bytes("total").zip(tag.bytes("free")) else { return };
    let used = total.saturating_sub(free);
    let change =
        area.get_or_insert(SizeChange { before: used, after: used, capacity: Some(total) });
    if is_after {
        (change.after, change.capacity) = (used, Some(total));
    }
}

/// Reads the GC policy or the heap's limit from an `attribute` tag. The JVM's arguments, which can
/// hold secrets, are in other tags that are never read.
fn setting(tag: &Tag, journal: &mut Journal) {
    let Some((name, value)) = tag.text("name").zip(tag.text("value")) else { return };
    match (&*name, value.trim_start_matches("-Xgcpolicy:")) {
        ("gcPolicy", "gencon") => journal.collector_is("OpenJ9 gencon"),
        ("gcPolicy", "balanced") => journal.collector_is("OpenJ9 balanced"),
        ("gcPolicy", _) => journal.collector_is("OpenJ9"),
        ("maxHeapSize", size) => {
            let bytes = u64::from_str_radix(size.trim_start_matches("0x"), 16).ok();
            if let Some(bytes) = bytes.and_then(text::plausible_bytes) {
                journal.push(Entry::Limit("heap_max_bytes", bytes));
            }
        }
        _ => {}
    }
}

struct Tag<'a>(BytesStart<'a>);

impl Tag<'_> {
    fn name(&self) -> &[u8] {
        self.0.name().into_inner().as_ref()
    }

    fn text(&self, attribute: &str) -> Option<String> {
        let value = self.0.try_get_attribute(attribute).ok()??.value;
        Some(String::from_utf8_lossy(AsRef::<[u8]>::as_ref(&*value)).into_owned())
    }

    fn bytes(&self, attribute: &str) -> Option<u64> {
        text::plausible_bytes(self.text(attribute)?.parse().ok()?)
    }

    fn duration(&self, attribute: &str) -> Option<u64> {
        let value = self.text(attribute)?;
        text::duration(&value, MILLISECOND).filter(|(_, rest)| rest.is_empty()).map(|(ns, _)| ns)
    }

    /// Its time, which is local to the JVM's machine and does not name the zone.
    fn stamp(&self) -> Stamp {
        let date = || {
            let local: DateTime = self.text("timestamp")?.parse().ok()?;
            text::storable(TimeZone::system().to_timestamp(local).ok()?.as_nanosecond())
        };
        Stamp { date_ns: date(), is_zone_assumed: true, ..Stamp::default() }
    }
}
