//! Reads a log's files in order, a batch at a time.

mod run;

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead};

use heapgauge_model::{Batch, Instance, InstanceError};

use self::run::Run;
use crate::entry::{Entry, Stamp};
use crate::parser::Parser;
use crate::placement::{PlacedFile, place};
use crate::summary::{Assumption, Summary};
use crate::survey::Survey;

/// One file of a log.
pub struct LogFile<R> {
    /// What messages call it.
    pub name: String,
    /// What the first pass over the file found.
    pub survey: Survey,
    /// When it was last written, or else the present time.
    pub modified_ns: i64,
    /// Whether `modified_ns` comes from the file, and is not just the present time.
    pub has_own_time: bool,
    /// Its text, from the start.
    pub text: R,
}

/// A log that cannot be read to its end.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// One of its files failed.
    #[error("cannot be read past line {line} of {file}: {cause}")]
    Io {
        /// The file's name.
        file: String,
        /// The last line that was read.
        line: u64,
        /// What went wrong.
        cause: io::Error,
    },
    /// The service's name or a label is not valid.
    #[error(transparent)]
    Instance(#[from] InstanceError),
}

/// The batches of a log, from one file or from the files of a rotation in any order.
///
/// An error comes last, after the batches of all that could be read.
pub struct Import<R> {
    files: VecDeque<PlacedFile<R>>,
    line: u64,
    parser: Parser,
    run: Run,
    /// The service and the labels that every JVM gets.
    template: Instance,
    has_given_start: bool,
    ready: VecDeque<Batch>,
    error: Option<Error>,
    summary: Summary,
}

impl<R: BufRead> Import<R> {
    /// `labels` are added to those that the log gives, and win. `start_ns` is when the JVM started,
    /// and matters only if the log has no dates.
    pub fn new(
        files: Vec<LogFile<R>>,
        service: String,
        labels: BTreeMap<String, String>,
        start_ns: Option<i64>,
    ) -> Self {
        Self {
            files: place(files, start_ns),
            line: 0,
            parser: Parser::default(),
            run: Run::default(),
            template: Instance { service, id: String::new(), labels, started_ns: 0, end: None },
            has_given_start: start_ns.is_some(),
            ready: VecDeque::new(),
            error: None,
            summary: Summary::default(),
        }
    }

    /// What has been read so far.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    fn read_line(&mut self) {
        let Some(PlacedFile { file, .. }) = self.files.front_mut() else { return };
        let length = self.parser.read_line(&mut file.text).unwrap_or_else(|cause| {
            self.error.get_or_insert(Error::Io { file: file.name.clone(), line: self.line, cause });
            0
        });
        match length {
            0 => self.parser.finish(),
            _ => self.line += 1,
        }
        let journal = &mut self.parser.journal;
        (self.summary.unreadable, self.summary.unmeasured_cycles) =
            (journal.unreadable, journal.unmeasured_cycles);
        if journal.unreadable > 0 && self.summary.first_unreadable.is_none() {
            self.summary.first_unreadable = Some((file.name.clone(), self.line));
        }
        let mut entries = std::mem::take(&mut journal.entries);
        entries.drain(..).for_each(|entry| self.add(entry));
        self.parser.journal.entries = entries;
        if length == 0 {
            self.next_file();
        }
    }

    fn next_file(&mut self) {
        self.files.pop_front();
        self.line = 0;
        match self.files.front_mut() {
            Some(next) if next.continues => {
                if self.run.has_started() {
                    next.starts_ns.pop_front();
                }
                self.close_batch(false);
                self.run.next_file();
            }
            _ => {
                self.parser.journal.break_off();
                self.parser.journal.entries.clear();
                self.add(Entry::Break);
            }
        }
    }

    fn add(&mut self, entry: Entry) {
        match entry {
            Entry::Break => {
                self.close_batch(true);
                self.run = Run::default();
            }
            Entry::Tick(stamp) => {
                if !self.run.has_started() {
                    let start_ns = self.assume_start(stamp);
                    self.run.start(stamp, start_ns);
                }
                self.run.tick(stamp);
            }
            entry => {
                // A batch is closed only before these entries. The others describe the collection
                // that was just added and share its time, so they must stay in its batch.
                let is_cut = matches!(
                    entry,
                    Entry::Event(_) | Entry::Stop(_) | Entry::Numbered | Entry::Gauge(..)
                );
                if is_cut && self.run.is_full() {
                    self.close_batch(false);
                }
                self.run.add(entry);
            }
        }
    }

    /// Works out when the JVM started, if its first line has an uptime but no date, and notes the
    /// assumption for the user.
    fn assume_start(&mut self, stamp: Stamp) -> Option<i64> {
        let assumptions = &mut self.summary.assumptions;
        assumptions.extend(stamp.is_zone_assumed.then_some(Assumption::LocalZone));
        assumptions.extend(stamp.is_made_up.then_some(Assumption::NoTimes));
        let placed = self.files.front_mut()?;
        let planned_ns = placed.starts_ns.pop_front();
        let uptime_ns = stamp.uptime_ns.filter(|_| stamp.date_ns.is_none())?;
        let (assumption, start_ns) = match (stamp.received_ns, planned_ns) {
            (Some(received_ns), _) => (Assumption::ContainerTimes, received_ns - uptime_ns),
            (_, Some(start_ns)) if self.has_given_start => (Assumption::GivenStart, start_ns),
            (_, start_ns) => {
                let basis = if placed.file.has_own_time {
                    Assumption::FileTime
                } else {
                    Assumption::ImportTime
                };
                (basis, start_ns.unwrap_or(placed.file.modified_ns))
            }
        };
        assumptions.insert(assumption);
        self.summary.assumed_start_ns.get_or_insert(start_ns);
        Some(start_ns)
    }

    fn close_batch(&mut self, is_last: bool) {
        let Some(batch) = self.run.take(&self.template, is_last) else { return };
        match batch.instance.validate() {
            Ok(()) => {
                self.summary.add(&batch.records);
                self.ready.push_back(batch);
            }
            Err(cause) => {
                self.error = Some(cause.into());
                self.files.clear();
            }
        }
    }
}

impl<R: BufRead> Iterator for Import<R> {
    type Item = Result<Batch, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && !self.files.is_empty() {
            self.read_line();
        }
        self.ready.pop_front().map(Ok).or_else(|| self.error.take().map(Err))
    }
}
