//! Follows the repository of a running JVM.
//!
//! The JVM appends to one chunk at a time. About once a second it flushes: it adds the constants
//! that the new events need, and then moves the size in the header forward. Starting or stopping
//! any recording finishes the chunk and begins another. The JVM may delete a chunk at any time, so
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
use crate::translator::Translator;

/// How far before a [`Position`] a resumed tail starts to read. Reading those events again restores
/// what the weigher knew of each thread's byte counter and TLAB.
const OVERLAP_NS: i64 = 2_000_000_000;

/// If a chunk starts more than this after the previous one ended, the time between is a loss.
const LONGEST_ROTATION_NS: i64 = 100_000_000;

/// A JVM flushes every second, so a flush holds no more than this of the time before it.
const FLUSH_NS: i64 = 2_000_000_000;

/// Reads a JVM's events as it flushes them, and gives their records a window at a time.
pub struct Tail {
    repository: Repository,
    /// The chunk that is being read, then those that follow it.
    files: VecDeque<ChunkFile>,
    chunk: Chunk,
    /// The start of the current chunk in ticks. [`Position::chunk_start_ns`] alone cannot tell two
    /// chunks apart, since they can share it after the JVM's clock steps back.
    chunk_start_ticks: u64,
    translator: Translator,
    clock: Clock,
    clock_step: Option<ClockStep>,
    read: Position,
    /// Where an earlier tail stopped. The events before this position are read only to rebuild the
    /// translator's state, and their records are dropped.
    resume: Option<Position>,
    /// The time up to which the JVM has flushed.
    flushed_ns: i64,
    flushed_ticks: u64,
    /// Records of windows that had to be closed early, at a gap.
    closed: Vec<Batcher>,
    /// Whether the repository had chunks that were not read. They may belong to someone else's
    /// recording, so no chunks may then be deleted.
    skipped_any: bool,
}

/// A step of the caller's clock that the tail has yet to follow.
struct ClockStep {
    now_ns: fn() -> i64,
    /// The size of the chunk when the step was noticed. Only a flush beyond this size is known to
    /// be from after the step.
    chunk_size: u64,
}

/// How much a JVM has written, in running totals that a budget can be held against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Volume {
    /// The allocation events that have been read.
    pub allocation_events: u64,
    /// For how long allocation events were turned on.
    pub sampled: Duration,
    /// The lock waits and parks that have been read.
    pub waits: u64,
    /// The stacks that were past the budget for distinct ones.
    pub coarsened_stacks: u64,
    /// The size of the chunk that is being written.
    pub chunk_bytes: u64,
    /// The bytes of that chunk since the last flush. A flood of events shows here first.
    pub unflushed_bytes: u64,
}

