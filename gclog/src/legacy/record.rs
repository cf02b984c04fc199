//! One pause: `[GC (cause) [area: 9K->9K(9K), 0.1 secs] 9K->9K(9K), 0.1 secs]`.

use crate::entry::{Generations, Pause, SizeChange, Stamp};
use crate::journal::Journal;
use crate::text::{self, SECOND};

/// A record that is still open at this length has lost its end.
const MOST_BYTES: usize = 256 << 10;

/// Where the first record in `text` starts.
pub(super) fn start_in(text: &str) -> Option<usize> {
    memchr::memchr_iter(b'[', text.as_bytes()).find(|&start| {
        let words = &text[start + 1..];
        let Some(rest) = words.strip_prefix("GC").or_else(|| words.strip_prefix("Full GC")) else {
            return false;
        };
        // Some of G1's detail lines also start with "[GC", as in "[GC Worker Start" and "[GC
        // ref-proc". The next word tells them from the start of a record.
        let rest = rest.trim_start();
        ["(", "[", "--", "pause", "remark", "cleanup"].iter().any(|word| rest.starts_with(word))
            || rest.bytes().next().is_none_or(|byte| byte.is_ascii_digit())
    })
}

/// A record whose brackets are not all closed yet.
pub(super) struct Record {
    stamp: Stamp,
    text: String,
    depth: usize,
}

pub(super) struct ParsedPause {
    /// When it began.
    pub stamp: Stamp,
    pub duration_ns: u64,
    pub collector: Option<&'static str>,
    /// Whether the log has concurrent phases. G1 always logs them, and other collectors only with
    /// `-XX:+PrintGCDetails`.
    pub has_details: bool,
    pub metaspace_bytes: Option<u64>,
    name: &'static str,
    cause: Option<String>,
    heap: Option<SizeChange>,
    generations: Generations,
}

impl Record {
    pub fn new(stamp: Stamp) -> Self {
        Self { stamp, text: String::new(), depth: 0 }
    }

    /// Adds text. If that closes the record, gives the length of the part that belongs to it.
    pub fn extend(&mut self, text: &str) -> Option<usize> {
        let end = memchr::memchr2_iter(b'[', b']', text.as_bytes()).find(|&place| {
            self.depth = self.depth.saturating_add_signed(nesting(&text[place..]));
            self.depth == 0
        });
        let length = end.map(|end| end + 1);
        self.text += &text[..length.unwrap_or(text.len())];
        length
    }

    /// Whether a record that starts after the text `more` is nested in this one. That happens with
    /// `-XX:+CMSScavengeBeforeRemark`, which logs a young collection inside the remark.
    pub fn admits_another(&self, more: &str) -> bool {
        let text = [&self.text, more].concat();
        text.contains("[YG occupancy") && !text.contains("secs]")
    }

    pub fn is_too_long(&self) -> bool {
        self.text.len() > MOST_BYTES
    }

    pub fn finish(self) -> Option<ParsedPause> {
        let (body, seconds) = self.text.strip_suffix(" secs]")?.rsplit_once(' ')?;
        let (duration_ns, "") = text::duration(seconds, SECOND)? else { return None };
        let (is_full, words) = match body.strip_prefix("[Full GC") {
            Some(words) => (true, words.trim_start()),
            None => (false, body.strip_prefix("[GC")?.trim_start()),
        };
        let remark = text::parenthesized(words.trim_start_matches("pause").trim_start_matches('-'));
        let cause =
            remark.map(|(cause, _)| cause).filter(|cause| !["young", "mixed"].contains(cause));
        let mut finished = ParsedPause {
            stamp: self.stamp,
            duration_ns,
            collector: None,
            has_details: text::find(words, "[").is_some(),
            metaspace_bytes: None,
            name: "Pause Young",
            cause: cause.map(str::to_owned),
            heap: None,
            generations: Generations::default(),
        };
        finished.read_sizes(body);
        let (name, collector) = match words {
            _ if is_full => ("Pause Full", None),
            _ if words.starts_with("remark") => ("Pause Remark", Some("G1")),
            _ if words.starts_with("cleanup") => ("Pause Cleanup", Some("G1")),
            _ if words.starts_with("pause") && words.contains("(mixed)") => {
                ("Pause Mixed", Some("G1"))
            }
            _ if words.contains("(initial-mark)") => ("Pause Young (Concurrent Start)", Some("G1")),
            _ if words.starts_with("pause") => ("Pause Young", Some("G1")),
            _ if cause == Some("CMS Initial Mark") || words.contains("CMS-initial-mark") => {
                ("Pause Initial Mark", Some("CMS"))
            }
            _ if cause == Some("CMS Final Remark") || words.contains("CMS-remark") => {
                ("Pause Remark", Some("CMS"))
            }
            // A young collection that found no room in the old generation went on to collect that.
            _ if finished.generations.old.is_some() => ("Pause Full", None),
            _ => ("Pause Young", None),
        };
        finished.has_details |= collector == Some("G1");
        Some(ParsedPause { name, collector: collector.or(finished.collector), ..finished })
    }
}

