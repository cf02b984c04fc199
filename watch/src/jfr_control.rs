//! Starts and stops our Flight Recorder recordings, and no one else's.
//!
//! Each has a duration, so it ends by itself if the agent is killed, and is written to `/dev/null`,
//! so it leaves no file. We read the JVM's repository.

use std::fmt::Write;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use rustix::fs::OFlags;

use crate::attach::Attach;
use crate::error::JvmError;
use crate::jvm::Jvm;
use crate::version::{check_version, parse_version};

/// How long a command may take. The usual time is under 50 ms.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(5);

/// A JVM's first recording loads and instruments the Flight Recorder's classes, which takes about a
/// second.
const FIRST_TIMEOUT: Duration = Duration::from_secs(20);

/// How the names of our recordings begin, and so how an earlier agent's are recognised.
pub(crate) const NAME_PREFIX: &str = "heapgauge-watch-";

/// The frames that a stack may have. Frameworks alone often pass the JDK's default.
pub(crate) const STACK_DEPTH: u32 = 512;
const DEFAULT_STACK_DEPTH: &str = "Stack depth: 64";

/// An event's name, and its settings other than `enabled`.
type Event<'a> = (&'a str, &'a [(&'a str, &'a str)]);

const STACK: (&str, &str) = ("stackTrace", "true");

const ALLOCATION_EVENTS: [Event; 2] =
    [("ObjectAllocationInNewTLAB", &[STACK]), ("ObjectAllocationOutsideTLAB", &[STACK])];

const CPU_EVENT: Event = ("ExecutionSample", &[("period", "20ms")]);

/// The event for leak suspects. With any other cutoff, the JVM would stop the application while it
/// searched for each object's path to the GC roots.
const SUSPECT_EVENT: Event = ("OldObjectSample", &[STACK, ("cutoff", "0ns")]);

/// Before this version, keeping suspects slows the application down.
const FIRST_TO_KEEP_SUSPECTS: [u32; 3] = [17, 0, 3];

/// From this release on, the JVM cannot start a chunk until the Flight Recorder's time is past the
/// start of the previous one. After the clock steps back, that time stands still until the clock
/// has caught up. So one more chunk can start, and a second would hang the JVM until then.
const FIRST_TO_WAIT_FOR_THE_CLOCK: u32 = 22;

/// Sends Flight Recorder commands to one JVM.
pub(crate) struct JfrControl<'a> {
    pub attach: Attach<'a>,
    /// The JVM's version, such as `17.0.15`, once it has answered.
    pub version: Option<String>,
}

/// What differs from one lease to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LeaseSettings {
    pub allocations: bool,
    pub cpu: bool,
    pub lock_threshold: Duration,
}

/// A running recording of ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RecordingId(u64);

impl<'a> JfrControl<'a> {
    pub fn new(jvm: &'a Jvm) -> Self {
        Self { attach: Attach::new(jvm), version: None }
    }

    /// Asks the JVM for its version, unless that is known.
    pub fn check_version(&mut self) -> Result<(), JvmError> {
        if self.version.is_none() {
            let reply = self.attach.command("VM.version", TIMEOUT)?;
            let version = reply.lines().find_map(|line| line.strip_prefix("JDK "));
            self.version = version.map(|version| version.trim().chars().take(32).collect());
        }
        self.release().ok_or(JvmError::Rejected)?;
        self.version.as_deref().map_or(Ok(()), check_version)
    }

    fn release(&self) -> Option<u32> {
        parse_version(self.version.as_deref()?).map(|[release, ..]| release)
    }

    /// Whether the JVM makes its events readable every second, and not only when a chunk ends.
    pub fn flushes(&self) -> bool {
        self.release() >= Some(14)
    }

    /// Whether starting or stopping a recording can hang the JVM while its clock is behind.
    pub fn waits_for_the_clock(&self) -> bool {
        self.release() >= Some(FIRST_TO_WAIT_FOR_THE_CLOCK)
    }

    /// Whether it is safe to ask for leak suspects.
    pub fn can_keep_suspects(&self) -> bool {
        let collector = self.attach.jvm().counters().collector();
        can_keep_suspects(self.version.as_deref().unwrap_or_default(), collector)
    }

    /// Raises the limit on stack depth, so that stacks are not truncated. This works only before a
    /// JVM's first recording, and a depth that the user has chosen is left as it is.
    pub fn deepen_stacks(&mut self) -> Result<(), JvmError> {
        let configured = self.attach.command("JFR.configure", FIRST_TIMEOUT)?;
        if configured.lines().any(|line| line.trim_end() == DEFAULT_STACK_DEPTH) {
            self.attach.command(&format!("JFR.configure stackdepth={STACK_DEPTH}"), TIMEOUT)?;
        }
        Ok(())
    }

