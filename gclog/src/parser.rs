//! Cuts a file into lines, and gives each to the reader of its format.

use std::io::{self, BufRead, Read};

use crate::envelope;
use crate::journal::Journal;
use crate::legacy::Legacy;
use crate::openj9::OpenJ9;
use crate::unified::Unified;

/// The rest of a longer line is skipped. Only an application's output or a command line is so long.
const LINE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Parser {
    pub journal: Journal,
    pub unified: Unified,
    legacy: Legacy,
    openj9: OpenJ9,
    line: Vec<u8>,
    /// The parts read so far of a line that a container runtime split.
    parts: String,
}

impl Parser {
    /// Reads one line into the journal, and gives its length in bytes, which is 0 at the file's end.
    pub fn read_line(&mut self, file: &mut impl BufRead) -> io::Result<usize> {
        let mut line = std::mem::take(&mut self.line);
        line.clear();
        let mut length = file.by_ref().take(LINE_BYTES as u64).read_until(b'\n', &mut line)?;
        // After logrotate's `copytruncate`, the JVM goes on writing at its old offset. The next
        // line then follows a run of NULs, which can be of any length.
        let hole = line.iter().take_while(|byte| **byte == 0).count();
        if length == LINE_BYTES && !line.ends_with(b"\n") {
            length += match hole {
                0 => file.skip_until(b'\n')?,
                LINE_BYTES => 0,
                _ => file.by_ref().take(LINE_BYTES as u64).read_until(b'\n', &mut line)?,
            };
        }
        match str::from_utf8(&line[hole..]) {
            Ok(text) => self.unwrap(text),
            Err(_) => self.unwrap(&String::from_utf8_lossy(&line[hole..])),
        }
        self.line = line;
        Ok(length)
    }

    /// Gives up waiting for the rest of a record.
    pub fn finish(&mut self) {
        let parts = std::mem::take(&mut self.parts);
        self.parse(&parts);
        self.legacy.finish(&mut self.journal);
        self.openj9.finish(&mut self.journal);
    }

    fn unwrap(&mut self, line: &str) {
        let line =
            envelope::unwrap(line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']));
        self.journal.received_ns = line.received_ns;
        if self.parts.is_empty() && !line.is_partial {
            return self.parse(&line.text);
        }
        if self.parts.len() < LINE_BYTES {
            self.parts += &line.text;
        }
        if !line.is_partial {
            let whole = std::mem::take(&mut self.parts);
            self.parse(&whole);
        }
    }

    fn parse(&mut self, line: &str) {
        let journal = &mut self.journal;
        if !self.unified.read(line, journal) && !self.openj9.read(line, journal) {
            self.legacy.read(line, journal);
        }
    }
}
