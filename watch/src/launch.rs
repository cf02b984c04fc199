//! Records the JVMs of one command from their first moment.
//!
//! The command gets an environment variable that names an options file. Each JVM that the `java`
//! launcher starts reads that file, and so records into our folder by itself. A `companion` thread
//! for each JVM collects what a recording cannot hold.

mod companion;
mod suspects;

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, ensure};
use heapgauge_delivery::Stop;
use heapgauge_jfr::Import;
use heapgauge_model::{Batch, BatchName, Instance, Origin};
use rustix::fs::StatVfsMountFlags;
use tempfile::TempDir;

use self::companion::CompanionNotes;
use crate::Options;
use crate::discovery::Scanner;
use crate::jfr_control::{self, STACK_DEPTH};
use crate::probe::write_probe;
use crate::process::Process;

/// Only launchers from JDK 9 on read this variable. With `JAVA_TOOL_OPTIONS`, a JDK 8 in the same
/// command would see our options too, and refuse to start.
const VARIABLE: &str = "JDK_JAVA_OPTIONS";

const RECORDING_NAME: &str = "heapgauge-run";

/// A JVM takes longer than this to start its recording, so every JVM that records is found in time.
const SCAN_INTERVAL: Duration = Duration::from_millis(150);

/// A JVM aborts if it cannot write its recording. So each recording is limited to an eighth of the
/// free space, which leaves room for other JVMs and for the copy that each writes as it exits.
const DISK_PARTS: u64 = 8;
const LEAST_BYTES: u64 = 32 << 20;

/// The folder that one command's JVMs record into. It is deleted when this is dropped.
pub struct Launch {
    folder: TempDir,
    options: Options,
    /// The size limit of each JVM's recording. Past it, the JVM deletes its oldest events.
    pub most_bytes: u64,
}

/// One JVM of the command.
pub struct LaunchedJvm {
    /// Its main class or jar.
    pub name: String,
    /// The size of its recording.
    pub bytes: u64,
    files: Vec<PathBuf>,
    notes: Option<CompanionNotes>,
}

impl Launch {
    /// Prepares a folder under the temporary one.
    pub fn new(options: Options) -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("heapgauge-")
            .tempdir_in(std::path::absolute(env::temp_dir())?)?;
        let is_plain = |path: &&str| !path.contains([',', '"', '\'', '\\', '\n', '%']);
        let path = folder.path().to_str().filter(is_plain).context(
            "a JVM's options cannot hold the path of the temporary folder; set TMPDIR to a plainer one",
        )?;
        let disk = rustix::fs::statvfs(path)?;
        let most_bytes = disk.f_bavail.saturating_mul(disk.f_frsize) / DISK_PARTS;
        ensure!(
            most_bytes >= LEAST_BYTES,
            "the temporary folder needs {} MiB free; set TMPDIR to one that has",
            (LEAST_BYTES * DISK_PARTS) >> 20
        );
        fs::write(
            folder.path().join("settings.jfc"),
            jfr_control::launch_settings(options.lock_threshold),
        )?;
        fs::create_dir(folder.path().join("ended"))?;
        let recording = format!(
            "name={RECORDING_NAME},settings={path}/settings.jfc,maxsize={most_bytes},filename={path}/ended"
        );
        fs::write(
            folder.path().join("options"),
            format!(
                "\"-XX:StartFlightRecording={recording}\"\n\
                 \"-XX:FlightRecorderOptions=repository={path}/running,stackdepth={STACK_DEPTH}\"\n\
                 -XX:+StartAttachListener\n-Xlog:jfr*=error\n"
            ),
        )?;
        Ok(Self { folder, options, most_bytes })
    }

    /// Has each JVM load the probe.
    pub fn add_probe(&self) -> anyhow::Result<()> {
        let library = self.folder.path().join("probe.so");
        let is_noexec =
            rustix::fs::statvfs(self.folder.path())?.f_flag.contains(StatVfsMountFlags::NOEXEC);
        ensure!(
            !is_noexec && !library.to_string_lossy().contains('='),
            "a JVM cannot load the probe from the temporary folder; set TMPDIR to one that is not \
             mounted noexec and has no = in its path"
        );
        write_probe(&library)?;
        let mut options = File::options().append(true).open(self.folder.path().join("options"))?;
        Ok(writeln!(options, "\"-agentpath:{}\"", library.display())?)
    }

    /// The variable to give the command, which keeps any options that the user has put in it.
    pub fn variable(&self) -> (&'static str, OsString) {
        let mut value = OsString::from(self.options_argument());
        if let Some(own) = env::var_os(VARIABLE) {
            value.extend([" ".into(), own]);
        }
        (VARIABLE, value)
    }

    fn options_argument(&self) -> String {
        let path = self.folder.path().join("options").display().to_string();
        if path.contains(char::is_whitespace) { format!("\"@{path}\"") } else { format!("@{path}") }
    }

    /// Whether a process descends from the command. We look for our variable and not at parents,
    /// because a daemon gets a new parent when its own exits.
    fn is_from_command(&self, process: &Process) -> bool {
        process.variable(VARIABLE).is_some_and(|value| value.contains(&self.options_argument()))
    }

    /// Follows the command's JVMs until a stop is requested, and then returns them, oldest first.
    /// Any that are still running are told to stop recording.
    pub fn follow(&self, stop: &Stop) -> io::Result<Vec<LaunchedJvm>> {
        let mut notes = thread::scope(|scope| {
            let (mut scanner, mut known, mut companions) =
                (Scanner::default(), HashSet::new(), Vec::new());
            while !stop.wait(SCAN_INTERVAL) {
                for process in scanner
                    .scan(|process| self.is_from_command(process), |pid| known.contains(&pid))
                {
                    known.insert(process.pid);
                    companions
                        .push(scope.spawn(move || companion::accompany(&process, self, stop)));
                }
            }
            let notes = companions.into_iter().filter_map(|companion| companion.join().ok()?);
            notes.map(|notes| (notes.pid, notes)).collect::<BTreeMap<_, _>>()
        });
        let launched = |(pid, files): (u32, Vec<PathBuf>)| {
            let (notes, bytes) = (notes.remove(&pid), files.iter().map(|file| length(file)).sum());
            let name = notes.as_ref().map_or("java".into(), |notes| notes.instance.service.clone());
            LaunchedJvm { name, bytes, files, notes }
        };
        let mut jvms: Vec<_> = self.recordings()?.into_iter().map(launched).collect();
        jvms.sort_by_key(|jvm| {
            jvm.notes.as_ref().map_or(i64::MAX, |notes| notes.instance.started_ns)
        });
        Ok(jvms)
    }

    /// The files of each JVM, by its pid. A JVM that exits normally leaves one file, named
    /// `hotspot-pid-PID-...`. One that crashes or is killed leaves its chunks, in a folder named
    /// `..._PID`.
    fn recordings(&self) -> io::Result<BTreeMap<u32, Vec<PathBuf>>> {
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut recordings = BTreeMap::new();
        for folder in entries(&self.folder.path().join("running")) {
            let pid = name(&folder).split('_').nth(6).and_then(|pid| pid.parse().ok());
            let chunks = entries(&folder);
            recordings.extend(pid.filter(|_| !chunks.is_empty()).map(|pid| (pid, chunks)));
        }
        for file in entries(&self.folder.path().join("ended")) {
            if let Some(pid) = name(&file).split('-').nth(2).and_then(|pid| pid.parse().ok()) {
                let files: &mut Vec<_> = recordings.entry(pid).or_default();
                if files.iter().map(|chunk| length(chunk)).sum::<u64>() <= length(&file) {
                    *files = vec![file];
                }
            }
        }
        Ok(recordings)
    }
}

