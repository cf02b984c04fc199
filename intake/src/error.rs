//! Why a file cannot be imported.

use std::io;

use crate::budget::PastLimit;

/// A file that cannot be read, or not to its end. The message names the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file has another format, which the text describes.
    #[error("not a JFR recording or a GC log: {0}")]
    Foreign(&'static str),
    /// The input is a folder or an archive with nothing to import.
    #[error("it holds no JFR recording and no GC log")]
    NothingInside,
    /// The file, or the compression or archive around it, cannot be read.
    #[error("{}{}", if is_past_limit(.0) || io::Error::raw_os_error(.0).is_some() { "" } else { "cannot be read: " }, .0)]
    Io(io::Error),
    /// The file is a damaged recording.
    #[error(transparent)]
    Recording(#[from] heapgauge_jfr::Error),
    /// The file is a damaged GC log.
    #[error(transparent)]
    Log(#[from] heapgauge_gclog::Error),
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::Io(cause)
    }
}

impl Error {
    /// Whether the input went past a limit, rather than being damaged or unreadable.
    pub fn is_too_large(&self) -> bool {
        match self {
            Self::Io(cause) | Self::Log(heapgauge_gclog::Error::Io { cause, .. }) => {
                is_past_limit(cause)
            }
            Self::Recording(cause) => cause.is_too_large(),
            _ => false,
        }
    }
}

fn is_past_limit(error: &io::Error) -> bool {
    error.kind() == PastLimit::KIND
}
