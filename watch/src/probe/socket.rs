//! The connection to a probe.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use heapgauge_delivery::now_ns;
use heapgauge_probe::wire::{self, Hello};

use crate::attach;
use crate::jvm::Jvm;
use crate::process::path_in;

/// The probe answers at its next tick, a fifth of a second away at most.
const HELLO_WAIT: Duration = Duration::from_secs(2);

/// A read this large has probably emptied a full socket. The probe then has more waiting, so we
/// pause for `REFILL` and read again.
const FULL_BYTES: usize = 64 << 10;
const REFILL: Duration = Duration::from_millis(15);

/// We stop reading at this size, which bounds our memory. The probe closes the connection once its
/// own buffer is full too.
const MOST_UNREAD_BYTES: usize = wire::MOST_BYTES + (1 << 20);

pub(super) struct ProbeSocket {
    pub hello: Hello,
    /// The bytes that have arrived since the hello, and have not yet been replayed.
    pub unread: Vec<u8>,
    /// When the connection was found to have closed.
    pub ended_ns: Option<i64>,
    stream: UnixStream,
    /// The JVM's `/tmp`, and the socket's name in it. The folder is held open because it cannot be
    /// reached through `/proc` once the process has ended, which is when we remove the socket.
    place: (File, String),
}

impl ProbeSocket {
    /// `None` if the JVM has no probe, or another agent is reading it.
    pub fn open(jvm: &Jvm) -> Option<Self> {
        let name = heapgauge_probe::socket_name(jvm.own_pid);
        let mut stream = attach::connect(jvm, &name).ok()??;
        let mut hello = [0; Hello::BYTES];
        stream.set_nonblocking(false).ok()?;
        stream.set_read_timeout(Some(HELLO_WAIT)).ok()?;
        stream.read_exact(&mut hello).ok()?;
        stream.set_nonblocking(true).ok()?;
        let (hello, place) = (Hello::read(&hello).ok()?, (jvm.tmp().ok()?, name));
        Some(Self { hello, unread: Vec::new(), ended_ns: None, stream, place })
    }

    /// Removes the socket of a JVM that has ended. If a new JVM has taken the same pid and so the
    /// same name, no harm is done, because its probe creates the socket again.
    pub fn remove_socket(&self) {
        let _ = fs::remove_file(path_in(&self.place.0, &self.place.1));
    }

    pub fn read(&mut self) {
        while self.ended_ns.is_none() && self.unread.len() < MOST_UNREAD_BYTES {
            let before = self.unread.len();
            let room = (MOST_UNREAD_BYTES - before) as u64;
            match (&self.stream).take(room).read_to_end(&mut self.unread) {
                Ok(count) if count as u64 == room => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    if self.unread.len() - before < FULL_BYTES {
                        return;
                    }
                    thread::sleep(REFILL);
                }
                _ => self.ended_ns = Some(now_ns()),
            }
        }
    }

    /// Whether this connection has received, or will receive, every sample from these times.
    pub fn covers(&self, times_ns: &Range<i64>) -> bool {
        self.hello.since_ns <= times_ns.start && self.ended_ns.is_none_or(|ns| ns >= times_ns.end)
    }
}
