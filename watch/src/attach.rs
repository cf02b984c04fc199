//! HotSpot's attach protocol: one connection for each command.
//!
//! The request is `1\0jcmd\0COMMAND\0\0\0`, and the reply a status line and then text. Status 0 does
//! not mean success, so callers read the text. Some replies hold secrets: none is ever logged.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, fchown};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use heapgauge_delivery::now_ns;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{Gid, Uid, getegid, geteuid};

use crate::error::JvmError;
use crate::jfr_control::TIMEOUT;
use crate::jvm::Jvm;
use crate::process::path_in;

/// How long one call waits for the socket that a signal asked for. It usually takes 1 to 15 ms.
const SOCKET_WAIT: Duration = Duration::from_secs(2);

const REPLY_BYTES: u64 = 16 << 20;

/// A way to send commands to one JVM.
pub(crate) struct Attach<'a> {
    jvm: &'a Jvm<'a>,
    /// The `.attach_pid` file, which tells the JVM that our SIGQUIT asks for a socket. It is kept
    /// until the socket appears, however long that takes, and no second signal is sent meanwhile.
    trigger: Option<TmpFile>,
    /// The connection of a command that timed out. We send no other until it is answered, or a
    /// frozen JVM would wake up to a queue of stale commands.
    unanswered: Option<UnixStream>,
    /// When the latest command was sent. A command that is allowed more than [`TIMEOUT`] counts as
    /// sent later by the extra time, so that an expected wait is not reported as a silent JVM.
    asked: Instant,
    last_was_answered: bool,
}

/// A file of ours in the JVM's `/tmp`, which is removed when this is dropped.
pub(crate) struct TmpFile {
    _folder: File,
    path: PathBuf,
}

impl<'a> Attach<'a> {
    pub fn new(jvm: &'a Jvm) -> Self {
        Self {
            jvm,
            trigger: None,
            unanswered: None,
            asked: Instant::now(),
            last_was_answered: false,
        }
    }

    /// Whether the last command was answered.
    pub fn last_was_answered(&self) -> bool {
        self.last_was_answered
    }

    /// Whether we are still waiting for the JVM to open its socket or to answer a command.
    pub fn is_waiting(&self) -> bool {
        self.trigger.is_some() || self.unanswered.is_some()
    }

    /// If the JVM has still not answered the command that timed out, returns when that command was
    /// sent.
    pub fn unanswered_since_ns(&mut self) -> Option<i64> {
        let stream = self.unanswered.take()?;
        self.last_was_answered = self.reply(stream, Duration::from_millis(1)).is_ok();
        self.unanswered.as_ref().map(|_| now_ns() - self.asked.elapsed().as_nanos() as i64)
    }

    pub fn jvm(&self) -> &'a Jvm<'a> {
        self.jvm
    }

    /// Runs a diagnostic command, and returns the text of the reply.
    pub fn command(&mut self, command: &str, timeout: Duration) -> Result<String, JvmError> {
        self.last_was_answered = false;
        if let Some(stream) = self.unanswered.take() {
            self.reply(stream, Duration::from_millis(1))?;
        }
        let mut stream = self.open()?;
        self.asked = Instant::now() + timeout.saturating_sub(TIMEOUT);
        let sent = stream.write_all(format!("1\0jcmd\0{command}\0\0\0").as_bytes());
        let mut reply = sent.map_or(Ok(String::new()), |()| self.reply(stream, timeout))?;
        let status_end = reply.find('\n').ok_or(JvmError::Rejected)?;
        self.last_was_answered = true;
        reply.drain(..=status_end);
        Ok(reply)
    }

