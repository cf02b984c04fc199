//! A handle on one process, which a reused pid cannot redirect.
//!
//! Everything is read through an open `/proc/PID` folder. Once the process has gone, that folder
//! stays empty, whoever gets the pid next.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal};
use rustix::time::{ClockId, clock_gettime};

#[derive(Debug)]
pub(crate) struct Process {
    pub pid: u32,
    /// When it started, in clock ticks since boot. With the pid, this names one lifetime.
    pub start_ticks: u64,
    folder: File,
    handle: OwnedFd,
}

/// The `Name: value` or `name value` lines of a file in `/proc` or a cgroup.
#[derive(Debug)]
pub(crate) struct Fields(pub String);

impl Process {
    pub fn open(pid: u32) -> io::Result<Self> {
        let folder = File::open(format!("/proc/{pid}"))?;
        let id = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
        let handle = rustix::process::pidfd_open(id, PidfdFlags::empty())?;
        let mut process = Self { pid, start_ticks: 0, folder, handle };
        // That the folder still answers proves that both handles are on the same process.
        process.start_ticks =
            start_ticks(&process.read("stat")?).ok_or(io::ErrorKind::InvalidData)?;
        Ok(process)
    }

    /// The path of one of its files in `/proc`.
    pub fn path(&self, name: &str) -> PathBuf {
        within(&self.folder, name)
    }

    pub fn read(&self, name: &str) -> io::Result<String> {
        read_text(&self.path(name))
    }

    pub fn status(&self) -> io::Result<Fields> {
        self.read("status").map(Fields)
    }

    /// Opens a path as the process sees it. Its links cannot lead out of the process's own root.
    pub fn open_in_root(&self, path: &Path, flags: OFlags) -> io::Result<File> {
        let root = File::open(self.path("root"))?;
        let (flags, mode) = (flags | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty());
        Ok(rustix::fs::openat2(root, path, flags, mode, ResolveFlags::IN_ROOT)?.into())
    }

    /// The value of one of its environment variables.
    pub fn variable(&self, name: &str) -> Option<String> {
        let environment = self.read("environ").ok()?;
        let mut entries = environment.split('\0');
        entries.find_map(|entry| entry.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
    }

    /// The age of a thread that the kernel knows by one of these names, if it has one.
    pub fn thread_age(&self, names: &[String]) -> Option<Duration> {
        let tasks = fs::read_dir(self.path("task")).ok()?.flatten();
        let mut stats = tasks.filter_map(|task| read_text(&task.path().join("stat")).ok());
        let names: Vec<_> = names.iter().map(|name| format!(" ({name}) ")).collect();
        start_ticks(&stats.find(|stat| names.iter().any(|name| stat.contains(name)))?).map(age)
    }

    pub fn age(&self) -> Duration {
        age(self.start_ticks)
    }

    /// Sleeps until the process ends or `timeout` passes, and says whether it has. A zombie has.
    pub fn wait(&self, timeout: Duration) -> bool {
        let mut handles = [PollFd::new(&self.handle, PollFlags::IN)];
        let timeout = Timespec::try_from(timeout).unwrap_or_default();
        rustix::event::poll(&mut handles, Some(&timeout)).is_ok_and(|ready| ready > 0)
    }

    pub fn has_ended(&self) -> bool {
        self.wait(Duration::ZERO)
    }

    /// The only signal that the agent ever sends. Most processes die of it: see [`super::jvm`].
    pub fn send_sigquit(&self) -> io::Result<()> {
        Ok(rustix::process::pidfd_send_signal(&self.handle, Signal::QUIT)?)
    }

    /// Marks the process as watched until this handle is dropped, unless another agent has.
    pub fn claim(&self) -> bool {
        try_lock(&self.folder)
    }
}

/// Whether nobody else holds a lock on it. A file system that has no locks is no obstacle.
pub(crate) fn try_lock(file: &File) -> bool {
    !matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock))
}

fn start_ticks(stat: &str) -> Option<u64> {
    stat.rsplit(')').next()?.split_whitespace().nth(19)?.parse().ok()
}

fn age(start_ticks: u64) -> Duration {
    let now = Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default();
    let start_ms = start_ticks * 1000 / rustix::param::clock_ticks_per_second();
    now.saturating_sub(Duration::from_millis(start_ms))
}

/// A path to something in an open folder.
pub(crate) fn within(folder: &File, name: &str) -> PathBuf {
    format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into()
}

pub(crate) fn reopen_for_writing(file: &File) -> io::Result<File> {
    File::options().read(true).write(true).open(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

impl Fields {
    /// The words after a name.
    pub fn words(&self, name: &str) -> impl Iterator<Item = &str> {
        let value = |line| str::strip_prefix(line, name)?.strip_prefix([':', ' ']);
        self.0.lines().find_map(value).unwrap_or_default().split_whitespace()
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.words(name).next()?.parse().ok()
    }

    /// A size that the file gives in KiB.
    pub fn bytes(&self, name: &str) -> Option<u64> {
        self.number(name)?.checked_mul(1024)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_zombie_has_ended_and_a_reaped_process_has_no_files() {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let process = Process::open(child.id()).unwrap();
        assert!(!process.has_ended());
        assert_eq!(process.status().unwrap().number("Pid"), Some(child.id().into()));
        child.kill().unwrap();
        assert!(process.wait(Duration::from_secs(60)));
        child.wait().unwrap();
        assert!(process.status().is_err() && process.send_sigquit().is_err());
    }
}
