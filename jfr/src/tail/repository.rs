//! The chunk files of a running JVM, which change while they are read.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use crate::error::{Cause, Result, damaged};
use crate::format::Header;

/// A folder of chunks.
pub(super) struct Repository {
    folder: PathBuf,
    /// Names without their extension, which old JVMs change when they finish a chunk.
    known: HashSet<OsString>,
}

/// An open chunk, which stays readable after the JVM deletes it.
pub(super) struct ChunkFile {
    pub file: File,
    /// The chunk's header when the file was found. A chunk without one is the newest: before JDK
    /// 14, a chunk gets its header only when it ends.
    pub first_header: Option<Header>,
}

impl Repository {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, known: HashSet::default() }
    }

    /// Opens the chunks that have not been returned before, oldest first.
    pub fn new_chunks(&mut self) -> Vec<ChunkFile> {
        // The folder is unreadable once the JVM has exited: either the JVM deleted it, or the path
        // led through the JVM's mount namespace.
        let Ok(entries) = fs::read_dir(&self.folder) else { return Vec::new() };
        let (mut chunks, mut present) = (Vec::new(), HashSet::default());
        for path in entries.flatten().map(|entry| entry.path()) {
            let is_chunk = path.extension().is_some_and(|end| end == "jfr" || end == "part");
            let Some(stem) = path.file_stem().filter(|_| is_chunk) else { continue };
            if !self.known.contains(stem) {
                let Some(chunk) = ChunkFile::open(&path) else { continue };
                chunks.push(chunk);
            }
            present.insert(stem.to_owned());
        }
        self.known = present;
        // After a step back of the JVM's clock, several chunks can start at the same time.
        let start = |header: Header| (header.start_ns, header.start_ticks);
        chunks.sort_by_key(|chunk| chunk.first_header.map_or((i64::MAX, 0), start));
        chunks
    }

    pub fn delete_known(&self) {
        for stem in &self.known {
            let _ = fs::remove_file(self.folder.join(stem).with_added_extension("jfr"));
        }
    }
}

impl ChunkFile {
    /// Opens a chunk, or returns `None` if the file is not one.
    fn open(path: &Path) -> Option<Self> {
        // The watched process can put anything in this folder. A link could lead us to another
        // file, and opening a pipe would block for ever.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
        file.metadata().ok().filter(fs::Metadata::is_file)?;
        let mut chunk = Self { file, first_header: None };
        chunk.first_header = chunk.header().ok()?.filter(|header| header.start_ns != 0);
        Some(chunk)
    }

    /// The header, or `None` while the JVM is rewriting it.
    pub fn header(&self) -> Result<Option<Header>> {
        steady_header(&self.file)
    }

    pub fn is_described(&self) -> bool {
        matches!(self.header(), Ok(Some(header)) if header.is_described())
    }

    pub fn length(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    pub fn bytes(&self, from: u64, to: u64) -> Result<Vec<u8>> {
        if to > self.length() {
            return damaged("the chunk is shorter than its header says");
        }
        let mut bytes = vec![0; (to - from) as usize];
        self.file.read_exact_at(&mut bytes, from).map_err(Cause::Io)?;
        Ok(bytes)
    }
}

/// Whether the JVM will write no more to this chunk.
pub fn is_finished_chunk(file: &File) -> bool {
    matches!(steady_header(file), Ok(Some(header)) if header.is_finished())
}

fn steady_header(file: &File) -> Result<Option<Header>> {
    let read = || {
        let mut bytes = [0; Header::BYTES];
        file.read_exact_at(&mut bytes, 0).map(|()| bytes)
    };
    // The JVM sets the state to `UPDATING`, changes the other fields, and then sets the real state.
    // A single read could mix old and new fields, but two equal copies without that state cannot.
    match [read(), read()] {
        [Ok(first), Ok(second)] => {
            let steady = first == second && first[Header::STATE_OFFSET] != Header::UPDATING;
            steady.then(|| Header::parse(&first)).transpose()
        }
        [Err(error), _] | [_, Err(error)] => match error.kind() {
            io::ErrorKind::UnexpectedEof => Ok(None),
            _ => Err(Cause::Io(error).into()),
        },
    }
}
