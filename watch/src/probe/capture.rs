//! Keeps what the probe of a launched JVM sends, until that JVM's recording can be read.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use heapgauge_delivery::now_ns;
use heapgauge_model::{Batcher, Records};

use super::replayer::{Replayer, Takeover};
use super::socket::ProbeSocket;
use super::views::ViewSchedule;
use crate::jvm::Jvm;

/// The file is replayed in pieces of this size.
const REPLAY_BYTES: u64 = 4 << 20;

/// The probe closes its socket a moment before its process ends. If the process is still running
/// after this long, the connection has broken early.
const EXIT: Duration = Duration::from_secs(2);

pub(crate) struct Capture {
    socket: ProbeSocket,
    file: File,
    room_bytes: u64,
    replayer: Replayer,
    views: ViewSchedule,
    takeover: Takeover,
    /// The time at which we stopped capturing, if that was before the JVM ended.
    cut_ns: Option<i64>,
}

impl Capture {
    /// `None` if the JVM has no probe. At most `room_bytes` are kept, in `folder`.
    pub fn open(jvm: &Jvm, folder: &Path, room_bytes: u64, threshold: Duration) -> Option<Self> {
        let (socket, file) = (ProbeSocket::open(jvm)?, tempfile::tempfile_in(folder).ok()?);
        let (replayer, views) =
            (Replayer::new(socket.hello, threshold), ViewSchedule::new(jvm, None));
        let allocations = replayer.is_unbiased() && socket.hello.since_ns == 0;
        let takeover = Takeover { times_ns: 0..0, allocations };
        Some(Self { socket, file, room_bytes, replayer, views, takeover, cut_ns: None })
    }

    pub fn read(&mut self, jvm: &Jvm) {
        if self.cut_ns.is_some() {
            return;
        }
        self.socket.read();
        let bytes = std::mem::take(&mut self.socket.unread);
        self.room_bytes = self.room_bytes.saturating_sub(bytes.len() as u64);
        let is_kept = self.room_bytes > 0 && self.file.write_all(&bytes).is_ok();
        if jvm.process.has_ended() {
            self.socket.remove_socket();
        }
        if !is_kept || self.socket.ended_ns.is_some() && !jvm.process.wait(EXIT) {
            tracing::warn!("the probe's samples stop early; allocations come from the recording");
            self.cut_ns = Some(self.socket.ended_ns.unwrap_or_else(now_ns));
            self.takeover.allocations = false;
        }
    }

    /// Removes from the recording's records the events that the probe also reports. Call it for
    /// every batch before [`Self::replay`], which needs the collections and the time range noted
    /// here.
    pub fn amend(&mut self, records: &mut Records) {
        self.views.note(records);
        if let Some((start_ns, end_ns)) = records.covered_range()
            && self.cut_ns.is_none_or(|cut_ns| start_ns < cut_ns)
        {
            let Range { start, end } = self.takeover.times_ns;
            if !records.spans.is_empty() {
                self.takeover.times_ns = if end == 0 { start_ns } else { start }..end.max(end_ns);
            }
            self.replayer.take_over(records, &self.takeover);
        }
    }

    /// Turns the captured messages into records, and passes them to `store`.
    pub fn replay(
        mut self,
        mut store: impl FnMut(Records) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.file.rewind()?;
        let (mut unread, mut batcher) = (Vec::new(), Batcher::default());
        while (&self.file).take(REPLAY_BYTES).read_to_end(&mut unread)? > 0 {
            self.replayer
                .replay(&mut unread, i64::MAX, &self.takeover, &mut self.views, &mut batcher)
                .map_err(|_| io::Error::other("cannot understand the JVM's probe"))?;
            batcher.take().into_iter().try_for_each(&mut store)?;
        }
        Ok(())
    }
}
