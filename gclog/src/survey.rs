//! The first pass over a file, which finds out whether it is a GC log and what time it covers.

use std::io::{self, BufRead};

use crate::entry::{Entry, Stamp};
use crate::parser::Parser;

/// A file is taken not to be a GC log if this many bytes at its start hold no line of one.
pub(crate) const SEARCHED_BYTES: u64 = 256 << 20;

/// The most JVMs in one file that are each given a start time of their own.
const MOST_RUNS: usize = 100_000;

/// What must be known of a log's file before its events can be given their times.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub(crate) first: Stamp,
    pub(crate) starts_with_a_jvm: bool,
    /// The numbers of its first collection, and of its last.
    pub(crate) ids: Option<(u64, u64)>,
    /// The last uptime of each JVM in the file. Incomplete if the log has dates, since the survey
    /// then stops early.
    pub(crate) last_uptimes_ns: Vec<i64>,
}

impl Survey {
    /// Gives `None` for text that is no GC log. Damage after the first event is left for
    /// [`Import`](crate::Import) to report.
    pub fn of(mut file: impl BufRead) -> io::Result<Option<Self>> {
        let (mut parser, mut survey) = (Parser::default(), Self::default());
        let (mut first, mut is_log, mut has_events, mut has_ticked) = (None, false, false, false);
        let mut read_bytes = 0;
        loop {
            let length = match parser.read_line(&mut file) {
                Err(error) if !has_events => return Err(error),
                length => length.unwrap_or(0),
            };
            if length == 0 {
                parser.finish();
            }
            for entry in parser.journal.entries.drain(..) {
                match entry {
                    Entry::Tick(stamp) => {
                        first = first.or(Some(stamp));
                        survey.note_uptime(stamp, !std::mem::replace(&mut has_ticked, true));
                    }
                    Entry::Break => has_ticked = false,
                    Entry::Beginning => survey.starts_with_a_jvm |= !has_events,
                    Entry::Collector(_) => is_log = true,
                    Entry::Event(_) | Entry::Stop(_) => (is_log, has_events) = (true, true),
                    _ => {}
                }
            }
            if let Some(id) = parser.unified.latest_id() {
                survey.ids = Some((survey.ids.map_or(id, |(first, _)| first), id));
            }
            read_bytes += length as u64;
            is_log |= parser.journal.unreadable > 0;
            survey.first = first.unwrap_or_default();
            if length == 0
                || is_log && survey.date_ns().is_some()
                || !is_log && read_bytes > SEARCHED_BYTES
            {
                return Ok(is_log.then_some(survey));
            }
        }
    }

    /// The date of its first line, if it has dates.
    pub(crate) fn date_ns(&self) -> Option<i64> {
        self.first.date_ns.or(self.first.received_ns)
    }

    fn note_uptime(&mut self, stamp: Stamp, is_new_jvm: bool) {
        if is_new_jvm && self.last_uptimes_ns.len() < MOST_RUNS {
            self.last_uptimes_ns.push(0);
        }
        if let Some(last_ns) = self.last_uptimes_ns.last_mut() {
            *last_ns = stamp.uptime_ns.unwrap_or(0).max(*last_ns);
        }
    }
}
