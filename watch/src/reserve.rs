//! Reserves disk space for the Flight Recorder, when its folder could fill up faster than we can
//! stop the recording. A JVM aborts if it cannot write its chunk.
//!
//! Space is allocated beyond the end of the chunk that is being written, where only the JVM's own
//! writes can use it. Stopping a recording can start another chunk, so an unnamed file holds space
//! for that too, and is released just before we stop. On a file system that supports neither,
//! nothing is reserved.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use heapgauge_jfr::is_finished_chunk;
use rustix::fs::FallocateFlags;

use crate::process::{path_in, reopen_for_writing};

/// More than a JVM within its budget writes in a second.
const HELD_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub(crate) struct Reserve {
    for_next_chunk: Option<File>,
    chunk: Option<Chunk>,
}

struct Chunk {
    file: File,
    inode: u64,
    /// The chunk's length when space was last allocated beyond its end.
    length: Option<u64>,
}

impl Reserve {
    /// Reserves the space, or tops it up. `chunk` is opened for writing only if it belongs to the
    /// JVM's user, `owner`, so that the JVM cannot make a root agent change someone else's file.
    pub fn hold(&mut self, folder: &File, chunk: Option<&File>, owner: u32) {
        if self.for_next_chunk.is_none() {
            self.for_next_chunk = tempfile::tempfile_in(path_in(folder, "")).ok();
            self.for_next_chunk.iter().for_each(|file| allocate(file, 0));
        }
        let Some((chunk, Ok(metadata))) = chunk.map(|chunk| (chunk, chunk.metadata())) else {
            return;
        };
        if self.chunk.as_ref().is_none_or(|held| held.inode != metadata.ino()) {
            let file = (metadata.uid() == owner).then(|| reopen_for_writing(chunk).ok()).flatten();
            self.chunk = file.map(|file| Chunk { file, inode: metadata.ino(), length: None });
        }
        if let Some(held) = &mut self.chunk
            && held.length.replace(metadata.len()) != held.length
        {
            allocate(&held.file, metadata.len());
        }
    }

    pub fn release_for_next_chunk(&mut self) {
        self.for_next_chunk = None;
    }
}

impl Drop for Chunk {
    /// Frees the reserved space, by truncating the file to its current length. That is done only
    /// for a finished chunk, since it could cut off bytes that the JVM was appending.
    fn drop(&mut self) {
        if is_finished_chunk(&self.file) {
            let _ = self.file.metadata().and_then(|metadata| self.file.set_len(metadata.len()));
        }
    }
}

fn allocate(file: &File, offset: u64) {
    let _ = rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, offset, HELD_BYTES);
}
