//! Keeps what the probe of a launched JVM sends, until that JVM's recording can be read.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use heapgauge_delivery::now_ns;
use heapgauge_model::{Batcher, Records};

use super::link::Link;
use super::observer::{Observer, Takeover};
use super::views::Views;
use crate::jvm::Jvm;

/// The file is replayed in pieces of this size.
const PIECE_BYTES: u64 = 4 << 20;

/// The probe falls silent a moment before its process is gone.
const EXIT: Duration = Duration::from_secs(2);

pub(crate) struct Tap {
    link: Link,
    file: File,
    room_bytes: u64,
    observer: Observer,
    views: Views,
    takeover: Takeover,
    /// Where the file stops, if that is before the JVM did.
    cut_ns: Option<i64>,
}

impl Tap {
    /// `None` if the JVM has no probe. At most `room_bytes` are kept, in `folder`.
    pub fn open(jvm: &Jvm, folder: &Path, room_bytes: u64, threshold: Duration) -> Option<Self> {
        let (link, file) = (Link::open(jvm)?, tempfile::tempfile_in(folder).ok()?);
        let (observer, views) = (Observer::new(link.hello, threshold), Views::new(jvm, None));
        let allocations = observer.is_unbiased() && link.hello.since_ns == 0;
        let takeover = Takeover { times_ns: 0..0, allocations };
        Some(Self { link, file, room_bytes, observer, views, takeover, cut_ns: None })
    }

    pub fn read(&mut self, jvm: &Jvm) {
        if self.cut_ns.is_some() {
            return;
        }
        self.link.read();
        let bytes = std::mem::take(&mut self.link.unread);
        self.room_bytes = self.room_bytes.saturating_sub(bytes.len() as u64);
        let is_kept = self.room_bytes > 0 && self.file.write_all(&bytes).is_ok();
        if jvm.process.has_ended() {
            self.link.remove_socket();
        }
        if !is_kept || self.link.ended_ns.is_some() && !jvm.process.wait(EXIT) {
            tracing::warn!("the probe's samples stop early; allocations come from the recording");
            self.cut_ns = Some(self.link.ended_ns.unwrap_or_else(now_ns));
            self.takeover.allocations = false;
        }
    }

    /// Takes out of the recording's records what the probe gives too. It must see them all.
    pub fn amend(&mut self, records: &mut Records) {
        self.views.note(records);
        if let Some((start_ns, end_ns)) = records.covered_range()
            && self.cut_ns.is_none_or(|cut_ns| start_ns < cut_ns)
        {
            let Range { start, end } = self.takeover.times_ns;
            if !records.spans.is_empty() {
                self.takeover.times_ns = if end == 0 { start_ns } else { start }..end.max(end_ns);
            }
            self.observer.take_over(records, &self.takeover);
        }
    }

    /// Gives the probe's own records.
    pub fn replay(
        mut self,
        mut store: impl FnMut(Records) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.file.rewind()?;
        let (mut unread, mut batcher) = (Vec::new(), Batcher::default());
        while (&self.file).take(PIECE_BYTES).read_to_end(&mut unread)? > 0 {
            self.observer
                .replay(&mut unread, i64::MAX, &self.takeover, &mut self.views, &mut batcher)
                .map_err(|_| io::Error::other("cannot understand the JVM's probe"))?;
            batcher.take().into_iter().try_for_each(&mut store)?;
        }
        Ok(())
    }
}
