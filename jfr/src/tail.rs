//! Follows the repository of a running JVM.
//!
//! The JVM appends to one chunk at a time. About once a second it flushes: it adds the constants
//! that the new events need, and then moves the size in the header forward. Starting or stopping
//! any recording finishes the chunk and begins another. The JVM deletes chunks when it pleases, so
//! each is held open from the moment it is found.

mod repository;

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use heapgauge_model::{Batcher, Loss, LossReason};

use self::repository::{ChunkFile, Repository};
use crate::Error;
use crate::chunk::Chunk;
use crate::error::Result;
use crate::format::Header;
use crate::recorder::Recorder;

/// How much is read again before a [`Position`], to find the byte counters and TLABs as they were.
const OVERLAP_NS: i64 = 2_000_000_000;

/// A longer step from one chunk to the next means that time is missing.
const ROTATION_NS: i64 = 100_000_000;

/// Reads a JVM's events as it flushes them, and gives their records a window at a time.
pub struct Tail {
    repository: Repository,
    /// The chunk that is being read, then those that follow it.
    files: VecDeque<ChunkFile>,
    chunk: Chunk,
    recorder: Recorder,
    read: Position,
    /// Until reading gets here, it only repeats what an earlier tail has given.
    resume: Option<Position>,
    /// The time up to which the JVM has flushed.
    flushed_ns: i64,
    /// Records of windows that had to be closed early, at a gap.
    closed: Vec<Batcher>,
    /// Whether the repository had chunks that were not read, and may be anyone's.
    skipped_any: bool,
}

/// How far a [`Tail`] has come. From here, another gives exactly the records that this has not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// The start of the chunk, which identifies it.
    pub chunk_start_ns: i64,
    /// The bytes of that chunk that have been read.
    pub offset: u64,
    /// The end of the last window. Later allocations have not been given, though they were read.
    pub window_end_ns: i64,
    /// Whether that window was closed by [`Tail::finish`], which gives all that has been read.
    pub finished: bool,
}

impl Tail {
    /// Follows the chunks in `folder`, from the first that starts at `since_ns` or later.
    pub fn new(folder: PathBuf, since_ns: i64) -> Self {
        Self::from_chunks(folder, None, |file| file.start_ns >= since_ns)
    }

    /// Goes on from where an earlier tail stopped.
    ///
    /// Chunks that start within `unrecorded_ns` are from recordings with other settings, and are
    /// skipped. Their time is recorded as a loss, as is that of chunks that have been deleted.
    pub fn resume(folder: PathBuf, position: Position, unrecorded_ns: Range<i64>) -> Self {
        if position.offset == 0 {
            return Self::new(folder, unrecorded_ns.end);
        }
        let from_ns = position.window_end_ns.saturating_sub(OVERLAP_NS);
        Self::from_chunks(folder, Some(position), |file| {
            let needed = file.end_ns > from_ns || file.start_ns >= position.chunk_start_ns;
            needed && !unrecorded_ns.contains(&file.start_ns)
        })
    }

    fn from_chunks(
        folder: PathBuf,
        resume: Option<Position>,
        wanted: impl Fn(&ChunkFile) -> bool,
    ) -> Self {
        let mut repository = Repository::new(folder);
        let mut files = repository.new_chunks();
        // The JVM's clock may differ from the caller's, but its newest chunk is the present.
        let newest = files.pop();
        let skipped_any = !files.iter().all(&wanted);
        let files: VecDeque<_> = files.into_iter().filter(wanted).chain(newest).collect();
        Self {
            repository,
            files,
            chunk: Chunk::default(),
            recorder: Recorder::live(),
            read: Position::default(),
            resume,
            flushed_ns: 0,
            closed: Vec::new(),
            skipped_any,
        }
    }

    /// Opens the chunks that are new. Call it before anything that may make the JVM delete them.
    pub fn hold_chunks(&mut self) {
        self.files.extend(self.repository.new_chunks());
    }

    /// Says that the recorder's safepoints between these times are of the caller's making.
    pub fn expect_own_safepoints(&mut self, start_ns: i64, end_ns: i64) {
        self.recorder.expect_own_safepoints(start_ns..end_ns);
    }

    /// Reads what has been flushed since the last call.
    ///
    /// After an error the rest of that chunk is recorded as lost, and reading can go on.
    pub fn read(&mut self) -> Result<(), Error> {
        loop {
            if self.files.is_empty() {
                self.hold_chunks();
            }
            let Some(file) = self.files.pop_front() else { return Ok(()) };
            // The JVM finishes a chunk before it writes to the next, so then this one never will be.
            let abandoned = self.files.iter().any(ChunkFile::is_described);
            if !self.read_from(&file).map_err(|cause| *cause)? && !abandoned {
                self.files.push_front(file);
                return Ok(());
            }
        }
    }

