//! Follows the repository of a running JVM.
//!
//! The JVM appends to one chunk at a time. About once a second it flushes: it adds the constants
//! that the new events need, and then moves the size in the header forward. Starting or stopping
//! any recording finishes the chunk and begins another. The JVM deletes chunks when it pleases, so
//! each is held open from the moment it is found.

mod clock;
mod repository;

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use heapgauge_model::{Batcher, Loss, LossReason};

use self::clock::Clock;
pub use self::repository::is_finished_chunk;
use self::repository::{ChunkFile, Repository};
use crate::Error;
use crate::chunk::{Chunk, Part};
use crate::error::Result;
use crate::format::Header;
use crate::recorder::Recorder;

/// How much is read again before a [`Position`], to find the byte counters and TLABs as they were.
const OVERLAP_NS: i64 = 2_000_000_000;

/// A longer step from one chunk to the next means that time is missing.
const ROTATION_NS: i64 = 100_000_000;

/// A JVM flushes every second, so a flush holds no more than this of the time before it.
const FLUSH_NS: i64 = 2_000_000_000;

/// Reads a JVM's events as it flushes them, and gives their records a window at a time.
pub struct Tail {
    repository: Repository,
    /// The chunk that is being read, then those that follow it.
    files: VecDeque<ChunkFile>,
    chunk: Chunk,
    /// With [`Position::chunk_start_ns`], this tells that chunk from the next.
    chunk_start_ticks: u64,
    recorder: Recorder,
    clock: Clock,
    clock_step: Option<ClockStep>,
    read: Position,
    /// Until reading gets here, it only repeats what an earlier tail has given.
    resume: Option<Position>,
    /// The time up to which the JVM has flushed.
    flushed_ns: i64,
    flushed_ticks: u64,
    /// Records of windows that had to be closed early, at a gap.
    closed: Vec<Batcher>,
    /// Whether the repository had chunks that were not read, and may be anyone's.
    skipped_any: bool,
}

/// A step of the caller's clock that the tail has yet to follow.
struct ClockStep {
    now_ns: fn() -> i64,
    /// The size of the chunk when the step was noticed. What is flushed after that is the present.
    chunk_size: u64,
}

/// How much a JVM has written, in running totals that a budget can be held against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Volume {
    /// The allocation events that have been read.
    pub allocation_events: u64,
    /// For how long those were turned on.
    pub sampled: Duration,
    /// The lock waits and parks that have been read.
    pub waits: u64,
    /// The stacks that were past the budget for distinct ones.
    pub coarsened_stacks: u64,
    /// The size of the chunk that is being written.
    pub chunk_bytes: u64,
    /// The part of that since the last flush. A flood of events shows here first.
    pub unflushed_bytes: u64,
}

/// How far a [`Tail`] has come. From here, another gives exactly the records that this has not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// The start of the chunk by the JVM's clock, which identifies it.
    pub chunk_start_ns: i64,
    /// The bytes of that chunk that have been read.
    pub offset: u64,
    /// The end of the last window. Later allocations have not been given, though they were read.
    pub window_end_ns: i64,
    /// Whether that window was closed by [`Tail::finish`], which gives all that has been read.
    pub finished: bool,
}

impl Tail {
    /// Follows the chunks in `folder`, of a recording that was started within `started_ns`.
    ///
    /// All times are by the caller's clock, and so are those of the records.
    pub fn new(folder: PathBuf, started_ns: Range<i64>) -> Self {
        Self::from_chunks(folder, None, &started_ns, |_, times_ns| {
            times_ns.start >= started_ns.start
        })
    }

