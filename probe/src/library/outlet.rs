//! The socket, its one reader, and what is waiting to be written to it.
//!
//! No write waits. A reader that falls too far behind is dropped, and can connect again.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::clock;
use super::sampler::OwnedEvent;
use super::stacks::{Stack, WireId};
use crate::wire::{self, Event, Hello, Message, Tick};

/// A JVM's first samples are kept this long for an agent that starts with it.
const FIRST_WAIT: Duration = Duration::from_secs(10);

/// After this many bytes of stacks and methods have been sent, the reader is told to forget them,
/// which bounds its memory. The time between two such messages is an *era*.
const ERA_BYTES: usize = 2 << 20;

pub struct Outlet {
    path: PathBuf,
    listener: UnixListener,
    pub hello: Hello,
    opened: Instant,
    /// For how many ticks the socket's file has been missing.
    missed_ticks: u64,
    reader: Option<UnixStream>,
    /// The bytes that are waiting to be sent. `None` while there is no reader and none is expected,
    /// so that messages are dropped.
    pending: Option<Vec<u8>>,
    /// How many bytes of `pending` have been written. `tick_place` is where the open tick's
    /// messages start in it.
    written: usize,
    tick_place: usize,
    /// The number of the present era. The reader does not know ids that were given in an earlier
    /// one.
    era: u64,
    era_bytes: usize,
    next_wire_id: u32,
}

impl Outlet {
    pub fn open(hello: Hello) -> io::Result<Self> {
        let path = socket_path();
        let mut outlet = Self {
            listener: listen(&path)?,
            path,
            hello,
            opened: Instant::now(),
            missed_ticks: 0,
            reader: None,
            pending: None,
            written: 0,
            tick_place: 0,
            era: 0,
            era_bytes: 0,
            next_wire_id: 0,
        };
        outlet.greet(0);
        Ok(outlet)
    }

    /// Starts a tick. Returns whether a new reader has connected, which must then be told of every
    /// sample that is held.
    pub fn begin_tick(&mut self) -> bool {
        if self.reader.is_none() {
            self.pending.take_if(|_| self.opened.elapsed() > FIRST_WAIT);
            // Cleaners of `/tmp` remove old sockets, so a missing socket is made again. That waits
            // for a few ticks, because the JVM's exit removes the socket too, and a new one would
            // be left behind.
            self.missed_ticks = if self.path.exists() { 0 } else { self.missed_ticks + 1 };
            if self.missed_ticks > 2
                && let Ok(listener) = listen(&self.path)
            {
                self.listener = listener;
            }
        }
        let mut is_new = false;
        if let Ok((stream, _)) = self.listener.accept()
            && self.reader.is_none()
            && stream.set_nonblocking(true).is_ok()
        {
            (self.reader, is_new) = (Some(stream), self.pending.is_none());
        }
        if is_new {
            self.greet(clock::wall_ns());
        }
        self.tick_place = self.pending.as_mut().map_or(0, Tick::begin);
        is_new
    }

    pub fn end_tick(&mut self, time_ns: u64, wall_ns: i64) {
        if let Some(pending) = &mut self.pending {
            Tick::end(pending, self.tick_place, time_ns, wall_ns);
        }
    }

    fn greet(&mut self, since_ns: i64) {
        Hello { since_ns, ..self.hello }.write(self.pending.insert(Vec::new()));
        self.written = 0;
        self.next_era();
    }

    fn next_era(&mut self) {
        (self.era, self.era_bytes, self.next_wire_id) = (self.era + 1, 0, 0);
    }

    pub fn say(&mut self, message: Message) {
        let Some(pending) = &mut self.pending else { return };
        message.write(pending);
        if pending.len() > wire::MOST_BYTES {
            (self.reader, self.pending) = (None, None);
        }
    }

    /// Sends a message about an event. If the reader does not know the event's stack yet, the stack
    /// and its methods are sent first.
    pub fn report<'a>(
        &mut self,
        event: &'a OwnedEvent,
        message: impl Fn(Event<'a>) -> Message<'a>,
    ) {
        if self.pending.is_some() {
            let (stack, thread) = (self.introduce(&event.stack), event.thread.as_deref());
            self.say(message(Event { time_ns: event.time_ns, stack, class: &event.class, thread }));
        }
    }

    fn introduce(&mut self, stack: &Stack) -> u32 {
        if self.era_bytes > ERA_BYTES {
            self.say(Message::Forget);
            self.next_era();
        }
        if let Some(id) = self.new_id(&stack.wire_id) {
            for method in &stack.methods {
                if let Some(id) = self.new_id(&method.wire_id) {
                    self.era_bytes += method.class.len() + method.name.len();
                    self.say(Message::Method { id, class: &method.class, name: &method.name });
                }
            }
            let methods = stack.methods.iter().map(|method| method.wire_id.id.load(Relaxed));
            let frames = wire::write_frames(methods.zip(stack.lines.iter().copied()));
            self.era_bytes += frames.len();
            self.say(Message::Stack { id, truncated: stack.truncated, frames: &frames });
        }
        stack.wire_id.id.load(Relaxed)
    }

    /// Gives a stack or method an id in this era and returns it. `None` if it already has one, so
    /// that the reader knows it.
    fn new_id(&mut self, wire_id: &WireId) -> Option<u32> {
        (wire_id.era.swap(self.era, Relaxed) != self.era).then(|| {
            (self.next_wire_id, self.era_bytes) = (self.next_wire_id + 1, self.era_bytes + 32);
            wire_id.id.store(self.next_wire_id, Relaxed);
            self.next_wire_id
        })
    }

    /// Writes what the socket will take, and returns whether there is no more to write to it.
    pub fn flush(&mut self) -> bool {
        let (Some(reader), Some(pending)) = (&mut self.reader, &mut self.pending) else {
            return true;
        };
        while self.written < pending.len() {
            match reader.write(&pending[self.written..]) {
                Ok(count @ 1..) => self.written += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    // Written bytes are removed only once they are an eighth of the buffer. Moving
                    // the rest after each small write would take quadratic time.
                    if self.written > pending.len() / 8 {
                        pending.drain(..std::mem::take(&mut self.written));
                    }
                    return false;
                }
                _ => {
                    (self.reader, self.pending) = (None, None);
                    return true;
                }
            }
        }
        pending.clear();
        pending.shrink_to(256 << 10);
        self.written = 0;
        true
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub fn socket_path() -> PathBuf {
    Path::new("/tmp").join(crate::socket_name(std::process::id().into()))
}

fn listen(path: &Path) -> io::Result<UnixListener> {
    // A JVM that was killed leaves its socket behind, and binding would fail for the next JVM that
    // gets the same pid.
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path)?;
    listener.set_nonblocking(true)?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    // Under a loose umask, any user could have connected before the permissions were set. Those
    // connections are closed.
    while listener.accept().is_ok() {}
    Ok(listener)
}
