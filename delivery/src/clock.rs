//! The wall clock, in the unit that events use.

use std::time::{SystemTime, UNIX_EPOCH};

/// The time as Unix nanoseconds.
pub fn now_ns() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}
