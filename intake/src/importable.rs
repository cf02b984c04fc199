//! A recording or a log that has been found, and its batches.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use encoding_rs_io::DecodeReaderBytesBuilder;
use heapgauge_gclog::LogFile;
use heapgauge_model::Batch;

use crate::budget::Metered;
use crate::scratch::ScratchCopy;
use crate::{Error, Progress, names};

/// One recording, or all the files of one log.
pub struct Importable<'a> {
    /// The path, which continues inside any archive, as in `logs.zip/app/gc.log`. For a rotated log
    /// it is the part that all the files' paths share.
    pub path: String,
    pub(crate) payload: Payload<'a>,
}

pub(crate) enum Payload<'a> {
    Recording { stream: &'a mut dyn Read, most_bytes: u64 },
    Log { files: Vec<LogFile<LogText>>, start_ns: Option<i64> },
}

/// The batches of a [`Importable`]. Each item is stored whole: a chunk of a recording, or a part of a log.
/// After an error there are no more items.
pub struct Import<'a>(Reader<'a>);

enum Reader<'a> {
    Recording(Box<heapgauge_jfr::Import<&'a mut dyn Read>>),
    Log(Box<heapgauge_gclog::Import<LogText>>),
}

/// What has been read of a source, for the person who imported it.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// Each kind that was being recorded, in words, with the number of its events.
    pub found: Vec<(&'static str, u64)>,
    /// Each kind of event that was not being recorded.
    pub not_recorded: Vec<&'static str>,
    /// The JFR event types that are not read, with the number of their events, the commonest first.
    pub unused: Vec<(String, u64)>,
    /// How many of a log's lines looked like a pause and could not be read.
    pub unreadable_lines: u64,
    /// Sentences on what was assumed and what was left out.
    pub notes: Vec<String>,
}

impl<'a> Importable<'a> {
    /// The path that groups this with others of the same JVM. For a chunk in a JVM's repository it
    /// is the folder's path, and otherwise [`Self::path`].
    pub fn group_path(&self) -> &str {
        names::repository(&self.path).unwrap_or(&self.path)
    }

    /// The last part of [`Self::group_path`].
    pub fn name(&self) -> &str {
        names::file_name(self.group_path())
    }

    /// [`Self::name`] without its extensions.
    pub fn stem(&self) -> &str {
        names::stem(self.name())
    }

    /// How many files it has, if it is a GC log.
    pub fn log_files(&self) -> Option<usize> {
        match &self.payload {
            Payload::Recording { .. } => None,
            Payload::Log { files, .. } => Some(files.len()),
        }
    }

    /// Starts reading batches. `labels` are added to the labels found in the file, and override
    /// them.
    pub fn import(self, service: String, labels: BTreeMap<String, String>) -> Import<'a> {
        Import(match self.payload {
            Payload::Recording { stream, most_bytes } => Reader::Recording(
                heapgauge_jfr::Import::new(stream, service, labels).limited_to(most_bytes).into(),
            ),
            Payload::Log { files, start_ns } => {
                Reader::Log(heapgauge_gclog::Import::new(files, service, labels, start_ns).into())
            }
        })
    }
}

impl Import<'_> {
    /// A summary of what has been read so far.
    pub fn contents(&self) -> Contents {
        match &self.0 {
            Reader::Recording(import) => {
                let inventory = import.inventory();
                Contents {
                    found: inventory.found().collect(),
                    not_recorded: inventory.not_recorded().collect(),
                    unused: inventory
                        .unused()
                        .into_iter()
                        .map(|(name, count)| (name.into(), count))
                        .collect(),
                    ..Contents::default()
                }
            }
            Reader::Log(import) => {
                let summary = import.summary();
                Contents {
                    found: summary.found().collect(),
                    not_recorded: summary.not_recorded().collect(),
                    unused: Vec::new(),
                    unreadable_lines: summary.unreadable(),
                    notes: summary.notes(),
                }
            }
        }
    }
}

impl Iterator for Import<'_> {
    type Item = Result<Vec<Batch>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(match &mut self.0 {
            Reader::Recording(import) => import.next()?.map_err(Error::from),
            Reader::Log(import) => import.next()?.map(|batch| vec![batch]).map_err(Error::from),
        })
    }
}

/// Where one file of a log can be read again. Each is read twice: to survey it, and to import it.
#[derive(Clone)]
pub(crate) enum TextLocation {
    /// A plain file, and its length when it was found. The JVM may still be writing, so both reads
    /// stop at that length and see the same text.
    File(PathBuf, u64, Progress),
    ScratchCopy(ScratchCopy),
}

/// A log's text. It is opened at its first read, since a folder can hold more files than may be open.
pub(crate) struct LogText {
    location: TextLocation,
    opened: Option<Box<dyn BufRead>>,
}

impl LogText {
    pub fn at(location: TextLocation) -> Self {
        Self { location, opened: None }
    }

    fn opened(&mut self) -> io::Result<&mut dyn BufRead> {
        if self.opened.is_none() {
            let bytes: Box<dyn Read> = match self.location.clone() {
                TextLocation::File(path, length, progress) => {
                    let advance = progress.of(path.to_string_lossy().into(), length);
                    Box::new(Metered(File::open(path)?.take(length), advance))
                }
                TextLocation::ScratchCopy(kept) => Box::new(zstd::Decoder::new(kept)?),
            };
            // PowerShell's `>` writes UTF-16.
            let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(bytes);
            self.opened = Some(Box::new(BufReader::with_capacity(64 << 10, decoded)));
        }
        Ok(self.opened.as_mut().expect("it has just been opened"))
    }
}

impl Read for LogText {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.opened()?.read(buffer)
    }
}

impl BufRead for LogText {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.opened()?.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.opened.iter_mut().for_each(|text| text.consume(length));
    }
}
