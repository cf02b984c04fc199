//! One agent's share of a spool folder.
//!
//! ```text
//! spool/0/lock                        held by the agent that uses this slot, until it exits
//! spool/0/01767225600000000000.batch  one batch or notice, named for its key
//! spool/refused/                      the latest files that could not be read or were refused
//! ```
//!
//! An agent locks the first free slot, and moves in the files of every other slot that is free.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::atomic_file::{remove_drafts, write_atomically};
use crate::now_ns;

const EXTENSION: &str = "batch";

/// How many set-aside files are kept for a person to look at.
const MOST_SET_ASIDE: usize = 16;

pub(super) struct Slot {
    folder: PathBuf,
    root: PathBuf,
    last_key: u64,
    lock: File,
}

/// The space that a file takes, in the usual 4 KiB blocks.
pub(super) fn size_on_disk(length: u64) -> u64 {
    length.next_multiple_of(4096)
}

impl Slot {
    /// Claims a slot, and returns it with the key and size of every file that it now holds.
    pub(super) fn claim(root: &Path) -> io::Result<(Self, BTreeMap<u64, u64>)> {
        let mut number = 0;
        let (folder, lock) = loop {
            let folder = root.join(number.to_string());
            // Batches hold stacks and class names, which other users must not read.
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            match try_lock(&folder) {
                Ok(Some(lock)) => break (folder, lock),
                Err(error) if !is_another_users(&folder) => return Err(error),
                _ => number += 1,
            }
        };
        let mut slot = Self { folder, root: root.to_owned(), last_key: 0, lock };
        remove_drafts(&slot.folder);
        let mut files = list(&slot.folder)?;
        for entry in fs::read_dir(root)? {
            let other = entry?.path();
            if key_of(&other).is_some() && other != slot.folder && other.is_dir() {
                slot.adopt(&other, &mut files)?;
            }
        }
        slot.last_key = files.keys().last().copied().unwrap_or(0);
        Ok((slot, files))
    }

    /// Claims a new slot if someone deleted this one, and returns the files that came with it.
    pub(super) fn reclaim_if_deleted(&mut self) -> io::Result<BTreeMap<u64, u64>> {
        if self.lock.metadata()?.nlink() > 0 {
            return Ok(BTreeMap::new());
        }
        let (slot, files) = Self::claim(&self.root)?;
        *self = Self { last_key: self.last_key.max(slot.last_key), ..slot };
        Ok(files)
    }

    fn adopt(&self, other: &Path, files: &mut BTreeMap<u64, u64>) -> io::Result<()> {
        // Leave the slot alone if a running agent has locked it, or if another user owns it.
        let Ok(Some(_lock)) = try_lock(other) else { return Ok(()) };
        remove_drafts(other);
        for (old_key, size) in list(other)? {
            let key = (old_key..).find(|key| !files.contains_key(key)).unwrap_or(old_key);
            fs::rename(path(other, old_key), path(&self.folder, key))?;
            files.insert(key, size);
        }
        Ok(())
    }

    /// A key above all others. Keys follow the clock, so files from different slots sort by age.
    pub(super) fn next_key(&mut self) -> u64 {
        self.last_key = (self.last_key + 1).max(now_ns().unsigned_abs());
        self.last_key
    }

    /// Creates or replaces a file, whole or not at all, and returns the space that it takes.
    pub(super) fn write(&self, key: u64, bytes: &[u8]) -> io::Result<u64> {
        write_atomically(&path(&self.folder, key), bytes, 0o600)?;
        Ok(size_on_disk(bytes.len() as u64))
    }

    pub(super) fn read(&self, key: u64) -> io::Result<Vec<u8>> {
        fs::read(path(&self.folder, key))
    }

    // The methods below ignore errors. At worst a file that is left behind is sent again, and the
    // server ignores the repeat.

    pub(super) fn truncate(&self, key: u64, length: usize) {
        let file = File::options().write(true).open(path(&self.folder, key));
        let _ = file.and_then(|file| file.set_len(length as u64));
    }

    pub(super) fn delete(&self, key: u64) {
        let _ = fs::remove_file(path(&self.folder, key));
    }

    /// Keeps a copy of a file for a person to look at.
    pub(super) fn set_aside(&self, key: u64) {
        let refused = self.root.join("refused");
        let _ = DirBuilder::new().mode(0o700).create(&refused);
        for old in list(&refused).unwrap_or_default().keys().rev().skip(MOST_SET_ASIDE - 1) {
            let _ = fs::remove_file(path(&refused, *old));
        }
        let _ = fs::copy(path(&self.folder, key), path(&refused, key));
    }
}

fn path(folder: &Path, key: u64) -> PathBuf {
    folder.join(format!("{key:020}.{EXTENSION}"))
}

/// The number in the name of a slot or a file. Numbers over `i64::MAX` are rejected, so that a
/// stray file cannot make [`Slot::next_key`] overflow.
fn key_of(path: &Path) -> Option<u64> {
    path.file_stem()?.to_str()?.parse::<i64>().ok()?.try_into().ok()
}

fn is_another_users(folder: &Path) -> bool {
    folder.metadata().is_ok_and(|folder| folder.uid() != rustix::process::geteuid().as_raw())
}

fn try_lock(folder: &Path) -> io::Result<Option<File>> {
    let file = File::create(folder.join("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn list(folder: &Path) -> io::Result<BTreeMap<u64, u64>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if let Some(key) = key_of(&entry.path()).filter(|key| entry.path() == path(folder, *key)) {
            files.insert(key, size_on_disk(entry.metadata()?.len()));
        }
    }
    Ok(files)
}
