//! Child processes that cannot outlive the test that started them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::Value;
use tempfile::TempDir;

/// Only a hang takes this long, however loaded the machine is.
const PATIENCE: Duration = Duration::from_secs(120);

/// A command for `heapgauge` or `heapgauge-agent`, without the caller's `HEAPGAUGE_` settings.
pub fn binary(name: &str) -> Command {
    let this = env::current_exe().expect("the running program has a path");
    let path = this.ancestors().nth(2).expect("it is in a cargo build folder").join(name);
    assert!(path.exists(), "{} is missing; run `cargo build` with this profile", path.display());
    let mut command = Command::new(path);
    for (name, _) in
        env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"HEAPGAUGE_"))
    {
        command.env_remove(name);
    }
    command
}

/// A command for one of the other projects' programs that `.ci/run` installs.
pub fn tool(name: &str) -> Command {
    let folder = env::var("HEAPGAUGE_TEST_TOOLS").expect("HEAPGAUGE_TEST_TOOLS names their folder");
    Command::new(Path::new(&folder).join(name))
}

/// A command whose arguments run as the first process of a new PID namespace. When that process
/// ends, the kernel kills all the others in the namespace.
pub fn isolated() -> Command {
    assert!(rustix::process::geteuid().is_root(), "making namespaces needs root");
    let mut command = Command::new("unshare");
    command.args(["--pid", "--fork", "--kill-child", "--mount-proc"]);
    command
}

/// A path from the root of the repository.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// One of the public recordings.
pub fn public_recording(name: &str) -> PathBuf {
    let folder = env::var("HEAPGAUGE_TEST_RECORDINGS")
        .expect("HEAPGAUGE_TEST_RECORDINGS names their folder");
    Path::new(&folder).join(name)
}

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Finished {
    Running::start(command).finish()
}

/// Polls until `attempt` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// A running child, which is killed when this is dropped. Its output can be read at any time.
pub struct Running {
    child: Child,
    output: TempDir,
}

impl Running {
    /// Starts a command.
    pub fn start(command: &mut Command) -> Self {
        let output = TempDir::new().expect("a temporary folder can be made");
        let file = |name| File::create(output.path().join(name)).expect("a file can be made in it");
        let child = command.stdin(Stdio::null()).stdout(file("out")).stderr(file("err")).spawn();
        Self {
            child: child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")),
            output,
        }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What it has written to standard output so far.
    pub fn stdout(&self) -> String {
        self.read("out")
    }

    /// What it has written to standard error so far.
    pub fn stderr(&self) -> String {
        self.read("err")
    }

    fn read(&self, name: &str) -> String {
        let bytes = fs::read(self.output.path().join(name)).expect("the output file is there");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Waits for `label` in its log, and returns the text up to the next space or quote.
    pub fn logged(&mut self, label: &str) -> String {
        eventually(&format!("it logs {label}"), || {
            assert!(!self.has_ended(), "it ended");
            Some(self.stderr().split_once(label)?.1.split_once([' ', '"', '\n'])?.0.to_owned())
        })
    }

    /// Waits until `text` is in its log so many times.
    #[track_caller]
    pub fn await_log(&mut self, text: &str, times: usize) {
        eventually(&format!("it logs {text}"), || {
            assert!(!self.has_ended(), "it ended");
            (self.stderr().matches(text).count() >= times).then_some(())
        });
    }

    /// Whether it has ended.
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().expect("it is our child").is_some()
    }

    /// Sends it a signal.
    pub fn signal(&mut self, signal: Signal) {
        // Once it is reaped, its id may belong to someone else.
        assert!(!self.has_ended(), "it had already ended:\n{}", self.stderr());
        kill_process(Pid::from_child(&self.child), signal).expect("it is our child");
    }

    /// Makes it die if its heap and stacks pass this size.
    pub fn cap_memory(&self, bytes: u64) {
        let limit = Rlimit { current: Some(bytes), maximum: Some(bytes) };
        prlimit(Some(Pid::from_child(&self.child)), Resource::Data, limit)
            .expect("it is our child");
    }

    /// Asks it to stop, and asserts that it does so without a failure.
    #[track_caller]
    pub fn stop(mut self) -> Finished {
        self.signal(Signal::TERM);
        self.finish().exited(0)
    }

    /// Waits for its end.
    pub fn finish(mut self) -> Finished {
        let status =
            eventually("the process ends", || self.child.try_wait().expect("it is our child"));
        Finished { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("standard error of process {}:\n{}", self.id(), self.stderr());
        }
    }
}

/// What a process left.
#[derive(Debug)]
pub struct Finished {
    /// Its exit code, or `None` if a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Finished {
    /// Asserts the exit code.
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    /// The JSON on the last line of its standard output.
    #[track_caller]
    pub fn json(&self) -> Value {
        let line = self.stdout.lines().last().unwrap_or_default();
        serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
