//! Why a recording cannot be read.

use std::io;

use heapgauge_model::InstanceError;

/// A recording that cannot be read, or not to its end. The message names the cause and the place.
#[derive(Debug, thiserror::Error)]
#[error("{}{cause}", self.place())]
pub struct Error {
    /// The chunk's number from 1, and its offset in the uncompressed recording.
    chunk: Option<(u64, u64)>,
    cause: Cause,
}

impl Error {
    pub(crate) fn in_chunk(number: u64, offset: u64, cause: Cause) -> Self {
        let of_the_file = number == 1 && matches!(cause, Cause::NotJfr | Cause::Format09);
        Self { chunk: (!of_the_file).then_some((number, offset)), cause }
    }

    /// Whether the input went past a size limit, rather than being damaged or unreadable.
    pub fn is_too_large(&self) -> bool {
        matches!(self.cause, Cause::Limit { .. })
    }

    fn place(&self) -> String {
        let place = |(number, offset)| format!("chunk {number}, at byte {offset}: ");
        self.chunk.map(place).unwrap_or_default()
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self { chunk: None, cause }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("not a JFR recording: it is empty")]
    Empty,
    #[error("not a JFR recording: it does not start with \"FLR\"")]
    NotJfr,
    #[error(
        "JFR format 0.9, from Oracle JDK 7 or 8, is not supported; record with OpenJDK 8u262 or \
         later, or any JDK from 11 on (java -XX:StartFlightRecording=filename=app.jfr ...)"
    )]
    Format09,
    #[error("JFR format {0}.{1} is not supported; formats 1 and 2 are")]
    Version(u16, u16),
    #[error("the recording is cut short: {found} of the {part}'s {expected} bytes are there")]
    CutShort { part: &'static str, found: u64, expected: u64 },
    #[error("the recording is cut short: its gzip stream ends early")]
    GzipCutShort,
    #[error(
        "the process ended before it described this chunk's events, so they cannot be decoded; \
         a JDK from 14 on describes them every second"
    )]
    NeverDescribed,
    #[error("{what} is past the limit of {limit}")]
    Limit { what: &'static str, limit: u64 },
    #[error("damaged: {0}")]
    Damaged(&'static str),
    #[error(transparent)]
    Instance(#[from] InstanceError),
    #[error("cannot be read: {0}")]
    Io(io::Error),
}

/// Decoding returns a result for every integer, so the error is boxed to keep results small.
pub(crate) type Result<T, E = Box<Cause>> = std::result::Result<T, E>;

#[cold]
pub(crate) fn damaged<T>(what: &'static str) -> Result<T> {
    Err(Cause::Damaged(what).into())
}

pub(crate) fn check_limit(what: &'static str, value: u64, limit: u64) -> Result<()> {
    if value > limit { Err(Cause::Limit { what, limit }.into()) } else { Ok(()) }
}