    pub fn start_lease(
        &mut self,
        settings: LeaseSettings,
        duration: Duration,
        first: bool,
    ) -> Result<RecordingId, JvmError> {
        // Leak suspects make the JVM walk a stack at each new TLAB. Part-time sampling exists to
        // avoid that cost, so they are on only while allocations are sampled all the time.
        let suspects = (settings.allocations && self.can_keep_suspects()).then_some(SUSPECT_EVENT);
        self.start(
            &lease_settings(settings, suspects.as_slice()),
            duration,
            if first { FIRST_TIMEOUT } else { TIMEOUT },
        )
    }

    pub fn start_burst(&mut self, duration: Duration) -> Result<RecordingId, JvmError> {
        self.start(&configuration(&ALLOCATION_EVENTS), duration, TIMEOUT)
    }

    /// Starts a recording at whose stop the JVM writes its leak suspects.
    pub fn start_suspects(&mut self, duration: Duration) -> Result<RecordingId, JvmError> {
        self.start(&configuration(&[SUSPECT_EVENT]), duration, TIMEOUT)
    }

    /// Ends the current chunk, by starting a recording of nothing.
    pub fn rotate(&mut self) -> Result<RecordingId, JvmError> {
        self.start(&configuration(&[]), Duration::from_secs(1), TIMEOUT)
    }

    fn start(
        &mut self,
        configuration: &str,
        duration: Duration,
        timeout: Duration,
    ) -> Result<RecordingId, JvmError> {
        // The settings go in a file, because a command can hold only 1,024 bytes, and before JDK 17
        // cannot hold event settings at all.
        let name = format!("{NAME_PREFIX}{:08x}", rand::random::<u32>());
        let file = format!(".{NAME_PREFIX}{}.jfc", self.attach.jvm().own_pid);
        let _settings = self.attach.create(&file, configuration)?;
        let command = format!(
            "JFR.start name={name} settings=/tmp/{file} disk=true maxsize=12m duration={}s \
             filename=/dev/null",
            duration.as_secs_f64().ceil()
        );
        started(&self.attach.command(&command, timeout)?)
    }

    pub fn stop(&mut self, RecordingId(id): RecordingId) -> Result<(), JvmError> {
        self.attach.command(&format!("JFR.stop name={id}"), TIMEOUT).map(drop)
    }

    /// Every running recording of ours or of an earlier agent, oldest first.
    pub fn running(&mut self) -> Result<Vec<RecordingId>, JvmError> {
        Ok(self.attach.command("JFR.check", TIMEOUT)?.lines().filter_map(ours).collect())
    }

    /// Opens the folder of the JVM's chunks.
    pub fn repository(&mut self) -> Result<File, JvmError> {
        let reply = self.attach.command("JFR.configure", TIMEOUT)?;
        let path = reply.lines().find_map(|line| line.strip_prefix("Repository path: "));
        let path = Path::new(path.ok_or(JvmError::Recording("it names no repository".into()))?);
        let folder = self.attach.jvm().process.open_in_root(path, OFlags::DIRECTORY);
        folder.map_err(|cause| JvmError::Recording(format!("cannot open its repository: {cause}")))
    }
}

/// Whether leak suspects are safe on this JVM. They can crash Shenandoah, and make generational ZGC
/// stall.
fn can_keep_suspects(version: &str, collector: Option<&str>) -> bool {
    matches!(collector, Some("G1" | "Parallel" | "Serial"))
        && parse_version(version) >= Some(FIRST_TO_KEEP_SUSPECTS)
}

/// The settings of a recording that a JVM starts by itself, and that is read as a file.
pub(crate) fn launch_settings(lock_threshold: Duration) -> String {
    // A kept recording has no thread dumps in it. Slow sleeps and I/O are recorded instead, to show
    // what a monitor's holder was doing.
    let slow = &[STACK, ("threshold", "10ms")][..];
    let calls = ["ThreadSleep", "SocketRead", "SocketWrite", "FileRead", "FileWrite", "FileForce"];
    let mut events = Vec::from(calls.map(|name| (name, slow)));
    events.push(("JVMInformation", &[("period", "beginChunk")]));
    events.push(("BooleanFlag", &[("period", "beginChunk")]));
    lease_settings(LeaseSettings { allocations: true, cpu: true, lock_threshold }, &events)
}

