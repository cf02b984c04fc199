//! Goes through folders, archives and compression, down to the files in them.

mod archives;

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use heapgauge_gclog::{LogFile, Survey};
use walkdir::WalkDir;

use crate::budget::{ExpansionBudget, MOST_LAYERS, Metered, PastLimit};
use crate::format::{Format, HEAD_BYTES, describe_text};
use crate::importable::{LogText, Payload, TextLocation};
use crate::scratch::{self, Scratch};
use crate::{Error, Importable, Progress, names};

/// Something to import.
pub enum Input {
    /// A file or a folder. `-` is standard input.
    Path(PathBuf),
    /// A file that can be read only once.
    Stream {
        /// What messages call it.
        name: String,
        /// Its bytes.
        bytes: Box<dyn Read + Send>,
        /// When it was last written, if that is known.
        modified_ns: Option<i64>,
    },
}

/// What [`Intake::read`] comes across.
pub enum Found<'a> {
    /// A recording or a log.
    Importable(Importable<'a>),
    /// A file in a folder or an archive that is neither a recording nor a log: its path, and what
    /// it is.
    Skipped(String, &'static str),
    /// A file that cannot be read to its end: its path, and the cause. Any readable part is
    /// reported separately, as an importable.
    Failed(String, Error),
}

/// How to read inputs.
#[derive(Clone, Default)]
pub struct Intake {
    /// When the JVM started, for a log that has no dates.
    pub start_ns: Option<i64>,
    /// The most bytes that one input may expand to.
    pub most_bytes: Option<u64>,
    /// The listener to tell how far each file has been read.
    pub progress: Progress,
}

impl Intake {
    /// Passes on everything in the inputs, until `visit` says to stop.
    pub fn read(
        &self,
        inputs: impl IntoIterator<Item = Input>,
        mut visit: impl FnMut(Found) -> ControlFlow<()>,
    ) {
        let (logs, scratch, budget) = (Vec::new(), Scratch::new(), ExpansionBudget::new(0));
        let mut walk = Walk {
            intake: self,
            visit: &mut visit,
            logs,
            scratch,
            budget,
            outcomes: 0,
            is_stopped: false,
        };
        for input in inputs {
            walk.input(input);
        }
        for (path, files) in std::mem::take(&mut walk.logs) {
            walk.report(Found::Importable(Importable {
                path,
                payload: Payload::Log { files, start_ns: self.start_ns },
            }));
        }
    }
}

struct Walk<'a> {
    intake: &'a Intake,
    visit: &'a mut dyn FnMut(Found) -> ControlFlow<()>,
    /// The files of each rotation, by the path that they share.
    logs: Vec<(String, Vec<LogFile<LogText>>)>,
    scratch: Scratch,
    budget: Arc<ExpansionBudget>,
    /// How many sources and failures have been found. An input that adds none is reported as empty.
    outcomes: u64,
    is_stopped: bool,
}

/// A file that is about to be read.
#[derive(Clone)]
struct PendingFile {
    path: String,
    modified_ns: Option<i64>,
    /// How many archives and compressions it is inside.
    layers: usize,
    /// Whether the file was found in a folder or an archive, and not named by the user. If such a
    /// file has another format, it is skipped and is no error.
    is_unasked: bool,
    /// Its path and length, if it can be opened again as it is.
    on_disk: Option<(PathBuf, u64)>,
}