/// How the bracket that `text` starts with changes the depth of nesting. The bracket of an address
/// range, `[0x1, 0x2)`, is never closed, so it does not count.
fn nesting(text: &str) -> isize {
    match text.as_bytes() {
        [b'[', b'0', b'x', ..] => 0,
        [b'[', ..] => 1,
        _ => -1,
    }
}

impl ParsedPause {
    /// Reads each `before->after` in a record. The innermost bracket around it names the area that
    /// it is for.
    fn read_sizes(&mut self, body: &str) {
        let mut areas = Vec::new();
        for place in memchr::memchr3_iter(b'[', b']', b'>', body.as_bytes()) {
            if body.as_bytes()[place] != b'>' {
                match nesting(&body[place..]) {
                    1 => areas.push(&body[place + 1..]),
                    -1 => drop(areas.pop()),
                    _ => {}
                }
                continue;
            }
            let start =
                body.as_bytes()[..place].iter().rev().take(32).position(|byte| *byte == b' ');
            let Some(change) = start.and_then(|back| text::change(&body[place - back..])) else {
                continue;
            };
            let area = areas.last().copied().unwrap_or_default();
            let is = |name| area.starts_with(name);
            let Generations { young, old } = &mut self.generations;
            let (collector, slot) = match () {
                () if areas.len() == 1 => (None, &mut self.heap),
                () if is("PSYoungGen") => (Some("Parallel"), young),
                () if is("ParNew") => (Some("CMS"), young),
                () if is("DefNew") => (Some("Serial"), young),
                () if is("ParOldGen") || is("PSOldGen") => (Some("Parallel"), old),
                () if is("Tenured") => (Some("Serial"), old),
                () if is("CMS") && !is("CMS Perm") => (Some("CMS"), old),
                () => {
                    self.metaspace_bytes =
                        is("Metaspace").then_some(change.after).or(self.metaspace_bytes);
                    continue;
                }
            };
            (*slot, self.collector) = (Some(change), collector.or(self.collector));
        }
    }

    pub fn may_have_g1_sizes(&self, journal: &Journal) -> bool {
        let is_g1 =
            self.collector.or(journal.collector()).is_none_or(|collector| collector == "G1");
        is_g1 && (self.name == "Pause Full" || self.lacks_heap() && self.name != "Pause Remark")
    }

    pub fn lacks_heap(&self) -> bool {
        self.heap.is_none()
    }

    /// `[Eden: 7M(7M)->0B(7M) Survivors: 0B->1M Heap: 7M(64M)->2M(64M)], [Metaspace: 9K->9K(9K)]`.
    pub fn read_g1_sizes(&mut self, line: &str) {
        let [eden, survivors, heap, metaspace] = ["Eden: ", "Survivors: ", "Heap: ", "Metaspace: "]
            .map(|label| text::change_after(line, label));
        self.generations.young = eden.zip(survivors).map(|(eden, survivors)| SizeChange {
            before: eden.before + survivors.before,
            after: eden.after + survivors.after,
            capacity: eden.capacity.map(|bytes| bytes + survivors.after),
        });
        (self.heap, self.collector) = (heap.or(self.heap), Some("G1"));
        self.metaspace_bytes = metaspace.map(|change| change.after);
    }

    pub fn as_pause(&self) -> Pause<'_> {
        let Self { name, duration_ns, heap, generations, .. } = *self;
        Pause { name, cause: self.cause.as_deref(), id: None, duration_ns, heap, generations }
    }
}
