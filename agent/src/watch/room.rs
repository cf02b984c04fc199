//! Flight Recorder aborts the JVM if it cannot write a chunk or open the next. So we record only
//! while the JVM has disk space and file descriptors to spare, and stop well before it has not.

use std::fs::{self, File};

use super::process::Process;
use super::refusal::Refusal;

/// The free space below which we stop. To start there must be twice as much: the difference is
/// about what our recordings keep.
const SPARE_BYTES: u64 = 24 << 20;

const SPARE_INODES: u64 = 128;

/// Whether there is room to go on recording into `folder`, or with `starting`, to begin.
pub(super) fn check(process: &Process, folder: &File, starting: bool) -> Result<(), Refusal> {
    let margin = if starting { 2 } else { 1 };
    let disk = rustix::fs::fstatvfs(folder).map_err(std::io::Error::from)?;
    // File systems that have no fixed size, or no fixed number of inodes, report a total of 0.
    let short_of_bytes =
        disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < margin * SPARE_BYTES;
    if short_of_bytes || disk.f_files > 0 && disk.f_favail < margin * SPARE_INODES {
        let (needed_mib, needed_inodes) = ((2 * SPARE_BYTES) >> 20, 2 * SPARE_INODES);
        return Err(Refusal::DiskFull { needed_mib, needed_inodes });
    }
    let limits = process.read("limits")?;
    let limit = limits.lines().find_map(|line| line.strip_prefix("Max open files"));
    if let Some(limit) = limit.and_then(|text| text.split_whitespace().next()?.parse::<u64>().ok())
    {
        let most = limit.saturating_sub(margin * (limit / 20).max(16));
        // The size of the table is an upper bound that costs nothing to read.
        let may_be_over = process.status()?.number("FDSize").is_none_or(|size| size > most);
        if may_be_over && open_files(process)? > most {
            return Err(Refusal::NoDescriptors { limit });
        }
    }
    Ok(())
}

/// From Linux 6.2 on, the folder's size is the count.
fn open_files(process: &Process) -> std::io::Result<u64> {
    match fs::metadata(process.path("fd"))?.len() {
        0 => Ok(fs::read_dir(process.path("fd"))?.count() as u64),
        count => Ok(count),
    }
}
