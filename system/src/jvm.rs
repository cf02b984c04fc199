//! Real JVMs that run the programs in `workloads/`.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Running, Server, eventually, run};

/// The `-XX:+Use...GC` names of every collector.
pub const COLLECTORS: [&str; 5] = ["Serial", "Parallel", "G1", "Z", "Shenandoah"];

/// A mix for `Truth` in which sites from 24 B to 256 KiB each allocate 256 KiB a round.
pub const EQUAL_BYTES: &str =
    "bytes24:10922,point:8192,bytes128:2048,bytes1k:256,bytes16k:16,bytes256k:1";

/// The options that add the TLAB events to `-XX:StartFlightRecording`.
pub const TLAB_EVENTS: &str =
    "jdk.ObjectAllocationInNewTLAB#enabled=true,jdk.ObjectAllocationOutsideTLAB#enabled=true";

/// An installed JDK.
#[derive(Clone, Debug)]
pub struct Jdk {
    /// Its feature release, such as 17.
    pub release: u32,
    home: PathBuf,
}

impl Jdk {
    /// The JDK whose home folder is in `HEAPGAUGE_TEST_JDK<release>`.
    pub fn new(release: u32) -> Self {
        let variable = format!("HEAPGAUGE_TEST_JDK{release}");
        let home =
            env::var_os(&variable).unwrap_or_else(|| panic!("set {variable} to a JDK's home"));
        Self { release, home: home.into() }
    }

    /// JDK 17 and JDK 25.
    pub fn both() -> [Self; 2] {
        [17, 25].map(Self::new)
    }

    /// A command for one of its programs.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(self.home.join("bin").join(name));
        command.env_remove("JAVA_TOOL_OPTIONS");
        command
    }

    /// A command for JVM options, a workload and its arguments, with spaces between them.
    pub fn java(&self, arguments: &str) -> Command {
        let mut command = self.tool("java");
        command.arg("-cp").arg(workloads()).args(arguments.split_whitespace());
        command
    }

    /// Starts [`Self::java`].
    pub fn start(&self, arguments: &str) -> Jvm {
        Jvm::start(&mut self.java(arguments))
    }

    /// The reply to a diagnostic command, sent by the JDK's own tool.
    pub fn jcmd(&self, jvm: &Jvm, command: &str) -> String {
        run(self.tool("jcmd").arg(jvm.id().to_string()).args(command.split(' '))).exited(0).stdout
    }
}

/// The folder of the compiled workloads. They are compiled once for each state of their sources.
pub fn workloads() -> &'static Path {
    static CLASSES: OnceLock<PathBuf> = OnceLock::new();
    CLASSES.get_or_init(|| {
        let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/workloads"));
        let paths = folder.expect("it exists").flatten().map(|file| file.path());
        let mut sources: Vec<_> = paths.filter(|path| path.is_file()).collect();
        sources.sort();
        let mut hasher = DefaultHasher::new();
        sources.iter().for_each(|source| fs::read(source).ok().hash(&mut hasher));
        let classes = env::temp_dir().join(format!("heapgauge-workloads-{:x}", hasher.finish()));
        if !classes.exists() {
            let draft = TempDir::new().expect("a temporary folder can be made");
            let output = draft.path().join("classes");
            run(Jdk::new(17).tool("javac").arg("-d").arg(&output).args(sources)).exited(0);
            // Another test may have got there first, with the same classes.
            let _ = fs::rename(output, &classes);
        }
        classes
    })
}

/// A process with an open standard input and an empty working folder. It is killed when dropped.
pub struct Jvm {
    child: Child,
    folder: TempDir,
    output: TempDir,
    answers_read: usize,
}