impl Drop for Launch {
    /// Keeps an empty options file if a process of the command is still running. That process
    /// passes our variable on to its children, and `java` refuses to start if the file it names is
    /// missing.
    fn drop(&mut self) {
        let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        if pids
            .filter_map(|pid| Process::open(pid).ok())
            .any(|process| self.is_from_command(&process))
        {
            self.folder.disable_cleanup(true);
            let _ = fs::write(self.folder.path().join("options"), "");
            let _ = fs::remove_dir_all(self.folder.path().join("ended"));
        }
    }
}

/// The subfolders and the non-empty files of a folder, in order of name.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = paths.filter(|path| path.is_dir() || length(path) > 0).collect();
    paths.sort();
    paths
}

fn length(file: &Path) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}

impl LaunchedJvm {
    /// Its recording, as the bytes of one JFR file.
    pub fn recording(&self) -> io::Result<impl Read + Send + use<>> {
        let empty: Box<dyn Read + Send> = Box::new(io::empty());
        self.files
            .iter()
            .try_fold(empty, |all, file| Ok(Box::new(all.chain(File::open(file)?)) as _))
    }

    /// Passes the JVM's batches to `store`: those of its recording, then its companion's. If the
    /// recording is damaged, everything else is still stored before the error is returned.
    pub fn read(self, mut store: impl FnMut(Batch) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let recording = self.recording()?;
        let Self { name, mut notes, .. } = self;
        let commands_ns = notes.as_ref().map(|notes| notes.commands_ns.clone()).unwrap_or_default();
        let mut import =
            Import::new(recording, name, BTreeMap::new()).with_own_commands(commands_ns);
        let (mut last, mut result) = (None::<Instance>, Ok(()));
        for batches in import.by_ref() {
            for mut batch in batches.unwrap_or_else(|error| {
                result = Err(error);
                Vec::new()
            }) {
                last = Some(batch.instance.clone());
                if let Some(capture) = notes.as_mut().and_then(|notes| notes.capture.as_mut()) {
                    capture.amend(&mut batch.records);
                }
                store(batch)?;
            }
        }
        if let Some(mut notes) = notes {
            let instance = notes.complete(last);
            let mut name = BatchName::new(Origin::Run(rand::random()), 0);
            let mut store_own = |records| {
                store(Batch { name, instance: instance.clone(), records })?;
                name.sequence += 1;
                Ok(())
            };
            notes.batcher.take().into_iter().try_for_each(&mut store_own)?;
            notes.capture.map_or(Ok(()), |capture| capture.replay(store_own))?;
        }
        Ok(result?)
    }
}
