//! The bounded queue of batches on disk.
//!
//! - A batch stays until a server answers for it. While the sender has it *checked out*, it is
//!   never evicted or merged.
//! - The newest batch goes first: during an incident, the present matters more than the backlog.
//! - A live batch that must be dropped, or that the server refuses, is replaced by a *notice*: a
//!   small batch of the same name that reports the loss. The server stores whichever of the two
//!   reaches it first, so a batch is either stored or counted as lost, and never both.
//! - A batch that the server is too old to understand is *unsupported*. It is kept for a newer
//!   server, other batches go ahead of it, and it can be evicted.
//! - A batch from a file gets no notice. The notice would take the batch's name on the server, and
//!   a second import of the file could then not store the batch.

mod file;
mod notice;
mod slot;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use heapgauge_proto::v1::LossReason;

#[cfg(feature = "fuzzing")]
pub use self::file::fuzz_spool_file;
pub(crate) use self::file::{CompressedBatch, SpoolFile};
use self::notice::Notice;
use self::slot::Slot;

/// Notices do not count towards the size limit, or a full spool could not report its losses. This
/// caps their number instead.
const MOST_NOTICES: usize = 1024;

/// What became of the batches that an [`Agent`](crate::Agent) handled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// The server stored them.
    pub stored: u64,
    /// The server already had them.
    pub duplicates: u64,
    /// The server can never accept them. They were set aside in the spool's `refused` folder.
    pub refused: u64,
    /// The spool had no room for them, or could not read them back.
    pub lost: u64,
}

pub(crate) struct Spool {
    slot: Slot,
    limit_bytes: u64,
    used_bytes: u64,
    /// The size on disk of each batch, by its key. A key names a file and rises with time, and a
    /// notice takes over the key of the batch that it replaces.
    batches: BTreeMap<u64, u64>,
    notices: BTreeMap<u64, Notice>,
    /// The keys that have been sent and not answered, and those of files that could not be read.
    checked_out: Vec<u64>,
    /// The batches that the server was too old to understand.
    unsupported: BTreeSet<u64>,
    /// The unsupported batch that was most recently offered again.
    retried: Option<u64>,
    /// The key of the last file that could not be read, and the reason.
    unreadable: Option<(u64, String)>,
    tally: Tally,
}