impl Jvm {
    /// Starts a command.
    pub fn start(command: &mut Command) -> Self {
        let [folder, output] = [(); 2].map(|()| TempDir::new().expect("a folder can be made"));
        let file = File::create(output.path().join("out")).expect("a file can be made in it");
        command.stderr(file.try_clone().expect("it can be shared")).stdout(file);
        let child = command.current_dir(&folder).stdin(Stdio::piped()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { child, folder, output, answers_read: 0 }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its working folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// What it has printed so far.
    pub fn output(&self) -> String {
        fs::read_to_string(self.output.path().join("out")).expect("it prints text")
    }

    /// Waits for the next line of JSON that it prints.
    pub fn answer(&mut self) -> Value {
        let answer = eventually("the JVM answers", || {
            let ended = self.has_ended();
            let output = self.output();
            let mut answers = output.lines().filter_map(|line| serde_json::from_str(line).ok());
            let answer = answers.nth(self.answers_read);
            assert!(answer.is_some() || !ended, "the JVM ended with no answer");
            answer
        });
        self.answers_read += 1;
        answer
    }

    /// Writes a line to its standard input.
    pub fn tell(&mut self, line: &str) {
        let input = self.child.stdin.as_mut().expect("its input is open");
        writeln!(input, "{line}").expect("it is running");
    }

    /// Writes a line, and waits for the answer.
    pub fn ask(&mut self, line: &str) -> Value {
        self.tell(line);
        self.answer()
    }

    /// Whether it has ended.
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().expect("it is our child").is_some()
    }

    /// Sends it a signal.
    pub fn signal(&mut self, signal: Signal) {
        assert!(!self.has_ended(), "it had already ended");
        kill_process(Pid::from_child(&self.child), signal).expect("it is our child");
    }

    /// Closes its input, and asserts that it then exits with 0.
    pub fn finish(&mut self) {
        drop(self.child.stdin.take());
        let status =
            eventually("the JVM exits", || self.child.try_wait().expect("it is our child"));
        assert!(status.success(), "{status}");
    }

    /// A command for an agent that watches it.
    pub fn agent(&self, server: &Server, service: &str) -> Command {
        let mut command = server.agent("watch");
        command.args(["--pid", &self.id().to_string(), "--service", service]);
        // The default limit follows the JVM's CPU time, which depends on what else is running. A
        // fixed one keeps tests repeatable. `watch_by_default` leaves it out.
        command.env("HEAPGAUGE_MAX_EVENTS", "10000");
        command
    }

    /// Starts an agent on it, and waits until the server has heard that allocations are sampled.
    pub fn watch(&self, server: &Server, service: &str, flags: &str) -> Running {
        Self::await_sampling(
            self.agent(server, service).args(flags.split_whitespace()),
            server,
            service,
        )
    }

    /// Like [`Self::watch`], with the event limit that users get unless `flags` set one.
    pub fn watch_by_default(&self, server: &Server, service: &str, flags: &str) -> Running {
        let mut agent = self.agent(server, service);
        agent.env_remove("HEAPGAUGE_MAX_EVENTS").args(flags.split_whitespace());
        Self::await_sampling(&mut agent, server, service)
    }

    fn await_sampling(agent: &mut Command, server: &Server, service: &str) -> Running {
        let mut agent = Running::start(agent);
        eventually("the agent is watching", || {
            assert!(!agent.has_ended(), "the agent ended");
            let sampled = server.get(&format!("allocations?service={service}&limit=1"));
            (sampled["observed_ns"] != 0 && agent.stderr().contains("watching")).then_some(())
        });
        agent
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        // SIGTERM comes first, so that the JVM removes its files from /tmp. SIGKILL would leave
        // them.
        if !self.has_ended() && !thread::panicking() {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
            let asked = Instant::now();
            while !self.has_ended() && asked.elapsed() < Duration::from_secs(3) {
                thread::sleep(Duration::from_millis(20));
            }
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("output of process {}:\n{}", self.id(), self.output());
        }
    }
}

/// A figure of a process in `/proc/PID/status`, in bytes.
pub fn status_bytes(pid: u32, name: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// The row with this key in a summary.
pub fn row<'a>(summary: &'a Value, key: &str) -> Option<&'a Value> {
    summary["rows"].as_array()?.iter().find(|row| row["key"] == key)
}

/// The codes of an answer's warnings.
pub fn warnings(answer: &Value) -> Vec<&str> {
    let warnings = answer["warnings"].as_array().into_iter().flatten();
    warnings.filter_map(|warning| warning["code"].as_str()).collect()
}

/// A number in an answer.
#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// The middle one of some numbers.
pub fn median(mut numbers: Vec<f64>) -> f64 {
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}