    /// Returns whether the chunk is finished.
    fn read_from(&mut self, file: &ChunkFile) -> Result<bool> {
        let Some(header) = file.header()?.filter(Header::is_described) else { return Ok(false) };
        if header.start_ns != self.read.chunk_start_ns {
            self.start_chunk(&header);
        }
        if header.size > self.read.offset {
            let (offset, bytes) = (self.read.offset, file.bytes(self.read.offset, header.size)?);
            let mut chunk = std::mem::take(&mut self.chunk);
            chunk.read(&header, offset, &bytes, |event| {
                self.pass(header.start_ns, event.offset);
                self.recorder.record(event)
            })?;
            (self.chunk, self.read.offset) = (chunk, header.size);
            self.pass(header.start_ns, header.size);
        }
        self.flushed_ns = self.flushed_ns.max(header.end_ns);
        Ok(header.is_finished())
    }

    fn start_chunk(&mut self, header: &Header) {
        if self.read.offset == 0 {
            (self.read.window_end_ns, self.flushed_ns) = (header.start_ns, header.start_ns);
        }
        let resumed = self.resume.filter(|resume| header.start_ns > resume.chunk_start_ns);
        if let Some(resume) = resumed {
            // The chunk that the position is in has gone, and with it the end of that window.
            self.pass(header.start_ns, 0);
            self.flushed_ns = resume.window_end_ns;
        }
        if resumed.is_some() || header.start_ns - self.flushed_ns > ROTATION_NS {
            let (start_ns, end_ns) = (self.flushed_ns, header.start_ns.max(self.flushed_ns));
            let mut batcher = self.recorder.close(self.read.window_end_ns, start_ns, true);
            let reason = LossReason::Unobserved;
            batcher.loss(Loss { reason, start_ns, end_ns, events: 0, bytes: 0 });
            self.closed.push(batcher);
            (self.read.window_end_ns, self.flushed_ns) = (end_ns, end_ns);
        }
        self.chunk = Chunk::default();
        self.recorder.start_chunk();
        (self.read.chunk_start_ns, self.read.offset) = (header.start_ns, Header::BYTES as u64);
    }

    /// At the position to resume from, closes the window that was closed there before, unsent.
    #[inline]
    fn pass(&mut self, chunk_start_ns: i64, offset: u64) {
        let reached =
            |at: &mut Position| (chunk_start_ns, offset) >= (at.chunk_start_ns, at.offset);
        if let Some(resume) = self.resume.take_if(reached) {
            self.recorder.close(self.read.window_end_ns, resume.window_end_ns, resume.finished);
            self.read.window_end_ns = resume.window_end_ns;
            self.closed.clear();
        }
    }

    /// Closes the window at `end_ns`, or as far as the JVM has flushed if that is earlier.
    ///
    /// The records hold the allocations up to that time, and all other events that have been read.
    /// There is one batcher, or more if a gap cut the window.
    pub fn close(&mut self, end_ns: i64) -> Vec<Batcher> {
        self.close_window(end_ns, false)
    }

    /// Closes the last window, with everything that has been read.
    pub fn finish(&mut self) -> Vec<Batcher> {
        self.close_window(i64::MAX, true)
    }

    fn close_window(&mut self, end_ns: i64, last: bool) -> Vec<Batcher> {
        if self.resume.is_some() || self.read.offset == 0 {
            return vec![Batcher::default()];
        }
        let start_ns = self.read.window_end_ns;
        self.read.finished = last;
        self.read.window_end_ns = end_ns.min(self.flushed_ns).max(start_ns);
        self.closed.push(self.recorder.close(start_ns, self.read.window_end_ns, last));
        std::mem::take(&mut self.closed)
    }

    /// Deletes the chunks that a dead JVM has left, if every recording that they are part of has a
    /// name that starts with `prefix`.
    pub fn delete_chunks_if_all_from(&self, prefix: &str) {
        let names = self.recorder.jvm.recording_names.as_ref();
        let ours = names.is_some_and(|common| common.starts_with(prefix));
        if ours && !self.skipped_any && self.files.len() <= 1 {
            self.repository.delete_known();
        }
    }

    /// Where to resume. It holds from a call of [`Self::close`] until the next [`Self::read`].
    pub fn position(&self) -> Position {
        self.resume.unwrap_or(self.read)
    }

    /// The time up to which the JVM has flushed its events.
    pub fn flushed_ns(&self) -> i64 {
        self.flushed_ns
    }

    /// How many allocation events have been read, and for how long they were turned on.
    pub fn allocation_sampling(&self) -> (u64, Duration) {
        let sampled_ns = self.recorder.settings.sampled_ns_until(self.flushed_ns);
        (self.recorder.overflows(), Duration::from_nanos(sampled_ns as u64))
    }

    /// The latest value of a gauge that the JVM reports.
    pub fn gauge(&self, name: &str) -> Option<u64> {
        self.recorder.jvm.gauges.get(name).copied()
    }

    /// The bytes that the JVM has written since its last flush. A flood of events shows here first.
    pub fn unflushed_bytes(&self) -> u64 {
        self.files.front().map_or(0, |file| file.length().saturating_sub(self.read.offset))
    }

    /// The collector's name, once the JVM has given it.
    pub fn collector(&self) -> Option<&'static str> {
        self.recorder.jvm.collector
    }

    /// When the JVM began an orderly shutdown, if it has.
    pub fn shutdown_ns(&self) -> Option<i64> {
        self.recorder.jvm.shutdown_ns
    }
}
