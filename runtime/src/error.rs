//! What can go wrong.

use std::io;

use bytesize::ByteSize;

use crate::heap::{MAX_OBJECT_BYTES, SITE_SLOTS};

/// A failure to set something up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of its range.
    #[error("{setting} must be {expected}")]
    Setting {
        /// Its name.
        setting: &'static str,
        /// Its range.
        expected: String,
    },
    /// The operating system refused address space. A heap that is merely full gives [`HeapFull`].
    #[error("cannot reserve address space; try a smaller heap or a higher `ulimit -v`")]
    Memory(#[source] io::Error),
    /// The operating system refused a thread.
    #[error("cannot start a thread")]
    Thread(#[source] io::Error),
    /// Trimming was asked for where it cannot work.
    #[error("trimming the native heap is unsupported without glibc; set the trim interval to 0")]
    TrimUnsupported,
    /// A thread tried to attach twice.
    #[error("this thread is already attached to a runtime")]
    AlreadyAttached,
    /// The lock word has no more room for thread ids.
    #[error("a runtime can attach about four million threads in its life")]
    TooManyThreads,
    /// The header has no more room for site numbers.
    #[error("a runtime can have at most {} allocation sites", SITE_SLOTS - 1)]
    TooManySites,
    /// A site's layout is past the limit.
    #[error("an object of {} is larger than the limit of {}", ByteSize(*bytes), ByteSize(MAX_OBJECT_BYTES))]
    ObjectTooLarge {
        /// Its size.
        bytes: u64,
    },
    /// A scenario's threads never finished the work that was being measured.
    #[error("the scenario's threads deadlocked; have them take locks in the same order")]
    Deadlock,
    /// The heap filled up where a program cannot carry on without the object.
    #[error(transparent)]
    HeapFull(#[from] HeapFull),
}

/// There is no room for an object even after collecting everything. The runtime stays usable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the heap has no room for an object of {}; keep less alive or use a larger heap", ByteSize(*bytes))]
pub struct HeapFull {
    /// The size of the object.
    pub bytes: u64,
}
