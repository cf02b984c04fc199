//! The format of one spool file.
//!
//! ```text
//! "HGSP"  version: u16  length: u32  notice: [u8; length]  checksum: u64  batch...
//! ```
//!
//! Integers are little-endian. The notice is a protobuf `Batch`, empty for a batch that has none,
//! and the checksum is its XXH3-64. The batch is a protobuf `Batch` in a checksummed zstd frame.
//! A file that ends after the checksum is a notice alone.
//!
//! No checksum of format 1 covers the version. So if a file is valid format 1 in everything but its
//! version, we take the version to be damaged, and send the batch. Any other file with a version
//! from 2 to 255 is taken to be a newer release's, and is kept for that release. Later formats must
//! number themselves within that range.

use std::io::{self, Read, Write};
use std::ops::RangeInclusive;

use heapgauge_model::{Batch, limits};
use heapgauge_proto::{encode, v1};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use super::notice::Notice;

const MAGIC: [u8; 4] = *b"HGSP";
const VERSION: u16 = 1;
const LATER_VERSIONS: RangeInclusive<u16> = VERSION + 1..=255;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// The message limit, less room for the other fields of the `SendRequest` around the batch.
const LARGEST_BATCH: usize = limits::BATCH_BYTES - 32;

/// A batch, encoded as the bytes of its file. Encoding is the slow part of spooling, so it is done
/// before the spool is locked.
pub(crate) struct SpoolFile {
    pub(super) bytes: Vec<u8>,
    pub(super) notice: Option<Notice>,
}

impl SpoolFile {
    pub(crate) fn new(batch: &Batch) -> Self {
        let notice = Notice::for_batch(batch);
        let head = notice.as_ref().map_or_else(|| write_head(&[]), write_notice);
        let bytes = compress_onto(head, &encode(batch).encode_to_vec());
        Self { bytes: bytes.expect("writing to memory does not fail"), notice }
    }
}

/// An encoded batch in a zstd frame. It is sent as it is, so it is encoded and compressed only once.
#[derive(Debug, PartialEq)]
pub(crate) struct CompressedBatch {
    /// The length of the encoded batch before compression.
    pub length: usize,
    pub frame: Vec<u8>,
}

impl CompressedBatch {
    pub(super) fn new(batch: &v1::Batch) -> Self {
        let body = batch.encode_to_vec();
        let frame = compress_onto(Vec::new(), &body).expect("writing to memory does not fail");
        Self { length: body.len(), frame }
    }

    /// Checks that a frame is whole, and within the limit.
    fn checked(frame: &[u8]) -> io::Result<Self> {
        let mut body = zstd::Decoder::with_buffer(frame)?.take(LARGEST_BATCH as u64 + 1);
        let length = io::copy(&mut body, &mut io::sink())? as usize;
        if length > LARGEST_BATCH {
            return Err(io::Error::other(format!("it is over the limit of {LARGEST_BATCH} bytes")));
        }
        Ok(Self { length, frame: frame.to_vec() })
    }

    pub(super) fn unpack(&self) -> Option<Batch> {
        let body = zstd::decode_all(&*self.frame).ok()?;
        heapgauge_proto::decode(v1::Batch::decode(&*body).ok()?).ok()
    }
}

fn compress_onto(head: Vec<u8>, body: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(head, 1)?;
    encoder.include_checksum(true)?;
    encoder.set_pledged_src_size(Some(body.len() as u64))?;
    encoder.write_all(body)?;
    encoder.finish()
}

pub(super) fn write_notice(notice: &Notice) -> Vec<u8> {
    write_head(&notice.to_batch().encode_to_vec())
}

fn write_head(notice: &[u8]) -> Vec<u8> {
    let (length, checksum) = (notice.len() as u32, xxh3_64(notice));
    [&MAGIC[..], &VERSION.to_le_bytes(), &length.to_le_bytes(), notice, &checksum.to_le_bytes()]
        .concat()
}

