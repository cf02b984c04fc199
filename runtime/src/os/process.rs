//! What the kernel has charged to this process.

pub(crate) struct Memory {
    pub resident_bytes: u64,
    /// The part of the resident memory that no file backs.
    pub anonymous_bytes: u64,
    pub swapped_bytes: u64,
}

/// The process's memory, where there is a `/proc` to ask.
pub(crate) fn memory() -> Option<Memory> {
    let status = std::fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    let bytes = |field: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(field))?;
        Some(value.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
    };
    Some(Memory {
        resident_bytes: bytes("VmRSS:")?,
        anonymous_bytes: bytes("RssAnon:")?,
        swapped_bytes: bytes("VmSwap:")?,
    })
}
