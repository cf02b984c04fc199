//! The 68 big-endian bytes that start a chunk.
//!
//! ```text
//!  0 "FLR\0"      4 major, minor   8 size           16 last checkpoint   24 latest metadata
//! 32 start (ns)  40 duration (ns) 48 start (ticks)  56 ticks a second    64 state
//! ```

use heapgauge_model::limits;

use crate::CHUNK_BYTES;
use crate::error::{Cause, Result, check_limit, damaged};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Header {
    /// How many bytes have been flushed, this header included. An unfinished chunk's file has more.
    pub size: u64,
    pub checkpoint_offset: u64,
    pub metadata_offset: u64,
    pub start_ns: i64,
    pub end_ns: i64,
    pub start_ticks: u64,
    ticks_per_ns: f64,
    /// 0 once the chunk is finished, [`Self::UPDATING`], or else a count of flushes.
    state: u8,
}

impl Header {
    pub const BYTES: usize = 68;
    pub const MAGIC: &[u8] = b"FLR\0";
    pub const STATE_OFFSET: usize = 64;
    /// The state while the JVM rewrites the other fields.
    pub const UPDATING: u8 = 255;

    /// Reads a header from as many of its bytes as there are.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if !Self::MAGIC.starts_with(&bytes[..bytes.len().min(4)]) {
            return Err(Cause::NotJfr.into());
        }
        if let Some(&[a, b, c, d]) = bytes.get(4..8) {
            match (u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d])) {
                (1 | 2, _) => {}
                (0, 9) => return Err(Cause::Format09.into()),
                (major, minor) => return Err(Cause::Version(major, minor).into()),
            }
        }
        let Some(bytes) = bytes.first_chunk::<{ Self::BYTES }>() else {
            let (found, expected) = (bytes.len() as u64, Self::BYTES as u64);
            return Err(Cause::CutShort { part: "header", found, expected }.into());
        };
        let field = |offset: usize| u64::from_be_bytes(bytes.as_chunks().0[offset / 8]);
        let [size, checkpoint_offset, metadata_offset, start_ns, duration_ns] =
            [8, 16, 24, 32, 40].map(field);
        let header = Self {
            size,
            checkpoint_offset,
            metadata_offset,
            start_ns: start_ns as i64,
            end_ns: start_ns.saturating_add(duration_ns) as i64,
            start_ticks: field(48),
            ticks_per_ns: field(56) as f64 / 1e9,
            state: bytes[Self::STATE_OFFSET],
        };
        if header.is_described() {
            check_limit("the chunk's size in bytes", size, CHUNK_BYTES)?;
            let body = Self::BYTES as u64..size;
            if !body.contains(&metadata_offset) || checkpoint_offset >= size {
                return damaged("the header points outside the chunk");
            }
            let latest = limits::TIME_NS as u64;
            if duration_ns > limits::DURATION_NS
                || start_ns > latest - duration_ns
                || field(56) == 0
            {
                return damaged("the header's clock is impossible");
            }
        }
        Ok(header)
    }

    /// Whether there is metadata yet. Until there is, no other field can be relied on.
    pub fn is_described(&self) -> bool {
        self.metadata_offset != 0
    }

    pub fn is_finished(&self) -> bool {
        self.state == 0 && self.is_described()
    }

    /// Whether the writer describes its events as it goes, and not only when it finishes a chunk.
    pub fn is_flushing(&self) -> bool {
        self.state != 0
    }

    /// Converts a tick count to Unix time. The arithmetic is the JDK's, to agree with it exactly.
    #[inline]
    pub fn time_ns(&self, ticks: u64) -> Result<i64> {
        let elapsed_ns = ticks.wrapping_sub(self.start_ticks) as i64 as f64 / self.ticks_per_ns;
        match self.start_ns.saturating_add(elapsed_ns as i64) {
            time_ns @ 0..=limits::TIME_NS => Ok(time_ns),
            _ => damaged("an event's time is impossible"),
        }
    }

    /// The time from the chunk's start to a tick count, which may be before it.
    pub fn ns_until(&self, ticks: u64) -> i64 {
        let ns = ticks.wrapping_sub(self.start_ticks) as i64 as f64 / self.ticks_per_ns;
        (ns as i64).clamp(-limits::TIME_NS, limits::TIME_NS)
    }

    /// Converts a number of ticks. A negative one is 0.
    pub fn duration_ns(&self, ticks: u64) -> u64 {
        (ticks as i64 as f64 / self.ticks_per_ns) as u64
    }

    /// An event's start and duration. A negative duration, which the clocks of two cores can give,
    /// becomes 0.
    pub fn lasting(&self, start_ticks: u64, duration_ticks: u64) -> Result<(i64, u64)> {
        let start_ns = self.time_ns(start_ticks)?;
        let end_ns = self.time_ns(start_ticks.wrapping_add(duration_ticks))?;
        match (end_ns - start_ns).max(0) as u64 {
            duration_ns @ 0..=limits::DURATION_NS => Ok((start_ns, duration_ns)),
            _ => damaged("an event's duration is impossible"),
        }
    }
}
