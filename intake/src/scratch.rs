//! Keeps what must be read twice and cannot be opened again, such as a log in an archive or on a pipe.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::rc::Rc;

use tempfile::SpooledTempFile;

/// Past this size, copies move from memory to an unnamed file, which vanishes when the process
/// ends.
const MEMORY_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub(crate) struct Scratch(Rc<RefCell<SpooledTempFile>>);

/// One file's copy: a range of bytes in a [`Scratch`].
#[derive(Clone)]
pub(crate) struct ScratchCopy {
    scratch: Scratch,
    start: u64,
    end: u64,
}

impl Scratch {
    pub fn new() -> Self {
        Self(Rc::new(RefCell::new(SpooledTempFile::new(MEMORY_BYTES))))
    }

    /// Keeps a compressed copy of as much of `text` as can be read. If reading failed part of the
    /// way, that error is returned beside the copy.
    pub fn keep(&self, text: &mut dyn Read) -> io::Result<(ScratchCopy, Option<io::Error>)> {
        let mut file = self.0.borrow_mut();
        let start = file.seek(SeekFrom::End(0))?;
        let mut packer = zstd::Encoder::new(&mut *file, 1)?;
        let mut buffer = vec![0; 64 << 10];
        let damage = loop {
            match text.read(&mut buffer) {
                Ok(0) => break None,
                Ok(length) => packer.write_all(&buffer[..length]).map_err(explain)?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => break Some(error),
            }
        };
        let end = packer.finish().map_err(explain)?.stream_position()?;
        Ok((ScratchCopy { scratch: self.clone(), start, end }, damage))
    }
}

/// A zip file's index is at its end, so one that arrives as a stream has to be kept whole.
pub(crate) fn seekable(stream: &mut dyn Read) -> io::Result<SpooledTempFile> {
    let mut file = SpooledTempFile::new(MEMORY_BYTES);
    io::copy(stream, &mut file)?;
    Ok(file)
}

fn explain(error: io::Error) -> io::Error {
    io::Error::other(format!(
        "its copy cannot be written to the temporary folder, which TMPDIR names: {error}"
    ))
}

impl Read for ScratchCopy {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.scratch.0.borrow_mut();
        file.seek(SeekFrom::Start(self.start))?;
        let length = Read::by_ref(&mut *file).take(self.end - self.start).read(buffer)?;
        self.start += length as u64;
        Ok(length)
    }
}
