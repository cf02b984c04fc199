//! Whether a JVM has disk space and file descriptors to spare for a recording.
//!
//! The Flight Recorder aborts the JVM if it cannot write a chunk or open the next. So we stop
//! recording well before either runs out.

use std::fs::{self, File};
use std::io;
use std::time::{Duration, Instant};

use procfs_core::process::{LimitValue, Limits};

use crate::error::JvmError;
use crate::process::Process;

/// The free space below which we stop. Starting needs twice as much, because our own recordings
/// take about this much and would otherwise trigger the stop.
const SPARE_BYTES: u64 = 24 << 20;

const SPARE_INODES: u64 = 128;

/// If a folder is filling up, it must also have room for what will be written while we stop a
/// recording, or while we start one. These are the times that each takes.
const STOPPING: Duration = Duration::from_millis(300);
const STARTING: Duration = Duration::from_secs(2);
/// Caps on that extra room, for stopping and for starting. Without them, one large write would look
/// like a rate that no disk has room for.
const MOST_ANTICIPATED_BYTES: [u64; 2] = [72 << 20, 464 << 20];

/// We check the folder again before a writer of this speed could have used up its spare space.
const FASTEST_BYTES_PER_SECOND: f64 = 1e9;
pub(crate) const SHORTEST_LOOK: Duration = Duration::from_millis(25);

/// The free space in a folder, as it changes.
#[derive(Default)]
pub(crate) struct Disk {
    latest: Option<(Instant, u64)>,
}

impl Disk {
    /// Whether there is room to go on recording into `folder`, or with `starting`, to begin.
    pub fn check(&mut self, folder: &File, starting: bool) -> Result<(), JvmError> {
        let margin = if starting { 2 } else { 1 };
        let disk = rustix::fs::fstatvfs(folder).map_err(io::Error::from)?;
        // File systems that have no fixed size, or no fixed number of inodes, report a total of 0.
        let free =
            if disk.f_blocks > 0 { disk.f_bavail.saturating_mul(disk.f_frsize) } else { u64::MAX };
        let earlier = self.latest.replace((Instant::now(), free));
        if free < margin * SPARE_BYTES || disk.f_files > 0 && disk.f_favail < margin * SPARE_INODES
        {
            let (needed_mib, needed_inodes) = ((2 * SPARE_BYTES) >> 20, 2 * SPARE_INODES);
            return Err(JvmError::DiskFull { needed_mib, needed_inodes });
        }
        let Some((then, free_then)) = earlier else { return Ok(()) };
        let rate =
            free_then.saturating_sub(free) as f64 / then.elapsed().max(SHORTEST_LOOK).as_secs_f64();
        let coming = rate * if starting { STARTING } else { STOPPING }.as_secs_f64();
        let coming = (coming as u64).min(MOST_ANTICIPATED_BYTES[usize::from(starting)]);
        if free < margin * SPARE_BYTES + coming { Err(JvmError::DiskFilling) } else { Ok(()) }
    }

    /// How long the folder can safely be left alone.
    pub fn safe_for(&self) -> Duration {
        let free = self.latest.map_or(0, |(_, free)| free);
        let spare = free.saturating_sub(SPARE_BYTES + MOST_ANTICIPATED_BYTES[0]);
        Duration::from_secs_f64(spare as f64 / FASTEST_BYTES_PER_SECOND).max(SHORTEST_LOOK)
    }
}

/// Whether the process has descriptors enough to go on recording, or with `starting`, to begin.
pub(crate) fn check_descriptors(process: &Process, starting: bool) -> Result<(), JvmError> {
    let margin = if starting { 2 } else { 1 };
    let limit = match process.parse::<Limits>("limits") {
        Ok(limits) => limits.max_open_files.soft_limit,
        // The file is empty while the process is exiting.
        Err(error) if error.kind() == io::ErrorKind::InvalidData => LimitValue::Unlimited,
        Err(error) => return Err(error.into()),
    };
    if let LimitValue::Value(limit) = limit {
        let most = limit.saturating_sub(margin * (limit / 20).max(16));
        // `FDSize` is the size of the process's descriptor table, and so an upper bound on its open
        // files. Counting them is slow, so that is done only if the bound is too high.
        let may_be_over = u64::from(process.status()?.fdsize) > most;
        if may_be_over && open_files(process)? > most {
            return Err(JvmError::NoDescriptors { limit });
        }
    }
    Ok(())
}

/// Counts the process's open files. From Linux 6.2 on, the size of its `fd` folder is that count.
/// Earlier kernels give 0, and the folder has to be listed.
fn open_files(process: &Process) -> io::Result<u64> {
    match fs::metadata(process.path("fd"))?.len() {
        0 => Ok(fs::read_dir(process.path("fd"))?.count() as u64),
        count => Ok(count),
    }
}
