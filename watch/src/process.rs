//! A handle on one process, which a reused pid cannot redirect.
//!
//! Everything is read through an open `/proc/PID` folder. Once the process has gone, that folder
//! stays empty, whoever gets the pid next.
//!
//! `procfs-core` parses the files, but we read them. The `procfs` crate's own reader fails on a whole
//! file for one byte that is not UTF-8, such as a thread name that the kernel cut within a character.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use procfs_core::FromRead;
use procfs_core::process::{Stat, Status};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal};
use rustix::time::{ClockId, clock_gettime};

#[derive(Debug)]
pub(crate) struct Process {
    pub pid: u32,
    /// When the process started, in clock ticks since boot. With the pid, this identifies one
    /// lifetime.
    pub start_ticks: u64,
    folder: File,
    handle: OwnedFd,
}

impl Process {
    pub fn open(pid: u32) -> io::Result<Self> {
        let folder = File::open(format!("/proc/{pid}"))?;
        let id = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
        let handle = rustix::process::pidfd_open(id, PidfdFlags::empty())?;
        let mut process = Self { pid, start_ticks: 0, folder, handle };
        // The pid could have been reused between the two opens. If the folder can still be read,
        // its process has not been reaped, so the pidfd refers to the same process.
        process.start_ticks = process.parse::<Stat>("stat")?.starttime;
        Ok(process)
    }

    /// The path of one of its files in `/proc`.
    pub fn path(&self, name: &str) -> PathBuf {
        path_in(&self.folder, name)
    }

    pub fn read(&self, name: &str) -> io::Result<String> {
        read_text(&self.path(name))
    }

    pub fn parse<T: FromRead>(&self, name: &str) -> io::Result<T> {
        parse_file(&self.path(name))
    }

    pub fn status(&self) -> io::Result<Status> {
        self.parse("status")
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
        let mut stats = tasks.filter_map(|task| parse_file::<Stat>(&task.path().join("stat")).ok());
        stats.find(|stat| names.contains(&stat.comm)).map(|stat| age(stat.starttime))
    }

    /// The CPU time of all its threads so far.
    pub fn cpu_time(&self) -> Option<Duration> {
        let stat = self.parse::<Stat>("stat").ok()?;
        let ticks = stat.utime.saturating_add(stat.stime) as f64;
        Some(Duration::from_secs_f64(ticks / rustix::param::clock_ticks_per_second() as f64))
    }

    pub fn age(&self) -> Duration {
        age(self.start_ticks)
    }

    /// Sleeps until the process ends or `timeout` passes, and returns whether it has ended. A
    /// zombie counts as ended.
    pub fn wait(&self, timeout: Duration) -> bool {
        let mut handles = [PollFd::new(&self.handle, PollFlags::IN)];
        let timeout = Timespec::try_from(timeout).unwrap_or_default();
        rustix::event::poll(&mut handles, Some(&timeout)).is_ok_and(|ready| ready > 0)
    }

    pub fn has_ended(&self) -> bool {
        self.wait(Duration::ZERO)
    }

    /// Sends SIGQUIT, the only signal that the agent ever sends. It kills most processes, so call
    /// [`crate::jvm::Jvm::check_signal`] first.
    pub fn send_sigquit(&self) -> io::Result<()> {
        Ok(rustix::process::pidfd_send_signal(&self.handle, Signal::QUIT)?)
    }

    /// Marks the process as watched until this handle is dropped. Returns false if another agent
    /// has already marked it.
    pub fn claim(&self) -> bool {
        try_lock(&self.folder)
    }
}

/// Locks the file, and returns false only if someone else holds the lock. On a file system without
/// locks it returns true, since refusing would leave the JVM unwatched.
pub(crate) fn try_lock(file: &File) -> bool {
    !matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock))
}

fn age(start_ticks: u64) -> Duration {
    let now = Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default();
    let start_ms = start_ticks * 1000 / rustix::param::clock_ticks_per_second();
    now.saturating_sub(Duration::from_millis(start_ms))
}

/// A path to `name` in an open folder. It works even after the folder's original path has stopped
/// leading there.
pub(crate) fn path_in(folder: &File, name: &str) -> PathBuf {
    format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into()
}

pub(crate) fn reopen_for_writing(file: &File) -> io::Result<File> {
    File::options().read(true).write(true).open(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

fn parse_file<T: FromRead>(path: &Path) -> io::Result<T> {
    // The parser's own message asks for a bug report, but a dying process just has empty files.
    T::from_read(read_text(path)?.as_bytes()).map_err(|_| io::ErrorKind::InvalidData.into())
}

/// Converts a size from a [`Status`], which gives KiB.
pub(crate) fn kib_to_bytes(kib: Option<u64>) -> Option<u64> {
    kib?.checked_mul(1024)
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::io::Read;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_zombie_has_ended_and_a_reaped_process_has_no_files() {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let process = Process::open(child.id()).unwrap();
        assert!(!process.has_ended());
        assert_eq!(process.status().unwrap().pid as u32, child.id());
        child.kill().unwrap();
        assert!(process.wait(Duration::from_secs(60)));
        child.wait().unwrap();
        assert!(process.status().is_err() && process.send_sigquit().is_err());
    }

    #[test]
    fn a_process_whose_name_is_not_utf8_can_be_read() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join(OsStr::from_bytes(b"a) (b:\xe6\x97"));
        std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
        let mut command = Command::new(program);
        command
            .arg0("sh")
            .args(["-c", "echo; read line"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let process = Process::open(child.id()).unwrap();
        assert_eq!(process.status().unwrap().threads, 1);
        assert!(process.thread_age(&["a) (b:\u{fffd}".into()]).is_some());
        child.wait().unwrap();
    }
}
