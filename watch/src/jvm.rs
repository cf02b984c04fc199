//! What can be learnt about a JVM without touching it, and whether it is safe to signal.
//!
//! HotSpot opens its attach socket when it gets SIGQUIT, but SIGQUIT kills a process that does not
//! handle it: anything that is not a JVM, a JVM in its first milliseconds, and one run with `-Xrs`.
//! So the signal is sent only after [`Jvm::check_signal`] has ruled out all three.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use rustix::fs::OFlags;

use crate::error::JvmError;
use crate::perf_data::{Counters, PerfData};
use crate::process::{Process, path_in};
use crate::version::check_version;

/// SIGQUIT's bit in a mask of signals.
const SIGQUIT: u64 = 1 << 2;

/// A JVM with no performance counters cannot tell us that it has started, so we assume it has after
/// this long.
const START_UP: Duration = Duration::from_secs(2);

/// A HotSpot JVM.
#[derive(Debug)]
pub(crate) struct Jvm<'a> {
    pub process: &'a Process,
    /// Its effective user and group, as we see them.
    pub owner: (u32, u32),
    /// Its pid inside its own PID namespace, which is the one in the names of its files.
    pub own_pid: u64,
    perf_data: Option<PerfData>,
    /// Whether the `java` launcher started it. A program that embeds a JVM may have a SIGQUIT
    /// handler of its own, which could end the process.
    launched: bool,
}