fn lease_settings(settings: LeaseSettings, more: &[Event]) -> String {
    let threshold = format!("{}ns", settings.lock_threshold.as_nanos());
    let locks = [STACK, ("threshold", threshold.as_str())];
    let mut events: Vec<Event> = vec![
        ("ActiveRecording", &[]),
        ("ActiveSetting", &[]),
        ("DataLoss", &[]),
        ("Shutdown", &[]),
        ("GCConfiguration", &[("period", "beginChunk")]),
        ("GCHeapConfiguration", &[("period", "beginChunk")]),
        ("YoungGenerationConfiguration", &[("period", "beginChunk")]),
        ("UnsignedLongFlag", &[("period", "beginChunk")]),
        ("G1GarbageCollection", &[("threshold", "0ns")]),
        ("G1HeapSummary", &[]),
        ("PSHeapSummary", &[]),
        ("SystemGC", &[STACK, ("threshold", "0ns")]),
        ("MetaspaceOOM", &[]),
        ("GarbageCollection", &[("threshold", "0ns")]),
        ("GCPhasePause", &[("threshold", "0ns")]),
        ("GCPhaseConcurrent", &[("threshold", "0ns")]),
        ("GCHeapSummary", &[]),
        ("ZAllocationStall", &[("threshold", "0ns")]),
        ("ExecuteVMOperation", &[("threshold", "0ns")]),
        ("SafepointBegin", &[("threshold", "0ns")]),
        ("JavaMonitorEnter", &locks),
        ("JavaMonitorWait", &locks),
        ("ThreadPark", &locks),
        ("VirtualThreadPinned", &locks),
        ("ThreadAllocationStatistics", &[("period", "1s")]),
        ("JavaThreadStatistics", &[("period", "5s")]),
        ("DirectBufferStatistics", &[("period", "5s")]),
        ("MetaspaceSummary", &[]),
    ];
    events.extend(ALLOCATION_EVENTS.into_iter().filter(|_| settings.allocations));
    events.extend(settings.cpu.then_some(CPU_EVENT));
    configuration(&[&events, more].concat())
}

fn configuration(events: &[Event]) -> String {
    let mut text = String::from("<configuration version=\"2.0\">");
    for (event, settings) in events {
        let _ = write!(text, "<event name=\"jdk.{event}\">");
        for (name, value) in [("enabled", "true")].iter().chain(*settings) {
            let _ = write!(text, "<setting name=\"{name}\">{value}</setting>");
        }
        text.push_str("</event>");
    }
    text + "</configuration>"
}

fn started(reply: &str) -> Result<RecordingId, JvmError> {
    let id = reply.split_once("Started recording ").and_then(|(_, rest)| rest.split('.').next());
    if let Some(id) = id.and_then(|id| id.parse().ok()) {
        return Ok(RecordingId(id));
    }
    if reply.contains("jdk.jfr not found") || reply.contains("Unknown diagnostic command") {
        return Err(JvmError::NoRecorder);
    }
    // Quote the reply only up to its first slash. A path may come from the JVM's system properties,
    // which we must not log.
    let printable = |character: &char| (' '..='~').contains(character) && *character != '/';
    Err(JvmError::Recording(reply.trim().chars().take_while(printable).take(200).collect()))
}

/// Reads a line such as `Recording 3: name=heapgauge-watch-1f duration=90s (running)`.
fn ours(line: &str) -> Option<RecordingId> {
    let (id, rest) = line.strip_prefix("Recording ")?.split_once(": name=")?;
    let running = rest.starts_with(NAME_PREFIX) && rest.ends_with("(running)");
    id.parse().ok().filter(|_| running).map(RecordingId)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_running_recordings_are_ours_to_stop() {
        let reply = "Recording 1: name=profile maxsize=250.0MB (running)\n\
                     Recording 2: name=my heapgauge-watch-1 (running)\n\
                     Recording 3: name=heapgauge-watch-1f duration=90s (running)\n\
                     Recording 4: name=heapgauge-watch-2e duration=90s (stopped)\n";
        assert_eq!(reply.lines().filter_map(ours).collect::<Vec<_>>(), [RecordingId(3)]);
    }

    #[test]
    fn suspects_are_kept_only_where_that_is_safe() {
        for (version, collector, expected) in [
            ("17.0.3", Some("G1"), true),
            ("17.0.15", Some("Parallel"), true),
            ("25-internal", Some("Serial"), true),
            ("17.0.2", Some("G1"), false),
            ("17", Some("G1"), false),
            ("11.0.25", Some("G1"), false),
            ("25.0.2", Some("ZGC"), false),
            ("25.0.2", Some("Shenandoah"), false),
            ("25.0.2", None, false),
        ] {
            assert_eq!(can_keep_suspects(version, collector), expected, "{version} {collector:?}");
        }
    }

    #[test]
    fn a_refusal_is_quoted_without_its_paths() {
        assert_eq!(started("Started recording 12. The result will").unwrap(), RecordingId(12));
        for (reply, message) in [
            (
                "Module jdk.jfr not found.\nFlight Recorder can not be enabled.",
                "no Flight Recorder",
            ),
            ("Unable to create JFR repository in /srv/secret\n", "repository in "),
        ] {
            let error = started(reply).unwrap_err().to_string();
            assert!(error.contains(message) && !error.contains("secret"), "{error}");
        }
    }
}