    /// Goes on from where an earlier tail stopped, whose recording ran until `recorded_until_ns`.
    ///
    /// Chunks from between the two recordings have other settings, and are skipped. Their time is
    /// recorded as a loss, as is that of chunks that have been deleted.
    pub fn resume(
        folder: PathBuf,
        position: Position,
        recorded_until_ns: i64,
        started_ns: Range<i64>,
    ) -> Self {
        if position.offset == 0 {
            return Self::new(folder, started_ns);
        }
        let from_ns = position.window_end_ns.saturating_sub(OVERLAP_NS);
        Self::from_chunks(folder, Some(position), &started_ns, |chunk_start_ns, times_ns| {
            let needed = times_ns.end > from_ns || chunk_start_ns >= position.chunk_start_ns;
            needed && !(recorded_until_ns..started_ns.start).contains(&times_ns.start)
        })
    }

    /// `wanted` is given a chunk's start by the JVM's clock, and its times by the caller's.
    fn from_chunks(
        folder: PathBuf,
        resume: Option<Position>,
        started_ns: &Range<i64>,
        wanted: impl Fn(i64, Range<i64>) -> bool,
    ) -> Self {
        let (mut repository, mut clock) = (Repository::new(folder), Clock::default());
        let mut files = repository.new_chunks();
        // Starting the recording began the newest chunk, whatever the JVM's clock says.
        let newest = files.pop();
        if let Some(header) = newest.as_ref().and_then(|file| file.first_header) {
            clock.set(
                header.start_ticks,
                header.start_ns.clamp(started_ns.start, started_ns.end.max(started_ns.start)),
            );
        }
        let wanted = |file: &ChunkFile| {
            file.first_header.is_none_or(|header| {
                let Header { start_ns, end_ns, .. } = clock.correct(&header, None);
                wanted(
                    header.start_ns,
                    start_ns..if header.is_finished() { end_ns } else { i64::MAX },
                )
            })
        };
        let skipped_any = !files.iter().all(wanted);
        let files: VecDeque<_> = files.into_iter().filter(wanted).chain(newest).collect();
        Self {
            repository,
            files,
            chunk: Chunk::default(),
            chunk_start_ticks: 0,
            recorder: Recorder::live(),
            clock,
            clock_step: None,
            read: Position::default(),
            resume,
            flushed_ns: 0,
            flushed_ticks: 0,
            closed: Vec::new(),
            skipped_any,
        }
    }

    /// Says that the caller's clock has stepped. The next flush is put at `now_ns`, and the time
    /// that the clock skipped does not count as observed.
    pub fn follow_clock_step(&mut self, now_ns: fn() -> i64) {
        let header = self.files.front().and_then(|file| file.header().ok()?);
        let chunk_size = header.map_or(0, |header| header.size);
        self.clock_step = Some(ClockStep { now_ns, chunk_size });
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
        let Some(stated) = file.header()?.filter(Header::is_described) else { return Ok(false) };
        let is_new = (stated.start_ns, stated.start_ticks)
            != (self.read.chunk_start_ns, self.chunk_start_ticks);
        let offset = if is_new { Header::BYTES as u64 } else { self.read.offset };
        let before_step =
            self.clock_step.as_ref().is_some_and(|step| step.chunk_size == stated.size);
        if stated.size <= offset || before_step && !stated.is_finished() {
            return Ok(stated.is_finished());
        }
        let bytes = file.bytes(offset, stated.size);
        let flush_ticks = (bytes.as_ref().ok())
            .and_then(|bytes| Part { header: &stated, offset, bytes }.checkpoint_ticks());
        if let Some(ticks) = flush_ticks {
            self.clock.compare(&stated, ticks);
            if let Some(step) = self.clock_step.take() {
                self.jump(&stated, ticks, (step.now_ns)());
            }
            self.flushed_ticks = ticks;
        }
        let header = self.clock.correct(&stated, flush_ticks);
        if is_new {
            self.start_chunk(&header, stated.start_ns);
        }
        self.read_part(Part { header: &header, offset, bytes: &bytes? })?;
        self.flushed_ns = self.flushed_ns.max(header.end_ns);
        Ok(header.is_finished())
    }