impl<'a> Jvm<'a> {
    pub fn inspect(process: &'a Process) -> Result<Self, JvmError> {
        let status = process.status().map_err(|_| JvmError::Ended)?;
        let owner = (status.euid, status.egid);
        // A JVM has thousands of mappings and only a few names matter, so the text is not parsed.
        let maps = match process.read("maps") {
            _ if process.has_ended() => return Err(JvmError::Ended),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(JvmError::NoAccess { uid: owner.0 });
            }
            maps => maps?,
        };
        let launched = maps.contains("/libjli.so");
        if maps.contains("/libj9vm") {
            return Err(JvmError::OpenJ9);
        }
        if !maps.contains("/libjvm.so") {
            return Err(if launched { JvmError::Starting } else { JvmError::NotJvm });
        }
        let own_pid = status.nspid.and_then(|pids| u64::try_from(*pids.last()?).ok());
        let own_pid = own_pid.unwrap_or(process.pid.into());
        let perf_data = PerfData::open(process, own_pid, &maps);
        Ok(Self { process, owner, own_pid, perf_data, launched })
    }

    /// The JVM's performance counters, which are empty if it keeps no file of them.
    pub fn counters(&self) -> Counters {
        self.perf_data.as_ref().map(PerfData::read).unwrap_or_default()
    }

    /// The JVM's own `/tmp`. HotSpot looks for attach files there, whatever `java.io.tmpdir` says.
    pub fn tmp(&self) -> Result<File, JvmError> {
        self.process.open_in_root(Path::new("/tmp"), OFlags::DIRECTORY).map_err(JvmError::NoTmp)
    }

    pub fn socket_name(&self) -> String {
        format!(".java_pid{}", self.own_pid)
    }

    /// Whether attaching should work, judged without contacting the JVM.
    pub fn check_attachable(&self) -> Result<(), JvmError> {
        let counters = self.counters();
        let disabled = match counters.text("sun.rt.jvmCapabilities") {
            Some(capabilities) => capabilities.starts_with('0'),
            None => self.option("-XX:+DisableAttachMechanism").is_some(),
        };
        if disabled {
            return Err(JvmError::AttachDisabled);
        }
        self.version().as_deref().map_or(Ok(()), check_version)?;
        let tmp = self.tmp()?;
        if path_in(&tmp, &self.socket_name()).exists() {
            return Ok(());
        }
        rustix::fs::access(path_in(&tmp, ""), rustix::fs::Access::WRITE_OK)
            .map_err(|error| JvmError::NoTmp(error.into()))?;
        self.check_signal()
    }

    /// Checks that the JVM has finished starting. It accepts commands earlier, but cannot yet run
    /// them.
    pub fn check_started(&self) -> Result<(), JvmError> {
        let started = match self.counters().number("sun.rt.createVmEndTime") {
            Some(time) => time > 0,
            None => self.age() > START_UP,
        };
        if started { Ok(()) } else { Err(JvmError::Starting) }
    }

    /// Its version, such as `17.0.15`, if it keeps counters.
    pub fn version(&self) -> Option<String> {
        self.counters().text("java.property.java.version")
    }

    /// Whether the JVM has already loaded the Flight Recorder, which is most of the cost of
    /// recording.
    pub fn has_recorded(&self) -> bool {
        self.thread_age("JFR Recorder Thread").is_some()
    }

    /// Whether SIGQUIT would reach HotSpot's own handler, and reach it now.
    pub fn check_signal(&self) -> Result<(), JvmError> {
        if !self.launched {
            return Err(JvmError::Embedded);
        }
        // HotSpot starts this thread after it has installed its handler, and not at all under -Xrs.
        let dispatches = self.thread_age("Signal Dispatcher").is_some();
        let status = self.process.status()?;
        if !dispatches || status.sigcgt & SIGQUIT == 0 {
            let early = self.perf_data.is_none() && self.age() < 10 * START_UP;
            return Err(if early { JvmError::Starting } else { JvmError::NoSignalHandler });
        }
        // A stopped JVM handles the signal only once it is continued. If our trigger file has gone
        // by then, the JVM prints a thread dump into the application's output.
        if self.is_stopped() { Err(JvmError::Stopped) } else { Ok(()) }
    }

    /// Whether the process has been stopped by a signal or a debugger.
    pub fn is_stopped(&self) -> bool {
        self.process.status().is_ok_and(|status| status.state.starts_with(['T', 't']))
    }

    /// The folder that Flight Recorder will make its repository in, as far as the options show.
    pub fn temporary_folder(&self) -> Result<File, JvmError> {
        let named = self.option("-Djava.io.tmpdir=").filter(|path| path.starts_with('/'));
        let opened = named.map(|path| self.process.open_in_root(path.as_ref(), OFlags::DIRECTORY));
        opened.and_then(Result::ok).map_or_else(|| self.tmp(), Ok)
    }

    /// The age of the JVM, taken from its VM thread. The process can be much older, since it may
    /// have begun as a script or spent a long time pre-touching its heap.
    fn age(&self) -> Duration {
        self.thread_age("VM Thread").unwrap_or_default()
    }

    fn thread_age(&self, name: &str) -> Option<Duration> {
        self.process.thread_age(&kernel_names(name))
    }

    /// Finds the last JVM option that begins with `start`, and returns the rest of it. Options from
    /// the environment count too, in the order in which the JVM applies them.
    pub fn option(&self, start: &str) -> Option<String> {
        let variable = |name| self.process.variable(name).unwrap_or_default().replace(' ', "\0");
        let arguments = self.process.read("cmdline").unwrap_or_default();
        let lists = [
            variable("JAVA_TOOL_OPTIONS"),
            variable("JDK_JAVA_OPTIONS"),
            arguments,
            variable("_JAVA_OPTIONS"),
        ];
        lists
            .join("\0")
            .rsplit('\0')
            .find_map(|option| option.strip_prefix(start))
            .map(str::to_owned)
    }
}

/// The names that the kernel may show for a thread. It keeps only 15 bytes, so HotSpot cuts off the
/// end of a longer name, or from JDK 26 the middle.
fn kernel_names(name: &str) -> [String; 2] {
    if name.len() <= 15 {
        return [name.into(), name.into()];
    }
    [name[..15].into(), format!("{}..{}", &name[..7], &name[name.len() - 6..])]
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn the_signal_thread_is_found_under_the_names_of_every_jdk() {
        let own = Process::open(std::process::id()).unwrap();
        let is_found = || own.thread_age(&kernel_names("Signal Dispatcher")).is_some();
        assert!(!is_found());
        for name in ["Signal Dispatch", "Signal ..atcher"] {
            let named = thread::Builder::new().name(name.into());
            let found = thread::scope(|scope| named.spawn_scoped(scope, is_found).unwrap().join());
            assert!(found.unwrap(), "{name}");
            while is_found() {
                thread::yield_now();
            }
        }
    }
}
