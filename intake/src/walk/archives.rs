//! The files in tar and zip archives. Nothing is unpacked to disk under its own name.

use std::io::{self, Read, Seek};

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use zip::ZipArchive;
use zip::result::ZipError;

use super::{Found, PendingFile, Walk};
use crate::Error;
use crate::budget::{MOST_FILES, PastLimit};
use crate::names::file_name;

impl Walk<'_> {
    pub(super) fn tar(&mut self, archive: &PendingFile, bytes: impl Read) -> Result<(), Error> {
        for entry in tar::Archive::new(bytes).entries()? {
            let entry = entry?;
            self.budget.count_file()?;
            // A sparse file's holes read as zeros and can have any size, so such a file counts
            // against the expansion limit as a compressed one does.
            let (entry_type, seconds) = (entry.header().entry_type(), entry.header().mtime().ok());
            if entry_type.is_file() || entry_type.is_gnu_sparse() {
                let modified_ns = seconds
                    .and_then(|seconds| i64::try_from(seconds).ok()?.checked_mul(1_000_000_000));
                let member =
                    archive.member(&String::from_utf8_lossy(&entry.path_bytes()), modified_ns);
                self.member(&member, Ok(entry), entry_type.is_gnu_sparse())?;
            }
            if self.is_stopped {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn zip(
        &mut self,
        archive: &PendingFile,
        bytes: impl Read + Seek,
    ) -> Result<(), Error> {
        let damaged =
            |cause| io::Error::other(format!("the zip archive is damaged or cut short ({cause})"));
        let mut zip = ZipArchive::new(io::BufReader::new(bytes)).map_err(damaged)?;
        if zip.index_for_name("META-INF/MANIFEST.MF").is_some() {
            return self.foreign(archive, "it is a jar file");
        }
        if zip.len() as u64 > MOST_FILES {
            return Err(Error::Io(PastLimit::Files.into()));
        }
        for index in 0..zip.len() {
            self.budget.count_file()?;
            let entry = zip.by_index_raw(index).map_err(damaged)?;
            let name = String::from_utf8_lossy(entry.name_raw());
            let (member, is_file) =
                (archive.member(&name, entry.last_modified().and_then(local_ns)), entry.is_file());
            drop(name);
            drop(entry);
            if is_file && !self.is_stopped {
                self.member(&member, zip.by_index(index).map_err(explain), true)?;
            }
        }
        Ok(())
    }

    /// Reads one file of an archive. If the file is damaged, that is reported and the others are
    /// still read. Only passing a limit ends the whole archive.
    fn member(
        &mut self,
        item: &PendingFile,
        bytes: io::Result<impl Read>,
        expands: bool,
    ) -> Result<(), Error> {
        // macOS adds one of these for each file, with its attributes.
        if file_name(&item.path).starts_with("._") {
            return Ok(());
        }
        let read = bytes.map_err(Error::from).and_then(|mut bytes| match expands {
            true => self.open_expanded(item, bytes),
            false => self.open(item, &mut bytes),
        });
        self.budget.check()?;
        read.unwrap_or_else(|error| self.report(Found::Failed(item.path.clone(), error)));
        Ok(())
    }
}

impl PendingFile {
    fn member(&self, name: &str, modified_ns: Option<i64>) -> Self {
        let name = name.trim_start_matches("./");
        let name = &name[name.ceil_char_boundary(name.len().saturating_sub(1024))..];
        let path = if self.path.is_empty() { name.into() } else { format!("{}/{name}", self.path) };
        Self { path, modified_ns, layers: self.layers + 1, is_unasked: true, on_disk: None }
    }
}

fn explain(error: ZipError) -> io::Error {
    io::Error::other(format!("{error}; unpack it first"))
}

/// A zip file's times have no zone, so they are read in this machine's.
fn local_ns(time: zip::DateTime) -> Option<i64> {
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()]
            .map(|part| part as i8);
    let local = DateTime::new(time.year() as i16, month, day, hour, minute, second, 0).ok()?;
    // Tools that do not know a file's time write 1980-01-01, the earliest date that zip can hold.
    let time = TimeZone::system().to_timestamp(local).ok().filter(|_| local.year() > 1980)?;
    time.as_nanosecond().try_into().ok()
}
