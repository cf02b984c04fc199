//! Reads the probe of a watched JVM, if it has one.
//!
//! The probe reports which sampled objects are still held, but that shows what is alive only just
//! after a collection of the whole heap. The recording tells us when those collections were, a
//! second or two later. So the probe's messages are buffered until the recording's window closes,
//! and are then replayed up to the end of that window.

mod capture;
mod replayer;
mod socket;
mod views;

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use heapgauge_delivery::{now_ns, write_atomically};
use heapgauge_model::Batcher;

pub(crate) use self::capture::Capture;
use self::replayer::{Replayer, Takeover};
use self::socket::ProbeSocket;
use self::views::ViewSchedule;
use crate::Options;
use crate::event_limit::MOST_EVENTS_PER_SECOND;
use crate::jvm::Jvm;

/// How often a probe is looked for. A look that finds none is one failed `connect`.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

/// If the probe was counting allocations and has been gone this long, the recording is restarted so
/// that the Flight Recorder counts them.
const GONE: Duration = Duration::from_secs(15);

/// Writes the library for `-agentpath`. An existing file is replaced by renaming, because writing
/// into it would crash the JVMs that have it loaded.
pub fn write_probe(path: &Path) -> io::Result<()> {
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(io::Error::other("it is there already, and is not a regular file"));
    }
    write_atomically(path, heapgauge_probe::LIBRARY, 0o755)
}

pub(crate) struct Probe<'a> {
    jvm: &'a Jvm<'a>,
    options: &'a Options,
    connection: Option<Connection>,
    views: ViewSchedule,
    next_look: Instant,
    last_heard: Instant,
    /// Whether the recording leaves allocations to the probe.
    counts_allocations: bool,
}

struct Connection {
    socket: ProbeSocket,
    replayer: Replayer,
    /// The start of the unbroken run of windows for which we have all of the probe's samples.
    covered_from_ns: Option<i64>,
}

impl<'a> Probe<'a> {
    /// `resumed_ns` is the time up to which an earlier agent has sent data, which may include
    /// views.
    pub fn new(jvm: &'a Jvm, options: &'a Options, resumed_ns: Option<i64>) -> Self {
        let (views, now) = (ViewSchedule::new(jvm, resumed_ns), Instant::now());
        Self {
            jvm,
            options,
            connection: None,
            views,
            next_look: now,
            last_heard: now,
            counts_allocations: false,
        }
    }

    /// Connects if that is due, and takes what has been sent.
    pub fn read(&mut self) {
        if self.connection.is_none() && Instant::now() >= self.next_look {
            self.connection = ProbeSocket::open(self.jvm).map(|socket| {
                tracing::info!("reading the JVM's probe");
                let replayer = Replayer::new(socket.hello, self.options.lock_threshold);
                Connection { socket, replayer, covered_from_ns: None }
            });
            self.next_look = Instant::now() + LOOK_AGAIN;
        }
        if let Some(connection) = &mut self.connection {
            connection.socket.read();
            self.last_heard = Instant::now();
        }
    }

    /// Decides whether the probe or a recording that starts now counts allocations, and returns the
    /// recording's budget of events, which is 0 if the probe counts. The choice holds for the whole
    /// recording. A recording scales its samples up to cover the time in which it did not sample,
    /// so sharing the time with the probe would count that time twice.
    pub fn budget_for_new_recording(&mut self) -> u64 {
        let can_count = self.connection.as_ref().is_some_and(|it| it.replayer.is_unbiased());
        let max_events = self.options.max_events.unwrap_or(MOST_EVENTS_PER_SECOND);
        self.counts_allocations = can_count && max_events > 0;
        if self.counts_allocations { 0 } else { max_events }
    }

    /// Removes the socket that a JVM leaves when it is killed.
    pub fn remove_socket(&self) {
        self.connection.iter().for_each(|connection| connection.socket.remove_socket());
    }

    /// Whether the recording leaves allocations to a probe that has gone, so that nothing counts
    /// them.
    pub fn is_missed(&self) -> bool {
        self.counts_allocations && self.connection.is_none() && self.last_heard.elapsed() > GONE
    }

    /// Adds what the probe saw to one window of the recording. `is_last` says that no window
    /// follows.
    pub fn amend(&mut self, window: &mut Batcher, is_last: bool) {
        let Some(Connection { socket, replayer, covered_from_ns }) = &mut self.connection else {
            return;
        };
        socket.read();
        let mut records = window.take_uncut();
        self.views.note(&records);
        let spans = records.spans.iter().map(|span| span.start_ns..span.end_ns);
        let times_ns = spans.reduce(|first, last| first.start..last.end);
        let covered_ns = times_ns.clone().filter(|times_ns| socket.covers(times_ns));
        if times_ns.is_none() && !is_last {
            *window = records.into();
            return;
        }
        *covered_from_ns = covered_ns.as_ref().map(|times| covered_from_ns.unwrap_or(times.start));
        let takeover = Takeover {
            times_ns: covered_from_ns.unwrap_or(0)
                ..covered_ns.as_ref().map_or(0, |times| times.end),
            allocations: self.counts_allocations,
        };
        if covered_ns.is_some() {
            replayer.take_over(&mut records, &takeover);
        }
        *window = records.into();
        let until_ns = times_ns.filter(|_| !is_last).map_or(now_ns(), |times_ns| times_ns.end);
        let replayed =
            replayer.replay(&mut socket.unread, until_ns, &takeover, &mut self.views, window);
        if replayed.is_err() {
            tracing::warn!("cannot understand the JVM's probe; connecting again");
        }
        if replayed.is_err() || socket.ended_ns.is_some_and(|ended_ns| ended_ns <= until_ns) {
            self.connection = None;
        }
    }
}
