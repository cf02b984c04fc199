//! What a file is, by its first bytes.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;

/// How much of a file is examined. It covers tar's `ustar` at offset 257, and is enough to tell
/// text from binary data.
pub(crate) const HEAD_BYTES: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Recording,
    Text,
    Compressed(Compression),
    Tar,
    Zip,
    /// A format that cannot be imported. The text completes "not a JFR recording or a GC log: ...".
    Foreign(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Gzip,
    Zstd,
    Lz4,
}

const MARKS: [(&[u8], Format); 19] = [
    (b"FLR\0", Format::Recording),
    (b"\x1f\x8b", Format::Compressed(Compression::Gzip)),
    (b"\x28\xb5\x2f\xfd", Format::Compressed(Compression::Zstd)),
    // pzstd starts with a frame that readers skip.
    (b"\x50\x2a\x4d\x18", Format::Compressed(Compression::Zstd)),
    (b"\x04\x22\x4d\x18", Format::Compressed(Compression::Lz4)),
    (b"\x02\x21\x4c\x18", Format::Compressed(Compression::Lz4)),
    (b"PK\x03\x04", Format::Zip),
    (b"PK\x05\x06", Format::Zip),
    (b"JAVA PROFILE ", Format::Foreign("it is a heap dump, which Eclipse MAT or VisualVM opens")),
    (
        b"\0\x12portable heap dump",
        Format::Foreign("it is an OpenJ9 heap dump, which Eclipse MAT opens"),
    ),
    (b"\x7fELF", Format::Foreign("it is a core dump or a program")),
    (b"\xca\xfe\xba\xbe", Format::Foreign("it is a Java class file")),
    (b"\xfd7zXZ\0", Format::Foreign("it is compressed with xz; pipe `xz -dc FILE` to `-`")),
    (b"BZh", Format::Foreign("it is compressed with bzip2; pipe `bzip2 -dc FILE` to `-`")),
    (b"7z\xbc\xaf\x27\x1c", Format::Foreign("it is a 7z archive; unpack it first")),
    (b"Rar!\x1a\x07", Format::Foreign("it is a RAR archive; unpack it first")),
    (b"PERFILE2", Format::Foreign("it is a recording of Linux perf")),
    (
        b"SQLite format 3\0",
        Format::Foreign(
            "it is a SQLite database; if it is heapgauge's, use `heapgauge serve --database FILE`",
        ),
    ),
    (b"%PDF-", Format::Foreign("it is a PDF document")),
];

impl Format {
    pub fn of(head: &[u8]) -> Self {
        if let Some((_, format)) = MARKS.iter().find(|(mark, _)| head.starts_with(mark)) {
            return *format;
        }
        let is_utf16 = head.starts_with(b"\xff\xfe") || head.starts_with(b"\xfe\xff");
        // A log that `copytruncate` rotated starts with NULs.
        let is_binary = |byte: &&u8| matches!(byte, 0..=6 | 14..=26 | 28..=31);
        let binary = head.iter().skip_while(|byte| **byte == 0).filter(is_binary).count();
        match head {
            [] => Self::Foreign("it is empty"),
            _ if head.get(257..262) == Some(b"ustar") => Self::Tar,
            _ if is_utf16 || binary <= head.len() / 50 => Self::Text,
            _ => Self::Foreign("it is binary data of some other kind"),
        }
    }
}

/// Guesses what a text file with no GC log lines is, for the error message.
pub(crate) fn describe_text(head: &[u8]) -> &'static str {
    let head = String::from_utf8_lossy(head).to_ascii_lowercase();
    let signs = [
        ("full thread dump", "it is a thread dump"),
        ("0section", "it is an OpenJ9 javacore"),
        ("a fatal error has been detected", "it is a JVM's crash report"),
        ("there is insufficient memory for the java", "it is a JVM's crash report"),
        ("#instances", "it is a class histogram"),
        ("git-lfs.github.com", "it is a Git LFS pointer; fetch the file with `git lfs pull`"),
        ("<!doctype html", "it is a web page"),
        ("<html", "it is a web page"),
        ("<configuration", "it holds a recording's settings, and no events"),
        ("\"recording\"", "it is the output of `jfr print`; import the recording itself"),
        ("<af type=", "it is in the format of IBM Java 6, which is not read"),
    ];
    let known = signs.into_iter().find(|(words, _)| head.contains(words));
    known.map_or(
        "it is text with no collection in it; a JVM writes a log with -Xlog:gc*:file=gc.log",
        |(_, what)| what,
    )
}

impl Compression {
    pub fn expand<'a>(self, packed: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let packed = BufReader::with_capacity(64 << 10, packed);
        Ok(match self {
            Self::Gzip => Box::new(NamedLayer("gzip", MultiGzDecoder::new(packed))),
            Self::Zstd => Box::new(NamedLayer("zstd", zstd::Decoder::with_buffer(packed)?)),
            Self::Lz4 => {
                Box::new(NamedLayer("lz4", Lz4Frames(lz4_flex::frame::FrameDecoder::new(packed))))
            }
        })
    }
}

/// Wraps a decompressor, so that the error for a truncated file names the compression that ended
/// early.
struct NamedLayer<R>(&'static str, R);

impl<R: Read> Read for NamedLayer<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                io::Error::other(format!("it is cut short: its {} stream ends early", self.0))
            }
            _ => error,
        })
    }
}

/// Reads on through consecutive LZ4 frames. `lz4_flex` reports the end of the input after each
/// frame, which would drop all but the first of several files joined with `cat`.
struct Lz4Frames<R: Read>(lz4_flex::frame::FrameDecoder<R>);

impl<R: BufRead> Read for Lz4Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.0.read(buffer)?;
            if length > 0 || buffer.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(length);
            }
        }
    }
}
