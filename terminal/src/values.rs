//! Durations and sizes, as people type them.

use std::time::Duration;

use bytesize::ByteSize;
use heapgauge_model::limits;

/// Parses a duration such as `500ms`, `10s` or `7d`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text.trim())
        .map_err(|error| format!("{error}; expected a duration such as 500ms, 10s or 7d"))?;
    if duration > Duration::from_nanos(limits::DURATION_NS) {
        return Err("the limit is ten years".into());
    }
    Ok(duration)
}

/// Parses a size such as `256MiB`, in bytes.
pub fn size(text: &str) -> Result<u64, String> {
    let size = text.trim().parse::<ByteSize>();
    size.map(|size| size.as_u64()).map_err(|_| "expected a size such as 256MiB".into())
}
