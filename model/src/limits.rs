//! Limits that sources keep to and servers enforce.
//!
//! They are part of the protocol: a release may raise one, but never lower it.

/// The longest class, function, thread or other name, in bytes.
pub const NAME_BYTES: usize = 1024;

/// The most frames in a stack: the deepest that JFR can be set to record.
pub const STACK_DEPTH: usize = 2048;

/// The longest service name, instance id or label name, in bytes.
pub const IDENTIFIER_BYTES: usize = 200;

/// The most labels on an instance.
pub const LABELS: usize = 64;

/// The most labels that a user may give, which leaves room for those that sources add.
pub const USER_LABELS: usize = LABELS - 16;

/// The most attributes on a reading.
pub const ATTRIBUTES: usize = 8;

/// The largest encoded batch, before and after decompression: gRPC's usual message limit. It also
/// bounds the names of timed events and readings, which are stored in full with each.
pub const BATCH_BYTES: usize = 4 << 20;

/// The latest time, 2200-01-01. It leaves room to add a duration to a time without overflow.
pub const TIME_NS: i64 = 7_258_118_400 * 1_000_000_000;

/// The most hours that the spans of one batch cover in all: over a year.
pub const SPAN_HOURS: usize = 10_000;

/// The longest duration of one event or span: ten years.
pub const DURATION_NS: u64 = 3650 * 86_400 * 1_000_000_000;

/// The largest count, size or id: the largest integer that JSON readers keep exactly.
pub const COUNT: u64 = 1 << 53;

/// The most records of all kinds in a batch.
pub const RECORDS: usize = 20_000;

/// The most names, frames, stacks and records together in a batch.
pub const ENTRIES: usize = 500_000;