/// How far a [`Tail`] has come. A tail that resumes from here gives exactly the records that the
/// first one has not given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// The start of the chunk by the JVM's clock, which identifies it.
    pub chunk_start_ns: i64,
    /// The bytes of that chunk that have been read.
    pub offset: u64,
    /// The end of the last window. Allocations after this time may have been read, but are in no
    /// record yet.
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
        // Starting the recording began the newest chunk, so that chunk's start must lie within
        // `started_ns`, whatever the JVM's clock says. This ties the ticks to the caller's clock.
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
            translator: Translator::live(),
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

    /// Says that the caller sent commands between these times, so that the Flight Recorder's
    /// safepoints in them are marked as heapgauge's own.
    pub fn expect_own_safepoints(&mut self, start_ns: i64, end_ns: i64) {
        self.translator.expect_own_safepoints(start_ns..end_ns);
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
            // The JVM finishes a chunk before it writes to the next. So if a later chunk has data
            // and this one is still unfinished, waiting for this one would stall the tail for ever.
            let abandoned = self.files.iter().any(ChunkFile::is_described);
            if !self.read_from(&file).map_err(|cause| *cause)? && !abandoned {
                self.files.push_front(file);
                return Ok(());
            }
        }
    }

    /// Reads what is new in one chunk, and returns whether the chunk is finished.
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
        self.translator.jvm.has_virtual_threads = chunk.has_virtual_threads();
        chunk.read(part, |decoded, offset| {
            self.resume_if_reached(self.read.chunk_start_ns, offset);
            self.translator.record(decoded)
        })?;
        (self.chunk, self.read.offset) = (chunk, part.header.size);
        self.resume_if_reached(self.read.chunk_start_ns, part.header.size);
        Ok(())
    }

    /// Follows a step of the caller's clock: ends the window by the old clock, and starts the next
    /// by the new one, on which `ticks` is `now_ns`.
    fn jump(&mut self, header: &Header, ticks: u64, now_ns: i64) {
        self.clock.set(ticks, now_ns);
        if self.read.offset > 0 {
            // On some machines the ticks keep counting while the machine is suspended. The cap
            // keeps that time from counting as observed.
            let unread_ns =
                header.ns_until(ticks).saturating_sub(header.ns_until(self.flushed_ticks));
            let resume_ns = now_ns - unread_ns.clamp(0, FLUSH_NS);
            let window_ns = self.read.window_end_ns..self.flushed_ns;
            self.closed.push(self.translator.close_and_jump(window_ns, resume_ns));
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
            // The JVM has deleted the chunk that the earlier tail stopped in. The time from that
            // tail's last window to this chunk is recorded as a loss below.
            self.resume_if_reached(stated_start_ns, 0);
            self.flushed_ns = resume.window_end_ns;
        }
        if resumed.is_some() || header.start_ns - self.flushed_ns > LONGEST_ROTATION_NS {
            let (start_ns, end_ns) = (self.flushed_ns, header.start_ns.max(self.flushed_ns));
            let mut batcher = self.translator.close(self.read.window_end_ns, start_ns, true);
            let reason = LossReason::Unobserved;
            batcher.loss(Loss { reason, start_ns, end_ns, events: 0, bytes: 0 });
            self.closed.push(batcher);
            (self.read.window_end_ns, self.flushed_ns) = (end_ns, end_ns);
        }
        self.chunk = Chunk::default();
        self.translator.start_chunk();
        (self.read.chunk_start_ns, self.read.offset) = (stated_start_ns, Header::BYTES as u64);
        self.chunk_start_ticks = header.start_ticks;
    }

    /// Once reading reaches the position to resume from, closes the window that the earlier tail
    /// closed there and drops its records. That tail has already given them, so keeping them would
    /// count their events twice.
    ///
    /// Checking once for each run of overflows is enough. A position is always the end of a flush,
    /// and a flush ends with a checkpoint or metadata, so no run crosses a position.
    #[inline]
    fn resume_if_reached(&mut self, chunk_start_ns: i64, offset: u64) {
        let reached =
            |at: &mut Position| (chunk_start_ns, offset) >= (at.chunk_start_ns, at.offset);
        if let Some(resume) = self.resume.take_if(reached) {
            self.translator.close(self.read.window_end_ns, resume.window_end_ns, resume.finished);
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
        self.closed.push(self.translator.close(start_ns, self.read.window_end_ns, last));
        std::mem::take(&mut self.closed)
    }

    /// Deletes the chunks that a dead JVM has left, if every recording that they are part of has a
    /// name that starts with `prefix`.
    pub fn delete_chunks_if_all_from(&self, prefix: &str) {
        let names = self.translator.jvm.recording_names.as_ref();
        let ours = names.is_some_and(|common| common.starts_with(prefix));
        if ours && !self.skipped_any && self.files.len() <= 1 {
            self.repository.delete_known();
        }
    }

    /// Where to resume. The position is valid from a call of [`Self::close`] until the next
    /// [`Self::read`].
    pub fn position(&self) -> Position {
        self.resume.unwrap_or(self.read)
    }

    /// The time up to which the JVM has flushed its events.
    pub fn flushed_ns(&self) -> i64 {
        self.flushed_ns
    }

    /// How much the JVM has written.
    pub fn volume(&self) -> Volume {
        let sampled_ns = self.translator.settings.sampled_ns_until(self.flushed_ns);
        let chunk_bytes = self.files.front().map_or(0, ChunkFile::length);
        Volume {
            allocation_events: self.translator.overflows(),
            sampled: Duration::from_nanos(sampled_ns as u64),
            waits: self.translator.waits(),
            coarsened_stacks: self.translator.coarsened_stacks(),
            chunk_bytes,
            unflushed_bytes: chunk_bytes.saturating_sub(self.read.offset),
        }
    }

    /// The time at which the Flight Recorder's clock is stuck, if the JVM's wall clock has stepped
    /// back.
    pub fn jvm_clock_stopped_at_ns(&self) -> Option<i64> {
        self.clock.stopped_at_ns
    }

    /// The chunk that is being read.
    pub fn chunk_file(&self) -> Option<&File> {
        self.files.front().map(|chunk| &chunk.file)
    }

    /// The latest value of a gauge that the JVM reports.
    pub fn gauge(&self, name: &str) -> Option<u64> {
        self.translator.jvm.gauges.get(name).copied()
    }

    /// The collector's name, once the JVM has given it.
    pub fn collector(&self) -> Option<&'static str> {
        self.translator.jvm.collector
    }

    /// Whether, by the windows that have been closed, a JVM that ends now has run out of memory.
    pub fn ran_out_of_memory(&self, now_ns: i64) -> bool {
        self.translator.jvm.exhaustion.explains_end(now_ns)
    }

    /// When the JVM began an orderly shutdown, if it has.
    pub fn shutdown_ns(&self) -> Option<i64> {
        self.translator.jvm.shutdown_ns
    }
}
