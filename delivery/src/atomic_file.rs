//! Writes a file so that a crash leaves either the old content or the new, and never a part.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path};

/// How the name of a file that is still being written begins.
const DRAFT_PREFIX: &str = "draft";

/// Creates or replaces a file, with the Unix permissions `mode`. Once this has returned, the file
/// survives a power cut.
pub fn write_atomically(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let path = path::absolute(path)?;
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let open_folder = File::open(folder)?;
    let mut draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(folder)?;
    draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    draft.as_file_mut().write_all(bytes)?;
    // Without this sync, the rename could reach the disk first and name an empty file.
    draft.as_file().sync_data()?;
    draft.persist(&path)?;
    // Without this one, the rename itself could be lost.
    open_folder.sync_all()
}

/// Removes the unfinished files that a killed process left. Nobody may be writing in the folder.
pub(crate) fn remove_drafts(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
