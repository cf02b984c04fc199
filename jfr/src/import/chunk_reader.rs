//! Cuts a stream into chunks.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};

use flate2::bufread::MultiGzDecoder;

use crate::error::{Cause, Result, check_limit, damaged};
use crate::format::Header;
use crate::{CHUNK_BYTES, Error};

/// Up to this size, a chunk's buffer is reserved at once. Growing it would leave copies behind.
const MOST_RESERVED_BYTES: u64 = 32 << 20;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// How the next chunk starts, after one that was never finished: the magic, then major version 2.
const NEXT_HEADER: &[u8] = b"FLR\0\0\x02\0";

/// Reads a recording's chunks, and keeps the latest one's number and offset for error messages.
pub(super) struct ChunkReader<R> {
    stream: Stream<R>,
    chunks: u64,
    chunk_offset: u64,
    consumed: u64,
    pub most_bytes: u64,
    /// Whether the last chunk was unfinished. Unflushed bytes may then follow it, beyond the size
    /// in its header.
    unfinished: bool,
}

type Sniffed<R> = BufReader<Chain<Cursor<Vec<u8>>, R>>;

enum Stream<R> {
    Unread(Option<R>),
    Plain(Sniffed<R>),
    Gzip(Box<BufReader<MultiGzDecoder<Sniffed<R>>>>),
}

impl<R: Read> ChunkReader<R> {
    pub fn new(reader: R) -> Self {
        let stream = Stream::Unread(Some(reader));
        Self {
            stream,
            chunks: 0,
            chunk_offset: 0,
            consumed: 0,
            most_bytes: u64::MAX,
            unfinished: false,
        }
    }

    pub fn error(&self, cause: Cause) -> Error {
        match cause {
            Cause::Empty | Cause::Instance(_) => cause.into(),
            _ => Error::in_chunk(self.chunks, self.chunk_offset, cause),
        }
    }

    /// The next chunk that has anything to decode, with its bytes from the header on.
    pub fn next_chunk(&mut self) -> Result<Option<(Header, Vec<u8>)>> {
        loop {
            self.chunks += 1;
            let mut bytes = if self.unfinished { self.skip_unflushed()? } else { Vec::new() };
            self.chunk_offset = self.consumed - bytes.len() as u64;
            self.fill(&mut bytes, Header::BYTES as u64)?;
            if bytes.is_empty() {
                return if self.chunks == 1 { Err(Cause::Empty.into()) } else { Ok(None) };
            }
            let header = match Header::parse(&bytes) {
                Err(cause) if self.chunks > 1 && matches!(*cause, Cause::NotJfr) => {
                    return damaged("what follows the last chunk is not a chunk");
                }
                header => header?,
            };
            self.unfinished = header.is_flushing();
            if header.is_described() {
                self.fill(&mut bytes, header.size)?;
                let (found, expected) = (bytes.len() as u64, header.size);
                if found < expected {
                    return Err(Cause::CutShort { part: "chunk", found, expected }.into());
                }
                return Ok(Some((header, bytes)));
            }
            // A JVM that was killed before its first flush leaves a header and nothing to read.
            if !header.is_flushing() {
                return Err(Cause::NeverDescribed.into());
            }
        }
    }

    /// Reads until `bytes` has this length or the stream ends. Memory is used only as bytes arrive,
    /// so a header that claims a huge size costs nothing.
    fn fill(&mut self, bytes: &mut Vec<u8>, length: u64) -> Result<()> {
        let wanted = length - bytes.len() as u64;
        bytes.reserve_exact(wanted.min(MOST_RESERVED_BYTES) as usize);
        let read = self.stream.reader()?.take(wanted).read_to_end(bytes).map_err(cause)?;
        self.consumed += read as u64;
        check_limit("the recording's size in bytes", self.consumed, self.most_bytes)
    }

    /// Skips what a killed JVM wrote after its last flush. Returns the start of the next header.
    fn skip_unflushed(&mut self) -> Result<Vec<u8>> {
        let (reader, mut matched, mut skipped) = (self.stream.reader()?, 0, 0);
        for byte in reader.bytes() {
            let byte = byte.map_err(cause)?;
            skipped += 1;
            check_limit("the chunk's size in bytes", skipped, CHUNK_BYTES)?;
            matched =
                if byte == NEXT_HEADER[matched] { matched + 1 } else { usize::from(byte == b'F') };
            if matched == NEXT_HEADER.len() {
                self.consumed += skipped;
                return Ok(NEXT_HEADER.to_vec());
            }
        }
        Ok(Vec::new())
    }
}

impl<R: Read> Stream<R> {
    /// Gzip turns up under any file name, so the first bytes decide.
    fn reader(&mut self) -> Result<&mut dyn BufRead> {
        if let Self::Unread(unread) = self
            && let Some(mut reader) = unread.take()
        {
            let mut start = Vec::new();
            reader.by_ref().take(2).read_to_end(&mut start).map_err(Cause::Io)?;
            let gzip = start == GZIP_MAGIC;
            let sniffed = BufReader::new(Cursor::new(start).chain(reader));
            *self = match gzip {
                true => Self::Gzip(Box::new(BufReader::new(MultiGzDecoder::new(sniffed)))),
                false => Self::Plain(sniffed),
            };
        }
        match self {
            Self::Plain(reader) => Ok(reader),
            Self::Gzip(reader) => Ok(reader),
            Self::Unread(_) => Err(Cause::Empty.into()),
        }
    }
}

fn cause(error: io::Error) -> Cause {
    if error.kind() == io::ErrorKind::UnexpectedEof {
        Cause::GzipCutShort
    } else {
        Cause::Io(error)
    }
}
