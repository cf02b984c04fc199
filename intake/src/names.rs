//! What a file's name says: which rotated log the file belongs to, and what to call its service.

const PACKINGS: [&str; 5] = [".gz", ".zst", ".zstd", ".lz4", ".zip"];

/// The last part of a path.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The path without what rotation added to it, as in `gc.log.3.current` or `gc.log-20260131.gz`.
pub(crate) fn rotation(path: &str) -> &str {
    let mut path = unpacked(path);
    path = path.strip_suffix(".current").unwrap_or(path);
    let bare = path.trim_end_matches(|c: char| c.is_ascii_digit() || "._-".contains(c));
    // The digits in `gc-4711` may be a process id, and logs of different processes must not be
    // merged. So in a name with no extension, only digits after a dot count as added by rotation.
    match &path[bare.len()..] {
        _ if file_name(bare).is_empty() => path,
        added if added.starts_with(['.', '-', '_']) && file_name(bare).contains('.') => bare,
        added => added.find('.').map_or(path, |dot| &path[..bare.len() + dot]),
    }
}

/// The name of a file without its extensions.
pub(crate) fn stem(name: &str) -> &str {
    let name = unpacked(name);
    [".jfr", ".log", ".txt", ".xml"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name)
}

/// If the file is a chunk in a JVM's repository, returns that folder. Such a chunk is named only
/// for its start time, so the folder makes the better name for the service.
pub(crate) fn repository(path: &str) -> Option<&str> {
    let (folder, name) = path.rsplit_once('/')?;
    let time = name.strip_suffix(".jfr")?;
    (time.len() >= 19 && time.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_'))
        .then_some(folder)
}

fn unpacked(path: &str) -> &str {
    PACKINGS.iter().find_map(|end| path.strip_suffix(end)).unwrap_or(path)
}
