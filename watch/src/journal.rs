//! Saves a JVM's batches together with the place in its recording that they were read up to.
//!
//! Spooling first would repeat events after a crash, and saving the place first would skip them. So
//! each window's batches are written to one file with the place, and only then spooled. The next
//! agent spools them again under the same names, which the server ignores if it has them.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use heapgauge_delivery::{Agent, Run, write_atomically};
use heapgauge_jfr::Position;
use heapgauge_model::{Batch, Batcher, End, EndReason, Instance};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::identity::{lifetime, pid_space};
use crate::process::Process;

const VERSION: u32 = 1;

/// How long an entry is kept if we cannot tell whether its JVM still runs, because the entry is
/// from another boot or PID namespace.
const KEEP: Duration = Duration::from_secs(7 * 86_400);

/// Saves and then sends one JVM's batches.
pub(crate) struct Journal {
    run: Run,
    path: PathBuf,
    entry: Entry,
    failing: bool,
}

/// A journal's file, in a checksummed zstd frame.
#[derive(Clone, PartialEq, Message)]
struct Entry {
    #[prost(uint32, tag = "1")]
    version: u32,
    #[prost(uint64, tag = "2")]
    pid_space: u64,
    #[prost(uint32, tag = "3")]
    pid: u32,
    #[prost(uint64, tag = "4")]
    start_ticks: u64,
    #[prost(int64, tag = "5")]
    chunk_start_ns: i64,
    #[prost(uint64, tag = "6")]
    offset: u64,
    #[prost(int64, tag = "7")]
    window_end_ns: i64,
    /// When our recording ends, or ended, unless it is renewed.
    #[prost(int64, tag = "8")]
    recording_end_ns: i64,
    /// The latest window's batches, each an encoded protocol `Batch`.
    #[prost(bytes = "vec", repeated, tag = "9")]
    batches: Vec<Vec<u8>>,
    #[prost(bool, tag = "10")]
    finished: bool,
}

impl Journal {
    /// Opens the journal of a JVM. If an earlier agent left one, its batches are sent again, and
    /// this also returns the position that agent had read up to and the time at which its recording
    /// ended.
    pub fn open(
        agent: &Agent,
        instance: Instance,
        process: &Process,
    ) -> anyhow::Result<(Self, Option<(Position, i64)>)> {
        let name = xxh3_64(format!("{} {}", instance.service, lifetime(process)).as_bytes());
        let path = folder(agent).join(format!("{name:016x}"));
        let resume = Entry::read(&path).map(|entry| {
            entry.decoded().for_each(|batch| agent.resend(&batch));
            let Entry { chunk_start_ns, offset, window_end_ns, finished, .. } = entry;
            (Position { chunk_start_ns, offset, window_end_ns, finished }, entry.recording_end_ns)
        });
        let (pid, start_ticks) = (process.pid, process.start_ticks);
        let entry = Entry {
            version: VERSION,
            pid_space: pid_space(),
            pid,
            start_ticks,
            ..Entry::default()
        };
        Ok((Self { run: agent.run(instance)?, path, entry, failing: false }, resume))
    }

    pub fn instance(&mut self) -> &mut Instance {
        self.run.instance_mut()
    }

    pub fn send(&mut self, windows: Vec<Batcher>, position: Position, recording_end_ns: i64) {
        let batches: Vec<_> = windows
            .into_iter()
            .flat_map(|mut batcher| self.run.take_batches(&mut batcher))
            .collect();
        let Position { chunk_start_ns, offset, window_end_ns, finished } = position;
        let encoded = batches.iter().map(|batch| heapgauge_proto::encode(batch).encode_to_vec());
        let entry = Entry {
            chunk_start_ns,
            offset,
            window_end_ns,
            finished,
            recording_end_ns,
            batches: encoded.collect(),
            ..self.entry
        };
        let written = entry.write(&self.path);
        if let Err(error) = &written {
            // If the old entry stayed, the next agent would resume from its position and send the
            // events since then a second time.
            let _ = fs::remove_file(&self.path);
            if !self.failing {
                tracing::warn!(%error, "cannot save the read position; a restart will leave a gap");
            }
        }
        self.failing = written.is_err();
        batches.iter().for_each(|batch| self.run.send_batch(batch));
    }

    /// Forgets a JVM that has ended.
    pub fn remove(self) {
        let _ = fs::remove_file(self.path);
    }
}

/// Ends the instances whose JVMs ended while no agent was running.
pub(crate) fn close_abandoned(agent: &Agent) {
    for file in fs::read_dir(folder(agent)).into_iter().flatten().flatten() {
        let entry = Entry::read(&file.path());
        let age = file.metadata().and_then(|file| file.modified()).map(|time| time.elapsed());
        let ended = entry.as_ref().is_some_and(|entry| {
            let lives =
                |process: Process| process.start_ticks == entry.start_ticks && !process.has_ended();
            entry.pid_space == pid_space() && !Process::open(entry.pid).is_ok_and(lives)
        });
        if !ended && !matches!(age, Ok(Ok(age)) if age > KEEP) {
            continue;
        }
        let entry = entry.unwrap_or_default();
        let last = entry.decoded().inspect(|batch| agent.resend(batch)).last();
        if let Some(Batch { instance, records, .. }) =
            last.filter(|batch| batch.instance.end.is_none())
            && let Ok(run) = agent.run(instance)
        {
            let time_ns = records.time_range().map_or(entry.window_end_ns, |(_, end_ns)| end_ns);
            run.end(&mut Batcher::default(), End { time_ns, reason: EndReason::Unknown });
        }
        let _ = fs::remove_file(file.path());
    }
}

fn folder(agent: &Agent) -> PathBuf {
    agent.spool_folder().join("watch")
}

impl Entry {
    fn read(path: &Path) -> Option<Self> {
        let bytes = zstd::decode_all(File::open(path).ok()?).ok()?;
        Self::decode(&*bytes).ok().filter(|entry| entry.version == VERSION)
    }

    fn write(self, path: &Path) -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
        encoder.include_checksum(true)?;
        encoder.write_all(&self.encode_to_vec())?;
        write_atomically(path, &encoder.finish()?, 0o600)
    }

    fn decoded(&self) -> impl Iterator<Item = Batch> {
        let decode =
            |bytes: &Vec<u8>| heapgauge_proto::decode(Message::decode(&**bytes).ok()?).ok();
        self.batches.iter().filter_map(decode)
    }
}