pub(super) fn read_notice(file: &[u8]) -> io::Result<Option<Notice>> {
    Ok(Notice::from_batch(v1::Batch::decode(split(file)?.0)?))
}

/// The batch in a file, once it is found to be whole, or `None` if the file is a notice alone.
pub(super) fn read_batch(file: &[u8]) -> io::Result<Option<CompressedBatch>> {
    let (notice, compressed) = split(file)?;
    if compressed.is_empty() && !notice.is_empty() {
        return Ok(None);
    }
    CompressedBatch::checked(compressed).map(Some)
}

/// Repairs the part of a file before its batch, if that part is damaged and the batch is still whole.
pub(super) fn mend(file: Vec<u8>) -> Vec<u8> {
    let mended = match split(&file) {
        Ok(_) => None,
        Err(error) if error.kind() == io::ErrorKind::Unsupported => with_our_version(&file),
        Err(_) => with_our_version(&file).or_else(|| with_new_head(&file)),
    };
    mended.unwrap_or(file)
}

/// The file with only its version replaced, if that makes it a valid file of our format. The batch's
/// bytes are not touched, so fields that only a newer release knows still reach the server.
fn with_our_version(file: &[u8]) -> Option<Vec<u8>> {
    let (_, rest) = file.strip_prefix(&MAGIC)?.split_first_chunk::<2>()?;
    let mended = [&MAGIC[..], &VERSION.to_le_bytes(), rest].concat();
    let is_valid = match read_batch(&mended).ok()? {
        Some(batch) => batch.unpack().is_some(),
        None => read_notice(&mended).ok()?.is_some(),
    };
    is_valid.then_some(mended)
}

fn with_new_head(file: &[u8]) -> Option<Vec<u8>> {
    let start = file.windows(ZSTD_MAGIC.len()).position(|bytes| bytes == ZSTD_MAGIC)?;
    Some(SpoolFile::new(&CompressedBatch::checked(&file[start..]).ok()?.unpack()?).bytes)
}

/// The notice and the compressed batch.
fn split(file: &[u8]) -> io::Result<(&[u8], &[u8])> {
    let cut_short = || io::Error::other("the file is cut short");
    let rest = file.strip_prefix(&MAGIC).ok_or_else(|| io::Error::other("not a spool file"))?;
    let (version, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
    let version = u16::from_le_bytes(*version);
    if version != VERSION {
        let message = format!("its format is {version}, and this agent reads {VERSION}");
        return Err(match LATER_VERSIONS.contains(&version) {
            true => io::Error::new(io::ErrorKind::Unsupported, message),
            false => io::Error::other(message),
        });
    }
    let (length, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
    let length = u32::from_le_bytes(*length) as usize;
    let (notice, rest) = rest.split_at_checked(length).ok_or_else(cut_short)?;
    let (checksum, batch) = rest.split_first_chunk().ok_or_else(cut_short)?;
    if u64::from_le_bytes(*checksum) != xxh3_64(notice) {
        return Err(io::Error::other("its checksum is wrong"));
    }
    Ok((notice, batch))
}

/// Reads any bytes as a spool file. A fuzzer cannot guess checksums, so the bytes are also tried as
/// the notice and the batch inside a file whose checksums are right.
#[cfg(feature = "fuzzing")]
pub fn fuzz_spool_file(bytes: &[u8]) {
    let wrapped = compress_onto(write_head(bytes), bytes).expect("it is in memory");
    for file in &[bytes.to_vec(), wrapped].map(mend) {
        if let Ok(Some(mut notice)) = read_notice(file) {
            let copy = notice.clone();
            let _ = notice.is_continued_by(&copy);
            read_notice(&write_notice(notice.append(copy))).expect("a notice can be read again");
        }
        if let Some(batch) = read_batch(file).ok().flatten().and_then(|batch| batch.unpack()) {
            read_batch(&SpoolFile::new(&batch).bytes).expect("a valid batch can be spooled");
        }
    }
}
