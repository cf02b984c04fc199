//! Stops an archive that expands without end.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The highest ratio of expanded to compressed size. Real logs compress about twenty times, and the
/// zeros of a decompression bomb a thousand times or more.
const MOST_EXPANSION: u64 = 200;

/// Any file may expand to this size, whatever the ratio.
const FREE_BYTES: u64 = 256 << 20;

pub(crate) const MOST_FILES: u64 = 10_000;

/// How deeply archives and compression may nest. A gzipped log, in a gzipped tar, in a zip, is four
/// layers deep.
pub(crate) const MOST_LAYERS: usize = 5;

#[derive(Debug, thiserror::Error)]
pub(crate) enum PastLimit {
    #[error(
        "it expands to over {MOST_EXPANSION} times its size, which is the limit; unpack it first"
    )]
    Expansion,
    #[error("its expanded size is past the limit of {0} bytes")]
    Size(u64),
    #[error("it holds over {MOST_FILES} files, which is the limit")]
    Files,
    #[error("it has over {MOST_LAYERS} layers of archives and compression, which is the limit")]
    Layers,
}

impl PastLimit {
    pub const KIND: io::ErrorKind = io::ErrorKind::FileTooLarge;
}

impl From<PastLimit> for io::Error {
    fn from(limit: PastLimit) -> Self {
        Self::new(PastLimit::KIND, limit)
    }
}

/// The bytes and files that one input has expanded to so far, to compare with the limits.
#[derive(Debug, Default)]
pub(crate) struct ExpansionBudget {
    most_bytes: u64,
    packed: AtomicU64,
    expanded: AtomicU64,
    files: AtomicU64,
}

impl ExpansionBudget {
    pub fn new(most_bytes: u64) -> Arc<Self> {
        Arc::new(Self { most_bytes, ..Self::default() })
    }

    pub fn count_packed(&self, bytes: u64) {
        self.packed.fetch_add(bytes, Relaxed);
    }

    pub fn count_expanded(&self, bytes: u64) -> io::Result<()> {
        let expanded = self.expanded.fetch_add(bytes, Relaxed) + bytes;
        if expanded > self.most_bytes {
            return Err(PastLimit::Size(self.most_bytes).into());
        }
        let allowed =
            self.packed.load(Relaxed).saturating_mul(MOST_EXPANSION).saturating_add(FREE_BYTES);
        if expanded > allowed { Err(PastLimit::Expansion.into()) } else { Ok(()) }
    }

    /// Fails if a limit has been passed.
    pub fn check(&self) -> io::Result<()> {
        self.count_expanded(0)?;
        if self.files.load(Relaxed) > MOST_FILES { Err(PastLimit::Files.into()) } else { Ok(()) }
    }

    pub fn count_file(&self) -> io::Result<()> {
        self.files.fetch_add(1, Relaxed);
        self.check()
    }
}

/// A reader that reports the length of each read to a function. If the function fails, so does the
/// read.
pub(crate) struct Metered<R, F>(pub R, pub F);

impl<R: Read, F: FnMut(u64) -> io::Result<()>> Read for Metered<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        (self.1)(length as u64).map(|()| length)
    }
}