    fn read_part(&mut self, part: Part) -> Result<()> {
        let mut chunk = std::mem::take(&mut self.chunk);
        chunk.learn(part)?;
        self.recorder.jvm.has_virtual_threads = chunk.has_virtual_threads();
        chunk.read(part, |decoded, offset| {
            self.pass(self.read.chunk_start_ns, offset);
            self.recorder.record(decoded)
        })?;
        (self.chunk, self.read.offset) = (chunk, part.header.size);
        self.pass(self.read.chunk_start_ns, part.header.size);
        Ok(())
    }

    /// Ends the window by the old clock, and starts the next by one on which `ticks` is now.
    fn jump(&mut self, header: &Header, ticks: u64, now_ns: i64) {
        self.clock.set(ticks, now_ns);
        if self.read.offset > 0 {
            // On some machines the ticks go on during a sleep.
            let unread_ns =
                header.ns_until(ticks).saturating_sub(header.ns_until(self.flushed_ticks));
            let resume_ns = now_ns - unread_ns.clamp(0, FLUSH_NS);
            let window_ns = self.read.window_end_ns..self.flushed_ns;
            self.closed.push(self.recorder.close_and_jump(window_ns, resume_ns));
            (self.read.window_end_ns, self.flushed_ns) = (resume_ns, resume_ns);
        }
    }

    fn start_chunk(&mut self, header: &Header, stated_start_ns: i64) {
        self.clock.set(header.start_ticks, header.start_ns);
        if self.read.offset == 0 {
            (self.read.window_end_ns, self.flushed_ns) = (header.start_ns, header.start_ns);
        }
        let resumed = self.resume.filter(|resume| stated_start_ns > resume.chunk_start_ns);
        if let Some(resume) = resumed {
            // The chunk that the position is in has gone, and with it the end of that window.
            self.pass(stated_start_ns, 0);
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
        (self.read.chunk_start_ns, self.read.offset) = (stated_start_ns, Header::BYTES as u64);
        self.chunk_start_ticks = header.start_ticks;
    }

    /// The earlier tail closed a window at the position to resume from. On getting there, this
    /// closes the same window and drops its records, which that tail has given.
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

    /// How much the JVM has written.
    pub fn volume(&self) -> Volume {
        let sampled_ns = self.recorder.settings.sampled_ns_until(self.flushed_ns);
        let chunk_bytes = self.files.front().map_or(0, ChunkFile::length);
        Volume {
            allocation_events: self.recorder.overflows(),
            sampled: Duration::from_nanos(sampled_ns as u64),
            waits: self.recorder.waits(),
            coarsened_stacks: self.recorder.coarsened_stacks(),
            chunk_bytes,
            unflushed_bytes: chunk_bytes.saturating_sub(self.read.offset),
        }
    }

    /// The time at which the Flight Recorder stands still, if the JVM's clock has stepped back from it.
    pub fn jvm_clock_stopped_at_ns(&self) -> Option<i64> {
        self.clock.stopped_at_ns
    }

    /// The chunk that is being read.
    pub fn chunk_file(&self) -> Option<&File> {
        self.files.front().map(|chunk| &chunk.file)
    }

    /// The latest value of a gauge that the JVM reports.
    pub fn gauge(&self, name: &str) -> Option<u64> {
        self.recorder.jvm.gauges.get(name).copied()
    }

    /// The collector's name, once the JVM has given it.
    pub fn collector(&self) -> Option<&'static str> {
        self.recorder.jvm.collector
    }

    /// Whether, by the windows that have been closed, a JVM that ends now has run out of memory.
    pub fn ran_out_of_memory(&self, now_ns: i64) -> bool {
        self.recorder.jvm.exhaustion.explains_end(now_ns)
    }

    /// When the JVM began an orderly shutdown, if it has.
    pub fn shutdown_ns(&self) -> Option<i64> {
        self.recorder.jvm.shutdown_ns
    }
}