impl Walk<'_> {
    fn report(&mut self, found: Found) {
        self.outcomes += u64::from(!matches!(found, Found::Skipped(..)));
        self.is_stopped = self.is_stopped || (self.visit)(found).is_break();
    }

    fn input(&mut self, input: Input) {
        let outcomes = self.outcomes;
        let path = match input {
            _ if self.is_stopped => return,
            Input::Path(path) if path == Path::new("-") => {
                let bytes = Box::new(io::stdin());
                let file = std::fs::metadata("/dev/stdin").ok().filter(|file| file.is_file());
                let modified_ns = file.and_then(|file| unix_ns(file.modified().ok()?));
                return self.input(Input::Stream { name: "stdin".into(), bytes, modified_ns });
            }
            Input::Path(path) => {
                if path.is_dir() {
                    self.folder(&path)
                } else {
                    self.file(&path, false)
                }
                path.to_string_lossy().into_owned()
            }
            Input::Stream { name, mut bytes, modified_ns } => {
                let item = PendingFile {
                    path: name.clone(),
                    modified_ns,
                    layers: 0,
                    is_unasked: false,
                    on_disk: None,
                };
                self.outermost(&item, &mut bytes);
                name
            }
        };
        if self.outcomes == outcomes {
            self.report(Found::Failed(path, Error::NothingInside));
        }
    }

    fn folder(&mut self, folder: &Path) {
        let is_shown = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_shown) {
            match entry {
                _ if self.is_stopped => return,
                // Follow links to files, because Kubernetes' logs are links. Skip anything but
                // regular files, because opening a named pipe could block for ever.
                Ok(entry) if entry.path().is_file() => self.file(entry.path(), true),
                Ok(_) => {}
                Err(error) => {
                    let path = error.path().unwrap_or(folder).to_string_lossy().into_owned();
                    self.report(Found::Failed(path, Error::Io(error.into())));
                }
            }
        }
    }

    fn file(&mut self, path: &Path, is_unasked: bool) {
        let name = path.to_string_lossy().into_owned();
        let (metadata, file) = match File::open(path).and_then(|file| Ok((file.metadata()?, file)))
        {
            Ok(opened) => opened,
            Err(error) => return self.report(Found::Failed(name, error.into())),
        };
        let item = PendingFile {
            path: name.clone(),
            modified_ns: metadata.modified().ok().filter(|_| metadata.is_file()).and_then(unix_ns),
            layers: 0,
            is_unasked,
            on_disk: metadata.is_file().then(|| (path.to_owned(), metadata.len())),
        };
        self.outermost(&item, &mut Metered(file, self.intake.progress.of(name, metadata.len())));
    }

    fn outermost(&mut self, item: &PendingFile, bytes: &mut dyn Read) {
        let budget = ExpansionBudget::new(self.intake.most_bytes.unwrap_or(u64::MAX));
        self.budget = budget.clone();
        let count = |length| {
            budget.count_packed(length);
            Ok(())
        };
        if let Err(error) = self.open(item, &mut Metered(bytes, count)) {
            self.report(Found::Failed(item.path.clone(), error));
        }
    }

    fn open(&mut self, item: &PendingFile, bytes: &mut dyn Read) -> Result<(), Error> {
        if item.layers > MOST_LAYERS {
            return Err(Error::Io(PastLimit::Layers.into()));
        }
        let mut head = Vec::new();
        bytes.take(HEAD_BYTES).read_to_end(&mut head)?;
        let mut whole = Cursor::new(&head).chain(bytes);
        match Format::of(&head) {
            Format::Recording => {
                let payload = Payload::Recording {
                    stream: &mut whole,
                    most_bytes: self.intake.most_bytes.unwrap_or(u64::MAX),
                };
                self.report(Found::Importable(Importable { path: item.path.clone(), payload }));
                Ok(())
            }
            Format::Text => self.text(item, &head, &mut whole),
            Format::Compressed(compression) => {
                let inner = PendingFile { layers: item.layers + 1, on_disk: None, ..item.clone() };
                self.open_expanded(&inner, compression.expand(whole)?)
            }
            Format::Tar => self.tar(item, whole),
            Format::Zip => match &item.on_disk {
                Some((path, length)) => {
                    self.budget.count_packed(*length);
                    self.zip(item, File::open(path)?)
                }
                None => self.zip(item, scratch::seekable(&mut whole)?),
            },
            Format::Foreign(what) => self.foreign(item, what),
        }
    }

    fn open_expanded(&mut self, item: &PendingFile, bytes: impl Read) -> Result<(), Error> {
        let budget = self.budget.clone();
        self.open(item, &mut Metered(bytes, |length| budget.count_expanded(length)))
    }

    fn foreign(&mut self, item: &PendingFile, what: &'static str) -> Result<(), Error> {
        if !item.is_unasked {
            return Err(Error::Foreign(what));
        }
        self.report(Found::Skipped(item.path.clone(), what));
        Ok(())
    }

    fn text(&mut self, item: &PendingFile, head: &[u8], bytes: &mut dyn Read) -> Result<(), Error> {
        let (location, damage) = match item.on_disk.clone() {
            Some((path, length)) => {
                (TextLocation::File(path, length, self.intake.progress.clone()), None)
            }
            None => self
                .scratch
                .keep(bytes)
                .map(|(kept, damage)| (TextLocation::ScratchCopy(kept), damage))?,
        };
        let damage = match damage {
            Some(error) if error.kind() == PastLimit::KIND => return Err(error.into()),
            damage => damage.map_or(Ok(()), |error| Err(error.into())),
        };
        let Some(survey) = Survey::of(LogText::at(location.clone()))? else {
            return damage.and_then(|()| self.foreign(item, describe_text(head)));
        };
        let file = LogFile {
            name: item.path.clone(),
            survey,
            modified_ns: item.modified_ns.or(unix_ns(SystemTime::now())).unwrap_or(0),
            has_own_time: item.modified_ns.is_some(),
            text: LogText::at(location),
        };
        let rotation = names::rotation(&item.path);
        match self.logs.iter_mut().find(|(other, _)| other == rotation) {
            Some((_, files)) => files.push(file),
            None => self.logs.push((rotation.into(), vec![file])),
        }
        self.outcomes += 1;
        damage
    }
}

fn unix_ns(time: SystemTime) -> Option<i64> {
    time.duration_since(UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
}