impl Spool {
    pub(crate) fn open(root: &Path, limit_bytes: u64) -> io::Result<Self> {
        let (slot, batches) = Slot::claim(root)?;
        if !batches.is_empty() {
            tracing::info!(batches = batches.len(), "sending what earlier runs left in the spool");
        }
        let used_bytes = batches.values().sum();
        let (notices, checked_out, unsupported, retried, unreadable, tally) = Default::default();
        Ok(Self {
            slot,
            limit_bytes,
            used_bytes,
            batches,
            notices,
            checked_out,
            unsupported,
            retried,
            unreadable,
            tally,
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.batches.len() + self.notices.len()
    }

    pub(crate) fn tally(&self) -> Tally {
        self.tally
    }

    /// Whether the batch fits within the limit. An empty spool takes any batch, because otherwise a
    /// batch larger than the limit could never be sent.
    pub(crate) fn has_room_for(&self, batch: &SpoolFile) -> bool {
        let needed = slot::size_on_disk(batch.bytes.len() as u64);
        self.batches.is_empty() || self.used_bytes + needed <= self.limit_bytes
    }

    /// Writes a batch to disk, whatever the limit.
    pub(crate) fn push(&mut self, batch: &SpoolFile) -> io::Result<()> {
        for (key, size) in self.slot.reclaim_if_deleted()? {
            self.remember(key, size);
        }
        let key = self.slot.next_key();
        let size = self.slot.write(key, &batch.bytes)?;
        self.remember(key, size);
        Ok(())
    }

    /// Writes a live batch, giving up the oldest ones if the spool or the disk is full.
    pub(crate) fn push_evicting(&mut self, batch: SpoolFile) {
        while !self.has_room_for(&batch) && self.evict_oldest() {}
        while let Err(error) = self.push(&batch) {
            let full =
                matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
            if !(full && self.evict_oldest()) {
                tracing::error!(%error, "cannot write to the spool; a batch is lost");
                self.tally.lost += 1;
                let key = self.slot.next_key();
                return self.keep_notice(key, batch.notice);
            }
        }
    }

    /// Checks out the newest batch that is ready to send, or a notice if there is no such batch,
    /// and returns it with its key.
    pub(crate) fn check_out_newest(&mut self) -> Option<(u64, CompressedBatch)> {
        while let Some(&key) = self.batches.keys().rev().find(|key| self.is_ready(key)) {
            let Some(file) = self.read(key) else { continue };
            match file::read_batch(&file) {
                Ok(Some(batch)) => {
                    self.checked_out.push(key);
                    return Some((key, batch));
                }
                // An earlier agent dropped this batch, and the file holds only its notice.
                Ok(None) => self.give_up(key, &file, None),
                Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                    self.put_off(key, &error)
                }
                Err(error) => {
                    tracing::error!(%error, "a spooled batch is damaged; setting it aside");
                    self.tally.lost += 1;
                    self.slot.set_aside(key);
                    self.give_up(key, &file, Some(LossReason::SpoolDamaged));
                }
            }
        }
        let (&key, notice) = self.notices.iter().find(|(key, _)| self.is_ready(key))?;
        self.checked_out.push(key);
        Some((key, CompressedBatch::new(&notice.to_batch())))
    }

    fn is_ready(&self, key: &u64) -> bool {
        !self.checked_out.contains(key) && !self.unsupported.contains(key)
    }

    /// Reads a file, and repairs its head if need be. A file that has vanished reads as empty, and
    /// so counts as damaged. After any other error, the file is put off and this returns `None`.
    fn read(&mut self, key: u64) -> Option<Vec<u8>> {
        match self.slot.read(key) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                self.put_off(key, &error);
                None
            }
            read => Some(file::mend(read.unwrap_or_default())),
        }
    }

    /// Skips a file until [`Self::check_in_all`]. The file may be intact, as when it has a newer
    /// format or we have run out of descriptors, so it must not be counted as lost.
    fn put_off(&mut self, key: u64, error: &io::Error) {
        self.checked_out.push(key);
        let cause = format!("cannot read spool file {key:020}.batch: {error}");
        if self.unreadable.is_none() {
            tracing::warn!("{cause}; keeping it, and sending the others");
        }
        self.unreadable = Some((key, cause));
    }

    /// Why a file was put off, if one was.
    pub(crate) fn unreadable(&self) -> Option<String> {
        self.unreadable.clone().map(|(_, cause)| cause)
    }

    /// Makes every checked-out batch ready to send again: those that a broken stream left
    /// unanswered, and those that were put off.
    pub(crate) fn check_in_all(&mut self) {
        self.checked_out.clear();
    }

    /// Keeps a batch that the server is too old to understand, and stops offering it for now.
    pub(crate) fn unsupported(&mut self, key: u64) {
        self.checked_out.retain(|checked_out| *checked_out != key);
        self.unsupported.insert(key);
    }

    /// Whether any batch waits for a newer server.
    pub(crate) fn awaits_newer_server(&self) -> bool {
        !self.unsupported.is_empty()
    }

    /// Offers the next unsupported batch again. One batch is enough to find out whether the server
    /// has been upgraded.
    pub(crate) fn retry_one(&mut self) {
        let next = self.unsupported.range(self.retried.map_or(0, |key| key + 1)..).next();
        self.retried = next.or(self.unsupported.first()).copied();
        self.retried.inspect(|key| _ = self.unsupported.remove(key));
    }

    /// If the server has accepted the retried batch, it has probably been upgraded, so all the
    /// unsupported batches are offered again.
    fn note_accepted(&mut self, key: u64) {
        if self.retried == Some(key) {
            self.unsupported.clear();
        }
    }

    pub(crate) fn stored(&mut self, key: u64) {
        self.note_accepted(key);
        self.tally.stored += u64::from(self.batches.contains_key(&key));
        self.remove(key);
    }

    pub(crate) fn duplicate(&mut self, key: u64) {
        self.note_accepted(key);
        self.tally.duplicates += u64::from(self.batches.contains_key(&key));
        self.remove(key);
    }

    pub(crate) fn refused(&mut self, key: u64, reason: &str) {
        tracing::error!(reason, "the server refused a batch; setting it aside");
        self.slot.set_aside(key);
        if !self.batches.contains_key(&key) {
            self.remove(key);
        } else if let Some(file) = self.read(key) {
            self.tally.refused += 1;
            self.give_up(key, &file, Some(LossReason::Refused));
        }
    }

    /// Drops the oldest batch that is not checked out. Returns false if there is none.
    fn evict_oldest(&mut self) -> bool {
        let Some(&key) = self.batches.keys().find(|key| !self.checked_out.contains(key)) else {
            return false;
        };
        let Some(file) = self.read(key) else { return true };
        if self.tally.lost.is_multiple_of(1000) {
            tracing::warn!("the spool is full; dropping its oldest batches, which count as lost");
        }
        self.tally.lost += 1;
        self.give_up(key, &file, None);
        true
    }

    /// Replaces a batch by its notice. The notice blames a full spool, unless `reason` says
    /// otherwise.
    fn give_up(&mut self, key: u64, file: &[u8], reason: Option<LossReason>) {
        let Ok(Some(mut notice)) = file::read_notice(file) else { return self.remove(key) };
        if let Some(reason) = reason {
            notice.set_reason(reason);
        }
        self.forget(key);
        // The notice is at the start of the file, and truncating needs no free space. So the notice
        // survives even on a full disk.
        self.slot.truncate(key, file::write_notice(&notice).len());
        self.keep_notice(key, Some(notice));
    }

    /// Keeps a notice. If it continues an earlier notice, the two are merged, so that a long outage
    /// does not leave a file for every lost batch.
    fn keep_notice(&mut self, key: u64, notice: Option<Notice>) {
        let Some(notice) = notice else { return };
        let mut earlier =
            self.notices.iter_mut().filter(|(key, _)| !self.checked_out.contains(key));
        let home = earlier.rfind(|(_, earlier)| earlier.is_continued_by(&notice));
        let (home_key, home) = match home {
            Some((&home_key, earlier)) => (home_key, earlier.append(notice)),
            None => (key, &*self.notices.entry(key).or_insert(notice)),
        };
        // If this fails, the notice is still sent from memory.
        let written = self.slot.write(home_key, &file::write_notice(home));
        if home_key != key && written.is_ok() {
            self.slot.delete(key);
        }
        if self.notices.len() > MOST_NOTICES
            && let Some(&oldest) = self.notices.keys().find(|key| !self.checked_out.contains(key))
        {
            tracing::warn!("the spool holds too many notices; some lost batches go uncounted");
            self.remove(oldest);
        }
    }

    fn remove(&mut self, key: u64) {
        self.forget(key);
        self.slot.delete(key);
    }

    fn remember(&mut self, key: u64, size: u64) {
        self.used_bytes += size;
        self.used_bytes -= self.batches.insert(key, size).unwrap_or(0);
    }

    fn forget(&mut self, key: u64) {
        self.used_bytes -= self.batches.remove(&key).unwrap_or(0);
        self.notices.remove(&key);
        self.unsupported.remove(&key);
        self.unreadable.take_if(|(unreadable, _)| *unreadable == key);
        self.checked_out.retain(|checked_out| *checked_out != key);
    }
}