    fn reply(&mut self, stream: UnixStream, timeout: Duration) -> Result<String, JvmError> {
        let (deadline, mut reply) = (Instant::now() + timeout, Vec::new());
        stream.set_nonblocking(false)?;
        let (mut limited, mut buffer) = ((&stream).take(REPLY_BYTES), [0; 8192]);
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            stream.set_read_timeout(Some(left.max(Duration::from_micros(1))))?;
            match limited.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => reply.extend(&buffer[..count]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.unanswered = Some(stream);
                    return Err(JvmError::NoAnswer);
                }
                Err(_) => break,
            }
        }
        Ok(String::from_utf8_lossy(&reply).into_owned())
    }

    /// Connects, first asking the JVM for a socket if it has none and that is safe.
    fn open(&mut self) -> Result<UnixStream, JvmError> {
        let deadline = Instant::now() + SOCKET_WAIT;
        loop {
            if let Some(stream) = connect(self.jvm, &self.jvm.socket_name())? {
                self.trigger = None;
                return Ok(stream);
            }
            if self.trigger.is_none() {
                self.jvm.check_signal()?;
                let name = format!(".attach_pid{}", self.jvm.own_pid);
                let trigger = self.create(&name, "")?;
                self.jvm.process.send_sigquit().map_err(|_| no_access(self.jvm))?;
                self.trigger = Some(trigger);
            }
            if self.jvm.process.wait(Duration::from_millis(10)) {
                return Err(JvmError::Ended);
            }
            if Instant::now() > deadline {
                return Err(JvmError::NoSocket);
            }
        }
    }

    /// Makes a file in the JVM's `/tmp`, owned by the JVM's user as HotSpot requires.
    pub fn create(&self, name: &str, content: &str) -> Result<TmpFile, JvmError> {
        let folder = self.jvm.tmp()?;
        let path = path_in(&folder, name);
        // A killed tool may have left a file of this name. It could have the wrong owner, or be a
        // link that would make us write somewhere else.
        let _ = fs::remove_file(&path);
        let created = File::options().write(true).create_new(true).mode(0o644).open(&path);
        let mut file = created.map_err(JvmError::NoTmp)?;
        let own = TmpFile { _folder: folder, path };
        file.write_all(content.as_bytes()).map_err(JvmError::NoTmp)?;
        // This fails only if we may not change owners. Then we are the JVM's user already, or root,
        // whose files HotSpot accepts too.
        let _ = fchown(&file, Some(self.jvm.owner.0), None);
        Ok(own)
    }
}

impl Drop for TmpFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Connects without blocking to a socket in the JVM's `/tmp`, and checks that the JVM is the
/// process listening. Returns `None` if nothing listens, even if the file exists: a killed JVM
/// leaves its sockets behind, and a later JVM can have the same pid.
pub(crate) fn connect(jvm: &Jvm, name: &str) -> Result<Option<UnixStream>, JvmError> {
    let tmp = jvm.tmp()?;
    let path = path_in(&tmp, name);
    if path.is_symlink() {
        return Err(JvmError::ForeignSocket);
    }
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let connect = || {
        let socket =
            rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        rustix::net::connect(&socket, &SocketAddrUnix::new(&path)?)?;
        let peer = rustix::net::sockopt::socket_peercred(&socket)?;
        Ok((socket, peer.pid.as_raw_nonzero().get()))
    };
    match as_user(jvm.owner, connect)? {
        Ok((socket, peer)) if peer as u32 == jvm.process.pid => Ok(Some(socket.into())),
        Ok(_) => Err(JvmError::ForeignSocket),
        Err(Errno::NOENT | Errno::CONNREFUSED) => Ok(None),
        Err(Errno::AGAIN) => Err(JvmError::NoAnswer),
        Err(Errno::ACCESS) => Err(no_access(jvm)),
        Err(error) => Err(JvmError::Io(error.into())),
    }
}

fn no_access(jvm: &Jvm) -> JvmError {
    JvmError::NoAccess { uid: jvm.owner.0 }
}

/// Runs `action` as another user, if we are allowed to. It runs on a thread of its own, so that the
/// rest of the agent keeps its identity.
///
/// HotSpot accepts connections only from its own user or root. In a user namespace our root is not
/// the JVM's root, so we connect as the JVM's user.
fn as_user<T: Send>((uid, gid): (u32, u32), action: impl FnOnce() -> T + Send) -> io::Result<T> {
    let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
    if (uid, gid) == (geteuid(), getegid()) {
        return Ok(action());
    }
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, || {
            let _ = rustix::thread::set_thread_res_gid(None, gid, None)
                .and_then(|()| rustix::thread::set_thread_res_uid(None, uid, None));
            action()
        })?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
